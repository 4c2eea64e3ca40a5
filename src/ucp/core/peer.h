/*
 * Another worker, as this one knows it: the channel to it, and the protocols' state on that
 * channel. All endpoints to its address share the peer, whichever side dialled. Each end of a
 * connection through a listener is a peer of its own.
 *
 * A peer is live until it fails or the worker ends. Endpoints and unexpected messages keep the
 * struct around after that.
 */
#ifndef UCP_PEER_H
#define UCP_PEER_H

#include "worker.h"

#include <ucp/failover/failover.h>
#include <ucp/proto/direct.h>
#include <ucp/proto/parked.h>
#include <ucp/proto/rendezvous.h>
#include <ucp/rail/rails.h>

#include <ucs/datastruct/hash.h>

typedef struct ucp_peer_key {
    uint64_t worker_id;
    uint64_t is_mirror; /* the answering end of a worker's channel to itself */
} ucp_peer_key_t;

/* The receiving end of one credit account. */
typedef struct ucp_grant {
    ucp_credit_t credit;
    size_t held;
    TAILQ_ENTRY(ucp_peer) starved_link; /* while credit.refused */
} ucp_grant_t;

/* A peer whose tether has broken. */
typedef struct ucp_suspicion {
    ucs_status_t status; /* the tether's, or UCS_OK if there is no suspicion */
    uint64_t since;
    uint64_t position; /* a worker that acknowledges this much is alive */
} ucp_suspicion_t;

struct ucp_peer {
    ucp_channel_t channel;
    ucp_worker_t *worker;
    size_t small_bound; /* shorter messages are copied and complete at once; 0 until started */
    size_t copy_bound;  /* small_bound, or eager_bound on a lane that copies any eager message */
    size_t eager_bound; /* shorter messages do not wait for their receive */
    bool writes_freely; /* the lane needs neither joined writes nor a timer */
    bool active;
    bool ended;
    bool joining; /* the backlog holds a burst that is waiting for the next turn */
    bool parting; /* it is a connection, and one of its endpoints has been closed */
    unsigned references;
    uint64_t messages_sent;
    uint64_t rma_operations;
    uint64_t unframed_out; /* payload bytes that moved by mapping, by reading, or by a device */
    uint64_t unframed_in;
    ucp_credit_t credits[UCP_ACCOUNT_COUNT];
    ucp_grant_t grants[UCP_ACCOUNT_COUNT];

    ucp_ep_list_t waiting_eps;    /* they have operations in progress */
    ucp_request_list_t transfers; /* roster: sends awaiting a match, and payloads on their way */
    ucp_peer_rendezvous_t rendezvous;
    ucp_peer_parked_t parked;
    ucp_peer_direct_t direct;
    ucp_gpu_peer_t *gpu;              /* NULL until a large payload involves GPU memory */
    TAILQ_HEAD(, ucp_rkey) attaching; /* keys to map; only the first is being asked for */
    bool attach_asked;
    size_t awaited_reply_bytes;
    uint64_t failed_put_news; /* where our stream last told of a put that the GPU did not take */

    /* The eager message that is arriving in pieces goes to one of these. */
    ucp_request_t *arriving_request;
    ucp_message_t *arriving_message;
    ucp_peer_am_t am;
    ucp_stream_chunk_t *arriving_chunk;

    uint64_t burst_turn;
    uint64_t burst_time;
    unsigned burst_length;
    unsigned burst_large;    /* of its frames, up to their lead */
    uint64_t drain_position; /* what a lingering worker waits for; 0 until that is known */
    ucs_timer_t timer;       /* delayed acknowledgements and the watch for silence */
    ucs_timer_t watch_timer; /* probes of a lane that does not watch an idle peer by itself */
    uint64_t probed_at;      /* the last probe of a lane that owed no answer */
    ucp_suspicion_t suspicion;
    TAILQ_ENTRY(ucp_peer) active_link;

    uct_conn_t *conn;     /* the channel's lane, kept after the channel breaks so as to close it */
    uint64_t lane_serial; /* tells that lane from every other of the worker */
    ucp_peer_wireup_t wireup;
    ucp_peer_rails_t rails;
    ucp_peer_failover_t failover;
    struct ucp_connection *connection; /* NULL unless it came of a listener: see connection.h */
    ucp_ep_t *waiting_twin; /* the partner of a NO_LOOPBACK endpoint, until the user makes it */
    ucp_ep_list_t eps;
    uint32_t eps_created;
    unsigned unclaimed_eps;
    char *failure; /* the cause in words, if there is more to say than the channel's error text */
    ucp_peer_key_t key;
    UT_hash_handle hh;
};

/* peer.c */

ucp_peer_t *ucp_peer_find(ucp_worker_t *worker, ucp_peer_key_t key);

/** Finds the live peer, or makes one. Returns NULL when out of memory. */
ucp_peer_t *ucp_peer_get(ucp_worker_t *worker, ucp_peer_key_t key);

static inline void ucp_peer_ref(ucp_peer_t *peer)
{
    peer->references++;
}

void ucp_peer_free(ucp_peer_t *peer);

static inline void ucp_peer_unref(ucp_peer_t *peer)
{
    if (ucs_unlikely(--peer->references == 0)) {
        ucp_peer_free(peer);
    }
}

