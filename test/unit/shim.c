#include "shim.h"

#include "c_case.h"

#include <ucp/core/ep.h>
#include <ucp/core/request.h>
#include <ucp/rma/rkey.h>

#include <uct/shm/internal.h>

#define UNUSED_TAG 0xbad

void shim_widen_key(ucp_rkey_h key, uint64_t address, uint64_t length)
{
    key->window.address = address;
    key->window.length = length;
}

void shim_raise_key_rights(ucp_rkey_h key)
{
    key->window.rights = UCP_RIGHTS_ALL;
}

const char *shim_lane_name(ucp_ep_h ep)
{
    const char *name = "none";

    REQUIRE(ucp_worker_enter(ep->worker));
    if (ep->peer != NULL && ep->peer->conn != NULL) {
        name = ucs_lane_name(ep->peer->conn->device->transport->lane);
    }
    ucp_worker_leave(ep->worker);
    return name;
}

size_t shim_backlog(ucp_ep_h ep)
{
    size_t backlog;

    REQUIRE(ucp_worker_enter(ep->worker));
    backlog = ucp_channel_backlog(&ep->peer->channel);
    ucp_worker_leave(ep->worker);
    return backlog;
}

bool shim_is_dormant(ucp_ep_h ep)
{
    bool is_dormant;

    REQUIRE(ucp_worker_enter(ep->worker));
    is_dormant = ep->peer == NULL;
    ucp_worker_leave(ep->worker);
    return is_dormant;
}

unsigned shim_polled_count(ucp_worker_h worker)
{
    unsigned count;

    REQUIRE(ucp_worker_enter(worker));
    count = ((uct_shm_iface_t *)worker->wireup.ifaces[UCS_LANE_SHM])->polled_count;
    ucp_worker_leave(worker);
    return count;
}

void shim_progress_fully(ucp_worker_h worker)
{
    ucs_loop_request_check(&worker->loop);
    ucp_worker_progress(worker);
}

bool shim_is_settled(ucp_worker_h worker)
{
    const ucp_worker_wireup_t *wireup = &worker->wireup;
    bool settled;

    REQUIRE(ucp_worker_enter(worker));
    settled = HASH_COUNT(worker->peers) == 1 && wireup->unanswered_dials == 0 &&
              wireup->caller_counts[0] + wireup->caller_counts[1] == 0;
    ucp_worker_leave(worker);
    return settled;
}

uint64_t shim_request_id(void *request)
{
    ucp_worker_t *worker = ucp_request_of(request)->worker;
    uint64_t id;

    REQUIRE(ucp_worker_enter(worker));
    id = ucp_request_of(request)->id;
    ucp_worker_leave(worker);
    return id;
}

static void queue(ucp_ep_t *ep, ucp_any_frame_t header)
{
    static char payload[UCP_FRAME_PAYLOAD_MAX + 1];
    unsigned type = ucp_frame_type(&header.frame);

    memset(payload, 'f', ucp_frame_length(&header.frame));
    REQUIRE(ucp_worker_enter(ep->worker));
    ucp_peer_reply(ep->peer, &header.frame,
                   type < UCP_FRAME_TYPE_COUNT ? ucp_frame_handlers[type].header_size
                                               : sizeof(header.frame),
                   payload);
    ucp_worker_leave(ep->worker);
}

#define FRAME(type, length) ucp_frame(UCP_FRAME_##type, 0, length)
#define IGNORED             false
#define FATAL               true

