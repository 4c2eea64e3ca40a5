/*
 * Which rail is asked for which piece of a transfer. Each is kept busy for the same short time, so
 * its share follows its measured rate, and little is at stake when it slows down or dies.
 *
 * This does no I/O and keeps no time. The caller asks for the pieces that it finds on each track,
 * in their order, and reports what arrives.
 */
#ifndef UCP_SCHEDULE_H
#define UCP_SCHEDULE_H

#include <ucs/config/settings.h>
#include <ucs/sys/compiler.h>

#include <stdbool.h>
#include <sys/queue.h>

#define UCP_PIECE_MAX   (256 * UCS_KIB)
#define UCP_PIECE_PROBE (32 * UCS_KIB)

/* What one rail may owe. */
#define UCP_TRACK_BYTES_MAX  (8 * UCS_MIB)
#define UCP_TRACK_PIECES_MAX 64

/* The rails, and then the channel. */
#define UCP_TRACK_COUNT (UCS_RAILS_MAX + 1)

/* Pieces that some job is waiting for, whether they are on a track or have been taken back. */
#define UCP_SCHEDULE_PIECES_MAX 256

typedef struct ucp_job {
    TAILQ_ENTRY(ucp_job) link;
    size_t length;
    size_t cut;     /* bytes that have been made into pieces */
    size_t missing; /* bytes that no track has delivered */
} ucp_job_t;

typedef struct ucp_piece {
    ucp_job_t *job; /* NULL if its bytes are to be discarded: they only measure the track */
    size_t offset;
    size_t length;
} ucp_piece_t;

typedef struct ucp_track {
    bool is_open;    /* it may be given pieces; set by the caller */
    unsigned issued; /* pieces that have been asked for; the caller counts it up */
    unsigned count;
    size_t arrived;    /* of the first piece */
    size_t pending;    /* bytes that are still to come */
    uint64_t heard_at; /* the last arrival, or the end of the last idle time */
    bool was_idle;     /* until then */
    uint64_t latency;  /* the shortest wait for a first answer; 0 until there is one */
    double bytes;      /* the recent past: this much arrived... */
    double time;       /* ...in this much busy time */
    ucp_piece_t pieces[UCP_TRACK_PIECES_MAX];
} ucp_track_t;

typedef struct ucp_schedule {
    TAILQ_HEAD(, ucp_job) jobs; /* oldest first */
    ucp_job_t *uncut;           /* the first with bytes left to cut, or NULL */
    size_t waiting;             /* bytes that are on no track */
    unsigned piece_count;
    unsigned returned_count;
    ucp_piece_t returned[UCP_SCHEDULE_PIECES_MAX];
    ucp_track_t tracks[UCP_TRACK_COUNT];
} ucp_schedule_t;

/** @a schedule is zeroed. */
void ucp_schedule_init(ucp_schedule_t *schedule);

void ucp_schedule_add(ucp_schedule_t *schedule, ucp_job_t *job, size_t length);

/** Forgets a job, complete or not. What is still to come for it will be discarded. */
void ucp_schedule_remove(ucp_schedule_t *schedule, ucp_job_t *job);

/** Gives the open tracks as much as they should have now. */
void ucp_schedule_assign(ucp_schedule_t *schedule, uint64_t now);

/** That much of the first piece, but not all, is in. */
void ucp_track_note(ucp_track_t *track, size_t arrived, uint64_t now);

/**
 * The first piece has arrived; if it @a is_void, it is to be asked for again. Returns its job if
 * that is now complete.
 */
ucp_job_t *ucp_schedule_finish(ucp_schedule_t *schedule, ucp_track_t *track, bool is_void,
                               uint64_t now);

/** Whether another track would deliver this one's pieces much sooner, and by @a margin at least. */
bool ucp_schedule_is_late(const ucp_schedule_t *schedule, const ucp_track_t *track, uint64_t margin,
                          uint64_t now);

/** Makes the track's pieces available to others. Those that were issued will be discarded. */
void ucp_schedule_take_back(ucp_schedule_t *schedule, ucp_track_t *track);

/** The same for a track on which nothing more will arrive. It ends up closed and unmeasured. */
void ucp_schedule_reset(ucp_schedule_t *schedule, ucp_track_t *track);

/** How long the track needs for what it owes, at its measured rate; 0 if it has none. */
uint64_t ucp_track_backlog(const ucp_track_t *track);

#endif
