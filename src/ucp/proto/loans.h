/*
 * Send buffers that are open to the peer's device. A loan lasts until the peer has answered, even
 * if its send ends first: a read of memory that is no longer open would end the connection.
 */
#ifndef UCP_LOANS_H
#define UCP_LOANS_H

#include <ucp/core/types.h>

#include <uct/api/conn.h>

typedef struct ucp_loan {
    TAILQ_ENTRY(ucp_loan) link;
    uint64_t send_id;
    uct_memory_t memory;
} ucp_loan_t;

typedef TAILQ_HEAD(ucp_loan_list, ucp_loan) ucp_loan_list_t;

/** Opens the buffer of @a send, which has its id, to @a conn. Returns NULL if it cannot. */
ucp_loan_t *ucp_loan_open(const ucp_request_t *send, uct_conn_t *conn, ucp_loan_list_t *loans);

ucp_loan_t *ucp_loan_find(const ucp_loan_list_t *loans, uint64_t send_id);
void ucp_loan_end(ucp_peer_t *peer, ucp_loan_list_t *loans, ucp_loan_t *loan);

/** Ends any loans of a send that the peer has answered. @a send is NULL if it has ended. */
void ucp_loan_close(ucp_peer_t *peer, uint64_t send_id, ucp_request_t *send);

void ucp_loans_close_all(ucp_peer_t *peer);

#endif
