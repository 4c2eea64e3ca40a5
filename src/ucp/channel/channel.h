/*
 * The ordered traffic between two workers: one stream of frames each way, on whichever lane is
 * attached. A frame's number is its position in the stream, in bytes, so after a change of lane
 * the sender resumes exactly where the receiver stopped, even inside a frame.
 *
 * The channel keeps no time and does no I/O beyond its lane's `write` and `commit`. It knows what
 * frames mean only through its table of handlers. After an error it accepts every call and does
 * nothing.
 */
#ifndef UCP_CHANNEL_H
#define UCP_CHANNEL_H

#include "frame.h"

#include <uct/api/conn.h>

#include <ucs/datastruct/buffers.h>
#include <ucs/sys/copy.h>

/* Bytes that may await acknowledgement, and the share of it that is safe from the worker's cap. */
#define UCP_CHANNEL_WINDOW     (8 * UCS_MIB)
#define UCP_CHANNEL_WINDOW_MIN (64 * UCS_KIB)
#define UCP_CHANNEL_COPIES_MAX (64 * UCS_MIB)

/* On a lane that retains, acknowledge unasked after this much, to keep the sender's queue short. */
#define UCP_CHANNEL_ACK_INTERVAL UCS_MIB

/* A send behind a backlog tries the lane only this often: each try disturbs a busy reader. */
#define UCP_CHANNEL_PUMP_INTERVAL (2 * UCS_KIB)

struct ucp_peer;

typedef struct ucp_frame_handler {
    size_t header_size;
    size_t payload_max;
    /** The whole frame. The payload lasts for the call, and the peer may be able to change it. */
    void (*handle)(struct ucp_peer *peer, const ucp_any_frame_t *frame, const void *payload);

    /* Optional: taking a payload that is still arriving, without a copy in between. */

    /** Returns false to have it collected for `handle` instead. */
    bool (*begin)(struct ucp_peer *peer, const ucp_any_frame_t *frame);
    /**
     * Where the bytes from @a offset on belong, and how many fit there; 0 discards the rest. It is
     * asked again for each piece, so no pointer outlives a change of mind.
     */
    size_t (*place)(struct ucp_peer *peer, const ucp_any_frame_t *frame, size_t offset,
                    void **target);
    void (*end)(struct ucp_peer *peer, const ucp_any_frame_t *frame); /* may be NULL */

    /**
     * Optional: a shortcut for the commonest frames. Takes as many whole ones from the start of the
     * lane's bytes as it can, through ucp_channel_accept(), and returns their size.
     */
    size_t (*take_run)(struct ucp_peer *peer, const char *data, size_t length);
} ucp_frame_handler_t;

/* What the channels of one worker share. */
typedef struct ucp_channel_group {
    const ucp_frame_handler_t *handlers; /* by type */
    /** The last payload that @a lender lent is no longer needed. */
    void (*returned)(void *lender);
    ucs_buffers_t *buffers;
    size_t copied_bytes; /* memory in all the outgoing queues */
} ucp_channel_group_t;

/* A run of the stream: copies of any number of frames, or one lent payload. */
typedef struct ucp_segment {
    struct ucp_segment *next;
    uint64_t start;
    size_t length;
    size_t capacity; /* of `storage` */
    const char *bytes;
    void *lender;
    bool last_of_lender;
    char storage[];
} ucp_segment_t;

/* A frame that has arrived in part. */
typedef struct ucp_partial_frame {
    ucp_any_frame_t header;
    size_t header_received;
    size_t payload_received;
    char *collected; /* the payload so far, if the handler does not place it */
    bool discarding;
} ucp_partial_frame_t;

typedef struct ucp_channel {
    uct_conn_t *lane; /* NULL until one is attached */
    struct ucp_peer *peer;
    ucp_channel_group_t *group;

    /* Positions in the outgoing stream: released <= written <= queued. */
    uint64_t queued;
    uint64_t written;
    uint64_t acked;
    uint64_t released;   /* what precedes it cannot be replayed */
    uint64_t replay_end; /* what precedes it was written to an earlier lane */
    size_t backlog_max;
    size_t inline_size; /* the lane's, if it has a `room`; else 0 */
    bool retains;       /* the lane can fail alone, so bytes are released only when acknowledged */

    /* Positions in the incoming stream. */
    bool ack_due;
    bool in_frame;
    bool has_enough; /* set by a handler that would rather see no more frames in this turn */
    ucs_status_t error;
    uint64_t received;
    uint64_t ack_sent;
    uint64_t ack_owed;   /* the end of the last frame that was more than an acknowledgement */
    uint64_t duplicates; /* the lane's next bytes, which an earlier lane has brought already */

    ucp_segment_t *oldest; /* the bytes from `released` to `queued` */
    ucp_segment_t *unwritten;
    ucp_segment_t *newest;
    ucp_partial_frame_t *partial; /* made on first need */
    const char *error_text;
} ucp_channel_t;

