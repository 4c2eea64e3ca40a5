/* Whatever the network and the owners do, every byte arrives, once and in order. */
#include "simulator.h"

#include <uct/datagram/packet.h>

static unsigned random_window(void)
{
    return ONE_IN(8) ? UCT_DATAGRAM_WINDOW_MAX : ucs_max(2, random_size(10));
}

static unsigned sometimes(unsigned bound)
{
    return ONE_IN(2) ? random_below(bound) : 0;
}

static void randomise_link(sim_link_t *link)
{
    link->queue = 8 * UCS_KIB + random_size(22);
    link->loss = sometimes(300);
    link->duplication = sometimes(200);
    link->reordering = sometimes(400);
    link->reorder_delay = link->delay * random_size(6) / 4;
    link->jitter = sometimes(4) * link->delay;
}

static void disturb(sim_end_t *end)
{
    sim_t *sim = end->sim;
    unsigned window = random_window();

    switch (random_below(10)) {
    case 0:
        end->paused_until = sim->now + random_size(24);
        break;
    case 1:
        end->refusals = sometimes(500);
        break;
    case 2:
        uct_datagram_set_window(end->engine, window);
        end->ring_size = ucs_max(end->ring_size, window);
        break;
    case 3:
        uct_datagram_probe(end->engine, sim->now);
        break;
    case 4:
        uct_datagram_hurry(end->engine);
        break;
    case 5:
        randomise_link(end->link);
        break;
    case 6:
        sim->memory_failures = sometimes(400);
        break;
    default:
        end->write_bits = random_below(15);
        end->to_write += random_size(7) * random_below(sim->size_max);
    }
}

/* Afterwards nothing is owed, no timer runs and no buffer is held. */
static void finish_and_check(sim_t *sim, sim_end_t *near)
{
    sim_finish(sim, 3600 * UCS_SEC);
    sim_run(sim, 60 * UCS_SEC);
    REQUIRE_EQ(uct_datagram_silence(near->engine, sim->now), 0);
    REQUIRE_EQ(uct_datagram_silence(near->peer->engine, sim->now), 0);
    REQUIRE_EQ(sim->event_count, 0);
    REQUIRE_EQ(sim->buffers.used_bytes, 0);
    sim_destroy(sim);
}

SEEDED_CASE(schedule, every_byte_arrives, 1500)
{
    sim_link_t link = {.gigabits = random_size(7), .delay = UCS_USEC + random_size(24)};
    sim_t *sim = sim_create(&link, 200 + random_size(12));
    sim_end_t *near = sim_connect(sim, random_window(), random_window());

    randomise_link(&sim->forward);
    randomise_link(&sim->backward);
    near->latency = random_size(20);
    near->peer->latency = random_size(20);
    near->peer->replies = ONE_IN(3);
    for (unsigned i = 0; i < 60; i++) {
        disturb(ONE_IN(2) ? near : near->peer);
        sim_run(sim, link.delay * random_size(8) / 16);
    }
    finish_and_check(sim, near);
}

SEEDED_CASE(schedule, an_earlier_connection_leaves_no_trace, 200)
{
    sim_link_t link = {.gigabits = 10,
                       .delay = 10 * UCS_USEC,
                       .queue = UCS_MIB,
                       .duplication = 300,
                       .reordering = 100,
                       .reorder_delay = 500 * UCS_USEC};
    sim_t *sim = sim_create(&link, 256);
    sim_end_t *near = sim_connect(sim, 64, 64);

    for (unsigned i = 0; i < 4; i++) {
        near->to_write = near->peer->to_write = SIM_ENDLESS;
        sim_run(sim, random_below(200 * UCS_USEC));
        sim_reconnect(near, 64);
    }
    near->to_write = near->peer->to_write = 20 * UCS_KIB;
    finish_and_check(sim, near);
}
