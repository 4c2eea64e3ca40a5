/* There is no error without a cause, and no wait without an end. */
#include "faults.h"
#include "model.h"
#include "node.h"

#include <string.h>

/* On top of PEER_TIMEOUT and LINGER. */
#define SLACK UCS_SEC

/* A SELECT this soon after a reset may rest on a WELCOME from before it. */
#define REACTION_TIME (100 * UCS_MSEC)

#define TETHER_VERDICT_TIME (3 * UCS_SEC)

/* From the end of the last fault until the channel is on the best lane, with the longest backoff.
 */
#define FAILBACK_TIME_MAX (70 * UCS_SEC)

bool model_excuses_errors(const program_t *program)
{
    const program_t *other = program->other;

    return world.weather == WEATHER_WILD || fault_history.doomed_at != 0 || program->has_left ||
           other->has_left || nodes[other->side].has_abandoned_sends;
}

bool model_may_give_up_early(const program_t *program, ucs_status_t status)
{
    const node_t *node = &nodes[program->side];
    const end_t *lane = node->active;

    /* A first use fails as soon as each path has. */
    if (lane == NULL) {
        return fault_history.any_has_struck;
    }
    /* A tether that has timed out has used up the peer's time, if the lane is silent just then. */
    if (network.tether_lost_at[program->side] + TETHER_VERDICT_TIME >= world.now &&
        fault_history.lifeline_clear_at + TETHER_VERDICT_TIME >= world.now &&
        status == UCS_ERR_ENDPOINT_TIMEOUT) {
        return true;
    }
    /* A reset is taken for the end of the peer's process, unless that soon answers. */
    return status == UCS_ERR_CONNECTION_RESET && lane->error == UCS_ERR_CONNECTION_RESET &&
           fault_history.lifeline_clear_at >= lane->failed_at &&
           node->greeted_at <= lane->failed_at + REACTION_TIME;
}

static void allow_early_verdict(const program_t *program, ucs_status_t status)
{
    if (world.weather != WEATHER_PAUSES && !model_excuses_errors(program) &&
        model_may_give_up_early(program, status)) {
        trace(NO_SIDE, "the weather counts as wild from here on");
        cover(EARLY_VERDICTS);
        world.weather = WEATHER_WILD;
    }
}

void model_check_failure(program_t *program, const char *cause)
{
    allow_early_verdict(program, program->error);
    require(model_excuses_errors(program) || program->other->phase >= PHASE_DESTROYING,
            "%c gave up a peer that it could reach: %s", side_name(program->side), cause);

    if (world.weather == WEATHER_DOOM && program->error == UCS_ERR_ENDPOINT_TIMEOUT) {
        for (unsigned i = 0; i < network.link_count; i++) {
            require(strstr(cause, network.links[i].name) != NULL ||
                        (!program->has_address && strstr(cause, "address is not known") != NULL),
                    "%c's error leaves out %s: %s", side_name(program->side), network.links[i].name,
                    cause);
        }
        cover(CONVICTIONS);
    }
}

void model_check_failed_call(const call_t *call)
{
    program_t *program = call->program;
    /* Nobody waits for chatter, so the other side may leave before it has arrived. */
    bool loses_chatter = call->kind == KIND_CLOSE && program->chatter_time != 0 &&
                         program->other->phase >= PHASE_DESTROYING;

    program_has_failed(program); /* which has more to say, if the endpoint is still there */
    allow_early_verdict(program, call->status);
    require(model_excuses_errors(program) || loses_chatter, "%c's %s failed: %s",
            side_name(program->side), kind_name(call->kind), ucs_status_string(call->status));
    cover(FAILED_CALLS);
}

