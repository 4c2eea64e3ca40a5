/*
 * Engines on a simulated network, driven by events in simulated time. Connections run from a near
 * end to a far end, and all share one link in each direction.
 *
 * A datagram waits in the link's drop-tail queue, takes its time on the wire, and only then may be
 * lost, doubled or held back. It lands in a ring, which its end reads when it is next awake.
 * Every delivered byte is checked.
 */
#ifndef TEST_DATAGRAM_SIMULATOR_H
#define TEST_DATAGRAM_SIMULATOR_H

#include <ucs/sys/time.h>
#include <uct/datagram/engine.h>
#include <unit/c_case.h>

#include <sys/queue.h>

#define SIM_CONNECTIONS_MAX 32
#define SIM_ENDLESS         (UINT64_MAX / 2)

/* Chances are per thousand. A test may change any field between runs. */
typedef struct sim_link {
    unsigned gigabits;
    uint64_t delay;
    size_t queue; /* in bytes */
    unsigned loss;
    unsigned duplication;
    unsigned reordering;
    uint64_t reorder_delay; /* at most */
    uint64_t jitter;        /* at most; keeps the order */

    uint64_t busy_until; /* in picoseconds */
    uint64_t last_arrival;
    uint64_t offered; /* datagrams */
    uint64_t overflowed;
} sim_link_t;

typedef struct sim_end {
    /* For a test to set. */
    uint64_t to_write;     /* the length that the stream is to reach */
    unsigned write_bits;   /* writes have random sizes up to 2^this; with 0, all are large */
    bool replies;          /* writes as many bytes as it gets, from within delivery */
    uint64_t latency;      /* it wakes at most this long after it has a reason to */
    uint64_t period;       /* if not 0, it wakes at most once in this time */
    uint64_t paused_until; /* it does nothing before this */
    unsigned refusals;     /* chance that a transmission is refused */

    /* For a test to read. */
    uct_datagram_t *engine;
    uint64_t written;
    uint64_t received;
    uint64_t data_sent; /* datagrams, repeats included */
    uint64_t acks_sent;
    uint64_t repeats;

    struct sim *sim;
    struct sim_end *peer;
    sim_link_t *link;
    STAILQ_HEAD(, sim_packet) ring;
    unsigned ring_fresh; /* data in the ring that is neither a repeat nor a duplicate */
    unsigned ring_size;  /* more of those than this fail the test */
    uint32_t next_fresh;
    size_t pattern_start;
    uint64_t wake_at;
    uint64_t woke_at;
    bool refused;
} sim_end_t;

typedef struct sim {
    uint64_t now;
    sim_link_t forward;
    sim_link_t backward;
    unsigned memory_failures; /* chance that a buffer is refused */
    ucs_buffers_t buffers;
    size_t size_max;
    unsigned count;
    sim_end_t near[SIM_CONNECTIONS_MAX];
    sim_end_t far[SIM_CONNECTIONS_MAX];
    struct sim_event *events; /* a heap */
    size_t event_count;
    size_t event_capacity;
    uint64_t event_serial;
} sim_t;

/** Both directions start as copies of @a link. Only one simulation exists at a time. */
sim_t *sim_create(const sim_link_t *link, size_t size_max);

/** Also checks that every buffer came back. */
void sim_destroy(sim_t *sim);

/** Returns the near end. Half of all streams start just before their sequence numbers wrap. */
sim_end_t *sim_connect(sim_t *sim, unsigned near_window, unsigned far_window);

/** Gives both ends new engines, and leaves the old ones' datagrams on the network. */
void sim_reconnect(sim_end_t *near, unsigned window);

void sim_run(sim_t *sim, uint64_t duration);

/** Runs until all is written, received and acknowledged, and returns how long that took. */
uint64_t sim_finish(sim_t *sim, uint64_t time_limit);

#endif
