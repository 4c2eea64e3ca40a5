/* One-sided access: a get, a put and an atomic, while the memory's owner makes no UCP call. */
#include "pair.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct board {
    char question[32];
    char answer[32];
    uint64_t visits;
} board_t;

static const ucp_request_param_t defaults;

static void own_board(ucp_context_h context)
{
    /* Memory that the library allocates is the fastest: a peer on this host maps it. */
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = sizeof(board_t),
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h memory;
    uint64_t address;
    board_t *board;
    size_t key_size;
    void *key;

    check(ucp_mem_map(context, &params, &memory), "mapping memory");
    check(ucp_mem_query(memory, &attr), "finding the memory");
    board = attr.address;
    *board = (board_t){.question = "ping", .visits = 41};

    /* A peer needs the address and a key. */
    address = (uintptr_t)board;
    check(ucp_rkey_pack(context, memory, &key, &key_size), "packing a key");
    pair_send(&address, sizeof(address));
    pair_send(key, key_size);
    ucp_rkey_buffer_release(key);

    /* Laneway serves the visitor while this blocks. On UCX, progress the worker here. */
    free(pair_receive());
    printf("owner: the answer is %s, after %" PRIu64 " visits\n", board->answer, board->visits);
    check(ucp_mem_unmap(context, memory), "unmapping memory");
}

static void visit(ucp_worker_h worker, ucp_ep_h ep, uint64_t board, ucp_rkey_h key)
{
    static const char answer[] = "pong";
    char question[32];
    uint64_t one = 1;
    uint64_t visits = 0;
    ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(sizeof(visits)),
        .reply_buffer = &visits,
    };
    ucs_status_ptr_t request;

    request = ucp_get_nbx(ep, question, sizeof(question), board + offsetof(board_t, question), key,
                          &defaults);
    check(wait_for(worker, request), "reading the question");

    request =
        ucp_put_nbx(ep, answer, sizeof(answer), board + offsetof(board_t, answer), key, &defaults);
    check(wait_for(worker, request), "writing the answer");

    /* The fence makes sure that whoever sees the new count also sees the answer. */
    check(ucp_worker_fence(worker), "fencing");
    request = ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1, board + offsetof(board_t, visits),
                                key, &fetch);
    check(wait_for(worker, request), "counting the visit");

    /* A completed put has only left its buffer. After a flush, it is in the owner's memory. */
    check(wait_for(worker, ucp_ep_flush_nbx(ep, &defaults)), "flushing");
    printf("visitor: the question is %s, after %" PRIu64 " visits\n", question, visits);
    fflush(stdout);
}

static void visit_board(ucp_worker_h worker, ucp_ep_h ep)
{
    uint64_t *address = pair_receive();
    void *packed_key = pair_receive();
    ucp_rkey_h key;

    check(ucp_ep_rkey_unpack(ep, packed_key, &key), "unpacking the key");
    visit(worker, ep, *address, key);
    ucp_rkey_destroy(key);
    free(packed_key);
    free(address);
    pair_send("done", sizeof("done"));
}

int main(void)
{
    bool is_visitor = pair_start();
    node_t node = node_open(UCP_FEATURE_RMA | UCP_FEATURE_AMO64);
    ucp_ep_h ep = pair_connect(node.worker);

    if (is_visitor) {
        visit_board(node.worker, ep);
    } else {
        own_board(node.context);
    }
    return pair_finish(node, ep);
}
