/*
 * Learns from acknowledgements what has arrived and what is lost.
 *
 * A datagram is lost once a later transmission has arrived and some more time has passed. Silence
 * proves nothing, since the peer may only be busy: a timeout repeats one datagram to draw an
 * answer, and leaves the window alone.
 */
#include "internal.h"

/* Enough doublings to pass the longest timeout. */
#define TIMEOUTS_MAX (UCT_DATAGRAM_PROMPT_TIMEOUTS + 20)

#define PATIENCE_UNITS 8  /* in a round trip */
#define PATIENCE_MAX   16 /* doubled by each needless repeat, up to this */
#define PATIENCE_LIFE  32 /* true losses, after which it shortens again */

/* What one acknowledgement revealed. */
typedef struct news {
    unsigned arrived;
    uint32_t latest_serial;
    uint64_t echo_sent_at; /* UCS_TIME_NEVER unless the echo names one of them */
} news_t;

static void adapt_patience(uct_datagram_recovery_t *recovery, bool needless)
{
    if (needless) {
        recovery->patience = ucs_min(2 * recovery->patience, PATIENCE_MAX);
        recovery->true_losses = 0;
    } else if (++recovery->true_losses == PATIENCE_LIFE) {
        recovery->patience = (recovery->patience + 1) / 2;
        recovery->true_losses = 0;
    }
}

static UCS_ALWAYS_INLINE void retire(uct_datagram_t *engine, uct_segment_t *segment, uint16_t echo,
                                     news_t *news)
{
    /* Only the echo can show that a repeat arrived, and not the original. */
    uint32_t serial = segment->first_serial;

    if (echo == (uint16_t)segment->serial) {
        serial = segment->serial;
        news->echo_sent_at = segment->sent_at;
    } else if (echo == (uint16_t)segment->first_serial) {
        news->echo_sent_at = segment->first_sent_at;
    }
    if (news->arrived++ == 0 || uct_datagram_before(news->latest_serial, serial)) {
        news->latest_serial = serial;
    }
    if (ucs_unlikely(segment->ever_lost)) {
        adapt_patience(&engine->recovery, segment->lost || echo == (uint16_t)segment->first_serial);
    }
    if (ucs_unlikely(segment->lost)) {
        engine->sender.lost--;
    } else {
        engine->sender.in_flight--;
    }
    uct_segment_free(engine, segment);
}

/* The peer never drops what it has reported, so those segments can go as well. */
static void retire_listed(uct_datagram_t *engine, const uct_datagram_header_t *header,
                          const uint8_t *bitmap, size_t length, news_t *news)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_segment_t **link = &sender->head;
    uct_segment_t *previous = NULL;

    while (*link != sender->unsent && (*link)->sequence - header->ack <= 8 * length) {
        uct_segment_t *segment = *link;
        uint32_t bit = segment->sequence - header->ack - 1;

        if (segment->sequence != header->ack && (bitmap[bit / 8] & (1U << (bit % 8)))) {
            *link = segment->next;
            if (sender->tail == segment) {
                sender->tail = previous;
            }
            retire(engine, segment, header->echo, news);
        } else {
            previous = segment;
            link = &segment->next;
        }
    }
}

