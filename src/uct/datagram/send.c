/* Cuts writes into segments, and transmits segments and acknowledgements. */
#include "internal.h"

#include <uct/base/gather.h>

/* Acknowledgements are asked for this often per window, but within these bounds in datagrams. */
#define ACKS_PER_WINDOW 8
#define ACK_SPACING_MIN 2
#define ACK_SPACING_MAX 32

/* Fills in the acknowledgement that every datagram carries, and transmits. */
static UCS_ALWAYS_INLINE bool transmit(uct_datagram_t *engine, uint32_t sequence, unsigned flags,
                                       const void *body, size_t length, uint64_t now)
{
    uct_datagram_receiver_t *receiver = &engine->receiver;
    unsigned window = ucs_max(receiver->window, receiver->limit - receiver->next);
    uint64_t hold = (now - receiver->echo_at) / UCT_DATAGRAM_HOLD_UNIT;
    uct_datagram_header_t header = {
        .token = engine->peer_token,
        .sequence = sequence,
        .ack = receiver->next,
        .control = (uint16_t)(flags | window),
        .serial = (uint16_t)(engine->sender.serial + 1),
        .echo = receiver->echo,
        .hold = (uint16_t)ucs_min(hold, UCT_DATAGRAM_HOLD_UNKNOWN),
    };

    if (ucs_unlikely(
            !engine->ops->transmit(engine->owner, &header, sizeof(header), body, length))) {
        engine->sender.refused_until = now + UCT_DATAGRAM_RETRY;
        return false;
    }
    engine->sender.refused_until = 0;
    receiver->limit = receiver->next + window;
    if (ucs_likely(!(flags & UCT_DATAGRAM_PARTIAL))) {
        receiver->ack_at = UCS_TIME_NEVER;
    }
    return true;
}

bool uct_datagram_send_ack(uct_datagram_t *engine, bool probe, uint64_t now)
{
    uint8_t bitmap[UCT_DATAGRAM_BITMAP_MAX];
    size_t length = uct_datagram_list_early(engine, bitmap);

    if (!transmit(engine, engine->sender.next, probe ? UCT_DATAGRAM_URGENT : 0, bitmap, length,
                  now)) {
        return false;
    }
    if (probe) {
        engine->sender.serial++;
        engine->recovery.probe_due = false;
        engine->recovery.quiet_since = now;
    }
    return true;
}

static UCS_ALWAYS_INLINE bool transmit_segment(uct_datagram_t *engine, uct_segment_t *segment,
                                               bool urgent, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    unsigned flags = UCT_DATAGRAM_DATA | (urgent ? UCT_DATAGRAM_URGENT : 0) |
                     (engine->receiver.early != NULL ? UCT_DATAGRAM_PARTIAL : 0);

    if (!transmit(engine, segment->sequence, flags, segment->bytes, segment->length, now)) {
        return false;
    }
    segment->serial = ++sender->serial;
    segment->sent_at = now;
    sender->unhurried = urgent ? 0 : sender->unhurried + 1;
    engine->recovery.quiet_since = now;
    return true;
}

static UCS_ALWAYS_INLINE void enter_flight(uct_datagram_t *engine, const uct_segment_t *segment)
{
    uct_datagram_sender_t *sender = &engine->sender;

    uct_congestion_spend(&engine->congestion, sizeof(uct_datagram_header_t) + segment->length,
                         segment->sent_at);
    if (++sender->in_flight >= uct_congestion_window(&engine->congestion)) {
        sender->filled = true;
        sender->filled_serial = sender->serial;
    }
}

bool uct_datagram_send_again(uct_datagram_t *engine, uct_segment_t *segment, uint64_t now)
{
    if (!transmit_segment(engine, segment, true, now)) {
        return false;
    }
    if (segment->lost) {
        segment->lost = false;
        engine->sender.lost--;
        enter_flight(engine, segment);
    }
    return true;
}

/* What both windows allow in flight. */
static UCS_ALWAYS_INLINE unsigned usable_window(const uct_datagram_t *engine)
{
    return ucs_min(uct_congestion_window(&engine->congestion),
                   engine->sender.limit - engine->sender.acked);
}

static UCS_ALWAYS_INLINE bool send_new(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_segment_t *segment = sender->unsent;
    unsigned window = usable_window(engine);
    unsigned spacing = ucs_min(ucs_max(window / ACKS_PER_WINDOW, ACK_SPACING_MIN), ACK_SPACING_MAX);
    /* What went unhurried and is acknowledged by now does not count. */
    bool urgent = ucs_min(sender->unhurried, sender->in_flight) + 1 >= spacing;

    if (!transmit_segment(engine, segment, urgent, now)) {
        return false;
    }
    segment->first_serial = segment->serial;
    segment->first_sent_at = now;
    sender->unsent = segment->next;
    sender->next++;
    enter_flight(engine, segment);
    return true;
}

