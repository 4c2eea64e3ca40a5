#include "loans.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

static bool open_buffer(const ucp_request_t *send, uct_conn_t *conn, uct_memory_t *memory)
{
    ucs_reason_t why;

    if (ucp_data_is_gpu(&send->data)) {
        return ucp_gpu_open_buffer(send, UCT_USE_PEER_READS, memory);
    }
    if (conn->ops->offer(conn, send->data.bytes, send->data.length, memory, &why) != UCS_OK) {
        ucp_direct_warn_of_copying(send->worker, conn, &why);
        return false;
    }
    return true;
}

ucp_loan_t *ucp_loan_open(const ucp_request_t *send, uct_conn_t *conn, ucp_loan_list_t *loans)
{
    ucp_worker_t *worker = send->worker;
    ucp_loan_t *loan = ucs_buffer_get(&worker->buffers, sizeof(*loan));

    if (loan == NULL) {
        return NULL;
    }
    if (!open_buffer(send, conn, &loan->memory)) {
        ucs_buffer_put(&worker->buffers, loan, sizeof(*loan));
        return NULL;
    }
    loan->send_id = send->id;
    TAILQ_INSERT_TAIL(loans, loan, link);
    return loan;
}

ucp_loan_t *ucp_loan_find(const ucp_loan_list_t *loans, uint64_t send_id)
{
    ucp_loan_t *loan = TAILQ_FIRST(loans);

    while (loan != NULL && loan->send_id != send_id) {
        loan = TAILQ_NEXT(loan, link);
    }
    return loan;
}

void ucp_loan_end(ucp_peer_t *peer, ucp_loan_list_t *loans, ucp_loan_t *loan)
{
    TAILQ_REMOVE(loans, loan, link);
    loan->memory.release(loan->memory.handle);
    ucs_buffer_put(&peer->worker->buffers, loan, sizeof(*loan));
}

void ucp_loan_close(ucp_peer_t *peer, uint64_t send_id, ucp_request_t *send)
{
    ucp_loan_t *loan;

    if (send != NULL) {
        loan = send->message.loan;
        send->message.loan = NULL;
    } else {
        loan = ucp_loan_find(&peer->rendezvous.loans, send_id);
    }
    if (loan != NULL) {
        ucp_loan_end(peer, &peer->rendezvous.loans, loan);
    }
    if (peer->rails.server != NULL) {
        ucp_rails_close_loans(peer, send_id);
    }
}

void ucp_loans_close_all(ucp_peer_t *peer)
{
    while (!TAILQ_EMPTY(&peer->rendezvous.loans)) {
        ucp_loan_end(peer, &peer->rendezvous.loans, TAILQ_FIRST(&peer->rendezvous.loans));
    }
}
