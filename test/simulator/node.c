#include "node.h"

#include <inttypes.h>
#include <stdio.h>
#include <ucontext.h>

#define STACK_SIZE (512 * UCS_KIB)

/* A loaded machine oversleeps too, and every nap of a long linger would cost too much. */
#define OVERSLEEP_MAX (32 * UCS_MSEC)

node_t nodes[SIDES];

static ucontext_t scheduler;
static ucontext_t destroyers[SIDES];
static char stacks[SIDES][STACK_SIZE];

static void set(ucp_config_t *config, const char *name, uint64_t number, const char *unit)
{
    char value[32];

    snprintf(value, sizeof(value), "%" PRIu64 "%s", number, unit);
    trace(world.running_side, "%s=%s", name, value);
    require(ucp_config_modify(config, name, value) == UCS_OK, "%s=%s is refused", name, value);
}

static ucp_config_t *choose_settings(void)
{
    ucp_config_t *config;

    require(ucp_config_read(NULL, NULL, &config) == UCS_OK, "ucp_config_read failed");
    set(config, "PEER_TIMEOUT", PEER_TIMEOUT / UCS_SEC, "s");
    set(config, "LINGER", LINGER / UCS_SEC, "s");
    if (one_in(3)) {
        set(config, "RNDV_THRESH", random_between(256, 64 * UCS_KIB), "");
    }
    if (one_in(8)) {
        set(config, "MAX_RNDV_RAILS", 1, "");
    }
    return config;
}

void node_create(node_t *node, int side)
{
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO64,
    };
    ucp_config_t *config = choose_settings();

    *node = (node_t){.side = side, .reaction_max = random_between(4 * UCS_USEC, 4 * UCS_MSEC)};
    require(ucp_init(&params, config, &node->context) == UCS_OK, "ucp_init failed");
    ucp_config_release(config);
    require(ucp_worker_create(node->context, &(ucp_worker_params_t){0}, &node->worker) == UCS_OK,
            "ucp_worker_create failed");
}

static void wake_after(node_t *node, uint64_t delay)
{
    if (delay != UCS_TIME_NEVER && !node_is_gone(node)) {
        node->wake_at = ucs_min(node->wake_at, world.now + delay);
    }
}

void node_wake(node_t *node)
{
    if (node->wake_at > world.now + node->reaction_max) {
        wake_after(node, random_between(UCS_USEC, node->reaction_max));
    }
}

/* Like the service thread, it sleeps after a turn that did nothing. So a lost wakeup is a hang. */
void node_take_turn(node_t *node, bool is_away)
{
    ucs_service_client_t *client = node->client;
    unsigned count;

    node->wake_at = UCS_TIME_NEVER;
    ucs_loop_request_check(client->loop);
    count = is_away ? client->serve(client) : ucp_worker_progress(node->worker);
    if (count != 0) {
        node_wake(node);
    } else {
        wake_after(node, ucs_max(ucs_loop_prepare_sleep(client->loop), UCS_USEC));
    }
}

static void destroy_worker(void)
{
    node_t *node = &nodes[world.running_side];

    ucp_worker_destroy(node->worker);
    trace(node->side, "the worker is gone");
    node->worker = NULL;
    node->wake_at = UCS_TIME_NEVER;
    node->gone_at = world.now;
}

void node_begin_destroy(node_t *node)
{
    ucontext_t *destroyer = &destroyers[node->side];

    getcontext(destroyer);
    destroyer->uc_stack = (stack_t){.ss_sp = stacks[node->side], .ss_size = STACK_SIZE};
    destroyer->uc_link = &scheduler;
    makecontext(destroyer, destroy_worker, 0);
    node_resume_destroy(node);
}

void node_resume_destroy(node_t *node)
{
    node->wake_at = UCS_TIME_NEVER;
    swapcontext(&scheduler, &destroyers[node->side]);
}

void node_sleep(node_t *node, uint64_t limit)
{
    limit += random_below(OVERSLEEP_MAX);
    wake_after(node, ucs_max(ucs_min(ucs_loop_prepare_sleep(node->client->loop), limit), UCS_USEC));
    swapcontext(&destroyers[node->side], &scheduler);
}