static UCS_ALWAYS_INLINE bool may_transmit(uct_datagram_t *engine, uint64_t now)
{
    uct_congestion_t *congestion = &engine->congestion;

    return engine->sender.in_flight < uct_congestion_window(congestion) &&
           (congestion->credit > 0 || uct_congestion_earn(congestion, &engine->trip, now));
}

static bool send_lost(uct_datagram_t *engine, uint64_t now)
{
    for (uct_segment_t *segment = engine->sender.head; segment != NULL && engine->sender.lost != 0;
         segment = segment->next) {
        if (segment->lost &&
            !(may_transmit(engine, now) && uct_datagram_send_again(engine, segment, now))) {
            return false;
        }
    }
    return true;
}

static bool waits_for_window(const uct_datagram_t *engine)
{
    const uct_datagram_sender_t *sender = &engine->sender;

    return sender->in_flight >= uct_congestion_window(&engine->congestion) ||
           (sender->lost == 0 && sender->next == sender->limit);
}

void uct_datagram_send_data(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    bool going = ucs_likely(sender->lost == 0) || send_lost(engine, now);

    while (going && sender->unsent != NULL) {
        going = sender->next != sender->limit && may_transmit(engine, now) && send_new(engine, now);
    }
    if (!going && waits_for_window(engine)) {
        uct_congestion_stall(&engine->congestion);
    }
}

uint64_t uct_datagram_send_deadline(const uct_datagram_t *engine)
{
    if (waits_for_window(engine)) {
        return UCS_TIME_NEVER;
    }
    if (engine->congestion.credit > 0) {
        return engine->advanced_at;
    }
    return uct_congestion_release_time(&engine->congestion, &engine->trip);
}

/* A window's worth may wait, so that an owner that is seldom here can still fill the window. */
static UCS_ALWAYS_INLINE bool may_queue(const uct_datagram_t *engine, unsigned parts)
{
    return (engine->sender.end - engine->sender.next) * parts < usable_window(engine);
}

bool uct_datagram_has_room(const uct_datagram_t *engine)
{
    return engine->sender.starved_until == 0 && may_queue(engine, 2);
}

static UCS_ALWAYS_INLINE uct_segment_t *add_segment(uct_datagram_t *engine, size_t wanted,
                                                    uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    /* One that has to wait gets room for later writes to join it. */
    bool waits = sender->unsent != NULL || waits_for_window(engine);
    size_t capacity = waits ? engine->payload_max : ucs_min(wanted, engine->payload_max);
    uct_segment_t *segment = ucs_buffer_get(engine->buffers, sizeof(*segment) + capacity);

    if (ucs_unlikely(segment == NULL)) {
        sender->starved_until = now + UCT_DATAGRAM_RETRY;
        return NULL;
    }
    if (sender->acked == sender->end) {
        engine->recovery.data_owed_since = now;
    }
    *segment = (uct_segment_t){.sequence = sender->end++, .capacity = (uint32_t)capacity};
    if (sender->head == NULL) {
        sender->head = segment;
    } else {
        sender->tail->next = segment;
    }
    sender->tail = segment;
    if (sender->unsent == NULL) {
        sender->unsent = segment;
    }
    return segment;
}

static UCS_ALWAYS_INLINE size_t fill(uct_segment_t *segment, uct_gather_t *from, size_t wanted)
{
    size_t part = ucs_min(wanted, segment->capacity - segment->length);

    uct_gather_copy(from, segment->bytes + segment->length, part);
    segment->length += part;
    return part;
}

size_t uct_datagram_write(uct_datagram_t *engine, const struct iovec *iov, unsigned count,
                          uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;
    uct_gather_t from = {.iov = iov};
    size_t length = uct_iov_length(iov, count);
    size_t taken = 0;

    if (sender->unsent != NULL) {
        taken = fill(sender->tail, &from, length);
    }
    while (taken < length && may_queue(engine, 1)) {
        uct_segment_t *segment = add_segment(engine, length - taken, now);

        if (segment == NULL) {
            break;
        }
        taken += fill(segment, &from, length - taken);
        /* The first bytes travel while the rest are copied. */
        if (sender->unsent == segment || sender->refused_until == 0) {
            uct_datagram_send_data(engine, now);
        }
    }
    return taken;
}