static UCS_ALWAYS_INLINE void learn(uct_datagram_t *engine, const uct_datagram_header_t *header,
                                    const news_t *news, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_datagram_recovery_t *recovery = &engine->recovery;

    recovery->timeouts = 0;
    recovery->quiet_since = now;
    if (news->echo_sent_at != UCS_TIME_NEVER && header->hold != UCT_DATAGRAM_HOLD_UNKNOWN) {
        uct_round_trip_add(&engine->trip, news->echo_sent_at,
                           (uint64_t)header->hold * UCT_DATAGRAM_HOLD_UNIT, now);
    }
    if (sender->filled || engine->congestion.loss_rate != 0) {
        uct_congestion_arrived(&engine->congestion, &engine->trip, news->arrived, sender->filled);
        sender->filled &= uct_datagram_before(news->latest_serial, sender->filled_serial);
    }
    if (sender->unsent == NULL) {
        uct_congestion_idle(&engine->congestion);
    } else {
        uct_congestion_refund(&engine->congestion, &engine->trip, news->arrived, now);
    }

    if (sender->head == sender->unsent) {
        /* Marks that are left behind for long enough would wrap, and seem to lie ahead. */
        recovery->arrived_serial = recovery->cut_serial = sender->serial;
        recovery->loss_at = UCS_TIME_NEVER;
        return;
    }
    if (sender->serial - recovery->cut_serial > INT32_MAX / 2) {
        recovery->cut_serial = news->latest_serial;
    }
    if (!(header->control & UCT_DATAGRAM_PARTIAL)) {
        if (uct_datagram_before(recovery->arrived_serial, news->latest_serial)) {
            recovery->arrived_serial = news->latest_serial;
        }
        /* Judge at the next advance, when the rest of this batch has been read. */
        if (uct_datagram_before(sender->head->first_serial, recovery->arrived_serial)) {
            recovery->loss_at = now;
        }
    }
}

void uct_datagram_take_ack(uct_datagram_t *engine, const uct_datagram_header_t *header,
                           const uint8_t *bitmap, size_t bitmap_length, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_datagram_recovery_t *recovery = &engine->recovery;
    uint32_t limit = header->ack + (header->control & UCT_DATAGRAM_WINDOW);
    news_t news = {.echo_sent_at = UCS_TIME_NEVER};

    /* Only an echo proves that the path works in both directions. */
    if (ucs_unlikely(recovery->probing) &&
        (uint16_t)(sender->serial - header->echo) < sender->serial - recovery->probe_serial) {
        recovery->probing = recovery->probe_due = false;
        if (sender->acked == sender->next) {
            recovery->timeouts = 0;
        }
    }
    if (uct_datagram_before(sender->limit, limit)) {
        sender->limit = limit;
    }
    if (uct_datagram_before(sender->acked, header->ack)) {
        sender->acked = header->ack;
        recovery->data_owed_since = now;
        while (sender->head != NULL && uct_datagram_before(sender->head->sequence, header->ack)) {
            uct_segment_t *segment = sender->head;

            sender->head = segment->next;
            retire(engine, segment, header->echo, &news);
        }
    }
    if (ucs_unlikely(bitmap_length != 0)) {
        retire_listed(engine, header, bitmap, bitmap_length, &news);
    }
    if (news.arrived != 0) {
        learn(engine, header, &news, now);
    }
}

static void mark_lost(uct_datagram_t *engine, uct_segment_t *segment)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_datagram_recovery_t *recovery = &engine->recovery;

    segment->lost = segment->ever_lost = true;
    sender->in_flight--;
    sender->lost++;
    if (uct_congestion_lost(&engine->congestion, &engine->trip,
                            uct_datagram_before(recovery->cut_serial, segment->serial))) {
        recovery->cut_serial = sender->serial;
        sender->filled = false;
    }
}

void uct_datagram_find_losses(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_recovery_t *recovery = &engine->recovery;
    uint64_t wait =
        engine->trip.samples[0] + engine->trip.smooth * recovery->patience / PATIENCE_UNITS;

    recovery->loss_at = UCS_TIME_NEVER;
    for (uct_segment_t *segment = engine->sender.head;
         segment != engine->sender.unsent &&
         uct_datagram_before(segment->first_serial, recovery->arrived_serial);
         segment = segment->next) {
        if (segment->lost || !uct_datagram_before(segment->serial, recovery->arrived_serial)) {
            continue;
        }
        if (segment->sent_at + wait <= now) {
            mark_lost(engine, segment);
        } else {
            recovery->loss_at = ucs_min(recovery->loss_at, segment->sent_at + wait);
        }
    }
}

void uct_datagram_time_out(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    bool sent = sender->head != sender->unsent ? uct_datagram_send_again(engine, sender->head, now)
                                               : uct_datagram_send_ack(engine, true, now);

    if (sent && engine->recovery.timeouts < TIMEOUTS_MAX) {
        engine->recovery.timeouts++;
    }
}
