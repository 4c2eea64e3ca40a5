/* A worker's own end: its identity, and the devices that it listens on. */
#include "wireup.h"

#include <ucp/core/worker.h>

#include <ucs/debug/log.h>
#include <ucs/sys/host.h>
#include <ucs/sys/numa.h>

#include <stdlib.h>
#include <string.h>

/* Leaves room in an address for the lanes that rank after those with many devices. */
#define COSTLY_ENTRIES_MAX 16

static ucs_lane_t iface_index(const uct_transport_t *transport)
{
    return transport->iface_owner != NULL ? transport->iface_owner->lane : transport->lane;
}

uint64_t ucp_wireup_own_flags(const ucp_worker_t *worker)
{
    return UCP_GREETS_MOVES | UCP_GREETS_GPU |
           (worker->context->settings.failover ? UCP_GREETS_FAILOVER : 0);
}

uct_iface_t *ucp_wireup_iface(const ucp_worker_wireup_t *wireup, const uct_transport_t *transport)
{
    return wireup->ifaces[iface_index(transport)];
}

uct_iface_t *ucp_wireup_open_iface(ucp_worker_wireup_t *wireup, const uct_transport_t *transport)
{
    uct_iface_t **iface = &wireup->ifaces[iface_index(transport)];

    if (*iface == NULL && (*iface = calloc(1, transport->iface_size)) != NULL) {
        (*iface)->host = &wireup->host;
        transport->init(*iface);
    }
    return *iface;
}

static ucs_status_t listen_on(ucp_worker_wireup_t *wireup, uct_device_t *device)
{
    uct_iface_t *iface = ucp_wireup_open_iface(wireup, device->transport);

    return iface != NULL ? device->transport->listen(iface, device)
                         : ucs_reason_set(&device->reason, UCS_ERR_NO_MEMORY, "out of memory");
}

/* A device that fails costs only itself. */
static void try_device(ucp_worker_wireup_t *wireup, uct_device_t *device, bool *warned)
{
    ucs_status_t status = listen_on(wireup, device);

    device->usable = status == UCS_OK;
    if (!device->usable && status != UCS_ERR_ALREADY_EXISTS) {
        bool warns = status != UCS_ERR_EXCEEDS_LIMIT && !*warned;

        ucs_log(warns ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_INFO, "%s/%s%s%s cannot be used: %s",
                ucs_lane_name(device->transport->lane), device->name,
                device->address_text[0] != '\0' ? " " : "", device->address_text,
                device->reason.text);
        *warned |= warns;
    }
}

/* One that only TLS excludes still listens, if a better lane needs its help. */
static void try_for_setup(ucp_worker_wireup_t *wireup, uct_device_t *device, bool is_needed)
{
    ucs_reason_t excluded = device->reason;

    device->setup_only = is_needed && listen_on(wireup, device) == UCS_OK;
    device->reason = excluded;
    if (device->setup_only) {
        device->address.flags |= UCT_ADDRESS_SETUP_ONLY;
        ucs_text_append(device->reason.text, sizeof(device->reason.text),
                        ", and used only to set up other lanes");
    }
}

static bool is_same_link(const uct_device_t *a, const uct_device_t *b)
{
    return a->transport == b->transport && strcmp(a->name, b->name) == 0;
}

