/* The receives' half of tag matching. Every expected message passes through it, so it is inline. */
#ifndef UCP_POSTED_H
#define UCP_POSTED_H

#include "match.h"

#include <ucp/core/request.h>

static UCS_ALWAYS_INLINE void ucp_match_post(ucp_match_t *match, ucp_request_t *receive)
{
    receive->flags |= UCP_REQUEST_POSTED;
    ucp_request_enqueue(receive, &match->fresh_receives);
}

static UCS_ALWAYS_INLINE bool ucp_match_has_posted(const ucp_match_t *match)
{
    return !TAILQ_EMPTY(&match->fresh_receives) || match->indexed_receive_count != 0;
}

static UCS_ALWAYS_INLINE ucp_request_t *ucp_match_find_posted(ucp_match_t *match, ucp_tag_t tag)
{
    ucp_request_t *oldest = TAILQ_FIRST(&match->fresh_receives);

    if (ucs_likely(
            match->indexed_receive_count == 0 &&
            (oldest == NULL || ucp_tags_match(tag, oldest->message.tag, oldest->message.mask)))) {
        return oldest;
    }
    return ucp_match_search_posted(match, tag);
}

static UCS_ALWAYS_INLINE void ucp_match_withdraw(ucp_match_t *match, ucp_request_t *receive)
{
    receive->flags &= ~UCP_REQUEST_POSTED;
    if (receive->queue != &match->fresh_receives) {
        match->indexed_receive_count--;
    }
    ucp_request_dequeue(receive);
}

#endif
