/* Two engines whose datagrams are passed by hand, so that they can be withheld or altered. */
#include <uct/datagram/internal.h>
#include <unit/c_case.h>

#include <stdlib.h>
#include <string.h>

#define SIZE    256
#define PAYLOAD (SIZE - sizeof(uct_datagram_header_t))
#define WINDOW  8
#define START   UCS_SEC

typedef struct datagram {
    uct_datagram_header_t header;
    uint8_t body[SIZE];
    size_t length; /* of both */
} datagram_t;

typedef struct end {
    uct_datagram_t *engine;
    datagram_t sent[64]; /* the latest ones */
    unsigned sent_count;
    size_t received;
    const void *delivered_from;
    bool refuses;
} end_t;

typedef struct pair {
    ucs_buffers_t buffers;
    end_t a;
    end_t b;
} pair_t;

static bool transmit(void *owner, const void *header, size_t header_length, const void *payload,
                     size_t payload_length)
{
    end_t *end = owner;
    datagram_t *datagram = &end->sent[end->sent_count % ucs_array_size(end->sent)];

    if (end->refuses) {
        return false;
    }
    REQUIRE(header_length == sizeof(datagram->header) && payload_length <= PAYLOAD);
    memcpy(&datagram->header, header, header_length);
    memcpy(datagram->body, payload, payload_length);
    datagram->length = header_length + payload_length;
    end->sent_count++;
    return true;
}

static void deliver(void *owner, const void *data, size_t length)
{
    end_t *end = owner;

    end->received += length;
    end->delivered_from = data;
}

static void start_end(pair_t *pair, end_t *end, uint32_t own_token, uint32_t peer_token)
{
    static const uct_datagram_ops_t ops = {.transmit = transmit, .deliver = deliver};
    uct_datagram_config_t config = {.ops = &ops,
                                    .owner = end,
                                    .buffers = &pair->buffers,
                                    .size_max = SIZE,
                                    .own_token = own_token,
                                    .peer_token = peer_token,
                                    .own_window = WINDOW,
                                    .peer_window = WINDOW,
                                    .round_trip = 10 * UCS_USEC};

    end->engine = uct_datagram_create(&config, START);
    REQUIRE(end->engine != NULL);
}

/* The stream from a to b wraps after its second datagram. */
static void start(pair_t *pair)
{
    *pair = (pair_t){0};
    start_end(pair, &pair->a, 77, UINT32_MAX - 1);
    start_end(pair, &pair->b, UINT32_MAX - 1, 77);
}

static void finish(pair_t *pair)
{
    uct_datagram_destroy(pair->a.engine);
    uct_datagram_destroy(pair->b.engine);
    REQUIRE_EQ(pair->buffers.used_bytes, 0);
    ucs_buffers_cleanup(&pair->buffers);
}

static size_t write_bytes(end_t *end, size_t length, uint64_t now)
{
    static char bytes[64 * SIZE];
    struct iovec iov = {bytes, length};

    return uct_datagram_write(end->engine, &iov, 1, now);
}

static datagram_t *latest(end_t *end)
{
    REQUIRE(end->sent_count != 0);
    return &end->sent[(end->sent_count - 1) % ucs_array_size(end->sent)];
}

/* From a block of just that size, so that AddressSanitizer sees a read past the end. */
static bool pass(end_t *to, const datagram_t *datagram, uint64_t now)
{
    void *copy = malloc(ucs_max(datagram->length, 1));
    bool taken;

    REQUIRE(copy != NULL);
    memcpy(copy, datagram, datagram->length);
    taken = uct_datagram_receive(to->engine, copy, datagram->length, now);
    free(copy);
    return taken;
}

static void acknowledge(end_t *from, end_t *to, uint64_t now)
{
    uct_datagram_hurry(from->engine);
    uct_datagram_advance(from->engine, now);
    REQUIRE(pass(to, latest(from), now));
}

/* Returns true if the datagram was rejected, in which case it must have changed nothing. */
static bool rejects(end_t *end, const datagram_t *datagram, uint64_t now)
{
    unsigned char before[sizeof(uct_datagram_t)];
    size_t received = end->received;

    memcpy(before, end->engine, sizeof(before));
    if (pass(end, datagram, now)) {
        return false;
    }
    REQUIRE(memcmp(before, (const unsigned char *)end->engine, sizeof(before)) == 0);
    REQUIRE_EQ(end->received, received);
    return true;
}

