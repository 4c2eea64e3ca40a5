/* A striped transfer's life at the side whose memory is written, and the rails' part of a turn. */
#include "internal.h"

#include <ucp/rma/region.h>

static ucp_haul_t **haul_link(ucp_request_t *request)
{
    return request->kind == UCP_REQUEST_GET ? &request->rma.haul : &request->message.haul;
}

bool ucp_haul_start(ucp_peer_t *peer, const ucp_haul_order_t *order)
{
    ucp_puller_t *puller = ucp_puller_get(peer);
    ucp_haul_t *haul;

    if (puller == NULL || (haul = ucs_buffer_get(&peer->worker->buffers, sizeof(*haul))) == NULL) {
        return false;
    }
    *haul = (ucp_haul_t){.order = *order, .number = ++puller->hauls};
    ucp_schedule_add(&puller->schedule, &haul->job, order->length);
    if (order->request != NULL) {
        order->request->flags |= UCP_REQUEST_STRIPED;
        *haul_link(order->request) = haul;
    }
    ucp_peer_activate(peer);
    return true;
}

char *ucp_haul_sink(ucp_peer_t *peer, const ucp_haul_order_t *order)
{
    if (order->request != NULL) {
        return order->request->data.bytes;
    }
    return ucp_region_find(peer->worker, order->region) != NULL ? (char *)(uintptr_t)order->address
                                                                : NULL;
}

static bool is_read_by(const ucp_haul_t *haul, const ucp_own_rail_t *own)
{
    for (unsigned i = 0; own->is_reading && i < own->track->issued; i++) {
        if (own->track->pieces[i].job == &haul->job) {
            return true;
        }
    }
    return false;
}

static void discard(ucp_puller_t *puller, ucp_haul_t *haul)
{
    for (unsigned i = 0; i < UCS_RAILS_MAX; i++) {
        /* Nothing else stops a device. */
        if (is_read_by(haul, &puller->rails[i])) {
            ucp_own_rail_drop(&puller->rails[i], UCS_OK,
                              "a transfer that it was reading has ended");
        }
        ucp_read_release(&haul->access[i]);
    }
    if (haul->order.request != NULL) {
        *haul_link(haul->order.request) = NULL;
    }
    ucp_schedule_remove(&puller->schedule, &haul->job);
    ucs_buffer_put(&puller->peer->worker->buffers, haul, sizeof(*haul));
}

void ucp_haul_end(ucp_peer_t *peer, ucp_haul_t *haul, ucs_status_t status)
{
    ucp_haul_order_t order = haul->order;

    discard(peer->rails.puller, haul);
    order.ended(peer, &order, status);
    ucp_peer_activate(peer);
}

void ucp_haul_finish_piece(ucp_peer_t *peer, ucp_track_t *track, bool is_void)
{
    ucp_job_t *complete =
        ucp_schedule_finish(&peer->rails.puller->schedule, track, is_void, ucp_rails_now(peer));

    if (complete != NULL) {
        ucp_haul_end(peer, ucp_haul_of(complete), UCS_OK);
    }
    ucp_peer_activate(peer);
}

void ucp_haul_cancel_put(ucp_peer_t *peer, uint64_t id)
{
    ucp_job_t *job;

    if (peer->rails.puller == NULL) {
        return;
    }
    TAILQ_FOREACH (job, &peer->rails.puller->schedule.jobs, link) {
        ucp_haul_t *haul = ucp_haul_of(job);

        if (haul->order.request == NULL && haul->order.source.id == id) {
            ucp_haul_end(peer, haul, UCS_ERR_CANCELED);
            return;
        }
    }
}

void ucp_rails_withdraw(ucp_request_t *request)
{
    if (request->kind == UCP_REQUEST_SEND || request->kind == UCP_REQUEST_PUT) {
        ucp_serve_withdraw(request);
    } else if (*haul_link(request) != NULL) {
        discard(request->peer->rails.puller, *haul_link(request));
    }
}

static void open_channel_if_needed(ucp_puller_t *puller)
{
    ucp_track_t *track = ucp_channel_track(puller);

    /* What was measured the last time is stale. */
    if (!track->is_open && track->count == 0) {
        ucp_schedule_reset(&puller->schedule, track);
    }
    track->is_open = ucp_puller_needs_channel(puller);
}

void ucp_rails_advance(ucp_peer_t *peer)
{
    ucp_puller_t *puller = peer->rails.puller;
    uint64_t now;

    ucp_rails_plan(peer);
    if (puller == NULL || TAILQ_EMPTY(&puller->schedule.jobs)) {
        return;
    }
    now = ucp_rails_now(peer);
    ucp_pieces_note_progress(puller, now);
    ucp_watch_lateness(puller, now);
    open_channel_if_needed(puller);
    ucp_schedule_assign(&puller->schedule, now);
    ucp_pieces_issue(puller);
    ucp_watch_start(puller, now);
}

void ucp_rails_close(ucp_peer_t *peer)
{
    ucp_puller_t *puller = peer->rails.puller;

    ucp_serve_close(peer);
    if (puller == NULL) {
        return;
    }
    for (unsigned i = 0; i < UCS_RAILS_MAX; i++) {
        ucp_own_rail_drop(&puller->rails[i], UCS_OK, "the peer has ended");
    }
    while (!TAILQ_EMPTY(&puller->schedule.jobs)) {
        discard(puller, ucp_haul_of(TAILQ_FIRST(&puller->schedule.jobs)));
    }
    ucs_timer_stop(&peer->worker->loop, &puller->timer);
    free(puller);
    peer->rails.puller = NULL;
}
