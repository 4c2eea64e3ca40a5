/*
 * A connection: one lane between two workers. It moves bytes reliably and in order, and may cut
 * or join writes as it likes. Frames are the channel's business, so whatever was written to one
 * lane can be replayed on another.
 *
 * Everything runs under the worker's token and nothing blocks. Events come only from the worker's
 * loop, never from inside an operation but `drain`.
 */
#ifndef UCT_CONN_H
#define UCT_CONN_H

#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define UCT_IOV_MAX          64
#define UCT_ADDRESS_TEXT_MAX 64

/* How a dial fails if the path may be refusing its traffic class: try again with `unmarked`. */
#define UCT_ERR_MARKING UCS_ERR_NO_PROGRESS

/* The reason that goes with UCS_ERR_CONNECTION_RESET. */
#define UCT_PEER_CLOSED "the peer closed the connection, or its process ended"

typedef struct uct_conn uct_conn_t;

/* What protocols may assume about a lane. */
typedef struct uct_caps {
    bool can_fail_alone; /* written bytes can be lost while the peer lives */
    bool costly_writes;  /* each write is a system call or doorbell, so bursts are worth joining */
    bool kernel_copies;  /* the kernel copies each write, most often to the start of a page */
    bool judges_loss;    /* the device ends the connection by itself once the path is dead */
    size_t inline_size;  /* writes up to this size take a shorter path; 0 if there is none */
    size_t eager_limit;  /* the largest payload that is better sent than announced */
    size_t probe_size;   /* bytes that it takes to exercise full-size packets */
} uct_caps_t;

/* What two ends of a transport tell each other over another lane. Only they can read it. */
typedef struct uct_note {
    uint8_t bytes[248];
} uct_note_t;

/* What a dial that looks into its own progress expects. */
typedef enum uct_outlook {
    UCT_OUTLOOK_UNKNOWN, /* only `reached` tells anything */
    UCT_OUTLOOK_PROMISING,
    UCT_OUTLOOK_DOUBTFUL, /* a verdict is near */
    UCT_OUTLOOK_HOPELESS  /* it goes on trying, but is not worth waiting for */
} uct_outlook_t;

/* Our memory, opened to a device. */
typedef struct uct_memory {
    uint32_t key;       /* for the peer's */
    uint32_t local_key; /* for our own */
    void *handle;
    void (*release)(void *handle); /* from any thread, even after the connection has gone */
} uct_memory_t;

enum {
    UCT_USE_PEER_READS = 1 << 0,
    UCT_USE_PEER_WRITES = 1 << 1,
    UCT_USE_SINK = 1 << 2 /* our own reads fill it */
};

/* GPU memory, for a device to open. Any can be the source of our own writes. */
typedef struct uct_gpu_range {
    void *address;
    size_t length;
    int dmabuf; /* or -1, to go through the kernel's peer-memory module */
    size_t dmabuf_offset;
    unsigned uses;
} uct_gpu_range_t;

typedef enum uct_transfer_kind {
    UCT_TRANSFER_WRITE,
    UCT_TRANSFER_READ,
    UCT_TRANSFER_READ_OFFER /* void if the peer's `revocations` is not `stamp` afterwards */
} uct_transfer_kind_t;

/* A byte range for the device to move, with no copy and without the peer's CPU. */
typedef struct uct_transfer {
    uct_transfer_kind_t kind;
    void *local;
    /** Covers `local`; or NULL, to have it registered. Once it is released, the transfer fails. */
    const uct_memory_t *local_memory;
    size_t length;
    uint64_t remote;
    uint32_t key;
    uint32_t stamp;
    void *tag;
} uct_transfer_t;