#define REQUIRE_REJECTED(end, original, change)                                                    \
    do {                                                                                           \
        datagram_t altered = (original);                                                           \
                                                                                                   \
        (change);                                                                                  \
        REQUIRE(rejects(end, &altered, START));                                                    \
    } while (0)

CASE(engine, a_small_write_leaves_at_once_and_is_delivered_in_place)
{
    pair_t pair;

    start(&pair);
    REQUIRE(sizeof(uct_datagram_t) <= 400);
    REQUIRE_EQ(uct_datagram_deadline(pair.a.engine), UCS_TIME_NEVER);
    REQUIRE_EQ(write_bytes(&pair.a, 8, START), 8);
    REQUIRE_EQ(pair.a.sent_count, 1);
    REQUIRE_EQ(latest(&pair.a)->length, 20 + 8);
    REQUIRE(uct_datagram_receive(pair.b.engine, latest(&pair.a), 28, START));
    REQUIRE(pair.b.received == 8 && pair.b.delivered_from == latest(&pair.a)->body);
    finish(&pair);
}

CASE(engine, an_acknowledgement_waits_unless_hurried)
{
    pair_t pair;

    start(&pair);
    write_bytes(&pair.a, 8, START);
    REQUIRE(pass(&pair.b, latest(&pair.a), START));
    uct_datagram_advance(pair.b.engine, START);
    REQUIRE_EQ(pair.b.sent_count, 0);
    REQUIRE(uct_datagram_deadline(pair.b.engine) < uct_datagram_deadline(pair.a.engine));
    REQUIRE(!uct_datagram_delivered(pair.a.engine));
    REQUIRE_EQ(uct_datagram_silence(pair.a.engine, START + 5), 5);

    acknowledge(&pair.b, &pair.a, START);
    REQUIRE(uct_datagram_delivered(pair.a.engine));
    REQUIRE_EQ(uct_datagram_silence(pair.a.engine, START + UCS_SEC), 0);
    REQUIRE_EQ(uct_datagram_deadline(pair.a.engine), UCS_TIME_NEVER);
    REQUIRE_EQ(uct_datagram_deadline(pair.b.engine), UCS_TIME_NEVER);
    REQUIRE_EQ(pair.buffers.used_bytes, 0);
    finish(&pair);
}

CASE(engine, small_writes_join_while_the_window_is_full)
{
    pair_t pair;

    start(&pair);
    for (unsigned i = 0; i < WINDOW + 20; i++) {
        REQUIRE_EQ(write_bytes(&pair.a, 10, START), 10);
    }
    REQUIRE_EQ(pair.a.sent_count, WINDOW);
    REQUIRE(pass(&pair.b, &pair.a.sent[0], START));
    acknowledge(&pair.b, &pair.a, START);
    uct_datagram_advance(pair.a.engine, START);
    REQUIRE_EQ(pair.a.sent_count, WINDOW + 1);
    REQUIRE_EQ(latest(&pair.a)->length, 20 + 200);
    finish(&pair);
}

CASE(engine, the_window_bounds_what_is_sent_and_what_is_held)
{
    pair_t pair;

    start(&pair);
    REQUIRE_EQ(write_bytes(&pair.a, 64 * SIZE, START), 2 * WINDOW * PAYLOAD);
    REQUIRE(pair.a.sent_count == WINDOW && !uct_datagram_has_room(pair.a.engine));

    /* What was granted stays granted, but no more is. */
    uct_datagram_set_window(pair.b.engine, 2);
    for (unsigned i = 0; i < WINDOW; i++) {
        REQUIRE(pass(&pair.b, &pair.a.sent[i], START));
        acknowledge(&pair.b, &pair.a, START);
    }
    uct_datagram_advance(pair.a.engine, START);
    REQUIRE_EQ(pair.a.sent_count, WINDOW + 2);

    uct_datagram_set_window(pair.b.engine, WINDOW);
    REQUIRE(pass(&pair.b, &pair.a.sent[WINDOW], START));
    acknowledge(&pair.b, &pair.a, START);
    uct_datagram_advance(pair.a.engine, START);
    REQUIRE(pair.a.sent_count == 2 * WINDOW && uct_datagram_has_room(pair.a.engine));
    finish(&pair);
}