static ucs_status_t try_devices(ucp_worker_wireup_t *wireup, const uct_device_list_t *found)
{
    bool needs_sideline = false;
    bool any_works = false;
    char devices[2048];

    wireup->devices.devices = calloc(found->count, sizeof(*found->devices));
    wireup->warned = calloc(found->count, sizeof(*wireup->warned));
    if (wireup->devices.devices == NULL || wireup->warned == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    wireup->devices.count = found->count;

    for (size_t i = 0; i < found->count; i++) {
        uct_device_t *device = &wireup->devices.devices[i];

        *device = found->devices[i];
        if (device->usable) {
            bool warned = false;

            /*
             * The addresses of one link mostly fail together, and for one reason. Nor is it a loss
             * if one that ranks higher works.
             */
            for (size_t j = 0; j < i; j++) {
                warned |= (wireup->warned[j] || wireup->devices.devices[j].usable) &&
                          is_same_link(device, &found->devices[j]);
            }
            try_device(wireup, device, &warned);
            wireup->warned[i] = warned && !device->usable ? UCP_WARNED_OF_FAILURE : 0;
        } else if (device->setup_only) {
            try_for_setup(wireup, device, needs_sideline);
        }
        any_works |= device->usable;
        needs_sideline |= device->usable && device->transport->needs_sideline;
    }
    if (!any_works) {
        ucp_describe_unusable(&wireup->devices, devices, sizeof(devices));
        return ucs_refuse(UCS_ERR_NO_DEVICE, "ucp_worker_create: no lane works: %s", devices);
    }
    return UCS_OK;
}

ucs_status_t ucp_wireup_open(ucp_worker_t *worker)
{
    ucp_worker_wireup_t *wireup = &worker->wireup;
    ucs_status_t status;
    ucs_reason_t why;

    status = ucs_random_bytes(&wireup->identity, sizeof(wireup->identity), &why);
    if (status != UCS_OK) {
        return ucs_refuse(status, "ucp_worker_create: %s", why.text);
    }
    wireup->identity.network_stack_id = ucs_network_stack_id();
    wireup->host = (uct_host_t){
        .loop = &worker->loop,
        .settings = &worker->context->settings,
        .worker_id = wireup->identity.worker_id,
        .numa_node = ucs_numa_current_node(),
        .accepted = ucp_wireup_accept,
        .device_changed = ucp_outages_note,
    };
    TAILQ_INIT(&wireup->callers[0]);
    TAILQ_INIT(&wireup->callers[1]);
    ucp_listeners_init(&wireup->listeners);

    status = try_devices(wireup, &worker->context->devices);
    if (status != UCS_OK) {
        ucp_wireup_close(worker);
        return status;
    }
    ucp_outages_watch(worker);
    return UCS_OK;
}

void ucp_wireup_close(ucp_worker_t *worker)
{
    ucp_worker_wireup_t *wireup = &worker->wireup;

    ucp_listeners_cleanup(&wireup->listeners);
    ucp_wireup_drop_callers(worker);
    ucp_outages_stop(worker);
    for (size_t i = 0; i < wireup->devices.count; i++) {
        const uct_transport_t *transport = wireup->devices.devices[i].transport;
        uct_iface_t **iface = &wireup->ifaces[iface_index(transport)];

        if (*iface != NULL) {
            transport->cleanup(*iface);
            free(*iface);
            *iface = NULL;
        }
    }
    free(wireup->devices.devices);
    free(wireup->warned);
}

void ucp_wireup_own_address(const ucp_worker_t *worker, bool network_only,
                            ucp_peer_address_t *address)
{
    const uct_device_list_t *list = &worker->wireup.devices;
    unsigned in_lane[UCS_LANE_COUNT] = {0};

    address->identity = worker->wireup.identity;
    address->count = 0;
    for (size_t i = 0; i < list->count && address->count < UCP_ADDRESS_ENTRIES_MAX; i++) {
        const uct_device_t *device = &list->devices[i];

        if (!(device->usable || device->setup_only) ||
            (network_only && (device->address.flags & UCT_ADDRESS_HOST_ONLY))) {
            continue;
        }
        if (in_lane[device->transport->lane]++ < COSTLY_ENTRIES_MAX ||
            !device->transport->needs_sideline) {
            address->entries[address->count++] = device->address;
        }
    }
}

static unsigned lanes_in(const ucp_peer_address_t *address)
{
    unsigned lanes = 0;

    for (unsigned i = 0; i < address->count; i++) {
        if (address->entries[i].lane < UCS_LANE_COUNT &&
            !(address->entries[i].flags & UCT_ADDRESS_SETUP_ONLY)) {
            lanes |= 1U << address->entries[i].lane;
        }
    }
    return lanes;
}

static unsigned lanes_in_reach(const uct_device_list_t *list)
{
    unsigned lanes = 0;

    for (size_t i = 0; i < list->count; i++) {
        const uct_transport_t *transport = list->devices[i].transport;

        lanes |= list->devices[i].usable ? 1U << transport->lane | transport->partners : 0;
    }
    return lanes;
}

static void name_lanes(unsigned lanes, char *text, size_t size)
{
    snprintf(text, size, "%s", lanes == 0 ? "none" : "");
    for (unsigned lane = 0; lane < UCS_LANE_COUNT; lane++) {
        if (lanes & (1U << lane)) {
            ucs_text_append(text, size, "%s%s", text[0] == '\0' ? "" : ",", ucs_lane_name(lane));
        }
    }
}

ucs_status_t ucp_wireup_check_common_lane(const ucp_worker_t *worker,
                                          const ucp_peer_address_t *address, ucs_reason_t *why)
{
    unsigned theirs = lanes_in(address);
    ucp_peer_address_t own;
    char their_names[64];
    char our_names[64];
    unsigned common;

    ucp_wireup_own_address(worker, false, &own);
    common = lanes_in_reach(&worker->wireup.devices) & theirs;
    if (address->identity.worker_id != own.identity.worker_id) {
        common &= ~(1U << UCS_LANE_SELF);
    }
    if (common != 0) {
        return UCS_OK;
    }
    name_lanes(lanes_in(&own), our_names, sizeof(our_names));
    name_lanes(theirs, their_names, sizeof(their_names));
    return ucs_reason_set(why, UCS_ERR_UNREACHABLE,
                          "no lane in common: this worker has %s and the peer offers %s "
                          "(see TLS and NET_DEVICES)",
                          our_names, their_names);
}
