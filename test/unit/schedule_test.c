/* The striping schedule, over modelled links and a modelled clock. */
#include "c_case.h"

#include <ucp/rail/schedule.h>

#include <ucs/sys/time.h>

#include <stdlib.h>
#include <string.h>

#define STEP      (50 * UCS_USEC)
#define MARGIN    (3 * UCS_MSEC)
#define MB_PER_S  0.001 /* in bytes per nanosecond */
#define LINKS_MAX 4
#define JOBS_MAX  16

typedef struct link {
    double rate;
    uint64_t round_trip;
    double burst; /* bytes that it passes at once after a rest, as a token bucket does */
    bool is_mute; /* its pieces cannot even be asked for, as when a key does not come */
    double tokens;
    uint64_t asked_at[UCP_TRACK_PIECES_MAX];
    size_t useful;
} link_t;

typedef struct message {
    ucp_job_t job;
    bool is_live;
    uint64_t started_at;
    char *marks; /* which bytes have landed, if that is checked */
} message_t;

typedef struct model {
    ucp_schedule_t schedule;
    link_t links[LINKS_MAX];
    unsigned link_count;
    message_t messages[JOBS_MAX];
    unsigned depth; /* messages under way at once */
    size_t size;    /* 0: random, and checked */
    uint64_t now;
    size_t completed;
    uint64_t slowest;
} model_t;

static model_t model;

static void begin(unsigned depth, size_t size)
{
    memset(&model, 0, sizeof(model));
    ucp_schedule_init(&model.schedule);
    model.depth = depth;
    model.size = size;
    model.now = UCS_SEC;
}

static link_t *add_link(double megabytes_per_second, uint64_t round_trip)
{
    model.schedule.tracks[model.link_count].is_open = true;
    model.links[model.link_count] =
        (link_t){.rate = megabytes_per_second * MB_PER_S, .round_trip = round_trip};
    return &model.links[model.link_count++];
}

static void end_message(message_t *message)
{
    ucp_schedule_remove(&model.schedule, &message->job);
    free(message->marks);
    *message = (message_t){0};
}

static void start_messages(void)
{
    for (message_t *message = model.messages; message < model.messages + model.depth; message++) {
        if (!message->is_live) {
            size_t size = model.size != 0 ? model.size : random_size(21);

            *message = (message_t){.is_live = true, .started_at = model.now};
            message->marks = model.size == 0 ? calloc(1, size) : NULL;
            ucp_schedule_add(&model.schedule, &message->job, size);
        }
    }
}

static void land(link_t *link, const ucp_piece_t *piece, size_t from, size_t length)
{
    const message_t *message = (const message_t *)piece->job;

    if (message == NULL) {
        return;
    }
    REQUIRE(message->is_live && piece->offset + piece->length <= message->job.length);
    link->useful += length;
    if (message->marks != NULL) {
        REQUIRE(memchr(message->marks + piece->offset + from, 1, length) == NULL);
        memset(message->marks + piece->offset + from, 1, length);
    }
}

static void complete(message_t *message)
{
    REQUIRE(message->marks == NULL || memchr(message->marks, 0, message->job.length) == NULL);
    model.completed += message->job.length;
    model.slowest = ucs_max(model.slowest, model.now - message->started_at);
    end_message(message);
}

static void deliver(link_t *link, ucp_track_t *track)
{
    link->tokens =
        (link->tokens < link->burst + 1 ? link->tokens : link->burst) + link->rate * STEP;
    while (track->issued != 0 && link->tokens >= 1 &&
           model.now >= link->asked_at[0] + link->round_trip) {
        size_t left = track->pieces[0].length - track->arrived;
        size_t part = ucs_min(left, (size_t)link->tokens);
        ucp_job_t *job;

        link->tokens -= (double)part;
        land(link, &track->pieces[0], track->arrived, part);
        if (part < left) {
            ucp_track_note(track, track->arrived + part, model.now);
            return;
        }
        memmove(link->asked_at, link->asked_at + 1, sizeof(link->asked_at) - sizeof(uint64_t));
        job = ucp_schedule_finish(&model.schedule, track, false, model.now);
        if (job != NULL) {
            complete((message_t *)job);
        }
    }
}

static void step(void)
{
    ucp_track_t *tracks = model.schedule.tracks;

    model.now += STEP;
    for (unsigned i = 0; i < model.link_count; i++) {
        deliver(&model.links[i], &tracks[i]);
        if (ucp_schedule_is_late(&model.schedule, &tracks[i], MARGIN, model.now)) {
            ucp_schedule_take_back(&model.schedule, &tracks[i]);
        }
    }
    start_messages();
    ucp_schedule_assign(&model.schedule, model.now);
    for (unsigned i = 0; i < model.link_count; i++) {
        REQUIRE(tracks[i].pending <= UCP_TRACK_BYTES_MAX);
        for (; !model.links[i].is_mute && tracks[i].issued < tracks[i].count; tracks[i].issued++) {
            REQUIRE(tracks[i].pieces[tracks[i].issued].length - 1 < UCP_PIECE_MAX);
            model.links[i].asked_at[tracks[i].issued] = model.now;
        }
    }
    REQUIRE(model.schedule.piece_count <= UCP_SCHEDULE_PIECES_MAX);
}

