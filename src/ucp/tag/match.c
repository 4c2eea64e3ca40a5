#include "match.h"

#include "posted.h"

#include <stdlib.h>

#define INITIAL_BITS 8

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

void ucp_match_grow_receive_buckets(ucp_match_t *match)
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
            ucp_request_enqueue(receive, &buckets[ucp_match_bucket_of(receive->message.tag, bits)]);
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
    TAILQ_FOREACH (message, &match->messages, order_link) {
        TAILQ_INSERT_TAIL(&buckets[ucp_match_bucket_of(message->tag, bits)], message, bucket_link);
    }
    free(match->message_buckets);
    match->message_buckets = buckets;
    match->message_bits = bits;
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
}

void ucp_match_keep(ucp_match_t *match, ucp_message_t *message)
{
    if (ucs_unlikely(++match->message_count >> match->message_bits != 0)) {
        grow_message_buckets(match);
    }
    TAILQ_INSERT_TAIL(&match->messages, message, order_link);
    TAILQ_INSERT_TAIL(
        &match->message_buckets[ucp_match_bucket_of(message->tag, match->message_bits)], message,
        bucket_link);
}

ucp_message_t *ucp_match_find_message(const ucp_match_t *match, ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_message_t *message = TAILQ_FIRST(&match->messages);

    if (message != NULL && mask == UCP_MATCH_EXACT) {
        message =
            TAILQ_FIRST(&match->message_buckets[ucp_match_bucket_of(tag, match->message_bits)]);
        while (message != NULL && message->tag != tag) {
            message = TAILQ_NEXT(message, bucket_link);
        }
        return message;
    }
    while (message != NULL && !ucp_tags_match(message->tag, tag, mask)) {
        message = TAILQ_NEXT(message, order_link);
    }
    return message;
}

void ucp_match_remove_message(ucp_match_t *match, ucp_message_t *message)
{
    match->message_count--;
    TAILQ_REMOVE(&match->messages, message, order_link);
    TAILQ_REMOVE(&match->message_buckets[ucp_match_bucket_of(message->tag, match->message_bits)],
                 message, bucket_link);
}