/* The owner's side. Any handler may close the connection, and no event follows that. */
typedef struct uct_conn_events {
    /** @a data lasts for the call. The peer may be able to change it meanwhile. */
    void (*received)(uct_conn_t *conn, const void *data, size_t length);
    /**
     * The same for several ranges, from a lane that can keep bytes for a later turn. Returns how
     * many bytes it took, and sets *enough if the lane should stop for this turn. Optional.
     */
    size_t (*offered)(uct_conn_t *conn, const struct iovec *iov, unsigned count, bool *enough);
    /** How many of the next bytes may be written straight to *target. Optional. */
    size_t (*landing_space)(uct_conn_t *conn, void **target);
    /** That many bytes of the landing space are filled. */
    void (*landed)(uct_conn_t *conn, size_t length);
    /** There is room again after a short write, or a dial has news or a question. */
    void (*writable)(uct_conn_t *conn);
    /** A transfer is over. It precedes, at the peer, every byte written from now on. */
    void (*transferred)(uct_conn_t *conn, void *tag, bool is_void);
    /** The last event, after all that arrived has been delivered. The owner must close. */
    void (*failed)(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why);
} uct_conn_events_t;

typedef struct uct_conn_ops {
    /** Returns how many bytes it took. An error takes none, and shows as a `failed` event. */
    size_t (*write)(uct_conn_t *conn, const struct iovec *iov, unsigned count);
    void (*destroy)(uct_conn_t *conn);

    /** Writes the first @a length bytes of `room`. Optional, and only without can_fail_alone. */
    void (*commit)(uct_conn_t *conn, size_t length);

    /* Only with can_fail_alone. */

    /** Whether all that was written would reach the peer even if this process died now. */
    bool (*delivered)(uct_conn_t *conn);
    /** For how long the peer's host has owed an answer. Call it regularly. */
    uint64_t (*silence)(uct_conn_t *conn, uint64_t now);

    /**
     * For how long work has been outstanding and made no headway, beyond what the path's round trip
     * explains. A cause to look for another lane, never to give a peer up. Call it regularly. NULL
     * if `silence` says the same.
     */
    uint64_t (*stall)(uct_conn_t *conn, uint64_t now);
    /**
     * Raises, from inside this call, the events for the bytes that our host has acknowledged and
     * not yet delivered; never `failed`. The owner is about to close, from another connection's
     * handler. Optional.
     */
    void (*drain)(uct_conn_t *conn);

    /** Makes the peer owe an answer. NULL if the lane watches an idle peer by itself. */
    void (*probe)(uct_conn_t *conn);
    /**
     * Without `probe`: has an idle lane fail after about @a limit of silence, and not the peer
     * timeout. Returns the limit that it could set. Optional.
     */
    uint64_t (*limit_idle_silence)(uct_conn_t *conn, uint64_t limit);

    /**
     * While @a aside, the connection is quiet and its events may wait for the loop's regular
     * checks, so it costs a turn nothing. Optional.
     */
    void (*set_aside)(uct_conn_t *conn, bool aside);

    /* Only where the transport needs_sideline. */

    /** Returns true if the dial has a question for the peer. Not called until the last is over. */
    bool (*question)(uct_conn_t *conn, uct_note_t *question);
    /** @a answer is untrusted, or NULL if the question was lost. */
    void (*answered)(uct_conn_t *conn, const uct_note_t *answer);

    /* Optional, all three or none, and with `revoke`. An error changes nothing. */

    /**
     * Starts a transfer. Closing the connection stops it at once, with no event.
     *
     * @return UCS_ERR_CANCELED for an offer that was made on another connection.
     */
    ucs_status_t (*transfer)(uct_conn_t *conn, const uct_transfer_t *transfer, ucs_reason_t *why);
    /** Lets the peer read a buffer. It may remain able to after the release. */
    ucs_status_t (*offer)(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                          ucs_reason_t *why);
    /** Opens exactly this range to every connection of the same `domain`, until the release. */
    ucs_status_t (*expose)(uct_conn_t *conn, void *address, size_t length, bool readable,
                           bool writable, uct_memory_t *memory, ucs_reason_t *why);

    /** Readies a buffer for many reads into it. Optional, and only with `transfer`. */
    ucs_status_t (*pin)(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                        ucs_reason_t *why);

    /** As `expose`. Optional, and only with `transfer`. */
    ucs_status_t (*open_gpu)(uct_conn_t *conn, const uct_gpu_range_t *range, uct_memory_t *memory,
                             ucs_reason_t *why);

    /* Only with can_read_peer. */

    /**
     * Copies a byte range out of the peer's memory. Fails if the peer's `revocations` is no longer
     * @a stamp, leaving anything in @a to. Clears can_read_peer if it will never work.
     */
    ucs_status_t (*read_peer)(uct_conn_t *conn, void *to, uint64_t from, size_t length,
                              uint32_t stamp, ucs_reason_t *why);
    /** Advances `revocations`, so that the peer disowns reads of what we offered so far. */
    void (*revoke)(uct_conn_t *conn);

    /* Only between processes that can share memory; NULL elsewhere. */

    /** Sends a copy of @a fd. It is there for the peer before any byte written later. */
    ucs_status_t (*send_fd)(uct_conn_t *conn, int fd, ucs_reason_t *why);
    /** Hands over the next descriptor that the peer sent, or returns -1 if that was lost. */
    int (*take_fd)(uct_conn_t *conn);
    /** After a copy from the peer's memory: whether its `revocations` is no longer @a stamp. */
    bool (*is_revoked)(uct_conn_t *conn, uint32_t stamp);
} uct_conn_ops_t;

