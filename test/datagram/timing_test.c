/* Slow, sleeping and absent peers, and what the timers and pacing make of them. */
#include "simulator.h"

#include <stdio.h>

#define SIZE   1024
#define WINDOW 256

static const sim_link_t clean_link = {.gigabits = 10, .delay = 25 * UCS_USEC, .queue = UCS_MIB};

#define ROUND_TRIP (2 * clean_link.delay)

static uint64_t received_in(sim_end_t *end, uint64_t duration)
{
    uint64_t before = end->received;

    sim_run(end->sim, duration);
    return end->received - before;
}

static bool fills_the_link(sim_end_t *far)
{
    return received_in(far, UCS_MSEC) * 8 >= UCS_MSEC * clean_link.gigabits * 9 / 10;
}

static sim_end_t *start_stream(const sim_link_t *link)
{
    sim_end_t *near = sim_connect(sim_create(link, SIZE), WINDOW, WINDOW);

    near->to_write = SIM_ENDLESS;
    return near;
}

SEEDED_CASE(timing, a_clean_link_sees_no_repeats_and_few_acknowledgements, 5)
{
    sim_end_t *near = start_stream(&clean_link);

    sim_run(near->sim, 5 * UCS_MSEC);
    REQUIRE(fills_the_link(near->peer));
    REQUIRE_EQ(near->repeats, 0);
    REQUIRE(near->peer->acks_sent < near->data_sent / 16);
    sim_destroy(near->sim);
}

SEEDED_CASE(timing, acknowledgements_travel_with_replies, 5)
{
    sim_t *sim = sim_create(&clean_link, SIZE);
    sim_end_t *near = sim_connect(sim, WINDOW, WINDOW);

    near->replies = near->peer->replies = true;
    near->to_write = 8;
    REQUIRE(received_in(near, 1000 * ROUND_TRIP) >= 990 * 8);
    REQUIRE_EQ(near->acks_sent + near->peer->acks_sent + near->repeats + near->peer->repeats, 0);
    sim_destroy(sim);
}

SEEDED_CASE(timing, requests_and_replies_are_not_paced, 5)
{
    const uint64_t wire_time = 64 * SIZE * 8 / clean_link.gigabits;
    sim_t *sim = sim_create(&clean_link, SIZE);
    sim_end_t *near = sim_connect(sim, WINDOW, WINDOW);

    near->peer->replies = true;
    near->to_write = UCS_MIB; /* opens the windows */
    sim_finish(sim, UCS_SEC);
    for (unsigned i = 0; i < 100; i++) {
        uint64_t sent = near->data_sent;

        near->to_write += 60 * SIZE;
        sim_run(sim, 0);
        REQUIRE(near->data_sent - sent >= 60);
        sim_run(sim, ROUND_TRIP + wire_time + (ONE_IN(2) ? 0 : random_size(24)));
        REQUIRE_EQ(near->received, near->to_write);
    }
    sim_destroy(sim);
}

SEEDED_CASE(timing, a_window_that_jumps_is_filled_at_a_pace, 5)
{
    sim_link_t link = {.gigabits = 100, .delay = 500 * UCS_USEC, .queue = UCS_MIB};
    sim_end_t *near = start_stream(&link);
    sim_t *sim = near->sim;
    uint64_t largest = 0;

    sim_run(sim, 50 * UCS_MSEC);
    sim->forward.loss = 10; /* each repair lets the receiver's window jump */
    for (unsigned i = 0; i < 50000; i++) {
        uint64_t sent = near->data_sent;

        sim_run(sim, UCS_USEC);
        largest = ucs_max(largest, near->data_sent - sent);
    }
    REQUIRE(near->repeats > 20);
    REQUIRE(largest <= WINDOW / 4);
    sim_destroy(sim);
}

SEEDED_CASE(timing, a_pause_costs_a_few_repeats_and_no_speed, 10)
{
    static const uint64_t pauses[] = {UCS_MSEC, 8 * UCS_MSEC, 300 * UCS_SEC};
    sim_end_t *near = start_stream(&clean_link);
    sim_t *sim = near->sim;

    sim_run(sim, 2 * UCS_MSEC);
    for (unsigned i = 0; i < 2 * ucs_array_size(pauses); i++) {
        sim_end_t *end = i % 2 == 0 ? near : near->peer;
        uint64_t pause = pauses[i / 2];
        uint64_t repeats = near->repeats;

        end->paused_until = sim->now + pause;
        sim_run(sim, pause + 2 * ROUND_TRIP);
        REQUIRE(fills_the_link(near->peer));
        REQUIRE(near->repeats - repeats <= 15 + pause / (200 * UCS_MSEC));
    }
    sim_destroy(sim);
}

SEEDED_CASE(timing, a_sleeping_owner_still_moves_much_of_a_window_each_time, 12)
{
    sim_end_t *near = start_stream(&clean_link);
    unsigned sleepers = 1 + random_below(3);

    sim_run(near->sim, random_below(UCS_MSEC));
    near->period = (sleepers & 1) ? UCS_MSEC : 0;
    near->peer->period = (sleepers & 2) ? UCS_MSEC : 0;
    sim_run(near->sim, 20 * UCS_MSEC);
    REQUIRE(received_in(near->peer, 20 * UCS_MSEC) >= 20 * WINDOW * SIZE / 3);
    sim_destroy(near->sim);
}

