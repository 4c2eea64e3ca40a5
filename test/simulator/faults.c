/*
 * Unless the weather is wild, one link is the lifeline: it is out of order only within one short
 * stretch, and the workers' pauses are short too. So the peers can always reach each other in time.
 */
#include "faults.h"

#include "node.h"
#include "program.h"

#define FAULTS_MAX 12

#define LIFELINE_STRETCH (2 * UCS_SEC)
#define PAUSE_BUDGET     UCS_SEC
#define LONGEST          (2 * PEER_TIMEOUT)

#define FOR_GOOD UCS_TIME_NEVER

/* In the order of their counts, from COVERED_LOSSES. */
typedef enum fault_kind {
    FAULT_LOSS,
    FAULT_ONE_WAY_LOSS,
    FAULT_HOLD,
    FAULT_LINK_DOWN,
    FAULT_REMOVAL,
    FAULT_RESET, /* from here on, they strike one connection, and not its link */
    FAULT_DOUBLE_RESET,
    FAULT_ERROR,
    FAULT_WEDGE,
    FAULT_SEVERING,
    FAULT_PAUSE,
    FAULT_DOOM
} fault_kind_t;

typedef enum fault_state {
    FAULT_WAITING,
    FAULT_DUE,
    FAULT_IN_FORCE,
    FAULT_OVER
} fault_state_t;

typedef struct fault {
    fault_kind_t kind;
    fault_state_t state;
    moment_t moment;
    unsigned moments_to_skip;
    const struct fault *after; /* it waits for that one to strike, so as to disturb the switch */
    uint64_t time;             /* of its next change of state */
    int side;
    bool is_on_both_sides;
    end_t *end;
    link_t *link;
} fault_t;

static const char *const kind_names[] = {
    "silent loss",
    "loss of what it sends",
    "packets held up",
    "link down",
    "device removed",
    "reset",
    "reset at both ends",
    "error completion",
    "completions never come",
    "the connection goes silent",
    "pause",
    "all paths die",
};

fault_history_t fault_history;

static struct {
    fault_t faults[FAULTS_MAX];
    unsigned count;
    const link_t *lifeline;
    uint64_t lifeline_sound_from; /* 0 until its first fault */
    uint64_t pause_budget;
} plan;

static fault_kind_t random_kind(void)
{
    static const unsigned weights[] = {
        [FAULT_LOSS] = 6,         [FAULT_ONE_WAY_LOSS] = 5, [FAULT_HOLD] = 5,
        [FAULT_LINK_DOWN] = 4,    [FAULT_REMOVAL] = 1,      [FAULT_RESET] = 3,
        [FAULT_DOUBLE_RESET] = 3, [FAULT_ERROR] = 3,        [FAULT_WEDGE] = 3,
        [FAULT_SEVERING] = 1,     [FAULT_PAUSE] = 3,
    };

    return world.weather == WEATHER_PAUSES ? FAULT_PAUSE : random_weighted(weights);
}

