/* The receives' half of tag matching. Every expected message passes through it, so it is inline. */
#ifndef UCP_POSTED_H
#define UCP_POSTED_H

#include "match.h"

#include <ucp/core/request.h>

static inline ucp_request_list_t *ucp_match_receives_for(const ucp_match_t *match, ucp_tag_t tag)
{
    return &match->receive_buckets[ucp_match_bucket_of(tag, match->receive_bits)];
}

static inline bool ucp_match_is_crowded(const ucp_match_t *match)
{
    return match->exact_receive_count >> match->receive_bits != 0;
}

/** As ucp_match_post(), but never grows the table. */
static UCS_ALWAYS_INLINE void ucp_match_insert(ucp_match_t *match, ucp_request_t *receive)
{
    receive->flags |= UCP_REQUEST_POSTED;
    receive->message.sequence = match->receives_posted++;
    if (receive->message.mask == UCP_MATCH_EXACT) {
        match->exact_receive_count++;
        ucp_request_enqueue(receive, ucp_match_receives_for(match, receive->message.tag));
    } else {
        ucp_request_enqueue(receive, &match->wildcard_receives);
    }
}

static inline void ucp_match_post(ucp_match_t *match, ucp_request_t *receive)
{
    if (ucs_unlikely(ucp_match_is_crowded(match))) {
        ucp_match_grow_receive_buckets(match);
    }
    ucp_match_insert(match, receive);
}

static UCS_ALWAYS_INLINE ucp_request_t *ucp_match_find_posted(const ucp_match_t *match,
                                                              ucp_tag_t tag)
{
    ucp_request_t *wildcard;
    ucp_request_t *exact;

    TAILQ_FOREACH (exact, ucp_match_receives_for(match, tag), queue_link) {
        if (ucs_likely(exact->message.tag == tag)) {
            break;
        }
    }
    TAILQ_FOREACH (wildcard, &match->wildcard_receives, queue_link) {
        if (exact != NULL && exact->message.sequence < wildcard->message.sequence) {
            break;
        }
        if (ucp_tags_match(tag, wildcard->message.tag, wildcard->message.mask)) {
            return wildcard;
        }
    }
    return exact;
}

static UCS_ALWAYS_INLINE void ucp_match_withdraw(ucp_match_t *match, ucp_request_t *receive)
{
    receive->flags &= ~UCP_REQUEST_POSTED;
    match->exact_receive_count -= receive->message.mask == UCP_MATCH_EXACT;
    ucp_request_dequeue(receive);
}

#endif
