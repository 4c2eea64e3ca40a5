/*
 * Tag matching: receives that wait for a message, and messages that wait for a receive. The oldest
 * match always wins.
 *
 * Most programs match in order, so an entry is indexed only once a search has had to pass it. Then
 * exact tags are hashed, and only wildcards walk a list. No entry is passed twice on the way there.
 */
#ifndef UCP_MATCH_H
#define UCP_MATCH_H

#include <ucp/core/types.h>
#include <ucp/proto/parked.h>
#include <ucp/proto/rendezvous.h>

#include <ucs/datastruct/buffers.h>

typedef enum ucp_message_kind {
    UCP_MESSAGE_EAGER,
    UCP_MESSAGE_ANNOUNCED,
    UCP_MESSAGE_PARKED
} ucp_message_kind_t;

/* A message as it arrived. One that is kept holds a reference to its peer, and its credit. */
struct ucp_recv_desc {
    TAILQ_ENTRY(ucp_recv_desc) order_link;
    TAILQ_ENTRY(ucp_recv_desc) bucket_link;
    ucp_tag_t tag;
    size_t length;
    ucp_peer_t *peer;
    ucp_message_kind_t kind;
    bool claimed;
    bool indexed;
    union {
        uint64_t sync_id; /* eager: the send that waits for the match, or 0 */
        ucp_offer_t offer;
        ucp_parked_t *parked;
    };
    char payload[];
};

_Static_assert(sizeof(ucp_message_t) <= UCS_BUFFER_HEADROOM, "credits assume this overhead");

typedef TAILQ_HEAD(ucp_message_list, ucp_recv_desc) ucp_message_list_t;

typedef struct ucp_match {
    ucp_request_list_t fresh_receives; /* not indexed, and newer than all that are */
    size_t indexed_receive_count;
    ucp_request_list_t *receive_buckets;
    unsigned receive_bits; /* log2 of their number */
    ucp_request_list_t wildcard_receives;
    uint64_t receives_indexed;

    ucp_message_list_t messages;
    ucp_message_t *first_fresh_message; /* from here on, they are not indexed; or NULL */
    size_t indexed_message_count;
    ucp_message_list_t *message_buckets;
    unsigned message_bits;
    ucp_message_list_t claimed; /* taken by a probe, and not yet received */
} ucp_match_t;

static inline bool ucp_tags_match(ucp_tag_t a, ucp_tag_t b, ucp_tag_t mask)
{
    return ((a ^ b) & mask) == 0;
}

ucs_status_t ucp_match_init(ucp_match_t *match);
void ucp_match_cleanup(ucp_match_t *match);

/** The general case of ucp_match_find_posted(). */
ucp_request_t *ucp_match_search_posted(ucp_match_t *match, ucp_tag_t tag);

/** Withdraws every receive, onto @a list. */
void ucp_match_withdraw_all(ucp_match_t *match, ucp_request_list_t *list);

void ucp_match_keep(ucp_match_t *match, ucp_message_t *message);
ucp_message_t *ucp_match_find_message(ucp_match_t *match, ucp_tag_t tag, ucp_tag_t mask);
void ucp_match_remove_message(ucp_match_t *match, ucp_message_t *message);

#endif
