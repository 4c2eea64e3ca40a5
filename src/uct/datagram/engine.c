/* An engine's life, its timers, and the checks on what arrives. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

static unsigned clamp_window(unsigned window)
{
    return ucs_min(ucs_max(window, 2), UCT_DATAGRAM_WINDOW_MAX);
}

uct_datagram_t *uct_datagram_create(const uct_datagram_config_t *config, uint64_t now)
{
    uct_datagram_t *engine = malloc(sizeof(*engine));

    if (engine == NULL) {
        return NULL;
    }
    *engine = (uct_datagram_t){
        .ops = config->ops,
        .owner = config->owner,
        .buffers = config->buffers,
        .own_token = config->own_token,
        .peer_token = config->peer_token,
        .payload_max = config->size_max - sizeof(uct_datagram_header_t),
        .advanced_at = now,
        .sender = {.acked = config->peer_token,
                   .next = config->peer_token,
                   .end = config->peer_token,
                   .limit = config->peer_token + clamp_window(config->peer_window)},
        .receiver = {.next = config->own_token,
                     .highest = config->own_token,
                     .limit = config->own_token + clamp_window(config->own_window),
                     .window = clamp_window(config->own_window),
                     .ack_at = UCS_TIME_NEVER},
        .recovery = {.patience = 1, .loss_at = UCS_TIME_NEVER},
    };
    uct_round_trip_reset(&engine->trip,
                         config->round_trip != 0 ? config->round_trip : UCT_ROUND_TRIP_GUESS);
    uct_congestion_init(&engine->congestion, config->size_max);
    return engine;
}

void uct_datagram_destroy(uct_datagram_t *engine)
{
    while (engine->sender.head != NULL) {
        uct_segment_t *segment = engine->sender.head;

        engine->sender.head = segment->next;
        uct_segment_free(engine, segment);
    }
    uct_datagram_drop_early(engine);
    free(engine);
}

static bool header_is_valid(const uct_datagram_t *engine, const uct_datagram_header_t *header)
{
    /* Data needs a granted number. Without data, the number is that of the next to be sent. */
    uint32_t last = engine->receiver.limit - ((header->control & UCT_DATAGRAM_DATA) ? 1 : 0);
    uint32_t oldest = engine->receiver.next - UCT_DATAGRAM_WINDOW_MAX;
    uint32_t oldest_ack = engine->sender.acked - UCT_DATAGRAM_WINDOW_MAX;
    unsigned window = header->control & UCT_DATAGRAM_WINDOW;

    return header->token == engine->own_token && header->control <= UCT_DATAGRAM_CONTROL_BITS &&
           window != 0 && window <= UCT_DATAGRAM_WINDOW_MAX &&
           header->sequence - oldest <= last - oldest &&
           header->ack - oldest_ack <= engine->sender.next - oldest_ack;
}

static bool bitmap_is_valid(const uct_datagram_t *engine, uint32_t ack, const uint8_t *bitmap,
                            size_t length)
{
    size_t last_bit;

    if (length == 0) {
        return true;
    }
    if (length > UCT_DATAGRAM_BITMAP_MAX || bitmap[length - 1] == 0) {
        return false;
    }
    last_bit = 8 * (length - 1) + 31 - __builtin_clz(bitmap[length - 1]);
    return last_bit + 1 < engine->sender.next - ack;
}

bool uct_datagram_receive(uct_datagram_t *engine, const void *datagram, size_t length, uint64_t now)
{
    uct_datagram_header_t header;
    const uint8_t *body;

    if (length < sizeof(header)) {
        return false;
    }
    memcpy(&header, datagram, sizeof(header));
    body = (const uint8_t *)datagram + sizeof(header);
    length -= sizeof(header);
    if (!header_is_valid(engine, &header)) {
        return false;
    }

    if (header.control & UCT_DATAGRAM_DATA) {
        if (length == 0 || length > engine->payload_max) {
            return false;
        }
        uct_datagram_take_ack(engine, &header, NULL, 0, now);
        uct_datagram_take_data(engine, &header, body, length, now);
        return true;
    }

    if (!bitmap_is_valid(engine, header.ack, body, length)) {
        return false;
    }
    uct_datagram_take_ack(engine, &header, body, length, now);
    if (header.control & UCT_DATAGRAM_URGENT) {
        engine->receiver.echo = header.serial;
        engine->receiver.echo_at = now;
        engine->receiver.ack_at = now;
    }
    return true;
}

void uct_datagram_advance(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_sender_t *sender = &engine->sender;

    engine->advanced_at = now;
    sender->refused_until = 0;
    if (sender->starved_until <= now) {
        sender->starved_until = 0;
    }
    if (engine->recovery.loss_at <= now) {
        uct_datagram_find_losses(engine, now);
    }
    if (sender->unsent != NULL || sender->lost != 0) {
        uct_datagram_send_data(engine, now);
    }
    if (uct_datagram_timeout_at(engine) <= now) {
        uct_datagram_time_out(engine, now);
    }
    if (engine->recovery.probe_due || engine->receiver.ack_at <= now) {
        uct_datagram_send_ack(engine, engine->recovery.probe_due, now);
    }
}

uint64_t uct_datagram_deadline(const uct_datagram_t *engine)
{
    const uct_datagram_sender_t *sender = &engine->sender;
    uint64_t deadline;

    if (ucs_unlikely(sender->refused_until != 0)) {
        return sender->refused_until;
    }
    if (ucs_unlikely(engine->recovery.probe_due)) {
        return engine->advanced_at;
    }
    deadline = ucs_min(engine->receiver.ack_at, engine->recovery.loss_at);
    deadline = ucs_min(deadline, uct_datagram_timeout_at(engine));
    if (sender->unsent != NULL || sender->lost != 0) {
        deadline = ucs_min(deadline, uct_datagram_send_deadline(engine));
    }
    if (ucs_unlikely(sender->starved_until != 0)) {
        deadline = ucs_min(deadline, sender->starved_until);
    }
    return deadline;
}

void uct_datagram_set_window(uct_datagram_t *engine, unsigned window)
{
    /* The peer hears of it with the next acknowledgement. It never waits on a closed window. */
    engine->receiver.window = clamp_window(window);
}

void uct_datagram_probe(uct_datagram_t *engine, uint64_t now)
{
    uct_datagram_recovery_t *recovery = &engine->recovery;

    if (!recovery->probing) {
        recovery->probing = true;
        recovery->probe_due = true;
        recovery->probe_serial = engine->sender.serial;
        recovery->probe_owed_since = now;
    }
}

void uct_datagram_hurry(uct_datagram_t *engine)
{
    if (engine->receiver.ack_at != UCS_TIME_NEVER) {
        engine->receiver.ack_at = engine->advanced_at;
    }
}

bool uct_datagram_delivered(const uct_datagram_t *engine)
{
    return engine->sender.acked == engine->sender.end;
}

uint64_t uct_datagram_silence(const uct_datagram_t *engine, uint64_t now)
{
    uint64_t since = now;

    if (!uct_datagram_delivered(engine)) {
        since = ucs_min(since, engine->recovery.data_owed_since);
    }
    if (engine->recovery.probing) {
        since = ucs_min(since, engine->recovery.probe_owed_since);
    }
    return now - since;
}

uint64_t uct_datagram_stall(const uct_datagram_t *engine, uint64_t now)
{
    uint64_t silence = uct_datagram_silence(engine, now);

    return silence - ucs_min(silence, 2 * engine->trip.smooth);
}
