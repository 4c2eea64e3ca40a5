#include "match.h"

#include "posted.h"

#include <stdlib.h>

#define INITIAL_BITS 8
#define EXACT_MASK   UINT64_MAX

/* Multiplying by 2^64 over the golden ratio lets every bit of the tag reach the top ones. */
static size_t bucket_of(ucp_tag_t tag, unsigned bits)
{
    return (tag * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits);
}

static ucp_request_list_t *make_receive_buckets(unsigned bits)
{
    ucp_request_list_t *buckets = malloc(sizeof(*buckets) << bits);

    for (size_t i = 0; buckets != NULL && i < (size_t)1 << bits; i++) {
        TAILQ_INIT(&buckets[i]);
    }
    return buckets;
}

static ucp_message_list_t *make_message_buckets(unsigned bits)
{
    ucp_message_list_t *buckets = malloc(sizeof(*buckets) << bits);

    for (size_t i = 0; buckets != NULL && i < (size_t)1 << bits; i++) {
        TAILQ_INIT(&buckets[i]);
    }
    return buckets;
}

ucs_status_t ucp_match_init(ucp_match_t *match)
{
    *match = (ucp_match_t){
        .receive_buckets = make_receive_buckets(INITIAL_BITS),
        .receive_bits = INITIAL_BITS,
        .message_buckets = make_message_buckets(INITIAL_BITS),
        .message_bits = INITIAL_BITS,
    };
    if (match->receive_buckets == NULL || match->message_buckets == NULL) {
        ucp_match_cleanup(match);
        return UCS_ERR_NO_MEMORY;
    }
    TAILQ_INIT(&match->fresh_receives);
    TAILQ_INIT(&match->wildcard_receives);
    TAILQ_INIT(&match->messages);
    TAILQ_INIT(&match->claimed);
    return UCS_OK;
}

void ucp_match_cleanup(ucp_match_t *match)
{
    free(match->receive_buckets);
    free(match->message_buckets);
}

/* Growing may fail: the chains just get longer. */
static void grow_receive_buckets(ucp_match_t *match)
{
    unsigned bits = match->receive_bits + 1;
    ucp_request_list_t *buckets = make_receive_buckets(bits);
    ucp_request_t *receive;

    if (buckets == NULL) {
        return;
    }
    for (size_t i = 0; i < (size_t)1 << match->receive_bits; i++) {
        while ((receive = TAILQ_FIRST(&match->receive_buckets[i])) != NULL) {
            ucp_request_dequeue(receive);
            ucp_request_enqueue(receive, &buckets[bucket_of(receive->message.tag, bits)]);
        }
    }
    free(match->receive_buckets);
    match->receive_buckets = buckets;
    match->receive_bits = bits;
}

static void grow_message_buckets(ucp_match_t *match)
{
    unsigned bits = match->message_bits + 1;
    ucp_message_list_t *buckets = make_message_buckets(bits);
    ucp_message_t *message;

    if (buckets == NULL) {
        return;
    }
    for (message = TAILQ_FIRST(&match->messages); message != match->first_fresh_message;
         message = TAILQ_NEXT(message, order_link)) {
        TAILQ_INSERT_TAIL(&buckets[bucket_of(message->tag, bits)], message, bucket_link);
    }
    free(match->message_buckets);
    match->message_buckets = buckets;
    match->message_bits = bits;
}

static ucp_request_list_t *receives_for(const ucp_match_t *match, ucp_tag_t tag)
{
    return &match->receive_buckets[bucket_of(tag, match->receive_bits)];
}

static void index_receive(ucp_match_t *match, ucp_request_t *receive)
{
    if (ucs_unlikely(++match->indexed_receive_count >> match->receive_bits != 0)) {
        grow_receive_buckets(match);
    }
    receive->message.sequence = match->receives_indexed++;
    ucp_request_dequeue(receive);
    ucp_request_enqueue(receive, receive->message.mask == EXACT_MASK
                                     ? receives_for(match, receive->message.tag)
                                     : &match->wildcard_receives);
}

static ucp_request_t *find_indexed_receive(const ucp_match_t *match, ucp_tag_t tag)
{
    ucp_request_t *wildcard;
    ucp_request_t *exact;

    TAILQ_FOREACH (exact, receives_for(match, tag), queue_link) {
        if (exact->message.tag == tag) {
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

ucp_request_t *ucp_match_search_posted(ucp_match_t *match, ucp_tag_t tag)
{
    ucp_request_t *receive = find_indexed_receive(match, tag);

    if (receive != NULL) {
        return receive;
    }
    while ((receive = TAILQ_FIRST(&match->fresh_receives)) != NULL &&
           !ucp_tags_match(tag, receive->message.tag, receive->message.mask)) {
        index_receive(match, receive);
    }
    return receive;
}

static void withdraw_queue(ucp_match_t *match, ucp_request_list_t *queue, ucp_request_list_t *list)
{
    ucp_request_t *receive;

    while ((receive = TAILQ_FIRST(queue)) != NULL) {
        ucp_match_withdraw(match, receive);
        ucp_request_enrol(receive, list);
    }
}

void ucp_match_withdraw_all(ucp_match_t *match, ucp_request_list_t *list)
{
    withdraw_queue(match, &match->wildcard_receives, list);
    for (size_t i = 0; i < (size_t)1 << match->receive_bits; i++) {
        withdraw_queue(match, &match->receive_buckets[i], list);
    }
    withdraw_queue(match, &match->fresh_receives, list);
}

void ucp_match_keep(ucp_match_t *match, ucp_message_t *message)
{
    message->indexed = false;
    TAILQ_INSERT_TAIL(&match->messages, message, order_link);
    if (match->first_fresh_message == NULL) {
        match->first_fresh_message = message;
    }
}

static ucp_message_list_t *messages_for(const ucp_match_t *match, ucp_tag_t tag)
{
    return &match->message_buckets[bucket_of(tag, match->message_bits)];
}

static void index_first_fresh_message(ucp_match_t *match)
{
    ucp_message_t *message = match->first_fresh_message;

    if (ucs_unlikely(++match->indexed_message_count >> match->message_bits != 0)) {
        grow_message_buckets(match);
    }
    message->indexed = true;
    TAILQ_INSERT_TAIL(messages_for(match, message->tag), message, bucket_link);
    match->first_fresh_message = TAILQ_NEXT(message, order_link);
}

static ucp_message_t *find_exact_message(ucp_match_t *match, ucp_tag_t tag)
{
    ucp_message_t *message;

    if (match->indexed_message_count != 0) {
        TAILQ_FOREACH (message, messages_for(match, tag), bucket_link) {
            if (message->tag == tag) {
                return message;
            }
        }
    }
    while ((message = match->first_fresh_message) != NULL && message->tag != tag) {
        index_first_fresh_message(match);
    }
    return message;
}

ucp_message_t *ucp_match_find_message(ucp_match_t *match, ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_message_t *message = TAILQ_FIRST(&match->messages);

    if (mask == EXACT_MASK) {
        return find_exact_message(match, tag);
    }
    while (message != NULL && !ucp_tags_match(message->tag, tag, mask)) {
        message = TAILQ_NEXT(message, order_link);
    }
    return message;
}

void ucp_match_remove_message(ucp_match_t *match, ucp_message_t *message)
{
    if (message->indexed) {
        match->indexed_message_count--;
        TAILQ_REMOVE(messages_for(match, message->tag), message, bucket_link);
    } else if (message == match->first_fresh_message) {
        match->first_fresh_message = TAILQ_NEXT(message, order_link);
    }
    TAILQ_REMOVE(&match->messages, message, order_link);
}
