#include "outages.h"

#include <ucp/core/peer.h>
#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>

static void tell_peers(ucp_worker_t *worker, const uct_device_t *device)
{
    ucs_info("%s/%s at %s: %s", ucs_lane_name(device->transport->lane), device->name,
             device->address_text, device->outage != NULL ? device->outage : "it is back");

    /* None of these ends a peer on the spot. */
    for (ucp_peer_t *peer = worker->peers; peer != NULL; peer = peer->hh.next) {
        if (!peer->wireup.fails_over || peer->channel.error != UCS_OK) {
            continue;
        }
        ucp_rails_note_device(peer, device);
        if (device->outage != NULL) {
            ucp_sideline_note_outage(peer, device);
            ucp_rescue_note_outage(peer, device);
        } else if (peer->failover.rescue != NULL) {
            ucp_rescue_note_return(peer, device);
        } else {
            ucp_failback_note_return(peer, device);
        }
    }
}

static void pass_on(ucs_timer_t *timer)
{
    ucp_worker_t *worker = ucs_container_of(timer, ucp_worker_t, outages.timer);
    const uct_device_list_t *list = &worker->wireup.devices;

    for (uct_device_t *device = list->devices; device != list->devices + list->count; device++) {
        if (device->has_changed) {
            device->has_changed = false;
            tell_peers(worker, device);
        }
    }
}

void ucp_outages_note(uct_host_t *host, const uct_device_t *device, const char *outage)
{
    ucp_worker_t *worker = ucs_container_of(host, ucp_worker_t, wireup.host);
    uct_device_t *own = &worker->wireup.devices.devices[device - worker->wireup.devices.devices];

    if ((own->usable || own->setup_only) && (outage == NULL || outage != own->outage)) {
        own->has_changed = true;
        worker->outages.timer.expired = pass_on;
        ucs_timer_start(&worker->loop, &worker->outages.timer, 0);
        ucs_loop_request_check(&worker->loop);
    }
    own->outage = outage;
}

void ucp_outages_watch(ucp_worker_t *worker)
{
    ucp_worker_wireup_t *wireup = &worker->wireup;
    bool has_network = false;
    ucs_reason_t why;

    for (size_t i = 0; i < wireup->devices.count; i++) {
        const uct_device_t *device = &wireup->devices.devices[i];

        has_network |= device->usable && !(device->address.flags & UCT_ADDRESS_HOST_ONLY);
    }
    if (has_network && worker->context->settings.failover &&
        uct_link_watch_start(&worker->outages.links, &wireup->host, &wireup->devices, &why) !=
            UCS_OK) {
        ucs_info("a link that goes down is noticed only by its silence: %s", why.text);
    }
}

void ucp_outages_stop(ucp_worker_t *worker)
{
    uct_link_watch_stop(&worker->outages.links);
    ucs_timer_stop(&worker->loop, &worker->outages.timer);
}
