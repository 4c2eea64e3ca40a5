/* The datagram target: two engines, whose datagrams an input drops, reorders, alters and adds to.
 */
#include "fuzz.h"

#include <uct/datagram/internal.h>

#include <stdlib.h>
#include <string.h>

#define DATAGRAM_MAX 256
#define QUEUE_MAX    64
#define STEPS_MAX    128
#define PERIOD       251
#define WRITE_MAX    (16 * UCS_KIB)
#define DRAINS_MAX   100000

/* After each, what it reads from the input. The top bit of a step's byte is the end. */
enum {
    STEP_WRITE,   /* size */
    STEP_DELIVER, /* which */
    STEP_DOUBLE,  /* which */
    STEP_DROP,    /* which */
    STEP_DELIVER_ALL,
    STEP_WAIT,   /* size, in microseconds */
    STEP_WINDOW, /* size */
    STEP_PROBE,
    STEP_ALTER, /* which, offset, byte */
    STEP_FORGE, /* the header, as differences from a plausible one; a length; the body */
    STEP_COUNT,
    SECOND_END = 0x80
};

typedef struct datagram {
    size_t length;
    uint8_t bytes[DATAGRAM_MAX + 1];
} datagram_t;

typedef struct end {
    uct_datagram_t *engine;
    struct end *other;
    datagram_t incoming[QUEUE_MAX];
    unsigned incoming_count;
    size_t written;
    size_t delivered;
} end_t;

static uint8_t pattern[WRITE_MAX + PERIOD];
static bool is_tampered;
static uint64_t now;

static bool transmit(void *owner, const void *header, size_t header_length, const void *payload,
                     size_t payload_length)
{
    end_t *to = ((end_t *)owner)->other;
    datagram_t *datagram = &to->incoming[to->incoming_count];

    REQUIRE(header_length + payload_length <= DATAGRAM_MAX);
    if (to->incoming_count == QUEUE_MAX) {
        return false;
    }
    to->incoming_count++;
    datagram->length = header_length + payload_length;
    memcpy(datagram->bytes, header, header_length);
    if (payload_length != 0) {
        memcpy(datagram->bytes + header_length, payload, payload_length);
    }
    return true;
}

static void deliver(void *owner, const void *data, size_t length)
{
    end_t *end = owner;
    bool is_right = memcmp(data, pattern + end->delivered % PERIOD, length) == 0;

    end->delivered += length;
    REQUIRE(length != 0 && (is_tampered || (is_right && end->delivered <= end->other->written)));
}

static void advance(const end_t *end)
{
    const uct_datagram_sender_t *sender = &end->engine->sender;
    const uct_datagram_receiver_t *receiver = &end->engine->receiver;

    uct_datagram_advance(end->engine, now);
    REQUIRE(sender->next - sender->acked <= UCT_DATAGRAM_WINDOW_MAX);
    REQUIRE(sender->in_flight + sender->lost <= sender->next - sender->acked);
    REQUIRE(receiver->highest - receiver->next <= UCT_DATAGRAM_WINDOW_MAX);
    REQUIRE(uct_datagram_deadline(end->engine) > now);
}

static void receive(const end_t *end, const datagram_t *datagram)
{
    char before[sizeof(*end->engine)];

    memcpy(before, end->engine, sizeof(before));
    if (!uct_datagram_receive(end->engine, copy_to_edge(datagram->bytes, datagram->length),
                              datagram->length, now)) {
        REQUIRE(memcmp(before, (const char *)end->engine, sizeof(before)) == 0);
    }
}

static void drop(end_t *end, unsigned index)
{
    end->incoming_count--;
    memmove(&end->incoming[index], &end->incoming[index + 1],
            (end->incoming_count - index) * sizeof(datagram_t));
}

static void deliver_all(end_t *end)
{
    for (unsigned i = 0; i < end->incoming_count; i++) {
        receive(end, &end->incoming[i]);
    }
    end->incoming_count = 0;
}

static void forge(const end_t *end, input_t *input)
{
    const uct_datagram_t *engine = end->engine;
    uct_datagram_header_t header = {.token = engine->own_token};
    datagram_t datagram = {0};

    header.sequence = engine->receiver.next + (uint32_t)(int16_t)take_number(input, 2);
    header.ack = engine->sender.acked + (uint32_t)(int16_t)take_number(input, 2);
    header.control = (uint16_t)take_number(input, 2);
    header.serial = (uint16_t)take_number(input, 2);
    header.echo = (uint16_t)(engine->sender.serial - take_number(input, 2));
    header.hold = (uint16_t)take_number(input, 2);
    datagram.length = ucs_min(sizeof(header) + take_byte(input), sizeof(datagram.bytes));
    memcpy(datagram.bytes, &header, sizeof(header));
    take_bytes(input, datagram.bytes + sizeof(header), datagram.length - sizeof(header));
    receive(end, &datagram);
}

