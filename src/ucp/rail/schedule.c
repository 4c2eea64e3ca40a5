#include "schedule.h"

#include <ucs/sys/time.h>

#include <string.h>

/* How far ahead a track is kept busy, beyond its round trips. It outlasts a time slice or two. */
#define HORIZON     (10 * UCS_MSEC)
#define LATENCY_MAX (200 * UCS_MSEC)

/* A rate is an average over about this many horizons. */
#define MEMORY 4

#define PIECE_MIN         (8 * UCS_KIB)
#define PIECES_PER_WINDOW 4
#define WINDOW_MIN        (2 * PIECE_MIN)
#define WINDOW_FIRST      (64 * UCS_KIB)

/* Bytes per nanosecond, until some track has been measured. */
#define ASSUMED_RATE 0.1

/* A track that gets no work is measured again now and then, for a small part of its time. */
#define PROBE_INTERVAL_MIN (100 * UCS_MSEC)
#define PROBE_INTERVAL_MAX (4 * UCS_SEC)
#define PROBE_RARITY       16

/* What is expected of an open track, in one round of assignment. */
typedef struct plan {
    ucp_track_t *track;
    double rate;
    double busy; /* for how long it has work */
} plan_t;

void ucp_schedule_init(ucp_schedule_t *schedule)
{
    TAILQ_INIT(&schedule->jobs);
}

void ucp_schedule_add(ucp_schedule_t *schedule, ucp_job_t *job, size_t length)
{
    *job = (ucp_job_t){.length = length, .missing = length};
    TAILQ_INSERT_TAIL(&schedule->jobs, job, link);
    schedule->waiting += length;
    if (schedule->uncut == NULL) {
        schedule->uncut = job;
    }
}

static void remove_at(ucp_piece_t *pieces, unsigned *count, unsigned index)
{
    memmove(&pieces[index], &pieces[index + 1], (--*count - index) * sizeof(*pieces));
}

static void disown(ucp_schedule_t *schedule, ucp_track_t *track, unsigned index)
{
    schedule->piece_count--;
    track->pieces[index].job = NULL;
    if (index >= track->issued) {
        track->pending -= track->pieces[index].length;
        remove_at(track->pieces, &track->count, index);
    }
}

void ucp_schedule_remove(ucp_schedule_t *schedule, ucp_job_t *job)
{
    if (schedule->uncut == job) {
        schedule->uncut = TAILQ_NEXT(job, link);
    }
    TAILQ_REMOVE(&schedule->jobs, job, link);
    if (job->missing == 0) {
        return;
    }

    schedule->waiting -= job->length - job->cut;
    for (unsigned i = schedule->returned_count; i-- > 0;) {
        if (schedule->returned[i].job == job) {
            schedule->waiting -= schedule->returned[i].length;
            schedule->piece_count--;
            remove_at(schedule->returned, &schedule->returned_count, i);
        }
    }
    for (ucp_track_t *track = schedule->tracks; track < schedule->tracks + UCP_TRACK_COUNT;
         track++) {
        for (unsigned i = track->count; i-- > 0;) {
            if (track->pieces[i].job == job) {
                disown(schedule, track, i);
            }
        }
    }
}

static uint64_t horizon_of(const ucp_track_t *track)
{
    return HORIZON + 2 * track->latency;
}

static double measured_rate(const ucp_track_t *track)
{
    return track->bytes > 0 ? track->bytes / track->time : 0;
}

/* A new track is taken to be as good as the best. Its small window limits the harm. */
static double rate_of(const ucp_schedule_t *schedule, const ucp_track_t *track)
{
    double best = 0;

    if (track->bytes > 0) {
        return measured_rate(track);
    }
    for (unsigned i = 0; i < UCP_TRACK_COUNT; i++) {
        double rate = measured_rate(&schedule->tracks[i]);

        best = rate > best ? rate : best;
    }
    return best > 0 ? best : ASSUMED_RATE;
}

/* A track that has been silent is expected to stay so for as long again. */
static double busy_time(const ucp_track_t *track, double rate, uint64_t now)
{
    return track->count != 0 ? (double)track->pending / rate + (double)(now - track->heard_at) : 0;
}

uint64_t ucp_track_backlog(const ucp_track_t *track)
{
    return track->bytes > 0 ? (uint64_t)((double)track->pending / measured_rate(track)) : 0;
}

/* A short burst can pass a slow link at any speed, so a window grows only with what has arrived. */
static size_t window_of(const ucp_track_t *track)
{
    double wanted = measured_rate(track) * (double)horizon_of(track);

    if (track->bytes == 0) {
        return WINDOW_FIRST;
    }
    wanted = wanted < 2 * track->bytes ? wanted : 2 * track->bytes;
    return ucs_min(ucs_max((size_t)wanted, WINDOW_MIN), UCP_TRACK_BYTES_MAX);
}