CASE(engine, only_what_is_missing_is_repeated_and_before_any_timeout)
{
    const uint64_t answered = START + 10 * UCS_USEC;
    pair_t pair;
    uint64_t deadline;

    start(&pair);
    write_bytes(&pair.a, 6 * PAYLOAD, START);
    for (unsigned i = 0; i < 6; i++) {
        REQUIRE(i == 1 || i == 3 || pass(&pair.b, &pair.a.sent[i], answered));
    }
    REQUIRE_EQ(pair.b.received, PAYLOAD);
    acknowledge(&pair.b, &pair.a, answered);
    uct_datagram_advance(pair.a.engine, answered);
    REQUIRE_EQ(pair.a.sent_count, 6); /* they may only be late */

    deadline = uct_datagram_deadline(pair.a.engine);
    REQUIRE(deadline <= answered + 3 * UCS_USEC);
    uct_datagram_advance(pair.a.engine, deadline);
    REQUIRE_EQ(pair.a.sent_count, 8);
    REQUIRE(pass(&pair.b, &pair.a.sent[7], deadline) && pass(&pair.b, &pair.a.sent[6], deadline));
    REQUIRE_EQ(pair.b.received, 6 * PAYLOAD);
    finish(&pair);
}

CASE(engine, data_that_cannot_list_early_arrivals_implies_no_loss)
{
    pair_t pair;
    uint64_t now;

    start(&pair);
    write_bytes(&pair.a, 4 * PAYLOAD, START);
    REQUIRE(pass(&pair.b, &pair.a.sent[1], START) && pass(&pair.b, &pair.a.sent[3], START));
    now = uct_datagram_deadline(pair.a.engine);
    uct_datagram_advance(pair.a.engine, now);
    REQUIRE(pair.a.sent_count == 5 && pass(&pair.b, latest(&pair.a), now));

    write_bytes(&pair.b, 8, now);
    REQUIRE(pass(&pair.a, latest(&pair.b), now));
    uct_datagram_advance(pair.a.engine, now);
    REQUIRE_EQ(pair.a.sent_count, 5);

    /* The list is still owed, and shows that just one is missing. */
    acknowledge(&pair.b, &pair.a, now);
    uct_datagram_advance(pair.a.engine, now);
    REQUIRE_EQ(pair.a.sent_count, 6);
    REQUIRE_EQ(latest(&pair.a)->header.sequence, pair.a.sent[2].header.sequence);
    finish(&pair);
}

CASE(engine, a_refusal_keeps_the_data_and_does_not_spin)
{
    pair_t pair;

    start(&pair);
    pair.a.refuses = true;
    REQUIRE_EQ(write_bytes(&pair.a, 8, START), 8);
    uct_datagram_advance(pair.a.engine, START);
    REQUIRE(uct_datagram_deadline(pair.a.engine) > START);
    REQUIRE(uct_datagram_deadline(pair.a.engine) != UCS_TIME_NEVER);
    pair.a.refuses = false;
    uct_datagram_advance(pair.a.engine, START);
    REQUIRE_EQ(pair.a.sent_count, 1);
    finish(&pair);
}

CASE(engine, a_probe_repeats_until_it_is_echoed)
{
    pair_t pair;
    uint64_t now = START;

    start(&pair);
    uct_datagram_probe(pair.a.engine, now);
    REQUIRE(uct_datagram_deadline(pair.a.engine) <= now);
    for (unsigned i = 1; i <= 40; i++) {
        REQUIRE(uct_datagram_deadline(pair.a.engine) <= now + 200 * UCS_MSEC);
        now = uct_datagram_deadline(pair.a.engine);
        uct_datagram_advance(pair.a.engine, now);
        REQUIRE_EQ(pair.a.sent_count, i);
    }
    REQUIRE(now > START + 4 * UCS_SEC);

    /* Hearing the peer does not show that the peer hears us. */
    write_bytes(&pair.b, 8, now);
    REQUIRE(pass(&pair.a, latest(&pair.b), now));
    uct_datagram_probe(pair.a.engine, now);
    REQUIRE_EQ(uct_datagram_silence(pair.a.engine, now), now - START);

    REQUIRE(pass(&pair.b, &pair.a.sent[3], now));
    uct_datagram_advance(pair.b.engine, now);
    REQUIRE(pass(&pair.a, latest(&pair.b), now));
    REQUIRE_EQ(uct_datagram_silence(pair.a.engine, now + UCS_SEC), 0);
    finish(&pair);
}

/* As on a path that loses only large datagrams. */
CASE(engine, answers_without_progress_do_not_end_the_silence)
{
    const uint64_t later = START + UCS_SEC;
    pair_t pair;

    start(&pair);
    write_bytes(&pair.a, PAYLOAD + 8, START);
    REQUIRE(pass(&pair.b, &pair.a.sent[1], later));
    acknowledge(&pair.b, &pair.a, later);
    REQUIRE_EQ(uct_datagram_silence(pair.a.engine, later), UCS_SEC);
    finish(&pair);
}

