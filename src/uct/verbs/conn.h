/*
 * What RC and UD connections have in common. One outlives its owner's close for as long as its
 * queues need, and is freed only when it is settled.
 */
#ifndef UCT_VERBS_CONN_H
#define UCT_VERBS_CONN_H

#include "station.h"
#include "verdict.h"

#include <ucs/datastruct/hash.h>

/* The marking that a dialler asks for. The listener follows where it has no setting of its own. */
typedef struct uct_verbs_wish {
    uct_verbs_marking_t marking;
    uint8_t unmarked; /* no traffic class, whatever its setting */
    uint8_t reserved;
} uct_verbs_wish_t;

typedef struct uct_verbs_kind {
    const uct_conn_ops_t *ops;
    size_t size;
    /** For a dial whose next hop is known, on each of its steps: goes on with meeting the peer. */
    void (*call)(uct_verbs_conn_t *conn, uint64_t now);
    /** Does an open connection's work. Returns false while an error is not ready to report. */
    bool (*advance)(uct_verbs_conn_t *conn);
    /** Does a closed one's. Returns true once it can be freed. */
    bool (*retire)(uct_verbs_conn_t *conn);
    /** Frees the kind's own part, however far it got. */
    void (*cleanup)(uct_verbs_conn_t *conn);
} uct_verbs_kind_t;

/* What a dialler needs until a full-size packet has come back. */
typedef struct uct_verbs_dial {
    uct_verbs_evidence_t evidence;
    uint64_t begun_at; /* 0 until its first turn */
    uint64_t asked_at;
    bool peer_marks;
    bool was_known; /* to the peer */
} uct_verbs_dial_t;

struct uct_verbs_conn {
    uct_conn_t conn;
    const uct_verbs_kind_t *kind;
    uct_verbs_station_t *station;
    const uct_verbs_door_t *door;
    uct_verbs_conn_list_t *waiting_list; /* touched, starved or NULL */
    TAILQ_ENTRY(uct_verbs_conn) waiting_link;
    bool is_blocked; /* the owner waits for `writable` */
    ucs_status_t error;
    unsigned mtu;  /* the lower of the two ends' */
    unsigned seen; /* UCT_VERBS_GOT_SMALL and UCT_VERBS_GOT_FULL */

    ucs_reason_t *failure; /* NULL if there was no memory for it */
    ucs_timer_t timer;     /* touches it */
    uct_verbs_address_t remote;
    uct_verbs_marking_t marking;
    uint64_t call; /* random: the dialler's name for it */
    bool is_caller;
    uct_verbs_dial_t *dial;
    struct rdma_cm_id *cm_id;
    bool uses_cm; /* for more than resolving */
    TAILQ_ENTRY(uct_verbs_conn) station_link;
    UT_hash_handle hh;
};

/* conn.c */

/** Makes a connection with no owner, which must be dialled or listed. NULL comes with a reason. */
uct_verbs_conn_t *uct_verbs_conn_create(const uct_verbs_kind_t *kind, const uct_verbs_door_t *door,
                                        const uct_verbs_address_t *remote, ucs_reason_t *why);
void uct_verbs_conn_free(uct_verbs_conn_t *conn);

/** Lists a connection that a peer dialled. It ends by itself unless the peer sends a byte. */
ucs_status_t uct_verbs_conn_list(uct_verbs_conn_t *conn, uint64_t call, ucs_reason_t *why);
uct_verbs_conn_t *uct_verbs_find_caller(const uct_verbs_iface_t *iface, uint64_t call);

/** Chooses the marking from the settings, and else from the dialler's @a wish. */
void uct_verbs_conn_mark(uct_verbs_conn_t *conn, const uct_verbs_wish_t *wish);
uct_verbs_wish_t uct_verbs_conn_wish(const uct_verbs_conn_t *conn);

/** Whether either end is known to use a traffic class. */
bool uct_verbs_conn_is_marked(const uct_verbs_conn_t *conn);
void uct_verbs_conn_path(const uct_verbs_conn_t *conn, uint32_t flow, struct ibv_ah_attr *path);

/** Has it settled at the end of this poll, or of the next. */
void uct_verbs_conn_touch(uct_verbs_conn_t *conn);

/** The same, once a send has completed on its station. */
void uct_verbs_conn_starve(uct_verbs_conn_t *conn);
void uct_verbs_conn_settle(uct_verbs_conn_t *conn);

/** Offers a caller's connection to the worker, which may refuse it. */
void uct_verbs_conn_find_owner(uct_verbs_conn_t *conn);

/** Hands the stream's next bytes to the owner, whom a caller's first bytes bring. Pin it first. */
static UCS_ALWAYS_INLINE void uct_verbs_conn_deliver(uct_verbs_conn_t *conn, const void *data,
                                                     size_t length)
{
    if (ucs_unlikely(conn->conn.events == NULL)) {
        uct_verbs_conn_find_owner(conn);
    }
    if (ucs_likely(conn->conn.events != NULL && !conn->conn.closed)) {
        conn->conn.events->received(&conn->conn, data, length);
    }
}

/** Whether nothing that both kinds share waits for an arrival, so that one need not touch it. */
static inline bool uct_verbs_conn_is_steady(const uct_verbs_conn_t *conn)
{
    return conn->dial == NULL && conn->error == UCS_OK && !conn->is_blocked && !conn->conn.closed;
}

/** Raises `writable` if the owner is waiting for it. Only while it is being settled. */
void uct_verbs_conn_unblock(uct_verbs_conn_t *conn);

/** Records the first error, for the owner to hear of when the connection is settled. */
void uct_verbs_conn_fail(uct_verbs_conn_t *conn, ucs_status_t status, const char *why);

/** The same for an error of the path, which a dial's traffic class may have caused. */
void uct_verbs_conn_fail_path(uct_verbs_conn_t *conn, ucs_status_t status, const char *why);

/** Fails the station's connections of @a kind, or all of them if that is NULL. */
void uct_verbs_fail_all(uct_verbs_station_t *station, const uct_verbs_kind_t *kind,
                        const char *why);

/* dial.c */

/** Makes a connection that starts to dial @a remote on the next turn. */
uct_verbs_conn_t *uct_verbs_dial_create(const uct_verbs_kind_t *kind, uct_iface_t *iface,
                                        const uct_device_t *device, const uct_address_t *remote,
                                        ucs_reason_t *why);
void uct_verbs_dial_advance(uct_verbs_conn_t *conn);
void uct_verbs_dial_step(uct_verbs_conn_t *conn, unsigned steps);

/** The `question` and `answered` operations, for asking what the peer has seen. */
bool uct_verbs_inquire(uct_conn_t *base, uct_note_t *note);
void uct_verbs_inquiry_answered(uct_conn_t *base, const uct_note_t *note);

/** The transports' `answer`. */
void uct_verbs_answer(uct_iface_t *base, const uct_note_t *note, uct_note_t *reply);

#endif