static void forget_all_but(ucp_track_t *track, double part)
{
    if (part < 1) {
        track->bytes *= part;
        track->time *= part;
    }
}

void ucp_track_note(ucp_track_t *track, size_t arrived, uint64_t now)
{
    uint64_t elapsed = ucs_max(now - track->heard_at, 1);
    uint64_t memory;

    if (arrived <= track->arrived) {
        return;
    }
    if (track->was_idle) {
        track->was_idle = false;
        track->latency = ucs_min(track->latency != 0 ? track->latency : LATENCY_MAX, elapsed);
    }
    memory = MEMORY * horizon_of(track);
    /* One long pause, such as the peer's in a debugger, says little about the link. */
    track->time += (double)ucs_min(elapsed, MEMORY * memory);
    track->bytes += (double)(arrived - track->arrived);
    forget_all_but(track, (double)memory / track->time);

    track->pending -= arrived - track->arrived;
    track->arrived = arrived;
    track->heard_at = now;
}

/* The job keeps the first @a kept bytes of the piece. The rest waits for a track again. */
static void give_back(ucp_schedule_t *schedule, const ucp_piece_t *piece, size_t kept)
{
    piece->job->missing -= kept;
    schedule->returned[schedule->returned_count++] =
        (ucp_piece_t){piece->job, piece->offset + kept, piece->length - kept};
    schedule->waiting += piece->length - kept;
    schedule->piece_count++;
}

ucp_job_t *ucp_schedule_finish(ucp_schedule_t *schedule, ucp_track_t *track, bool is_void,
                               uint64_t now)
{
    ucp_piece_t piece = track->pieces[0];

    ucp_track_note(track, piece.length, now);
    remove_at(track->pieces, &track->count, 0);
    track->issued--;
    track->arrived = 0;
    if (piece.job == NULL) {
        return NULL;
    }

    schedule->piece_count--;
    if (is_void) {
        give_back(schedule, &piece, 0);
        return NULL;
    }
    piece.job->missing -= piece.length;
    return piece.job->missing == 0 ? piece.job : NULL;
}

void ucp_schedule_take_back(ucp_schedule_t *schedule, ucp_track_t *track)
{
    bool was_busy = track->count != 0;

    /* Backwards, because the last one returned is the first to be given out. */
    for (unsigned i = track->count; i-- > 0;) {
        ucp_piece_t piece = track->pieces[i];

        if (piece.job != NULL) {
            disown(schedule, track, i);
            give_back(schedule, &piece, i == 0 ? track->arrived : 0);
        }
    }
    /* Owing nothing, a track that never got as far as asking would look as good as before. */
    if (was_busy && track->count == 0) {
        track->pieces[track->count++] = (ucp_piece_t){.length = PIECE_MIN};
        track->pending = PIECE_MIN;
    }
}

void ucp_schedule_reset(ucp_schedule_t *schedule, ucp_track_t *track)
{
    ucp_schedule_take_back(schedule, track);
    memset(track, 0, offsetof(ucp_track_t, pieces));
}

bool ucp_schedule_is_late(const ucp_schedule_t *schedule, const ucp_track_t *track, uint64_t margin,
                          uint64_t now)
{
    size_t wanted = 0;
    double own;

    for (unsigned i = 0; i < track->count; i++) {
        if (track->pieces[i].job != NULL) {
            wanted += track->pieces[i].length - (i == 0 ? track->arrived : 0);
        }
    }
    if (wanted == 0) {
        return false;
    }
    own = busy_time(track, rate_of(schedule, track), now);

    for (const ucp_track_t *other = schedule->tracks; other < schedule->tracks + UCP_TRACK_COUNT;
         other++) {
        if (other != track && other->is_open) {
            double rate = rate_of(schedule, other);
            double instead = busy_time(other, rate, now) + (double)wanted / rate;

            if (own > 2 * instead + (double)(margin + 2 * (track->latency + other->latency))) {
                return true;
            }
        }
    }
    return false;
}

static void append(ucp_track_t *track, ucp_piece_t piece, uint64_t now)
{
    if (track->count == 0) {
        track->heard_at = now;
        track->was_idle = true;
    }
    track->pieces[track->count++] = piece;
    track->pending += piece.length;
}

/* Takes about @a length bytes off the front of @a left, and leaves no crumb. */
static size_t slice(size_t left, size_t length)
{
    return left < length + PIECE_MIN && left <= UCP_PIECE_MAX ? left : length;
}