static void add_fault(fault_kind_t kind)
{
    static const unsigned opening_weights[] = {
        [MOMENT_ANY_TIME] = 6, [MOMENT_PACKET] = 24, [MOMENT_WELCOME] = 1,
        [MOMENT_SELECT] = 1,   [MOMENT_ACCEPT] = 1,  [MOMENT_TRANSFER] = 10,
        [MOMENT_RAIL] = 8,     [MOMENT_CLOSE] = 3,   [MOMENT_DESTROY] = 3,
    };
    static const unsigned following_weights[] = {
        [MOMENT_ANY_TIME] = 3, [MOMENT_PACKET] = 3, [MOMENT_HELLO] = 2,   [MOMENT_WELCOME] = 2,
        [MOMENT_SELECT] = 6,   [MOMENT_ACCEPT] = 6, [MOMENT_DECLINE] = 2, [MOMENT_REPLAY] = 5,
        [MOMENT_TRANSFER] = 1, [MOMENT_RAIL] = 2,
    };
    fault_t *fault = &plan.faults[plan.count];
    bool follows = plan.count != 0 && !one_in(3);

    *fault = (fault_t){
        .kind = kind,
        .moment = follows ? random_weighted(following_weights) : random_weighted(opening_weights),
        .after = follows ? &plan.faults[random_below(plan.count)] : NULL,
        .side = (int)random_below(SIDES),
        .is_on_both_sides = one_in(2),
    };
    if (fault->moment == MOMENT_PACKET) {
        fault->moments_to_skip = random_below(follows ? 30 : programs_operation_count() * 2);
    } else if (fault->moment == MOMENT_RAIL) {
        fault->moments_to_skip = random_between(1, 64) - 1;
    } else if (fault->moment == MOMENT_TRANSFER) {
        fault->moments_to_skip = random_below(4);
    } else {
        fault->moments_to_skip = one_in(3);
    }
    if (fault->moment == MOMENT_ANY_TIME && !follows) {
        fault->state = FAULT_DUE;
        fault->time = world.now + random_below(programs_duration() + 1);
    }
    plan.count++;
}

/* The library watches for a peer that it cannot dial only while their lane is the TCP one. */
static const link_t *choose_lifeline(void)
{
    const link_t *lifeline = &network.links[random_below(network.link_count)];

    for (unsigned i = 0; i < network.link_count; i++) {
        if (network.shut_in_side != NO_SIDE && !lifeline->is_rdma && network.links[i].is_rdma) {
            lifeline = &network.links[i];
        }
    }
    return world.weather != WEATHER_WILD ? lifeline : NULL;
}

void faults_plan(void)
{
    unsigned count = world.weather == WEATHER_CALM ? 0 : 2 + random_below(FAULTS_MAX - 2);

    fault_history = (fault_history_t){0};
    plan.count = 0;
    plan.lifeline = choose_lifeline();
    plan.lifeline_sound_from = 0;
    plan.pause_budget = PAUSE_BUDGET;
    if (world.weather == WEATHER_DOOM) {
        count /= 2;
    }
    while (plan.count < count) {
        add_fault(random_kind());
    }
    if (world.weather == WEATHER_DOOM) {
        add_fault(FAULT_DOOM);
    }
}

/* Half strike before the packet in question leaves, and the rest within a few round trips. */
static uint64_t random_lag(const end_t *end)
{
    return end == NULL || one_in(2) ? 0 : random_below(4 * end->link->delay + 20 * UCS_USEC);
}

void faults_note(moment_t moment, int side, end_t *end)
{
    for (unsigned i = 0; i < plan.count; i++) {
        fault_t *fault = &plan.faults[i];

        if (fault->state == FAULT_WAITING && fault->moment == moment &&
            (fault->after == NULL || fault->after->state >= FAULT_IN_FORCE) &&
            fault->moments_to_skip-- == 0) {
            fault->state = FAULT_DUE;
            fault->time = world.now + random_lag(end);
            fault->end = end;
            fault->side = one_in(3) ? !side : side;
        }
    }
}

static void release_followers(const fault_t *leader)
{
    for (unsigned i = 0; i < plan.count; i++) {
        fault_t *fault = &plan.faults[i];

        if (fault->after == leader && fault->moment == MOMENT_ANY_TIME) {
            fault->state = FAULT_DUE;
            fault->time = world.now + (one_in(3) ? 0 : random_below(UCS_SEC));
        }
    }
}

static void note_change(uint64_t time)
{
    if (time != FOR_GOOD) {
        fault_history.quiet_at = ucs_max(fault_history.quiet_at, time);
    }
}

static void note_hindrance(const link_t *link, uint64_t until)
{
    if (link == plan.lifeline) {
        fault_history.lifeline_clear_at = ucs_max(fault_history.lifeline_clear_at, until);
    }
}

