/* What the files of this folder share. */
#ifndef UCP_RAIL_INTERNAL_H
#define UCP_RAIL_INTERNAL_H

#include "rails.h"
#include "schedule.h"

#include <ucp/core/peer.h>
#include <ucp/core/request.h>

/* Regions whose keys a rail remembers, so that a get needs nothing from the target's CPU. */
#define UCP_RAIL_REGION_KEYS 8

#define UCP_RAIL_OTHER_KIND "the active lane is now of another kind"

typedef struct ucp_rail ucp_rail_t;

/* Either end of a rail. It lasts as long as its peer, through any number of connections. */
struct ucp_rail {
    ucp_channel_t channel;
    uct_conn_t *conn; /* NULL while it is closed */
    ucp_path_t *path; /* its counters, or NULL */
    uint64_t counted_out;
    uint64_t counted_in;
    bool is_served;
    bool is_deaf;     /* it is being closed, and what still arrives is dropped */
    bool joined_lane; /* its path was the active one when it came up */
    /** Bytes have arrived. Optional. */
    void (*heard)(ucp_rail_t *rail);
    /** It cannot go on, and is to be closed. */
    void (*lost)(ucp_rail_t *rail, ucs_status_t status, const char *why);
};

/* Where the device of one connection finds a source. */
typedef struct ucp_source_key {
    uint64_t address; /* 0: it must come as frames */
    uint32_t key;
    uint32_t stamp;
} ucp_source_key_t;

/* A haul, as one rail's device knows it. */
typedef struct ucp_haul_access {
    uint64_t connection; /* which of the rail's connections this is about; 0 for none */
    bool is_answered;
    ucp_source_key_t source;
    uct_memory_t sink; /* a request's buffer, once it is pinned */
} ucp_haul_access_t;

struct ucp_haul {
    ucp_job_t job;
    ucp_haul_order_t order;
    uint64_t number;
    bool is_framed; /* a device has failed at it */
    ucp_haul_access_t access[UCS_RAILS_MAX];
};

typedef enum ucp_own_rail_state {
    UCP_RAIL_RESTING,
    UCP_RAIL_DIALLING,
    UCP_RAIL_CALLING, /* proven, and waiting for the peer to admit it */
    UCP_RAIL_UP
} ucp_own_rail_state_t;

/* A rail that we dial, on whichever path is free. */
typedef struct ucp_own_rail {
    ucp_rail_t rail;
    ucp_track_t *track;
    ucp_own_rail_state_t state;
    uint64_t due; /* resting: the next dial; up: when it came up; calling: the deadline */
    uint64_t backoff;
    uint64_t dials;
    bool has_worked;
    unsigned first_choice; /* among the peer's candidates */
    ucp_dialler_t dialler;
    ucp_candidate_t candidate;
    uct_address_t remote;

    bool is_reading; /* its issued pieces are reads by the device, and not frames */
    uint64_t pinged_at;
    uint64_t acked_before; /* on the channel, at the first ping of its silence */
    struct {
        uint64_t region;
        uint32_t key;
        bool is_known;
    } region_keys[UCP_RAIL_REGION_KEYS];
} ucp_own_rail_t;

/* The side whose memory is written. */
typedef struct ucp_puller {
    ucp_peer_t *peer;
    ucp_channel_group_t group;
    ucs_timer_t timer; /* only while something is owed */
    uint64_t hauls;
    unsigned up_count;
    bool has_spread; /* two rails have been up at once */
    ucp_own_rail_t rails[UCS_RAILS_MAX];
    ucp_schedule_t schedule;
} ucp_puller_t;

static inline ucp_haul_t *ucp_haul_of(ucp_job_t *job)
{
    return (ucp_haul_t *)job;
}

static inline ucp_own_rail_t *ucp_own_rail_of(ucp_rail_t *rail)
{
    return (ucp_own_rail_t *)rail;
}

static inline ucp_track_t *ucp_channel_track(ucp_puller_t *puller)
{
    return &puller->schedule.tracks[UCS_RAILS_MAX];
}

/*
 * Whether a rail's end speaks against its path. A reset is how a peer leaves, a bad address is a
 * region that was unmapped, and a rail that has merely taken too long may be sound.
 */