/* Returns a piece without a job if there are too many pieces for another. */
static ucp_piece_t next_piece(ucp_schedule_t *schedule, size_t length)
{
    bool may_cut = schedule->piece_count < UCP_SCHEDULE_PIECES_MAX;
    ucp_job_t *job = schedule->uncut;
    ucp_piece_t piece = {0};

    if (schedule->returned_count != 0) {
        ucp_piece_t *rest = &schedule->returned[schedule->returned_count - 1];

        piece = *rest;
        piece.length = may_cut ? slice(rest->length, length) : rest->length;
        rest->offset += piece.length;
        rest->length -= piece.length;
        schedule->returned_count -= rest->length == 0;
        schedule->piece_count += rest->length != 0;
    } else if (may_cut) {
        piece = (ucp_piece_t){job, job->cut, slice(job->length - job->cut, length)};
        job->cut += piece.length;
        schedule->uncut = job->cut < job->length ? job : TAILQ_NEXT(job, link);
        schedule->piece_count++;
    }
    schedule->waiting -= piece.length;
    return piece;
}

/* When all that waits would be in, if it were shared out so that the tracks finish together. */
static double common_finish(const plan_t *plans, unsigned count, size_t waiting)
{
    double finish = (double)UCS_TIME_NEVER;

    /* Each pass leaves out the tracks that are busy for longer than that anyway. */
    for (unsigned pass = 0; pass < count; pass++) {
        double bytes = (double)waiting;
        double rate = 0;

        for (const plan_t *plan = plans; plan < plans + count; plan++) {
            if (plan->busy <= finish) {
                bytes += plan->rate * plan->busy;
                rate += plan->rate;
            }
        }
        finish = rate > 0 ? bytes / rate : finish;
    }
    return finish;
}

static double first_finish(const plan_t *plan)
{
    return plan->busy + (double)PIECE_MIN / plan->rate;
}

static plan_t *quickest(plan_t *plans, unsigned count)
{
    plan_t *best = plans;

    for (plan_t *plan = plans + 1; plan < plans + count; plan++) {
        best = first_finish(plan) < first_finish(best) ? plan : best;
    }
    return best;
}

/* The size of the track's next piece, or 0 if it should have none now. */
static size_t length_for(const plan_t *plan, const plan_t *best, double finish)
{
    const ucp_track_t *track = plan->track;
    double share = plan->rate * (finish - plan->busy);
    size_t window = window_of(track);
    size_t length = ucs_min(ucs_max(window / PIECES_PER_WINDOW, PIECE_MIN), UCP_PIECE_MAX);

    /* Even the smallest piece would hold its job back. */
    if (plan != best && (share < (double)PIECE_MIN ||
                         first_finish(plan) > first_finish(best) + (double)horizon_of(track))) {
        return 0;
    }
    if (share < (double)length) {
        length = share > (double)PIECE_MIN ? (size_t)share : PIECE_MIN;
    }
    return track->count < UCP_TRACK_PIECES_MAX && track->pending + length <= window &&
                   track->pending + UCP_PIECE_MAX <= UCP_TRACK_BYTES_MAX
               ? length
               : 0;
}

static void share_out(ucp_schedule_t *schedule, plan_t *plans, unsigned count, uint64_t now)
{
    double finish = common_finish(plans, count, schedule->waiting);

    while (schedule->waiting != 0) {
        const plan_t *best = quickest(plans, count);
        plan_t *chosen = NULL;
        size_t length = 0;
        ucp_piece_t piece;

        for (plan_t *plan = plans; plan < plans + count; plan++) {
            size_t possible = length_for(plan, best, finish);

            if (possible != 0 && (chosen == NULL || plan->busy < chosen->busy)) {
                chosen = plan;
                length = possible;
            }
        }
        if (chosen == NULL || (piece = next_piece(schedule, length)).job == NULL) {
            return;
        }
        append(chosen->track, piece, now);
        chosen->busy += (double)piece.length / chosen->rate;
    }
}

static void probe_if_due(const plan_t *plan, uint64_t now)
{
    uint64_t interval = (uint64_t)(PROBE_RARITY * (double)UCP_PIECE_PROBE / plan->rate);
    ucp_track_t *track = plan->track;

    interval = ucs_min(ucs_max(interval, PROBE_INTERVAL_MIN), PROBE_INTERVAL_MAX);
    if (track->count == 0 && track->bytes > 0 && now - track->heard_at >= interval) {
        /* The old rate stands until the answer outweighs it. */
        forget_all_but(track, (double)UCS_USEC / track->time);
        append(track, (ucp_piece_t){.length = UCP_PIECE_PROBE}, now);
    }
}

void ucp_schedule_assign(ucp_schedule_t *schedule, uint64_t now)
{
    plan_t plans[UCP_TRACK_COUNT];
    unsigned count = 0;

    for (ucp_track_t *track = schedule->tracks; track < schedule->tracks + UCP_TRACK_COUNT;
         track++) {
        if (track->is_open) {
            double rate = rate_of(schedule, track);

            plans[count++] = (plan_t){track, rate, busy_time(track, rate, now)};
        }
    }
    if (count == 0 || schedule->waiting == 0) {
        return;
    }
    share_out(schedule, plans, count, now);
    for (unsigned i = 0; i < count; i++) {
        probe_if_due(&plans[i], now);
    }
}
