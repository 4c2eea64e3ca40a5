/* The list of transports, and which of their devices the settings allow. */
#include "devices.h"

#include "rdma.h"

#include <uct/self/self.h>
#include <uct/shm/shm.h>
#include <uct/tcp/tcp.h>

#include <stdlib.h>
#include <string.h>

static const uct_transport_t *const transports[] = {
    &uct_self_transport,
    &uct_shm_transport,
    &uct_tcp_transport,
};

static bool is_network_device(const uct_device_t *device)
{
    return !(device->address.flags & UCT_ADDRESS_HOST_ONLY);
}

/* An RDMA port is a valid name even where no transport drives it. */
static ucs_status_t check_device_names(const ucs_settings_t *settings,
                                       const uct_device_list_t *list, const uct_rdma_t *rdma,
                                       ucs_reason_t *why)
{
    const char **names = calloc(list->count + rdma->port_count + 1, sizeof(*names));
    ucs_status_t status;
    size_t count = 0;

    if (names == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    for (size_t i = 0; i < list->count; i++) {
        if (is_network_device(&list->devices[i]) &&
            (count == 0 || strcmp(names[count - 1], list->devices[i].name) != 0)) {
            names[count++] = list->devices[i].name;
        }
    }
    for (size_t i = 0; i < rdma->port_count; i++) {
        names[count++] = rdma->ports[i];
    }
    status = ucs_settings_check_devices(settings, names, count, why);
    free(names);
    return status;
}

static void apply_settings(const ucs_settings_t *settings, uct_device_t *device)
{
    bool is_allowed =
        !is_network_device(device) || ucs_settings_allow_device(settings, device->name);

    if (!(settings->lanes & (1U << device->transport->lane))) {
        device->setup_only = device->usable && device->transport->can_be_sideline && is_allowed;
        device->usable = false;
        ucs_reason_format(&device->reason, "excluded by TLS");
    } else if (!is_allowed) {
        device->usable = false;
        ucs_reason_format(&device->reason, "excluded by NET_DEVICES");
    }
}

static ucs_status_t list_devices(const ucs_settings_t *settings, uct_device_list_t *list,
                                 uct_rdma_t *rdma)
{
    for (size_t i = 0; i < ucs_array_size(transports); i++) {
        if (transports[i]->query(list) != UCS_OK) {
            return UCS_ERR_NO_MEMORY;
        }
    }
    return uct_rdma_query(rdma, settings, list);
}

ucs_status_t uct_query_devices(const ucs_settings_t *settings, uct_device_list_t *list,
                               ucs_reason_t *why)
{
    uct_rdma_t rdma = {0};
    ucs_status_t status;

    *list = (uct_device_list_t){0};
    status = list_devices(settings, list, &rdma);
    if (status == UCS_OK) {
        for (size_t i = 0; i < list->count; i++) {
            apply_settings(settings, &list->devices[i]);
        }
        status = check_device_names(settings, list, &rdma, why);
    }
    if (status == UCS_OK) {
        status = uct_rdma_explain_absence(&rdma, settings, list);
    }
    if (status == UCS_ERR_NO_MEMORY) {
        ucs_reason_format(why, "out of memory while listing devices");
    }
    free(rdma.ports);
    return status;
}

void uct_release_devices(uct_device_list_t *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->devices[i].transport->release != NULL) {
            list->devices[i].transport->release(&list->devices[i]);
        }
    }
    free(list->devices);
}