/** Has the peer fail at its next advance. Safe anywhere, frame handlers included. */
void ucp_peer_break(ucp_peer_t *peer, ucs_status_t status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/** Makes the peer disown its reads of every buffer offered so far. Call before returning one. */
void ucp_peer_revoke(ucp_peer_t *peer);

/** Ends a peer whose channel is broken, and all that depends on it. It may be freed on return. */
void ucp_peer_end(ucp_peer_t *peer);

/** Ends a peer that has no endpoint yet, without a word. */
void ucp_peer_discard(ucp_peer_t *peer);

/** Ends a peer that never had an endpoint or a connection, and so has no number to remember. */
void ucp_peer_forget_if_unused(ucp_peer_t *peer);

const char *ucp_peer_failure_text(const ucp_peer_t *peer);

/* liveness.c */

/** Breaks the peer with an error that names its last lane, and then @a cause. */
void ucp_peer_lane_failed(ucp_peer_t *peer, ucs_status_t status, const char *cause);

/**
 * Returns for how long the lane has been silent. If that is too long, the peer loses its lane or
 * breaks.
 */
uint64_t ucp_peer_check_silence(ucp_peer_t *peer);

/** A @a silence that began with a probe may have begun at any time since the probe before. */
uint64_t ucp_peer_time_unheard(const ucp_peer_t *peer, uint64_t silence);

/**
 * After a change of lane or tether: probes the peer if nothing else would notice its end.
 * @a tether_status is the error that the tether ended with, or UCS_OK.
 */
void ucp_peer_watch(ucp_peer_t *peer, ucs_status_t tether_status);

void ucp_peer_watch_expired(ucs_timer_t *timer);

/* traffic.c */

/** Starts to connect, if nothing has yet. The peer may have ended on return. */
void ucp_peer_start(ucp_peer_t *peer);

/** Lets the peer take operations, for a lane that comes about in another way. */
void ucp_peer_start_queueing(ucp_peer_t *peer);

static inline bool ucp_peer_is_started(const ucp_peer_t *peer)
{
    return peer->wireup.started;
}

/** Gives a channel that has no lane the proven @a conn, which the peer then owns. */
void ucp_peer_attach(ucp_peer_t *peer, uct_conn_t *conn, uint64_t own_resume, uint64_t peer_resume);

/** Closes the channel's lane, and takes back what its device was doing. The channel waits. */
void ucp_peer_detach(ucp_peer_t *peer);

void ucp_peer_timer_expired(ucs_timer_t *timer);

/**
 * Does what the peer has to do now: issues waiting operations, acknowledges, writes. Not for frame
 * handlers. Returns whether anything happened. Without a reference, the peer may be gone after.
 */
bool ucp_peer_advance(ucp_peer_t *peer);

/** Has the peer advanced in the next turn. */
static inline void ucp_peer_activate(ucp_peer_t *peer)
{
    if (!peer->active && !peer->ended) {
        peer->active = true;
        TAILQ_INSERT_TAIL(&peer->worker->active_peers, peer, active_link);
        peer->worker->active_peer_count++;
    }
}

static inline void ucp_peer_deactivate(ucp_peer_t *peer)
{
    if (peer->active) {
        peer->active = false;
        TAILQ_REMOVE(&peer->worker->active_peers, peer, active_link);
        peer->worker->active_peer_count--;
    }
}

/** Queues a reply or control frame, which leaves at the end of the turn. */
static inline void ucp_peer_reply(ucp_peer_t *peer, ucp_frame_t *frame, size_t header_size,
                                  const void *payload)
{
    ucp_channel_queue(&peer->channel, frame, header_size, payload);
    ucp_peer_activate(peer);
}

/** The same, for a frame that only names something. */
void ucp_peer_reply_id(ucp_peer_t *peer, ucp_frame_type_t type, uint64_t id);

/** Whether such a payload is copied even if the lane takes it now, and so may as well join a burst.
 */
static inline bool ucp_peer_copies(const ucp_peer_t *peer, size_t length)
{
    return length <= UCP_FRAME_PAYLOAD_SMALL || length < peer->copy_bound;
}

void ucp_peer_send_by_write(ucp_peer_t *peer, ucp_frame_t *frame, size_t header_size,
                            const void *payload);

/** Sends a frame now, or with the rest of its burst. The payload is free on return. */
static UCS_ALWAYS_INLINE void ucp_peer_send(ucp_peer_t *peer, ucp_frame_t *frame,
                                            size_t header_size, const void *payload)
{
    size_t length = ucp_frame_length(frame);
    ucp_any_frame_t copy;

    if (ucp_channel_can_inline(&peer->channel, header_size + length)) {
        ucs_copy_short(ucp_channel_build(&peer->channel, frame, header_size, length), payload,
                       length);
        ucp_channel_commit(&peer->channel, header_size + length);
    } else {
        /* Passing on a copy lets the compiler keep the original in registers for the other case. */
        ucs_copy_words(&copy, frame, header_size);
        ucp_peer_send_by_write(peer, &copy.frame, header_size, payload);
    }
}

/** Whether the stream up to @a position would reach the peer even if this process died now. */
bool ucp_peer_has_delivered(const ucp_peer_t *peer, uint64_t position);

#endif