/* Returns the megabytes per second of the messages that were completed. */
static double run_for(uint64_t time)
{
    uint64_t end = model.now + time;

    model.completed = 0;
    model.slowest = 0;
    while (model.now < end) {
        step();
    }
    return (double)model.completed / (double)time / MB_PER_S;
}

static double settled_speed(void)
{
    run_for(300 * UCS_MSEC);
    return run_for(UCS_SEC);
}

CASE(schedule, equal_rails_add_up)
{
    for (unsigned count = 1; count <= LINKS_MAX; count++) {
        for (unsigned depth = 1; depth <= JOBS_MAX; depth *= 4) {
            begin(depth, 4 * UCS_MIB);
            for (unsigned i = 0; i < count; i++) {
                add_link(200, 100 * UCS_USEC);
            }
            REQUIRE(settled_speed() >= 0.93 * 200 * count);
        }
    }
}

CASE(schedule, a_slow_rail_takes_nothing_from_a_fast_one)
{
    for (unsigned ratio = 3; ratio <= 30000; ratio *= 10) {
        for (unsigned variant = 0; variant < 8; variant++) {
            unsigned depth = (variant & 1) ? JOBS_MAX : 1;
            link_t *slow;
            double alone;

            begin(depth, UCS_MIB);
            add_link(200, 100 * UCS_USEC);
            alone = settled_speed();

            begin(depth, UCS_MIB);
            add_link(200, 100 * UCS_USEC);
            add_link(200, 100 * UCS_USEC);
            slow = &model.links[variant >> 1 & 1];
            slow->rate /= ratio;
            slow->burst = (variant & 4) ? 64 * UCS_KIB : 0;
            /* One that is worth nothing may cost a message now and then, to find that out. */
            REQUIRE(settled_speed() >= alone * (ratio <= 30 ? 1 : 0.98));
        }
    }
}

CASE(schedule, a_long_round_trip_is_filled)
{
    begin(JOBS_MAX, 2 * UCS_MIB);
    add_link(50, 40 * UCS_MSEC);
    add_link(50, UCS_MSEC);
    run_for(UCS_SEC);
    REQUIRE(settled_speed() >= 90);
}

CASE(schedule, a_rail_that_dies_or_crawls_delays_a_message_only_briefly)
{
    for (unsigned variant = 0; variant < 6; variant++) {
        unsigned depth = (variant & 1) ? 8 : 1;
        uint64_t alone = depth * 5243 * UCS_USEC; /* 1 MiB each, at 200 MB/s */

        begin(depth, UCS_MIB);
        add_link(200, 100 * UCS_USEC);
        add_link(200, 100 * UCS_USEC);
        run_for(500 * UCS_MSEC);
        if (variant & 4) {
            model.links[0].is_mute = true;
        } else {
            model.links[0].rate = (variant & 2) ? 0.1 * MB_PER_S : 0;
        }
        REQUIRE(run_for(UCS_SEC) >= 0.9 * 200);
        REQUIRE(model.slowest < alone + 60 * UCS_MSEC);
    }
}

CASE(schedule, a_rail_that_recovers_gets_its_share_back)
{
    begin(4, UCS_MIB);
    add_link(200, 100 * UCS_USEC);
    add_link(0.2, 100 * UCS_USEC);
    run_for(2 * UCS_SEC);
    REQUIRE(model.links[1].useful < UCS_MIB / 4);
    model.links[1].rate = 200 * MB_PER_S;
    run_for(4 * UCS_SEC);
    REQUIRE(run_for(UCS_SEC) >= 380);
}

static void upset_something(void)
{
    unsigned index = random_below(model.link_count);
    ucp_track_t *track = &model.schedule.tracks[index];
    message_t *message = &model.messages[random_below(model.depth)];

    switch (random_below(5)) {
    case 0:
        model.links[index].rate = ONE_IN(4) ? 0 : (double)random_size(11) * MB_PER_S;
        break;
    case 1:
        ucp_schedule_reset(&model.schedule, track);
        track->is_open = !ONE_IN(3);
        break;
    case 2:
        ucp_schedule_take_back(&model.schedule, track);
        break;
    case 3:
        if (track->issued != 0 && track->arrived == 0) {
            REQUIRE(ucp_schedule_finish(&model.schedule, track, true, model.now) == NULL);
        }
        break;
    default:
        if (message->is_live) {
            end_message(message);
        }
    }
}

SEEDED_CASE(schedule, every_byte_lands_once_whatever_happens, 40)
{
    begin(1 + random_below(JOBS_MAX), 0);
    for (unsigned count = 1 + random_below(LINKS_MAX); count > 0; count--) {
        add_link((double)random_size(11), random_size(22));
    }
    for (unsigned i = 0; i < 100; i++) {
        run_for(random_size(22));
        upset_something();
    }

    /* One sound link is enough for all that is left. */
    ucp_schedule_reset(&model.schedule, &model.schedule.tracks[0]);
    model.schedule.tracks[0].is_open = true;
    model.links[0] = (link_t){.rate = 1000 * MB_PER_S};
    model.depth = 0;
    run_for(UCS_SEC);
    REQUIRE(TAILQ_EMPTY(&model.schedule.jobs));
    REQUIRE_EQ(model.schedule.waiting, 0);
    REQUIRE_EQ(model.schedule.piece_count, 0);
}