static uint64_t random_duration(void)
{
    if (one_in(4)) {
        return random_between(UCS_MSEC, 512 * UCS_MSEC);
    }
    return random_between(400 * UCS_MSEC, one_in(4) ? LONGEST : 2 * UCS_SEC);
}

/* Before the first lane, only a running worker can tell its peer that it exists. */
static void pause_worker(node_t *node)
{
    uint64_t duration = random_duration();
    bool is_connected = nodes[0].active != NULL && nodes[1].active != NULL;

    if (world.weather != WEATHER_WILD && (world.weather != WEATHER_PAUSES || !is_connected)) {
        duration = ucs_min(duration, plan.pause_budget);
        plan.pause_budget -= duration;
    }
    node->paused_until = ucs_max(node->paused_until, world.now + duration);
    note_change(node->paused_until);
    note_hindrance(plan.lifeline, node->paused_until);
    trace(node->side, "FAULT: paused until %.6f", ucs_time_to_seconds(node->paused_until));
}

static void change_port(link_t *link, int side, int change)
{
    port_t *port = &link->ports[side];

    port->has_news |= (port->outages == 0) != (port->outages + change == 0);
    port->outages += change;
    node_wake(&nodes[side]);
}

/* @a change is 1 when it strikes, and -1 when it is over. */
static void change_link(const fault_t *fault, int change)
{
    link_t *link = fault->link;

    link->ways[fault->side].losses += change;
    if (fault->kind != FAULT_ONE_WAY_LOSS) {
        link->ways[!fault->side].losses += change;
    }
    if (fault->kind == FAULT_LINK_DOWN || fault->kind == FAULT_REMOVAL) {
        change_port(link, fault->side, change);
    }
    if (fault->kind == FAULT_LINK_DOWN && fault->is_on_both_sides) {
        change_port(link, !fault->side, change);
    }
}

static void remove_device(const link_t *link, int side)
{
    end_t *end;

    TAILQ_FOREACH (end, &network.ends, network_link) {
        if (end->link == link && end->side == side) {
            wire_fail(end, UCS_ERR_IO_ERROR, "the device was removed");
        }
    }
}

static void strike_link(fault_t *fault, uint64_t until)
{
    link_t *link = fault->link;

    trace(fault->side, "FAULT: %s: %s, until %.6f", link->name, kind_names[fault->kind],
          until == FOR_GOOD ? 0.0 : ucs_time_to_seconds(until));
    note_change(until);
    note_hindrance(link, until);
    if (fault->kind == FAULT_HOLD) {
        for (int side = 0; side < SIDES; side++) {
            if (side == fault->side || fault->is_on_both_sides) {
                link->ways[side].held_until = ucs_max(link->ways[side].held_until, until);
            }
        }
        return;
    }
    if (fault->kind == FAULT_REMOVAL) {
        remove_device(link, fault->side);
    }
    change_link(fault, 1);
    link->is_dead |= until == FOR_GOOD;
    fault->state = FAULT_IN_FORCE;
    fault->time = until;
}

