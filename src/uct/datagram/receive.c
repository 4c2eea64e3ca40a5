/* Puts arriving data in order, and decides when to acknowledge it. */
#include "internal.h"

#include <string.h>

/* A datagram that waits for those before it. */
typedef struct uct_early {
    size_t length;
    char bytes[];
} uct_early_t;

#define TABLE_SIZE (UCT_DATAGRAM_WINDOW_MAX * sizeof(uct_early_t *))

static uct_early_t **slot_of(const uct_datagram_receiver_t *receiver, uint32_t sequence)
{
    return &receiver->early[sequence % UCT_DATAGRAM_WINDOW_MAX];
}

static void free_early(uct_datagram_t *engine, uct_early_t *early)
{
    ucs_buffer_put(engine->buffers, early, sizeof(*early) + early->length);
}

void uct_datagram_drop_early(uct_datagram_t *engine)
{
    uct_datagram_receiver_t *receiver = &engine->receiver;

    if (receiver->early == NULL) {
        return;
    }
    for (uint32_t sequence = receiver->next; sequence != receiver->highest; sequence++) {
        if (*slot_of(receiver, sequence) != NULL) {
            free_early(engine, *slot_of(receiver, sequence));
        }
    }
    ucs_buffer_put(engine->buffers, receiver->early, TABLE_SIZE);
    receiver->early = NULL;
}

/* Without memory it is dropped, and to the sender it is lost. */
static void keep_early(uct_datagram_t *engine, uint32_t sequence, const void *payload,
                       size_t length)
{
    uct_datagram_receiver_t *receiver = &engine->receiver;
    uct_early_t *early;

    if (receiver->early != NULL && *slot_of(receiver, sequence) != NULL) {
        return;
    }
    early = ucs_buffer_get(engine->buffers, sizeof(*early) + length);
    if (early == NULL) {
        return;
    }
    early->length = length;
    if (receiver->early == NULL) {
        receiver->early = ucs_buffer_get(engine->buffers, TABLE_SIZE);
        if (receiver->early == NULL) {
            free_early(engine, early);
            return;
        }
        memset(receiver->early, 0, TABLE_SIZE);
    }
    memcpy(early->bytes, payload, length);
    *slot_of(receiver, sequence) = early;
    if (!uct_datagram_before(sequence, receiver->highest)) {
        receiver->highest = sequence + 1;
    }
}

static void deliver_early(uct_datagram_t *engine)
{
    uct_datagram_receiver_t *receiver = &engine->receiver;
    uct_early_t *early;

    while ((early = *slot_of(receiver, receiver->next)) != NULL) {
        *slot_of(receiver, receiver->next++) = NULL;
        engine->ops->deliver(engine->owner, early->bytes, early->length);
        free_early(engine, early);
    }
    if (receiver->next == receiver->highest) {
        uct_datagram_drop_early(engine);
    }
}

void uct_datagram_take_data(uct_datagram_t *engine, const uct_datagram_header_t *header,
                            const void *payload, size_t length, uint64_t now)
{
    uct_datagram_receiver_t *receiver = &engine->receiver;

    /* All this comes before delivery, so that a reply from there carries the acknowledgement. */
    receiver->echo = header->serial;
    receiver->echo_at = now;
    if ((header->control & UCT_DATAGRAM_URGENT) || header->sequence != receiver->highest) {
        /* A new gap, a filled one and a duplicate are all news to the sender. */
        receiver->ack_at = now;
    } else if (receiver->ack_at == UCS_TIME_NEVER) {
        receiver->ack_at = now + uct_datagram_ack_delay(engine);
    }

    if (ucs_likely(header->sequence == receiver->next)) {
        receiver->next++;
        if (ucs_likely(receiver->early == NULL)) {
            receiver->highest = receiver->next;
        }
        engine->ops->deliver(engine->owner, payload, length);
        if (ucs_unlikely(receiver->early != NULL)) {
            deliver_early(engine);
        }
    } else if (uct_datagram_before(receiver->next, header->sequence)) {
        keep_early(engine, header->sequence, payload, length);
    }
}

size_t uct_datagram_list_early(const uct_datagram_t *engine, uint8_t *bitmap)
{
    const uct_datagram_receiver_t *receiver = &engine->receiver;
    unsigned bits;

    if (receiver->early == NULL) {
        return 0;
    }
    bits = receiver->highest - receiver->next - 1;
    memset(bitmap, 0, (bits + 7) / 8);
    for (unsigned bit = 0; bit < bits; bit++) {
        bitmap[bit / 8] |= (*slot_of(receiver, receiver->next + 1 + bit) != NULL) << (bit % 8);
    }
    return (bits + 7) / 8;
}