struct uct_conn {
    const uct_conn_ops_t *ops;
    const uct_conn_events_t *events; /* set by the owner, who may hand over at any time */
    void *owner;
    char *room; /* with `commit`: NULL, or where to build caps.inline_size bytes; aligned to 8 */
    uct_caps_t caps;
    bool reached; /* the peer's kernel or NIC has accepted the connection */
    bool refused; /* its failure: the peer's host says that nothing listens there */
    bool can_read_peer;
    bool is_in_process;  /* the peer is a worker of this very process */
    bool may_be_refusal; /* its failure: a device that refuses an access ends the connection */
    bool is_trusted;     /* set by the owner: the peer has proven the secret */
    bool is_abandoned;   /* set by the owner: its close must not wait behind undelivered bytes */
    bool closed;
    unsigned pins;
    uint32_t revocations;
    const void *domain;

    /* While a transport that needs_sideline dials. The owner sets the first two. */
    bool unmarked; /* before the first turn: do without a traffic class */
    bool unaided;  /* no question will reach the peer for now */
    uct_outlook_t outlook;
    const char *trouble; /* what the dial has found out, or NULL */

    const struct uct_device *device;
    char remote[UCT_ADDRESS_TEXT_MAX];
};

static inline void uct_conn_close(uct_conn_t *conn)
{
    conn->closed = true;
    if (conn->pins == 0) {
        conn->ops->destroy(conn);
    }
}

static inline void uct_conn_set_aside(uct_conn_t *conn, bool aside)
{
    if (conn->ops->set_aside != NULL) {
        conn->ops->set_aside(conn, aside);
    }
}

/** Only with can_fail_alone. */
static inline uint64_t uct_conn_stall(uct_conn_t *conn, uint64_t now)
{
    return (conn->ops->stall != NULL ? conn->ops->stall : conn->ops->silence)(conn, now);
}

/** For transports: keeps @a conn alive across events, which may close it. */
static inline void uct_conn_pin(uct_conn_t *conn)
{
    conn->pins++;
}

static inline void uct_conn_unpin(uct_conn_t *conn)
{
    if (--conn->pins == 0 && conn->closed) {
        conn->ops->destroy(conn);
    }
}

/** For transports: reports the end of a pinned connection, unless its owner has closed it. */
static inline void uct_conn_fail(uct_conn_t *conn, ucs_status_t status, const ucs_reason_t *why)
{
    if (!conn->closed) {
        conn->events->failed(conn, status, why);
    }
}

#endif
