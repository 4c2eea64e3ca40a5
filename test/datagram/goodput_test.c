/*
 * How much of a link the engine uses, and how evenly. Goodput is delivered payload against the
 * link's raw rate, so headers and repeats count as waste. Each case prints its figures.
 */
#include "simulator.h"

#include <stdio.h>

typedef struct setup {
    unsigned gigabits;
    unsigned round_trip_us;
    unsigned size;
    unsigned queue_kib;
} setup_t;

typedef struct figures {
    double goodput;
    double fairness; /* Jain's index */
    double overflow; /* the share of datagrams that the queue dropped */
} figures_t;

static const setup_t setups[] = {
    {10, 10, 1024, 64},     {10, 10, 4096, 256},   {10, 10, 1024, 2048}, {10, 100, 1024, 64},
    {10, 100, 4096, 256},   {10, 100, 4096, 4096}, {100, 10, 1024, 64},  {100, 10, 4096, 256},
    {100, 10, 4096, 4096},  {100, 20, 1024, 512},  {100, 50, 4096, 256}, {100, 100, 4096, 256},
    {100, 100, 4096, 4096},
};

static sim_t *create(const setup_t *setup)
{
    sim_link_t link = {.gigabits = setup->gigabits,
                       .delay = setup->round_trip_us * UCS_USEC / 2,
                       .queue = setup->queue_kib * UCS_KIB};

    return sim_create(&link, setup->size);
}

static sim_end_t *add_sender(sim_t *sim)
{
    sim_end_t *near = sim_connect(sim, UCT_DATAGRAM_WINDOW_MAX, UCT_DATAGRAM_WINDOW_MAX);

    near->to_write = SIM_ENDLESS;
    near->latency = near->peer->latency = 2 * UCS_USEC;
    return near;
}

/* How long the link needs for so many full datagrams. */
static uint64_t time_for(const sim_t *sim, uint64_t datagrams)
{
    return datagrams * sim->size_max * 8 / sim->forward.gigabits;
}

static figures_t measure(sim_t *sim, uint64_t duration)
{
    uint64_t before[SIM_CONNECTIONS_MAX] = {0};
    double sum = 0;
    double squares = 0;

    for (unsigned i = 0; i < sim->count; i++) {
        before[i] = sim->far[i].received;
    }
    sim->forward.offered = sim->forward.overflowed = 0;
    sim_run(sim, duration);
    for (unsigned i = 0; i < sim->count; i++) {
        double bytes = (double)(sim->far[i].received - before[i]);

        sum += bytes;
        squares += bytes * bytes;
    }
    return (figures_t){.goodput = sum * 8 / (double)(duration * sim->forward.gigabits),
                       .fairness = sum * sum / (sim->count * squares),
                       .overflow = (double)sim->forward.overflowed / (double)sim->forward.offered};
}

static void print(const setup_t *setup, figures_t figures)
{
    printf("%3u Gbit/s, %3u us, %4u B, queue %4u KiB: goodput %.3f, Jain %.3f, overflow %.3f\n",
           setup->gigabits, setup->round_trip_us, setup->size, setup->queue_kib, figures.goodput,
           figures.fairness, figures.overflow);
}

/* From a cold start, with acknowledgements lost as often as data. */
SEEDED_CASE(goodput, one_percent_loss, 3)
{
    for (const setup_t *setup = setups; setup < setups + ucs_array_size(setups); setup++) {
        sim_t *sim = create(setup);
        figures_t figures;

        sim->forward.loss = sim->backward.loss = 10;
        add_sender(sim);
        figures = measure(sim, time_for(sim, 40000));
        sim_destroy(sim);
        print(setup, figures);
        REQUIRE(figures.goodput >= 0.85);
    }
}

static void share_a_bottleneck(bool staggered)
{
    for (const setup_t *setup = setups; setup < setups + ucs_array_size(setups); setup++) {
        sim_t *sim = create(setup);
        /* Shares even out over round trips, and a deep queue makes those long. */
        uint64_t full_trip =
            2 * sim->forward.delay + time_for(sim, sim->forward.queue / setup->size);
        uint64_t period = ucs_max(60 * full_trip, time_for(sim, 60000));
        figures_t figures;

        for (unsigned i = 0; i < SIM_CONNECTIONS_MAX; i++) {
            add_sender(sim);
            if (staggered) {
                sim_run(sim, time_for(sim, random_below(1000)));
            }
        }
        sim_run(sim, period / 3);
        figures = measure(sim, period);
        sim_destroy(sim);
        print(setup, figures);
        REQUIRE(figures.goodput >= 0.85);
        REQUIRE(figures.fairness >= 0.9);
    }
}

SEEDED_CASE(goodput, thirty_two_senders_start_together, 1)
{
    share_a_bottleneck(false);
}

SEEDED_CASE(goodput, thirty_two_senders_start_in_turn, 1)
{
    share_a_bottleneck(true);
}

SEEDED_CASE(goodput, ten_percent_loss_with_duplication_and_reordering, 3)
{
    for (const setup_t *setup = setups; setup < setups + ucs_array_size(setups); setup++) {
        sim_t *sim = create(setup);
        sim_end_t *near = add_sender(sim);
        figures_t figures;
        uint64_t per_trip;

        sim->forward.loss = 100;
        sim->forward.duplication = 50;
        sim->forward.reordering = 100;
        sim->forward.reorder_delay = 2 * sim->forward.delay;
        sim->backward = sim->forward;
        figures = measure(sim, 500 * (2 * sim->forward.delay));
        per_trip = near->peer->received / setup->size / 500;
        near->to_write = near->written;
        sim_finish(sim, UCS_SEC);
        sim_destroy(sim);
        print(setup, figures);
        /* Such loss might be a full queue, so it bounds the window and not the share of the link.
         */
        REQUIRE(figures.goodput >= 0.5 || per_trip >= 6);
    }
}