SEEDED_CASE(timing, a_returning_link_is_noticed, 10)
{
    sim_end_t *near = start_stream(&clean_link);
    sim_t *sim = near->sim;
    sim_link_t *link = ONE_IN(2) ? &sim->forward : &sim->backward;
    uint64_t outage = 10 * UCS_SEC + random_below(UCS_SEC);
    uint64_t received;

    sim_run(sim, UCS_MSEC);
    link->loss = 1000;
    sim_run(sim, outage);
    REQUIRE(uct_datagram_silence(near->engine, sim->now) > outage - UCS_MSEC);
    REQUIRE(uct_datagram_stall(near->engine, sim->now) > outage - 10 * UCS_MSEC);
    REQUIRE(uct_datagram_stall(near->engine, sim->now) <
            uct_datagram_silence(near->engine, sim->now));
    REQUIRE(near->repeats < 80);

    link->loss = 0;
    received = near->peer->received;
    for (unsigned waited = 0; near->peer->received == received; waited++) {
        REQUIRE(waited <= 200);
        sim_run(sim, UCS_MSEC);
    }
    sim_run(sim, 60 * ROUND_TRIP);
    REQUIRE(fills_the_link(near->peer));
    REQUIRE(uct_datagram_silence(near->engine, sim->now) < UCS_MSEC);
    sim_destroy(sim);
}

static void lose_a_tail(uint64_t pause_before, uint64_t time_limit)
{
    sim_t *sim = sim_create(&clean_link, SIZE);
    sim_end_t *near = sim_connect(sim, WINDOW, WINDOW);

    for (unsigned i = 0; i < 20; i++) {
        near->to_write += SIZE;
        sim_finish(sim, UCS_SEC);
    }
    near->to_write += 8 * SIZE;
    sim_run(sim, 0);
    near->paused_until = sim->now + pause_before;
    sim_finish(sim, pause_before + UCS_SEC);

    sim->forward.loss = 1000;
    near->to_write += random_size(13);
    sim_run(sim, 0);
    sim->forward.loss = 0;
    sim_finish(sim, time_limit);
    sim_destroy(sim);
}

SEEDED_CASE(timing, a_lost_tail_is_repaired_within_a_few_round_trips, 20)
{
    lose_a_tail(0, 8 * ROUND_TRIP);
}

SEEDED_CASE(timing, a_long_pause_does_not_leave_long_timeouts, 20)
{
    lose_a_tail(60 * UCS_SEC, 20 * ROUND_TRIP);
}

SEEDED_CASE(timing, reordering_is_seldom_taken_for_loss, 5)
{
    sim_link_t link = clean_link;
    sim_end_t *near;

    link.reordering = 200;
    link.reorder_delay = ROUND_TRIP;
    near = start_stream(&link);
    sim_run(near->sim, 10 * UCS_MSEC);
    REQUIRE(fills_the_link(near->peer));
    REQUIRE(near->repeats < near->data_sent / 200);
    sim_destroy(near->sim);
}

/* Like an emulated machine: round trips of tens of milliseconds, and most of that is jitter. */
SEEDED_CASE(timing, heavy_jitter_and_loss_do_not_stall_it, 5)
{
    for (unsigned loss = 0; loss <= 100; loss += 100) {
        sim_link_t link = {.gigabits = 1,
                           .delay = UCS_MSEC,
                           .queue = UCS_MIB,
                           .loss = loss,
                           .jitter = 8 * UCS_MSEC};
        sim_end_t *near = start_stream(&link);
        uint64_t received;

        near->latency = near->peer->latency = 4 * UCS_MSEC;
        received = received_in(near->peer, (loss == 0 ? 2 : 10) * UCS_SEC) / (loss == 0 ? 2 : 10);
        printf("loss %u%%: %lu KiB/s, %.3f repeated\n", loss / 10, received / UCS_KIB,
               (double)near->repeats / (double)near->data_sent);
        /* A round trip takes up to 26 ms. */
        REQUIRE(received >= (loss == 0 ? WINDOW : 12) * SIZE * 1000 / 26 * 9 / 10);
        REQUIRE(near->repeats * 1000 <= near->data_sent * (loss + 30));
        sim_destroy(near->sim);
    }
}

SEEDED_CASE(timing, it_resumes_by_itself_when_memory_returns, 5)
{
    sim_t *sim = sim_create(&clean_link, SIZE);
    sim_end_t *near = sim_connect(sim, WINDOW, WINDOW);

    sim->memory_failures = 1000;
    near->to_write = UCS_MIB;
    sim_run(sim, 10 * UCS_MSEC);
    REQUIRE_EQ(near->written, 0);
    REQUIRE(uct_datagram_deadline(near->engine) <= sim->now + UCS_MSEC);
    sim->memory_failures = 0;
    sim_finish(sim, 10 * UCS_MSEC);
    sim_destroy(sim);
}

SEEDED_CASE(timing, streams_in_both_directions_repeat_only_what_is_lost, 5)
{
    sim_link_t link = clean_link;
    sim_end_t *near;

    link.loss = 50;
    near = start_stream(&link);
    near->peer->to_write = SIM_ENDLESS;
    sim_run(near->sim, 20 * UCS_MSEC);
    REQUIRE(near->data_sent > 10000);
    REQUIRE(near->repeats * 1000 < near->data_sent * (link.loss + 7));
    sim_destroy(near->sim);
}