CASE(engine, bad_data_is_rejected)
{
    pair_t pair;
    datagram_t good;

    start(&pair);
    write_bytes(&pair.a, 8, START);
    good = *latest(&pair.a);
    for (size_t length = 0; length <= sizeof(good.header); length++) {
        REQUIRE_REJECTED(&pair.b, good, altered.length = length);
    }
    REQUIRE_REJECTED(&pair.b, good, altered.length = SIZE + 1);
    REQUIRE_REJECTED(&pair.b, good, altered.header.token++);
    REQUIRE_REJECTED(&pair.b, good, altered.header.sequence += WINDOW);
    REQUIRE_REJECTED(&pair.b, good, altered.header.sequence -= UCT_DATAGRAM_WINDOW_MAX + 1);
    REQUIRE_REJECTED(&pair.b, good, altered.header.ack++);
    REQUIRE_REJECTED(&pair.b, good, altered.header.ack -= UCT_DATAGRAM_WINDOW_MAX + 1);
    REQUIRE_REJECTED(&pair.b, good, altered.header.control |= 0x8000);
    REQUIRE_REJECTED(&pair.b, good, altered.header.control |= UCT_DATAGRAM_WINDOW);
    REQUIRE_REJECTED(&pair.b, good, altered.header.control = UCT_DATAGRAM_DATA);
    REQUIRE(rejects(&pair.a, &good, START));
    REQUIRE(pass(&pair.b, &good, START) && pass(&pair.b, &good, START));
    REQUIRE_EQ(pair.b.received, 8);
    finish(&pair);
}

CASE(engine, an_acknowledgement_of_unsent_data_is_rejected)
{
    pair_t pair;
    datagram_t good;

    start(&pair);
    write_bytes(&pair.a, (WINDOW + 4) * PAYLOAD, START);
    REQUIRE(pass(&pair.b, &pair.a.sent[WINDOW - 1], START));
    uct_datagram_advance(pair.b.engine, START);
    good = *latest(&pair.b);
    REQUIRE(good.length == sizeof(good.header) + 1 && good.body[0] == 0x40);
    REQUIRE_REJECTED(&pair.a, good, altered.body[0] = 0x80);
    REQUIRE_REJECTED(&pair.a, good, altered.body[0] = 0);
    REQUIRE_REJECTED(&pair.a, good, altered.header.ack++);
    REQUIRE_REJECTED(&pair.a, good, (altered.length--, altered.header.ack += WINDOW + 1));
    REQUIRE(pass(&pair.a, &good, START));
    finish(&pair);
}

static void corrupt(datagram_t *datagram)
{
    uint8_t *bytes = (uint8_t *)datagram;

    if (ONE_IN(4)) {
        datagram->length = random_below(sizeof(datagram->header) + SIZE);
    } else if (ONE_IN(4)) {
        datagram->header.ack += random_below(2 * WINDOW) - WINDOW;
    } else if (ONE_IN(20)) {
        random_fill(bytes, datagram->length);
    } else {
        bytes[random_below(sizeof(datagram->header) + 2)] ^= 1U << random_below(8);
    }
}

/* A peer that lies can ruin its own stream, but not the engine's memory or its timers. */
SEEDED_CASE(engine, junk_does_no_harm, 500)
{
    pair_t pair;
    uint64_t now = START;

    start(&pair);
    for (unsigned i = 0; i < 1000; i++) {
        end_t *from = ONE_IN(2) ? &pair.a : &pair.b;
        end_t *to = from == &pair.a ? &pair.b : &pair.a;
        datagram_t datagram;

        now += random_size(20);
        write_bytes(from, random_size(10), now);
        uct_datagram_advance(from->engine, now);
        REQUIRE(uct_datagram_deadline(from->engine) > now);
        REQUIRE(uct_datagram_delivered(from->engine) ||
                uct_datagram_deadline(from->engine) != UCS_TIME_NEVER);
        datagram = from->sent[(from->sent_count - 1 - random_below(ucs_min(from->sent_count, 4))) %
                              ucs_array_size(from->sent)];
        if (ONE_IN(8)) {
            corrupt(&datagram);
        }
        rejects(to, &datagram, now);
    }
    finish(&pair);
}