/* channel.c */

void ucp_channel_init(ucp_channel_t *channel, ucp_channel_group_t *group, struct ucp_peer *peer);

/** Frees what the channel holds. Lent payloads are dropped without notice; the lane stays open. */
void ucp_channel_cleanup(ucp_channel_t *channel);

/**
 * Where to resume for a peer that had received this much when it asked to move. It goes on
 * receiving until it has the answer, so its acknowledgements may have passed that.
 */
static inline uint64_t ucp_channel_resume_point(const ucp_channel_t *channel,
                                                uint64_t peer_received)
{
    return ucs_max(peer_received, ucs_max(channel->released, channel->acked));
}

/**
 * Moves the channel to @a lane. The old lane must deliver nothing more. Our stream goes on there
 * from @a own_resume, and the peer's from @a peer_resume, of which we may have received some.
 */
void ucp_channel_attach(ucp_channel_t *channel, uct_conn_t *lane, uint64_t own_resume,
                        uint64_t peer_resume);

/** Leaves the channel without a lane. It goes on queueing, for the next. */
void ucp_channel_detach(ucp_channel_t *channel);

/** Records the first error. @a text must outlive the channel. */
void ucp_channel_break(ucp_channel_t *channel, ucs_status_t status, const char *text);

/** Queues a bare acknowledgement, which asks for one in return if @a ask is set. */
void ucp_channel_queue_ack(ucp_channel_t *channel, bool ask);

/* outgoing.c */

/** Writes a frame now unless it must wait behind a backlog, and copies whatever it still needs. */
void ucp_channel_send(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                      const void *payload);

/** Copies a frame to the end of the queue. */
void ucp_channel_queue(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                       const void *payload);

/**
 * Queues a frame whose payload, not empty, stays in the lender's memory. After the one marked
 * @a last, the group's `returned` tells when that memory is free.
 */
void ucp_channel_lend(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                      const void *payload, void *lender, bool last);

/** Frees the memory of @a lender now, by copying what is still needed. No `returned` follows. */
void ucp_channel_recall(ucp_channel_t *channel, const void *lender);

/** Writes as much of the queue as the lane takes. */
void ucp_channel_pump(ucp_channel_t *channel);

void ucp_channel_release(ucp_channel_t *channel, uint64_t position);
void ucp_channel_rewind(ucp_channel_t *channel, uint64_t position);
void ucp_channel_drop_queue(ucp_channel_t *channel);

static inline size_t ucp_channel_backlog(const ucp_channel_t *channel)
{
    return channel->queued - channel->written;
}

static inline bool ucp_channel_window_allows(const ucp_channel_t *channel, size_t more)
{
    uint64_t held = channel->queued - channel->released + more;

    return held < UCP_CHANNEL_WINDOW_MIN ||
           (held < UCP_CHANNEL_WINDOW && channel->group->copied_bytes < UCP_CHANNEL_COPIES_MAX);
}

/** Whether the application's traffic may add a frame. Replies and control frames always may. */
static inline bool ucp_channel_has_room(const ucp_channel_t *channel)
{
    return ucp_channel_backlog(channel) < channel->backlog_max &&
           ucp_channel_window_allows(channel, 0);
}

static UCS_ALWAYS_INLINE void ucp_channel_piggyback_ack(ucp_channel_t *channel, ucp_frame_t *frame)
{
    frame->ack = channel->received;
    channel->ack_sent = channel->received;
    channel->ack_due = false;
}

/** Whether a frame of @a size bytes can be built in the lane's own memory. */
static UCS_ALWAYS_INLINE bool ucp_channel_can_inline(const ucp_channel_t *channel, size_t size)
{
    return size <= channel->inline_size && ucp_channel_backlog(channel) == 0 &&
           channel->lane->room != NULL;
}