static void strike_connection(const fault_t *fault, end_t *end)
{
    trace(end->side, "FAULT: %s: %s", end->name, kind_names[fault->kind]);
    if (end != nodes[end->side].active) {
        note_hindrance(end->link, world.now);
    }
    if (fault->kind == FAULT_WEDGE) {
        end->is_wedged = true;
        end->is_severed |= one_in(2);
    } else if (fault->kind == FAULT_SEVERING) {
        end->is_severed = true;
    } else if (fault->kind == FAULT_ERROR) {
        wire_fail(end, UCS_ERR_IO_ERROR, "the device reported an error");
        if (fault->is_on_both_sides) {
            wire_fail(end->far, UCS_ERR_IO_ERROR, "the device reported an error");
        }
    } else {
        wire_fail(end, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
        if (fault->kind == FAULT_DOUBLE_RESET) {
            wire_fail(end->far, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
        }
    }
}

static void doom(void)
{
    static const fault_kind_t kinds[] = {FAULT_LOSS, FAULT_ONE_WAY_LOSS, FAULT_LINK_DOWN,
                                         FAULT_REMOVAL};

    for (unsigned i = 0; i < network.link_count; i++) {
        fault_t death = {
            .kind = kinds[random_below(ucs_array_size(kinds))],
            .side = (int)random_below(SIDES),
            .is_on_both_sides = one_in(2),
            .link = &network.links[i],
        };

        strike_link(&death, FOR_GOOD);
    }
    fault_history.doomed_at = world.now;
}

/* Returns the time until which the link may be out of order; that may have passed. */
static uint64_t choose_recovery(const fault_t *fault)
{
    uint64_t until = world.now + random_duration();

    if (fault->link != plan.lifeline) {
        return fault->kind != FAULT_HOLD && one_in(6) ? FOR_GOOD : until;
    }
    if (plan.lifeline_sound_from == 0) {
        plan.lifeline_sound_from = world.now + LIFELINE_STRETCH;
    }
    return ucs_min(until, plan.lifeline_sound_from);
}

/* Returns false if there is nothing to strike. */
static bool strike_network(fault_t *fault)
{
    end_t *end = fault->end != NULL ? fault->end : nodes[fault->side].active;

    if (fault->kind < FAULT_RESET) {
        uint64_t until;

        fault->link = end != NULL && !one_in(6) ? end->link
                                                : &network.links[random_below(network.link_count)];
        until = choose_recovery(fault);
        if (until > world.now) {
            strike_link(fault, until);
            return true;
        }
        fault->kind = one_in(2) ? FAULT_SEVERING : FAULT_RESET;
    }
    if (end == NULL) {
        return false;
    }
    if (fault->kind == FAULT_WEDGE && !end->link->is_rdma) {
        fault->kind = FAULT_SEVERING;
    }
    /* A handshake that goes quiet costs seconds, so on the lifeline that counts as an outage. */
    if (end->link == plan.lifeline && !end->is_rail &&
        !(end->knows_peer_moved && end->far->knows_peer_moved)) {
        fault->link = end->link;
        if (choose_recovery(fault) <= world.now) {
            fault->kind = FAULT_DOUBLE_RESET;
        }
    }
    strike_connection(fault, end->side == fault->side ? end : end->far);
    return true;
}

static void strike(fault_t *fault)
{
    fault->state = FAULT_OVER;
    if (fault_history.doomed_at != 0) {
        return;
    }
    release_followers(fault);
    if (fault->kind == FAULT_DOOM) {
        doom();
    } else if (fault->kind == FAULT_PAUSE) {
        pause_worker(&nodes[fault->side]);
    } else if (!strike_network(fault)) {
        return;
    }

    fault_history.any_has_struck = true;
    note_change(world.now);
    world.covered[COVERED_LOSSES + fault->kind]++;
    if (fault->moment >= MOMENT_HELLO) {
        world.covered[COVERED_AT_HELLO + fault->moment - MOMENT_HELLO]++;
    }
}

static bool has_time(const fault_t *fault)
{
    return fault->state == FAULT_DUE || fault->state == FAULT_IN_FORCE;
}

uint64_t faults_next_time(void)
{
    uint64_t next = UCS_TIME_NEVER;

    for (unsigned i = 0; i < plan.count; i++) {
        if (has_time(&plan.faults[i])) {
            next = ucs_min(next, plan.faults[i].time);
        }
    }
    return next;
}

void faults_run(void)
{
    for (unsigned i = 0; i < plan.count; i++) {
        fault_t *fault = &plan.faults[i];

        if (!has_time(fault) || fault->time > world.now) {
            continue;
        }
        if (fault->state == FAULT_DUE) {
            strike(fault);
        } else {
            trace(fault->side, "%s: %s is over", fault->link->name, kind_names[fault->kind]);
            change_link(fault, -1);
            fault->state = FAULT_OVER;
        }
    }
}