static inline bool ucp_rail_is_fault(ucs_status_t status)
{
    return status != UCS_OK && status != UCS_ERR_CONNECTION_RESET &&
           status != UCS_ERR_INVALID_ADDR && status != UCS_ERR_TIMED_OUT;
}

static inline uint64_t ucp_rails_now(const ucp_peer_t *peer)
{
    return ucs_loop_now(&peer->worker->loop);
}

/* rail.c */

void ucp_rail_init_group(ucp_channel_group_t *group, ucp_worker_t *worker);

/** Counts one more rail, if the process may have it. */
bool ucp_rail_reserve(void);
void ucp_rail_unreserve(void);

/** Takes over @a conn. The rail's role and handlers are set. */
void ucp_rail_open(ucp_rail_t *rail, ucp_channel_group_t *group, ucp_peer_t *peer,
                   uct_conn_t *conn);

/** Both ends have agreed to the rail: from now on the user sees it. */
void ucp_rail_enter_path(ucp_rail_t *rail);

/** Safe anywhere, the rail's own frame handlers included. */
void ucp_rail_close(ucp_rail_t *rail, ucs_status_t status, const char *why);

void ucp_rail_count(const ucp_rail_t *rail, uint64_t out, uint64_t in);

/** Writes what the rail has queued. It may be lost on return. */
void ucp_rail_flush(ucp_rail_t *rail);

/** Whether @a device is of the kind of the peer's lane, which it must have. */
bool ucp_rail_suits_lane(const ucp_peer_t *peer, const uct_device_t *device);

/* dialling.c */

/** Counts the rails that the paths allow, and closes those that a new lane has no use for. */
unsigned ucp_rails_plan(ucp_peer_t *peer);

/** Returns NULL when out of memory. */
ucp_puller_t *ucp_puller_get(ucp_peer_t *peer);

/** Whether the channel should carry pieces, in place of a rail on its own link. */
bool ucp_puller_needs_channel(const ucp_puller_t *puller);

void ucp_puller_dial(ucp_puller_t *puller, uint64_t now);

/** Closes a rail, or ends its dial, and gives its pieces to the others. A dial needs no cause. */
void ucp_own_rail_drop(ucp_own_rail_t *own, ucs_status_t status, const char *why);

/* haul.c */

void ucp_haul_end(ucp_peer_t *peer, ucp_haul_t *haul, ucs_status_t status);

/** The first piece of @a track is in. */
void ucp_haul_finish_piece(ucp_peer_t *peer, ucp_track_t *track, bool is_void);

/* pieces.c */

/** Asks for the pieces that the schedule has added. */
void ucp_pieces_issue(ucp_puller_t *puller);

/** Tells the schedule how far the pieces that are arriving have got. */
void ucp_pieces_note_progress(ucp_puller_t *puller, uint64_t now);

/* reads.c */

typedef enum ucp_piece_way {
    UCP_PIECE_BY_FRAME,
    UCP_PIECE_BY_READ,
    UCP_PIECE_AWAITS_KEY
} ucp_piece_way_t;

/** How the rail is to fetch a piece. Asks for the key, if that is what it lacks. */
ucp_piece_way_t ucp_read_prepare(ucp_own_rail_t *own, const ucp_piece_t *piece);

/** Returns false if the haul has to go as frames after all. */
bool ucp_read_start(ucp_own_rail_t *own, const ucp_piece_t *piece);

void ucp_read_done(uct_conn_t *conn, void *tag, bool is_void);
void ucp_read_handle_key(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_read_release(ucp_haul_access_t *access);

/* serve.c */

void ucp_serve_handle_key_ask(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_serve_handle_ping(ucp_peer_t *peer, const ucp_any_frame_t *frame, const void *payload);
void ucp_serve_withdraw(const ucp_request_t *request);
void ucp_serve_note_outage(ucp_peer_t *peer, const uct_device_t *device);
void ucp_serve_follow_lane(ucp_peer_t *peer);
void ucp_serve_close(ucp_peer_t *peer);

/* watch.c */

/** Takes pieces away from the rails that hold them back. */
void ucp_watch_lateness(ucp_puller_t *puller, uint64_t now);

/** Starts the timer, if there is anything to watch. */
void ucp_watch_start(ucp_puller_t *puller, uint64_t now);
void ucp_watch_expired(ucs_timer_t *timer);

#endif
