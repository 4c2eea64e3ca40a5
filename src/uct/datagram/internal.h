/* The engine's state, and the calls between its parts. */
#ifndef UCT_DATAGRAM_INTERNAL_H
#define UCT_DATAGRAM_INTERNAL_H

#include "congestion.h"
#include "packet.h"

/* When to try again after a refused transmission or allocation, if nothing else prompts it. */
#define UCT_DATAGRAM_RETRY UCS_MSEC

#define UCT_DATAGRAM_TIMEOUT_MAX (200 * UCS_MSEC)

/* The first few do not back off, or bad luck at a full queue would lock a sender out for long. */
#define UCT_DATAGRAM_PROMPT_TIMEOUTS 3

/* One datagram's worth of the stream, kept until the peer has it. */
typedef struct uct_segment {
    struct uct_segment *next;
    uint64_t sent_at; /* these two are of the latest transmission */
    uint32_t serial;
    uint32_t first_serial;
    uint64_t first_sent_at;
    uint32_t sequence;
    uint32_t length;
    uint32_t capacity;
    bool lost;      /* and not yet repeated */
    bool ever_lost; /* as opposed to repeated only as a probe */
    char bytes[];
} uct_segment_t;

typedef struct uct_datagram_sender {
    /* In sequence: those sent and not acknowledged in any way, then those not yet sent. */
    uct_segment_t *head;
    uct_segment_t *unsent;
    uct_segment_t *tail;
    uint32_t acked; /* sequence numbers: the peer has all before this one */
    uint32_t next;  /* the first never sent */
    uint32_t end;   /* the first not yet written */
    uint32_t limit; /* the first that the peer has no room for */
    uint32_t serial;
    unsigned in_flight; /* sent, and neither acknowledged nor taken for lost */
    unsigned lost;
    unsigned unhurried;     /* datagrams since the last urgent one */
    uint32_t filled_serial; /* the last transmission that filled the congestion window */
    bool filled;            /* and it is still in flight */
    uint64_t refused_until; /* 0 unless the last transmission was refused */
    uint64_t starved_until; /* 0 unless memory ran out */
} uct_datagram_sender_t;

typedef struct uct_datagram_recovery {
    uint32_t arrived_serial; /* the latest transmission known to have arrived */
    uint32_t cut_serial;     /* losses up to here do not cut the window again */
    uint32_t probe_serial;   /* an echo of a later one answers the owner's probe */
    unsigned patience;       /* with reordering, in eighths of a round trip */
    unsigned true_losses;    /* since the patience last changed */
    unsigned timeouts;       /* in a row */
    bool probing;
    bool probe_due;
    uint64_t loss_at;     /* when an overtaken datagram will count as lost */
    uint64_t quiet_since; /* the last transmission or news, from which a timeout runs */
    uint64_t data_owed_since;
    uint64_t probe_owed_since;
} uct_datagram_recovery_t;

typedef struct uct_datagram_receiver {
    uint32_t next;    /* sequence numbers: the first that has not arrived */
    uint32_t highest; /* one past the highest that has */
    uint32_t limit;   /* the first not granted */
    unsigned window;
    struct uct_early **early; /* by sequence number; NULL unless there is a gap */
    uint16_t echo;
    uint64_t echo_at;
    uint64_t ack_at; /* UCS_TIME_NEVER if none is owed */
} uct_datagram_receiver_t;

struct uct_datagram {
    const uct_datagram_ops_t *ops;
    void *owner;
    ucs_buffers_t *buffers;
    uint32_t own_token;
    uint32_t peer_token;
    size_t payload_max;
    uint64_t advanced_at; /* also serves as a deadline that means "at once" */
    uct_datagram_sender_t sender;
    uct_datagram_receiver_t receiver;
    uct_datagram_recovery_t recovery;
    uct_round_trip_t trip;
    uct_congestion_t congestion;
};

/** How long an acknowledgement waits for data to travel with. */
static inline uint64_t uct_datagram_ack_delay(const uct_datagram_t *engine)
{
    return ucs_min(ucs_max(engine->trip.smooth / 2, 50 * UCS_USEC), 4 * UCS_MSEC);
}

/** When to probe because the peer is quiet, or UCS_TIME_NEVER. */
static UCS_ALWAYS_INLINE uint64_t uct_datagram_timeout_at(const uct_datagram_t *engine)
{
    const uct_round_trip_t *trip = &engine->trip;
    const uct_datagram_recovery_t *recovery = &engine->recovery;
    uint64_t wait;

    if (engine->sender.acked == engine->sender.next && !recovery->probing) {
        return UCS_TIME_NEVER;
    }
    wait = trip->smooth + ucs_max(4 * trip->deviation, trip->smooth / 2);
    if (engine->sender.unhurried >= engine->sender.in_flight) {
        /* Nothing in flight is urgent, so the peer may take its time. */
        wait += 2 * uct_datagram_ack_delay(engine);
    }
    if (ucs_unlikely(recovery->timeouts > UCT_DATAGRAM_PROMPT_TIMEOUTS)) {
        wait <<= recovery->timeouts - UCT_DATAGRAM_PROMPT_TIMEOUTS;
    }
    return recovery->quiet_since + ucs_min(wait, UCT_DATAGRAM_TIMEOUT_MAX);
}

static inline void uct_segment_free(uct_datagram_t *engine, uct_segment_t *segment)
{
    ucs_buffer_put(engine->buffers, segment, sizeof(*segment) + segment->capacity);
}

/* send.c */

/** Transmits lost and new segments, as far as the windows and pacing allow. */
void uct_datagram_send_data(uct_datagram_t *engine, uint64_t now);
uint64_t uct_datagram_send_deadline(const uct_datagram_t *engine);
/* These return false if the transmission is refused. */
bool uct_datagram_send_again(uct_datagram_t *engine, uct_segment_t *segment, uint64_t now);
bool uct_datagram_send_ack(uct_datagram_t *engine, bool probe, uint64_t now);

/* receive.c */

/** Takes a datagram that has been checked. */
void uct_datagram_take_data(uct_datagram_t *engine, const uct_datagram_header_t *header,
                            const void *payload, size_t length, uint64_t now);
/** Writes the bitmap of early arrivals, and returns its length. */
size_t uct_datagram_list_early(const uct_datagram_t *engine, uint8_t *bitmap);
void uct_datagram_drop_early(uct_datagram_t *engine);

/* recovery.c */

/** Takes the acknowledgement in a datagram that has been checked. */
void uct_datagram_take_ack(uct_datagram_t *engine, const uct_datagram_header_t *header,
                           const uint8_t *bitmap, size_t bitmap_length, uint64_t now);
void uct_datagram_find_losses(uct_datagram_t *engine, uint64_t now);
void uct_datagram_time_out(uct_datagram_t *engine, uint64_t now);

#endif
