/* The list of transports, and which of their devices the settings allow. */
#include <uct/api/transport.h>
#include <uct/self/self.h>
#include <uct/shm/shm.h>
#include <uct/tcp/tcp.h>

#include <ucs/sys/numa.h>

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uct_transport_t *const transports[] = {
    &uct_self_transport,
    &uct_shm_transport,
    &uct_tcp_transport,
};

uct_device_t *uct_device_add(uct_device_list_t *list, const uct_transport_t *transport,
                             const char *name)
{
    uct_device_t *devices = realloc(list->devices, (list->count + 1) * sizeof(*devices));
    uct_device_t *device;

    if (devices == NULL) {
        return NULL;
    }
    list->devices = devices;
    device = &devices[list->count++];
    *device = (uct_device_t){
        .transport = transport,
        .numa_node = UCS_NUMA_UNKNOWN,
        .address.lane = (uint8_t)transport->lane,
        .usable = true,
    };
    snprintf(device->name, sizeof(device->name), "%s", name);
    return device;
}

static bool is_network_device(const uct_device_t *device)
{
    return !(device->address.flags & UCT_ADDRESS_HOST_ONLY);
}

static int is_not_hidden(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* An RDMA device is a valid name even where no transport drives it. */
static ucs_status_t check_device_names(const ucs_settings_t *settings,
                                       const uct_device_list_t *list, ucs_reason_t *why)
{
    struct dirent **rdma = NULL;
    int rdma_count = scandir("/sys/class/infiniband", &rdma, is_not_hidden, alphasort);
    const char **names =
        calloc(list->count + 1 + (rdma_count > 0 ? rdma_count : 0), sizeof(*names));
    ucs_status_t status;
    size_t count = 0;

    if (names == NULL) {
        status = ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory while listing devices");
    } else {
        for (size_t i = 0; i < list->count; i++) {
            if (is_network_device(&list->devices[i]) &&
                (count == 0 || strcmp(names[count - 1], list->devices[i].name) != 0)) {
                names[count++] = list->devices[i].name;
            }
        }
        for (int i = 0; i < rdma_count; i++) {
            names[count++] = rdma[i]->d_name;
        }
        status = ucs_settings_check_devices(settings, names, count, why);
    }

    for (int i = 0; i < rdma_count; i++) {
        free(rdma[i]);
    }
    free(rdma);
    free(names);
    return status;
}

static void apply_settings(const ucs_settings_t *settings, uct_device_t *device)
{
    if (!(settings->lanes & (1U << device->transport->lane))) {
        device->usable = false;
        ucs_reason_format(&device->reason, "excluded by TLS");
    } else if (is_network_device(device) && !ucs_settings_allow_device(settings, device->name)) {
        device->usable = false;
        ucs_reason_format(&device->reason, "excluded by NET_DEVICES");
    }
}

ucs_status_t uct_query_devices(const ucs_settings_t *settings, uct_device_list_t *list,
                               ucs_reason_t *why)
{
    *list = (uct_device_list_t){0};
    for (size_t i = 0; i < ucs_array_size(transports); i++) {
        if (transports[i]->query(list) != UCS_OK) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory while listing devices");
        }
    }
    for (size_t i = 0; i < list->count; i++) {
        apply_settings(settings, &list->devices[i]);
    }
    return check_device_names(settings, list, why);
}
