#include "flow.h"

/* A peer's first window comes on top of the budget, so that idle peers take none of it. */
void ucp_flow_init(ucp_peer_t *peer)
{
    for (unsigned account = 0; account < UCP_ACCOUNT_COUNT; account++) {
        peer->credits[account] = ucp_credit_initial();
        peer->grants[account].credit = ucp_credit_initial();
        peer->worker->budgets[account].size += UCP_CREDIT_WINDOW_MIN;
        peer->worker->budgets[account].committed += UCP_CREDIT_WINDOW_MIN;
    }
}

static void set_starved(ucp_peer_t *peer, ucp_account_t account, bool starved)
{
    ucp_peer_list_t *list = &peer->worker->starved_peers[account];

    if (starved) {
        TAILQ_INSERT_TAIL(list, peer, grants[account].starved_link);
    } else {
        TAILQ_REMOVE(list, peer, grants[account].starved_link);
    }
}

void ucp_flow_review(ucp_peer_t *peer, ucp_account_t account)
{
    ucp_worker_t *worker = peer->worker;
    ucp_grant_t *grant = &peer->grants[account];
    bool was_refused = grant->credit.refused;
    ucp_credit_frame_t header;

    if (!ucp_credit_review(&grant->credit, grant->held, &worker->budgets[account],
                           HASH_COUNT(worker->peers))) {
        return;
    }
    if (grant->credit.refused != was_refused) {
        set_starved(peer, account, grant->credit.refused);
    }

    header = (ucp_credit_frame_t){
        .frame = ucp_frame(UCP_FRAME_CREDIT, 0, 0),
        .limit = grant->credit.limit,
        .window = grant->credit.window,
        .account = (uint8_t)account,
        .refused = grant->credit.refused,
    };
    ucp_peer_reply(peer, &header.frame, sizeof(header), NULL);
}

static void feed_starved(ucp_worker_t *worker, ucp_account_t account)
{
    while (!TAILQ_EMPTY(&worker->starved_peers[account]) &&
           ucp_budget_has_room(&worker->budgets[account])) {
        ucp_flow_review(TAILQ_FIRST(&worker->starved_peers[account]), account);
    }
}

void ucp_flow_feed_starved(ucp_peer_t *peer, ucp_account_t account)
{
    feed_starved(peer->worker, account);
    if (peer->grants[account].credit.refused) {
        ucp_flow_review(peer, account);
    }
}

void ucp_flow_cleanup(ucp_peer_t *peer)
{
    for (unsigned account = 0; account < UCP_ACCOUNT_COUNT; account++) {
        ucp_credit_t *credit = &peer->grants[account].credit;

        if (credit->refused) {
            set_starved(peer, account, false);
            credit->refused = false;
        }
        peer->worker->budgets[account].size -= UCP_CREDIT_WINDOW_MIN;
        peer->worker->budgets[account].committed -= credit->limit - credit->spent;
        feed_starved(peer->worker, account);
    }
}

void ucp_flow_handle_credit(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                            UCS_UNUSED const void *payload)
{
    const ucp_credit_frame_t *header = &frame->credit;

    if (header->account >= UCP_ACCOUNT_COUNT ||
        header->limit < peer->credits[header->account].limit) {
        ucp_peer_break(peer, UCS_ERR_IO_ERROR, "the peer sent an impossible credit");
        return;
    }
    peer->credits[header->account].limit = header->limit;
    peer->credits[header->account].window = header->window;
    peer->credits[header->account].refused = header->refused != 0;
}