/** Puts its header there. The caller must fill in the payload, which this returns, and commit. */
static UCS_ALWAYS_INLINE char *ucp_channel_build(ucp_channel_t *channel, ucp_frame_t *frame,
                                                 size_t header_size, size_t length)
{
    char *room = channel->lane->room;

    ucp_channel_piggyback_ack(channel, frame);
    channel->released = channel->written = channel->queued += header_size + length;
    ucs_copy_words(room, frame, header_size);
    return room + header_size;
}

static UCS_ALWAYS_INLINE void ucp_channel_commit(const ucp_channel_t *channel, size_t size)
{
    channel->lane->ops->commit(channel->lane, size);
}

/**
 * Whether it can instead be built at the end of a backlog, with no allocation and no write. That
 * ends at the next pump interval, so the backlog passes its bound by less than one.
 */
static UCS_ALWAYS_INLINE bool ucp_channel_can_append(const ucp_channel_t *channel, size_t size)
{
    const ucp_segment_t *segment = channel->newest;

    return size <= channel->inline_size && channel->unwritten != NULL && segment->lender == NULL &&
           size <= segment->capacity - segment->length &&
           channel->queued % UCP_CHANNEL_PUMP_INTERVAL + size < UCP_CHANNEL_PUMP_INTERVAL;
}

/** As ucp_channel_build(), but there, and no commit follows. */
static UCS_ALWAYS_INLINE char *ucp_channel_append(ucp_channel_t *channel, ucp_frame_t *frame,
                                                  size_t header_size, size_t length)
{
    char *end = channel->newest->storage + channel->newest->length;

    ucp_channel_piggyback_ack(channel, frame);
    channel->newest->length += header_size + length;
    channel->queued += header_size + length;
    ucs_copy_words(end, frame, header_size);
    return end + header_size;
}

/** As ucp_channel_queue_ack(), but it leaves now if it can be built in the lane's memory. */
static inline void ucp_channel_send_ack(ucp_channel_t *channel, bool ask)
{
    ucp_frame_t frame = ucp_ack_frame(ask);

    if (ucp_channel_can_inline(channel, sizeof(frame))) {
        ucp_channel_build(channel, &frame, sizeof(frame), 0);
        ucp_channel_commit(channel, sizeof(frame));
    } else {
        ucp_channel_queue_ack(channel, ask);
    }
}

/* incoming.c */

/** Comes before the frame's handler, so that a reply from it carries the acknowledgement. */
static UCS_ALWAYS_INLINE void ucp_channel_owe_ack(ucp_channel_t *channel)
{
    if (channel->retains) {
        channel->ack_owed = channel->received;
        channel->ack_due |= channel->received - channel->ack_sent >= UCP_CHANNEL_ACK_INTERVAL;
    }
}

/** For `take_run`: whether the frame is of @a type, and has no news or question for the channel. */
static UCS_ALWAYS_INLINE bool ucp_channel_can_accept(const ucp_channel_t *channel,
                                                     const ucp_frame_t *frame,
                                                     ucp_frame_type_t type)
{
    return (frame->descriptor & (UCP_FRAME_TYPE_MASK | UCP_FRAME_ACK_NOW)) == type &&
           frame->ack == channel->acked;
}

static UCS_ALWAYS_INLINE void ucp_channel_accept(ucp_channel_t *channel, size_t size)
{
    channel->received += size;
    ucp_channel_owe_ack(channel);
}

/** Takes the next bytes of the incoming stream, cut anywhere, and runs the handlers. */
void ucp_channel_receive(ucp_channel_t *channel, const void *data, size_t length);

/**
 * The same for several ranges, but stops after a handler has set `has_enough`. Returns how many
 * bytes it took. Only for a lane that brings no duplicates.
 */
size_t ucp_channel_receive_some(ucp_channel_t *channel, const struct iovec *iov, unsigned count);

/** How many of the next incoming bytes the lane may write straight to *target. */
size_t ucp_channel_landing_space(ucp_channel_t *channel, void **target);
void ucp_channel_landed(ucp_channel_t *channel, size_t length);

void ucp_channel_drop_partial(ucp_channel_t *channel);

#endif
