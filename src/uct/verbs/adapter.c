/* An adapter's life: opening it, sharing it among its devices, and closing it. */
#include "pins.h"
#include "survey.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/host.h>
#include <ucs/sys/numa.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

typedef struct adapter_record {
    uct_verbs_adapter_t adapter;
    uct_verbs_port_record_t *ports;
} adapter_record_t;

uct_verbs_adapter_t *uct_verbs_adapter_create(void)
{
    adapter_record_t *record = calloc(1, sizeof(*record));

    if (record == NULL) {
        return NULL;
    }
    record->adapter.numa_node = UCS_NUMA_UNKNOWN;
    record->adapter.references = 1;
    pthread_mutex_init(&record->adapter.pins_lock, NULL);
    pthread_mutex_init(&record->adapter.tenants_lock, NULL);
    return &record->adapter;
}

uct_verbs_port_record_t *uct_verbs_adapter_add_port(uct_verbs_adapter_t *adapter)
{
    adapter_record_t *record = ucs_container_of(adapter, adapter_record_t, adapter);
    uct_verbs_port_record_t *port = calloc(1, sizeof(*port));

    if (port != NULL) {
        port->next = record->ports;
        record->ports = port;
    }
    return port;
}

void uct_verbs_adapter_put(uct_verbs_adapter_t *adapter)
{
    adapter_record_t *record = ucs_container_of(adapter, adapter_record_t, adapter);

    if (--adapter->references > 0) {
        return;
    }
    uct_verbs_adapter_close(adapter);
    while (record->ports != NULL) {
        uct_verbs_port_record_t *port = record->ports;

        record->ports = port->next;
        free(port);
    }
    pthread_mutex_destroy(&adapter->pins_lock);
    pthread_mutex_destroy(&adapter->tenants_lock);
    free(record);
}

void uct_verbs_release(uct_device_t *device)
{
    const uct_verbs_source_t *source = device->state;

    uct_verbs_adapter_put(source->port->adapter);
}

void uct_verbs_limit_hint(int error, char *text, size_t size)
{
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;

    if (is_limited && (error == ENOMEM || (error == EPERM && limit.rlim_cur == 0))) {
        snprintf(text, size, " (locked memory is limited to %zu KiB; see ulimit -l%s)",
                 (size_t)limit.rlim_cur / UCS_KIB,
                 error == ENOMEM ? ", and the device's limits in ibv_devinfo -v" : "");
    } else if (error == ENOMEM || error == ENOSPC || error == EAGAIN) {
        snprintf(text, size,
                 " (see the device's limits in ibv_devinfo -v, and rdma.max of the "
                 "cgroup)");
    } else {
        snprintf(text, size, "%s", ucs_fd_limit_hint(error));
    }
}

ucs_status_t uct_verbs_cannot(const char *step, int error, ucs_reason_t *why)
{
    char hint[UCS_REASON_MAX];

    uct_verbs_limit_hint(error, hint, sizeof(hint));
    errno = error;
    return ucs_reason_set(why, UCS_ERR_IO_ERROR, "cannot %s: %m%s", step, hint);
}

static bool fail(const char *step, int error, ucs_reason_t *why)
{
    uct_verbs_cannot(step, error, why);
    return false;
}

static void find_numa_node(uct_verbs_survey_t *survey)
{
    char node[16];

    if (ucs_read_text(node, sizeof(node), "%s/device/numa_node", survey->device->ibdev_path) &&
        node[0] != '-') {
        survey->adapter->numa_node = (int)strtol(node, NULL, 10);
        uct_verbs_note(&survey->facts, "numa_node", node, "from sysfs");
    } else {
        uct_verbs_note(&survey->facts, "numa_node", "unknown", "sysfs names none");
    }
}

bool uct_verbs_adapter_attach(uct_verbs_adapter_t *adapter, struct ibv_device *device,
                              ucs_reason_t *why)
{
    static atomic_uintptr_t openings;
    struct ibv_context *context = ibv_open_device(device);

    if (context == NULL) {
        if (errno != EACCES && errno != EPERM && errno != ENOENT) {
            return fail("open the device", errno, why);
        }
        ucs_reason_format(why, "cannot open the device: %m (check access to /dev/infiniband/%s)",
                          device->dev_name);
        return false;
    }
    adapter->context = context;
    ucs_fd_adopt(context->cmd_fd);
    ucs_fd_adopt(context->async_fd);
    if (context->async_fd >= 0 && fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0) {
        return fail("set up the device's events", errno, why);
    }
    adapter->pd = ibv_alloc_pd(context);
    if (adapter->pd == NULL) {
        return fail("allocate a protection domain", errno, why);
    }
    adapter->domain = (const void *)(atomic_fetch_add(&openings, 1) + 1);
    return true;
}

void uct_verbs_adapter_detach(uct_verbs_adapter_t *adapter)
{
    uct_verbs_void_pins(adapter);
    if (adapter->pd != NULL) {
        ibv_dealloc_pd(adapter->pd);
        adapter->pd = NULL;
    }
    if (adapter->context != NULL) {
        ucs_fd_disown(adapter->context->cmd_fd);
        ucs_fd_disown(adapter->context->async_fd);
        ibv_close_device(adapter->context);
        adapter->context = NULL;
    }
}

bool uct_verbs_adapter_open(uct_verbs_survey_t *survey, ucs_reason_t *why)
{
    uct_verbs_adapter_t *adapter = survey->adapter;
    int error;

    snprintf(adapter->name, sizeof(adapter->name), "%s", survey->name);
    if (!uct_verbs_adapter_attach(adapter, survey->device, why)) {
        return false;
    }
    error = ibv_query_device(adapter->context, &adapter->attr);
    if (error != 0) {
        return fail("query the device", error > 0 ? error : errno, why);
    }
    find_numa_node(survey);
    return true;
}

void uct_verbs_adapter_close(uct_verbs_adapter_t *adapter)
{
    if (adapter->cache != NULL) {
        ucs_regcache_destroy(adapter->cache);
        adapter->cache = NULL;
    }
    uct_verbs_adapter_detach(adapter);
}