void model_check_lane_event(const program_t *program, const laneway_event_t *event)
{
    trace(program->side, "event: %s, %s: %s", laneway_event_type_name(event->type), event->device,
          event->reason);
    world.covered[COVERED_FAILOVERS] += event->type == LANEWAY_EVENT_FAILOVER;
    world.covered[COVERED_FAILBACKS] += event->type == LANEWAY_EVENT_FAILBACK;
    world.covered[COVERED_RECOVERIES] += event->type == LANEWAY_EVENT_RECOVERED;
    require(event->type != LANEWAY_EVENT_FAILOVER || world.weather > WEATHER_PAUSES,
            "%c left a lane that had no fault: %s", side_name(program->side), event->reason);
}

/* The time from which nothing can have answered @a program, or 0. */
static uint64_t cut_off_at(const program_t *program)
{
    const program_t *other = program->other;
    uint64_t gone_at =
        network.is_killed[other->side] ? other->destroy_began_at : nodes[other->side].gone_at;
    uint64_t doomed_at = fault_history.doomed_at;

    return gone_at != 0 && doomed_at != 0 ? ucs_min(gone_at, doomed_at) : gone_at + doomed_at;
}

void model_check_deadlines(program_t *program)
{
    uint64_t cut_off = cut_off_at(program);

    if (program->phase == PHASE_DESTROYING) {
        require(world.now <=
                    ucs_max(program->destroy_began_at, fault_history.quiet_at) + LINGER + SLACK,
                "%c's destroy outlasts LINGER", side_name(program->side));
    } else if (program->phase != PHASE_GONE && cut_off != 0 && program_is_waiting(program) &&
               (program->ep != NULL || program->phase == PHASE_CLOSING)) {
        uint64_t start = ucs_max(ucs_max(cut_off, fault_history.quiet_at), program->last_call_time);

        /* Where only its own packets are lost, an idle side still hears its peer. */
        start = ucs_max(start, network.kept_alive_at[program->side]);

        /* At first use, a kernel that took a call stands for its process until that call times out.
         */
        uint64_t limit = (nodes[program->side].active != NULL ? 1 : 2) * PEER_TIMEOUT + SLACK;

        if (world.now > start + limit) {
            model_fail_as_stuck(program->side == 0 ? "A outlasts PEER_TIMEOUT"
                                                   : "B outlasts PEER_TIMEOUT");
        }
    }
}

static bool is_better(const link_t *link, const link_t *than)
{
    return link->is_rdma != than->is_rdma ? link->is_rdma : link->megabits > than->megabits;
}

static bool is_on_best_lane(const node_t *node)
{
    const end_t *end = node->active;

    if (end == NULL || end->lane == NULL || end->link->is_dead) {
        return false;
    }
    for (unsigned i = 0; i < network.link_count; i++) {
        if (!network.links[i].is_dead && is_better(&network.links[i], end->link)) {
            return false;
        }
    }
    return true;
}

bool model_has_come_home(void)
{
    uint64_t start = ucs_max(fault_history.quiet_at, programs[0].last_call_time);

    /* Some close in the middle of things, and so stay where they are. */
    if (world.weather != WEATHER_STORM || programs[0].ending_delay != 0) {
        return true;
    }
    if (world.now < fault_history.quiet_at) {
        return false;
    }
    if (is_on_best_lane(&nodes[0]) && is_on_best_lane(&nodes[1])) {
        cover(HOMECOMINGS);
        return true;
    }
    require(world.now <= start + FAILBACK_TIME_MAX, "the channel stays on %s, not the best lane",
            nodes[0].active->name);
    return false;
}

static char pending_calls[256];

static void list_call(call_t *call)
{
    ucs_text_append(pending_calls, sizeof(pending_calls), " %c:%s %d",
                    side_name(call->program->side), kind_name(call->kind),
                    call->operation != NULL ? (int)call->operation->index : -1);
}

void model_fail_as_stuck(const char *how)
{
    for (int side = 0; side < SIDES; side++) {
        if (programs[side].phase != PHASE_GONE) {
            calls_visit_pending(&programs[side], list_call);
        }
    }
    fail("%s; pending:%s", how, pending_calls);
}