shim_forgery_t shim_forge(ucp_ep_h ep, unsigned index, const shim_aim_t *aim)
{
    const uint64_t id = aim->request_id;
    const uint64_t region = aim->key->window.id;
    const uint64_t start = aim->key->window.address;
    const uint64_t end = start + aim->key->window.length;
    const size_t big = UCP_FRAME_PAYLOAD_MAX;
    const struct {
        shim_forgery_t what;
        ucp_any_frame_t header;
    } all[] = {
        {{"an unknown type", FATAL}, {.frame = FRAME(TYPE_COUNT, 0)}},
        {{"a control frame with a payload", FATAL}, {.named = {FRAME(RNDV_DONE, 1), id}}},
        {{"a payload past the limit", FATAL}, {.named = {FRAME(RNDV_DATA, big + 1), id}}},
        {{"the abort of no endpoint", IGNORED}, {.frame = ucp_frame(UCP_FRAME_EP_ABORT, 99, 0)}},

        {{"credit for no account", FATAL},
         {.credit = {.frame = FRAME(CREDIT, 0),
                     .limit = UINT64_MAX,
                     .account = UCP_ACCOUNT_COUNT}}},
        {{"credit taken back", FATAL}, {.credit = {.frame = FRAME(CREDIT, 0), .limit = 1}}},
        {{"a message past its credit", FATAL}, {.tagged = {FRAME(TAG, big), UNUSED_TAG}}},
        {{"a huge parked message", FATAL},
         {.announce = {.tagged = {FRAME(TAG_PARKED, 0), UNUSED_TAG}, .offer.length = UINT64_MAX}}},
        {{"a huge announcement", IGNORED},
         {.announce = {.tagged = {FRAME(TAG_ANNOUNCE, 0), UNUSED_TAG},
                       .offer.length = UINT64_MAX}}},
        {{"a fetch of nothing parked", FATAL}, {.named = {FRAME(PARKED_FETCH, 0), 1}}},

        {{"an active message shorter than its data", FATAL},
         {.am = {FRAME(AM, 8), ucp_am_frame_word(0, 0, 9)}}},
        {{"an active message's header past the limit", FATAL},
         {.am = {FRAME(AM, UCP_AM_HEADER_MAX + 1), ucp_am_frame_word(0, 0, 0)}}},
        {{"an active message past its credit", FATAL},
         {.am = {FRAME(AM, 0), ucp_am_frame_word(0, UCP_AM_FRAME_DATA_FOLLOWS, big)}}},
        {{"an active message past any frame", FATAL},
         {.am = {FRAME(AM, 0), ucp_am_frame_word(0, UCP_AM_FRAME_DATA_FOLLOWS, UINT32_MAX)}}},
        {{"data of no active message", FATAL}, {.frame = FRAME(AM_DATA, 8)}},
        {{"much data of no active message", FATAL}, {.frame = FRAME(AM_DATA, big)}},
        {{"a huge active message", IGNORED},
         {.am_announce = {{FRAME(AM_ANNOUNCE, 0), ucp_am_frame_word(0, UCP_AM_FRAME_FETCH, 0)},
                          {.length = UINT64_MAX}}}},
        {{"a stream past its credit", FATAL}, {.frame = ucp_frame(UCP_FRAME_STREAM, 1, big)}},
        {{"a stream of no endpoint", IGNORED}, {.frame = FRAME(STREAM, 8)}},

        {{"a handler's refusal of another's request", IGNORED},
         {.reply = {FRAME(RNDV_REFUSED, 0), id, 0, UCS_ERR_REJECTED}}},
        {{"done, for another's request", IGNORED}, {.named = {FRAME(RNDV_DONE, 0), id}}},
        {{"an abort of another's request", IGNORED}, {.named = {FRAME(RNDV_ABORT, 0), id}}},
        {{"data for another's request", IGNORED}, {.named = {FRAME(RNDV_DATA, big), id}}},
        {{"ready, for another's request", IGNORED}, {.ready = {FRAME(RNDV_READY, 0), id, 1, 8}}},
        {{"a reply to another's request", IGNORED}, {.reply = {FRAME(RMA_REPLY, 8), id, 8, 0}}},
        {{"a refusal of another's request", IGNORED},
         {.reply = {FRAME(RMA_REFUSED, 0), id, 8, UCS_ERR_REJECTED}}},

        {{"a put to no region", IGNORED}, {.rma = {FRAME(PUT, 8), region + 1, start, 8, 0}}},
        {{"a put longer than its extent", IGNORED},
         {.rma = {FRAME(PUT, big), region, end - 8, 8, 0}}},
        {{"a put past its extent", IGNORED}, {.rma = {FRAME(PUT, 8), region, end - 8, 8, 1}}},
        {{"a put whose offset wraps", IGNORED},
         {.rma = {FRAME(PUT, 8), region, start, 8, UINT64_MAX - 7}}},
        {{"a put whose extent wraps", IGNORED},
         {.rma = {FRAME(PUT, 8), region, start + 8, UINT64_MAX, 0}}},
        {{"a get of more than a frame", FATAL},
         {.get = {{FRAME(GET, 0), region, start, big + 1, 0}, 1, big + 1}}},
        {{"an atomic of no size", FATAL},
         {.atomic = {.rma = {FRAME(ATOMIC, 0), region, start, 0, 0}}}},
        {{"a misaligned atomic", FATAL},
         {.atomic = {.rma = {FRAME(ATOMIC, 0), region, start + 1, 8, 0}, .operand = 1}}},
        {{"an atomic past its extent", IGNORED},
         {.atomic = {.rma = {FRAME(ATOMIC, 0), region, start, 8, 4}, .operand = 1}}},
        {{"an unknown atomic", FATAL},
         {.atomic = {.rma = {FRAME(ATOMIC, 0), region, start, 8, 0},
                     .operation = UCP_ATOMIC_OP_LAST}}},
    };

    if (index >= ucs_array_size(all)) {
        return (shim_forgery_t){0};
    }
    queue(ep, all[index].header);
    return all[index].what;
}

void shim_forge_at_random(ucp_ep_h ep, const shim_aim_t *aim)
{
    const uint64_t likely[] = {0, 1, 8, UINT64_MAX, aim->request_id, aim->key->window.address};
    /* An abort of our own endpoint would be no forgery. */
    uint32_t endpoint = ep->ordinal + 1;
    unsigned type = random_below(UCP_FRAME_TYPE_COUNT);
    uint64_t words[sizeof(ucp_any_frame_t) / sizeof(uint64_t)];
    ucp_any_frame_t header;

    for (size_t i = 0; i < ucs_array_size(words); i++) {
        words[i] = ONE_IN(4) ? random_word() : likely[random_below(ucs_array_size(likely))];
    }
    memcpy(&header, words, sizeof(header));
    header.frame = ucp_frame(type, endpoint,
                             ucs_min(random_size(18) - 1, ucp_frame_handlers[type].payload_max));
    queue(ep, header);
}
