/* A process: a context with one worker, and the times at which that runs. */
#ifndef TEST_SIMULATOR_NODE_H
#define TEST_SIMULATOR_NODE_H

#include "network.h"

#include <ucp/api/ucp.h>

#include <ucs/async/service.h>

typedef struct node {
    int side;
    ucp_context_h context;
    ucp_worker_h worker; /* NULL once it is gone */
    ucs_service_client_t *client;

    uint64_t wake_at;
    uint64_t paused_until; /* as by SIGSTOP: only its kernel and devices go on */
    uint64_t reaction_max;
    uint64_t gone_at;
    bool has_abandoned_sends; /* it has warned that LINGER ran out */

    unsigned lane_count; /* that its channel has had */
    uint64_t greeted_at; /* its last SELECT, which shows that the peer has answered a HELLO */
    end_t *active;       /* the last to get the channel */
    end_t *selecting;    /* the last to send a SELECT since then */
} node_t;

extern node_t nodes[SIDES];

void node_create(node_t *node, int side);

/** Has the node run shortly. */
void node_wake(node_t *node);

/** One progress call or, if the application @a is_away, one turn of the service thread. */
void node_take_turn(node_t *node, bool is_away);

/** Destroying a worker blocks, so it has a stack of its own. Resume it until the node is gone. */
void node_begin_destroy(node_t *node);
void node_resume_destroy(node_t *node);

/** From that stack: lets the rest of the world run. */
void node_sleep(node_t *node, uint64_t limit);

static inline bool node_is_gone(const node_t *node)
{
    return node->worker == NULL;
}

#endif
