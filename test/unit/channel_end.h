/* One end of a channel under test. It sends numbered frames, and checks each one that arrives. */
#ifndef TEST_UNIT_CHANNEL_END_H
#define TEST_UNIT_CHANNEL_END_H

#include "fake_lane.h"

#include <ucp/channel/channel.h>

#define END_FRAMES_MAX 1024

/* A buffer that is lent in one or more frames. It is wiped and freed the moment that it is back. */
typedef struct loan {
    char *bytes; /* NULL once it is back */
    size_t length;
    bool asked_for_ack;
} loan_t;

typedef struct channel_end {
    ucp_channel_t channel;
    ucp_channel_group_t group;
    ucs_buffers_t buffers;
    fake_lane_t lane;
    struct channel_end *other;
    bool replies; /* its handlers sometimes send */

    unsigned sent;
    uint32_t descriptors[END_FRAMES_MAX]; /* of the frames sent */
    unsigned loan_count;
    loan_t loans[END_FRAMES_MAX];

    unsigned received;
    char *placed; /* the payload that is arriving in pieces */
    size_t kept;  /* how much of it we want; the rest is discarded */
} channel_end_t;

void ends_init(channel_end_t ends[2]);

/** Checks that the channels, in whatever state, give all their memory back. */
void ends_cleanup(channel_end_t ends[2]);

/** Moves both to a new lane, which loses whatever is in flight. */
void ends_attach(channel_end_t ends[2], uct_caps_t caps);

/** Moves everything that can move, with acknowledgements only where a frame asked for one. */
void ends_settle(channel_end_t ends[2]);

/** Sends or queues one copied frame. */
void end_send(channel_end_t *end, size_t length);

/** Lends one buffer as @a parts frames. Unless it is @a finished, the loan must be recalled. */
loan_t *end_lend(channel_end_t *end, size_t part_length, unsigned parts, bool finished);
void end_recall(channel_end_t *end, loan_t *loan);

/** Acknowledges if that is due, and writes. */
void end_advance(channel_end_t *end);

/** Receives up to @a limit bytes from the other end's lane, by either method. */
void end_receive(channel_end_t *end, size_t limit);

#endif