static void step_on_datagram(end_t *end, unsigned step, input_t *input)
{
    unsigned index = take_byte(input) % ucs_max(end->incoming_count, 1);
    datagram_t *datagram = &end->incoming[index];

    if (end->incoming_count == 0) {
        return;
    }
    if (step == STEP_ALTER) {
        size_t offset = take_byte(input) % datagram->length;

        datagram->bytes[offset] ^= take_byte(input);
    }
    if (step == STEP_DELIVER || step == STEP_DOUBLE) {
        receive(end, datagram);
    }
    if (step == STEP_DELIVER || step == STEP_DROP) {
        drop(end, index);
    }
}

static void take_step(end_t ends[2], input_t *input)
{
    unsigned code = take_byte(input);
    unsigned step = code % SECOND_END % STEP_COUNT;
    end_t *end = &ends[code / SECOND_END];

    is_tampered |= step == STEP_ALTER || step == STEP_FORGE;
    if (step == STEP_WRITE) {
        struct iovec iov = {pattern + end->written % PERIOD, take_size(input) % WRITE_MAX};

        end->written += uct_datagram_write(end->engine, &iov, 1, now);
    } else if (step == STEP_DELIVER_ALL) {
        deliver_all(end);
    } else if (step == STEP_WAIT) {
        now += take_size(input) * UCS_USEC;
    } else if (step == STEP_WINDOW) {
        uct_datagram_set_window(end->engine, (unsigned)take_size(input));
    } else if (step == STEP_PROBE) {
        uct_datagram_probe(end->engine, now);
    } else if (step == STEP_FORGE) {
        forge(end, input);
    } else {
        step_on_datagram(end, step, input);
    }
    now += UCS_USEC;
    advance(end);
}

/* Whatever was lost before, a network that works again brings it all. */
static void drain(end_t ends[2])
{
    for (unsigned rounds = 0;
         !uct_datagram_delivered(ends[0].engine) || !uct_datagram_delivered(ends[1].engine);
         rounds++) {
        REQUIRE(rounds < DRAINS_MAX);
        if (ends[0].incoming_count + ends[1].incoming_count == 0) {
            now = ucs_max(now, ucs_min(uct_datagram_deadline(ends[0].engine),
                                       uct_datagram_deadline(ends[1].engine)));
            REQUIRE(now != UCS_TIME_NEVER);
        }
        for (end_t *end = ends; end < ends + 2; end++) {
            deliver_all(end);
            advance(end);
        }
    }
    REQUIRE(ends[0].delivered == ends[1].written && ends[1].delivered == ends[0].written);
}

static void run_datagram(input_t *input)
{
    static const uct_datagram_ops_t ops = {.transmit = transmit, .deliver = deliver};
    static const uint32_t tokens[] = {UINT32_MAX - 20, INT32_MAX - 20}; /* both soon wrap */
    static end_t ends[2];
    unsigned window = (unsigned)take_size(input);

    if (pattern[1] == 0) {
        for (size_t i = 0; i < sizeof(pattern); i++) {
            pattern[i] = (uint8_t)(i % PERIOD);
        }
    }
    doubles_begin(false);
    is_tampered = false;
    now = UCS_SEC;
    for (unsigned i = 0; i < 2; i++) {
        uct_datagram_config_t config = {.ops = &ops,
                                        .owner = &ends[i],
                                        .size_max = DATAGRAM_MAX,
                                        .own_token = tokens[i],
                                        .peer_token = tokens[!i],
                                        .own_window = window,
                                        .peer_window = window};

        ends[i] = (end_t){.engine = uct_datagram_create(&config, now), .other = &ends[!i]};
        REQUIRE(ends[i].engine != NULL);
    }
    for (unsigned i = 0; i < STEPS_MAX && input->length != 0; i++) {
        take_step(ends, input);
    }
    if (!is_tampered) {
        drain(ends);
    }
    uct_datagram_destroy(ends[0].engine);
    uct_datagram_destroy(ends[1].engine);
    doubles_end();
}

static void make_datagram_seeds(void)
{
    for (unsigned step = 0; step < STEP_COUNT; step++) {
        SEED_ADD(0x30, STEP_WRITE, 0x90, STEP_DROP | SECOND_END, 1, STEP_DELIVER_ALL | SECOND_END);
        SEED_ADD(step, 1, 0, 1, 0, 64, 0, 1, 0, 0, 0, 0, 0, 1, 3);
        seed_end();
    }
}

const target_t datagram_target = {"datagram", run_datagram, make_datagram_seeds};
