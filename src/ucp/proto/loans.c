#include "loans.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

ucp_loan_t *ucp_loan_open(const ucp_request_t *send)
{
    ucp_peer_t *peer = send->peer;
    ucp_loan_t *loan = ucs_buffer_get(&peer->worker->buffers, sizeof(*loan));
    ucs_reason_t why;

    if (loan == NULL) {
        return NULL;
    }
    if (peer->conn->ops->offer(peer->conn, send->data.bytes, send->data.length, &loan->memory,
                               &why) != UCS_OK) {
        ucp_direct_warn_of_copying(peer, &why);
        ucs_buffer_put(&peer->worker->buffers, loan, sizeof(*loan));
        return NULL;
    }
    loan->send_id = send->id;
    TAILQ_INSERT_TAIL(&peer->rendezvous.loans, loan, link);
    return loan;
}

static void end_loan(ucp_peer_t *peer, ucp_loan_t *loan)
{
    TAILQ_REMOVE(&peer->rendezvous.loans, loan, link);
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
        TAILQ_FOREACH (loan, &peer->rendezvous.loans, link) {
            if (loan->send_id == send_id) {
                break;
            }
        }
    }
    if (loan != NULL) {
        end_loan(peer, loan);
    }
}

void ucp_loans_close_all(ucp_peer_t *peer)
{
    while (!TAILQ_EMPTY(&peer->rendezvous.loans)) {
        end_loan(peer, TAILQ_FIRST(&peer->rendezvous.loans));
    }
}
