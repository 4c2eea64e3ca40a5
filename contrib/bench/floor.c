/*
 * What the machine can do with no library: a cache line or a socket between two spinning processes,
 * and memcpy. Prints the seconds per message.
 */
#include "pair.h"

#include <err.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char usage[] = "Usage: floor shm|tcp latency|stream SIZE SECONDS CPU CPU FOOTPRINT";

/* The clock is read once for about this many bytes or messages. */
#define BATCH_BYTES (1 << 20)
#define BATCH_MAX   256

/* The first byte of a message. */
enum {
    MORE = 1,
    LAST
};

typedef struct side {
    bool leads;
    size_t size;
    size_t footprint;
    size_t position;
    char *out;
    char *in;
    int socket;
    char *mailboxes[2]; /* by reader. Each is a count, and then the message. */
    uint64_t sent;
    uint64_t received;
    void (*send)(struct side *side);
    void (*receive)(struct side *side);
} side_t;

/* A short message shares the count's line. A long one is aligned, or some processors copy it
 * slowly. */
static size_t message_offset(const side_t *side)
{
    return side->size + sizeof(uint64_t) <= CACHE_LINE ? sizeof(uint64_t) : CACHE_LINE;
}

static void post_to_mailbox(side_t *side)
{
    char *mailbox = side->mailboxes[!side->leads];

    memcpy(mailbox + message_offset(side), side->out + side->position, side->size);
    atomic_store_explicit((_Atomic uint64_t *)mailbox, ++side->sent, memory_order_release);
}

static void take_from_mailbox(side_t *side)
{
    char *mailbox = side->mailboxes[side->leads];

    side->received++;
    while (atomic_load_explicit((_Atomic uint64_t *)mailbox, memory_order_acquire) !=
           side->received) {
    }
    memcpy(side->in + side->position, mailbox + message_offset(side), side->size);
}

static void copy_alone(side_t *side)
{
    memcpy(side->in + side->position, side->out + side->position, side->size);
}

static void write_to_socket(side_t *side)
{
    send_all(side->socket, side->out + side->position, side->size);
}

static void read_from_socket(side_t *side)
{
    receive_all(side->socket, side->in + side->position, side->size);
}

static void advance(side_t *side)
{
    side->position += (side->size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (side->position > side->footprint) {
        side->position = 0;
    }
}

static double lead(side_t *side, bool ping_pong, double seconds)
{
    const size_t batch = BATCH_BYTES / side->size + 1;
    const double start = now();
    uint64_t count = 0;

    for (; now() - start < seconds;) {
        for (size_t i = 0; i < batch && i < BATCH_MAX; i++, count++) {
            side->send(side);
            if (ping_pong) {
                side->receive(side);
            }
            advance(side);
        }
    }
    side->out[side->position] = LAST;
    side->send(side);
    if (side->receive != NULL) {
        side->receive(side);
    }
    return (now() - start) / (double)(count + 1) / (ping_pong ? 2 : 1);
}

static void follow(side_t *side, bool ping_pong)
{
    for (bool last = false; !last; advance(side)) {
        side->receive(side);
        last = side->in[side->position] == LAST;
        if (ping_pong || last) {
            side->send(side);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 8) {
        errx(2, "expected 7 arguments\n%s", usage);
    }

    const bool over_tcp = parse_choice(argv[1], (const char *[]){"shm", "tcp", NULL});
    const bool ping_pong = parse_choice(argv[2], (const char *[]){"stream", "latency", NULL});
    side_t side = {.size = (size_t)parse_number(argv[3], 1, 1e12),
                   .footprint = (size_t)parse_number(argv[7], 0, 1e12),
                   .send = copy_alone};
    int ends[2] = {-1, -1};

    if (over_tcp) {
        connect_on_loopback(ends);
        side.send = write_to_socket;
        side.receive = read_from_socket;
    } else if (ping_pong) {
        side.mailboxes[0] = allocate_shared(side.size + CACHE_LINE);
        side.mailboxes[1] = allocate_shared(side.size + CACHE_LINE);
        side.send = post_to_mailbox;
        side.receive = take_from_mailbox;
    }

    int gate = split(&side.leads);
    char ready = 0;
    pin(argv[side.leads ? 5 : 6]);
    side.socket = ends[side.leads];
    side.out = allocate_filled(side.footprint + side.size, MORE);
    side.in = allocate_filled(side.footprint + side.size, MORE);
    if (write(gate, &ready, 1) != 1 || read(gate, &ready, 1) != 1) {
        errx(EXIT_FAILURE, "the other side has gone");
    }

    if (side.leads) {
        printf("%.6e\n", lead(&side, ping_pong, parse_number(argv[4], 0.001, 3600)));
    } else if (side.receive != NULL) {
        follow(&side, ping_pong);
    }
    free(side.out);
    free(side.in);
    return reap_children();
}
