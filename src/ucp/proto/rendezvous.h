/*
 * Moving a payload once its receive is known. The receiver either reads it out of the sender's
 * memory or pulls it over rails, and says DONE; or it says READY and has it sent as frames.
 *
 * From the announcement or the match until the end, both requests are on their peer's `transfers`,
 * except a send that waits for no receive, which stays among its endpoint's operations.
 */
#ifndef UCP_RENDEZVOUS_H
#define UCP_RENDEZVOUS_H

#include "loans.h"

#include <ucp/channel/frame.h>
#include <ucp/core/types.h>

#include <ucs/datastruct/choice.h>

typedef struct ucp_peer_rendezvous {
    ucp_request_list_t sends; /* told READY, with frames left to queue */
    ucp_request_list_t pulls; /* receives that may read the sender's memory */
    ucp_loan_list_t loans;
    ucs_choice_t choice;
    uint64_t busy_since;     /* the later of the current payload's request and the last one's end */
    unsigned timed_receives; /* those that could have been read, and are waiting for frames */
} ucp_peer_rendezvous_t;

/* rendezvous_send.c */

/** Makes @a send wait for the peer's answer. Returns false if it completed instead, in error. */
bool ucp_rendezvous_await_answer(ucp_request_t *send);

/** The same, but a later flush or close of its endpoint waits for it. */
bool ucp_rendezvous_await_fetch(ucp_request_t *send);

/** Fills in where the receiver can find the payload of @a send. */
void ucp_rendezvous_offer(ucp_request_t *send, ucp_offer_t *offer);

/** Returns false if some send needs a user's call. */
bool ucp_rendezvous_advance_sends(ucp_peer_t *peer);

/** Takes back the buffers of the endpoint's announced and synchronous sends, and ends them. */
void ucp_rendezvous_abort_sends(ucp_ep_t *ep, ucs_status_t status);

void ucp_rendezvous_handle_ready(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                 const void *payload);
void ucp_rendezvous_handle_done(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                const void *payload);
void ucp_rendezvous_handle_refused(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                   const void *payload);

/* rendezvous_receive.c */

/** Does without an offered payload. Its send ends with @a status, which may be UCS_OK. */
void ucp_rendezvous_decline(ucp_peer_t *peer, const ucp_offer_t *offer, ucs_status_t status);

/** Starts to fetch as much of an offer as @a receive has room for. */
void ucp_rendezvous_receive(ucp_request_t *receive, ucp_peer_t *peer, const ucp_offer_t *offer);

bool ucp_rendezvous_can_pull(const ucp_peer_t *peer);

/** Reads a bounded amount from the peer's memory. Returns whether there was any to read. */
bool ucp_rendezvous_advance_pulls(ucp_peer_t *peer);

/** The lane's device has read the payload of @a receive. */
void ucp_rendezvous_transferred(ucp_request_t *receive, bool is_void);

void ucp_rendezvous_handle_abort(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                 const void *payload);
void ucp_rendezvous_data_handle(ucp_peer_t *peer, const ucp_any_frame_t *frame,
                                const void *payload);
bool ucp_rendezvous_data_begin(ucp_peer_t *peer, const ucp_any_frame_t *frame);
size_t ucp_rendezvous_data_place(ucp_peer_t *peer, const ucp_any_frame_t *frame, size_t offset,
                                 void **target);
void ucp_rendezvous_data_end(ucp_peer_t *peer, const ucp_any_frame_t *frame);

#endif
