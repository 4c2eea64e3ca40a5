#include "scene.h"

#include <ucp/core/peer.h>

#include <ucs/sys/time.h>

#include <stdlib.h>
#include <string.h>

#define TICK       (25 * UCS_MSEC)
#define ROUNDS_MAX 64

/* Five times PEER_TIMEOUT. */
#define TICKS_TO_END_MAX 200

scene_t scene;

static unsigned scene_options;

static const ucp_config_t *config(void)
{
    static const char *const settings[][2] = {
        {"LOG_LEVEL", "info"}, {"PEER_TIMEOUT", "1s"},      {"LINGER", "0"},
        {"SHM_CMA", "on"},     {"UNEXPECTED_BUDGET", "1M"},
    };
    static ucp_config_t *made;

    if (made == NULL) {
        REQUIRE(ucp_config_read(NULL, NULL, &made) == UCS_OK);
        for (size_t i = 0; i < ucs_array_size(settings); i++) {
            REQUIRE(ucp_config_modify(made, settings[i][0], settings[i][1]) == UCS_OK);
        }
    }
    return made;
}

static void map_region(region_t *region, unsigned rights)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = malloc(scene.region_size),
        .length = scene.region_size,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE | rights,
    };

    REQUIRE(params.address != NULL);
    region->bytes = memcpy(params.address, operations_pattern(), scene.region_size);
    REQUIRE(ucp_mem_map(scene.context, &params, &region->handle) == UCS_OK);
    REQUIRE(ucp_rkey_pack(scene.context, region->handle, &region->packed_key,
                          &region->packed_length) == UCS_OK);
}

static void check_event(const laneway_event_t *event, UCS_UNUSED void *arg)
{
    REQUIRE(event->type <= LANEWAY_EVENT_PEER_ENDED && event->pause >= 0);
    REQUIRE(strlen(event->lane) + strlen(event->remote) + strlen(event->reason) != 0);
}

void scene_begin(unsigned options)
{
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO64,
    };

    scene_options = options;
    scene = (scene_t){.is_gullible = options & SCENE_GULLIBLE};
    scene.region_size = (options & SCENE_LARGE_REGIONS) ? 320 * UCS_KIB : 20 * UCS_KIB;
    doubles_begin(scene.is_gullible);
    pipes_begin((options & SCENE_KIND) % PIPE_KIND_COUNT);
    REQUIRE(ucp_init(&params, config(), &scene.context) == UCS_OK);
    map_region(&scene.regions[REGION_WRITABLE],
               UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE);
    map_region(&scene.regions[REGION_READ_ONLY], UCP_MEM_MAP_PROT_REMOTE_READ);
    for (side_t *side = scene.sides; side < scene.sides + 2; side++) {
        REQUIRE(ucp_worker_create(scene.context, &(ucp_worker_params_t){0}, &side->worker) ==
                UCS_OK);
        laneway_worker_on_event(side->worker, check_event, NULL);
        operations_take_messages(side);
    }
}

static void check_failure(UCS_UNUSED void *arg, ucp_ep_h ep, ucs_status_t status)
{
    char cause[128];

    REQUIRE(status < UCS_OK && status > UCS_ERR_LAST);
    REQUIRE(laneway_ep_error(ep, cause, sizeof(cause)) == status && cause[0] != '\0');
}

void scene_connect(side_t *side)
{
    ucp_worker_h other = scene.sides[side == scene.sides].worker;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler.cb = check_failure,
    };
    ucp_address_t *address;
    size_t length;

    if (side->ep != NULL) {
        return;
    }
    REQUIRE(ucp_worker_get_address(other, &address, &length) == UCS_OK);
    params.address = address;
    REQUIRE(ucp_ep_create(side->worker, &params, &side->ep) == UCS_OK);
    ucp_worker_release_address(other, address);
    for (unsigned i = 0; i < REGION_COUNT; i++) {
        ucp_rkey_destroy(side->keys[i]);
        REQUIRE(ucp_ep_rkey_unpack(side->ep, scene.regions[i].packed_key, &side->keys[i]) ==
                UCS_OK);
    }
}

/* Without the secret, a recording opens nothing. */
static void check_peers(const ucp_worker_t *worker)
{
    REQUIRE(HASH_COUNT(worker->peers) <= 1);
    REQUIRE(!pipes_have_let_stranger_in());
}

void scene_turn(const side_t *side, bool by_user)
{
    ucp_worker_t *worker = side->worker;

    ucs_loop_request_check(&worker->loop);
    if (by_user) {
        ucp_worker_progress(worker);
    } else if (ucp_worker_enter(worker)) {
        ucp_worker_serve(&worker->service_client);
        ucp_worker_leave(worker);
    }
    if (!scene.is_gullible) {
        check_peers(worker);
    }
}

static void turn_both(void)
{
    scene_turn(&scene.sides[0], true);
    scene_turn(&scene.sides[1], true);
}

void scene_settle(void)
{
    turn_both();
    for (unsigned i = 0; i < ROUNDS_MAX && pipes_open_all(); i++) {
        turn_both();
    }
}

void scene_wait(unsigned ticks, bool lanes_work)
{
    for (unsigned i = 0; i < ticks; i++) {
        doubles_pass_time(TICK);
        if (lanes_work) {
            scene_settle();
        } else {
            turn_both();
        }
    }
}

static void check_lane(const laneway_lane_t *lane, void *active_count)
{
    REQUIRE(strlen(lane->remote) < UCT_ADDRESS_TEXT_MAX && strlen(lane->reason) != 0);
    *(unsigned *)active_count += lane->state == LANEWAY_LANE_ACTIVE;
}

static void end_all_requests(void)
{
    pipes_cut_all();
    scene_settle();
    for (unsigned ticks = 0; operations_open() != 0; ticks++) {
        REQUIRE(ticks < TICKS_TO_END_MAX);
        operation_start(&scene.sides[0], OPERATION_CANCEL, 0);
        operation_start(&scene.sides[1], OPERATION_CANCEL, 0);
        scene_wait(1, true);
    }
}

void scene_end(void)
{
    for (side_t *side = scene.sides; side < scene.sides + 2; side++) {
        unsigned active_count = 0;

        if (side->ep != NULL) {
            laneway_ep_lanes(side->ep, check_lane, &active_count);
        }
        REQUIRE(active_count <= 1);
    }
    if (!(scene_options & SCENE_ENDS_ABRUPTLY)) {
        end_all_requests();
    }
    operations_abandon();
    for (side_t *side = scene.sides; side < scene.sides + 2; side++) {
        for (unsigned i = 0; i < REGION_COUNT; i++) {
            ucp_rkey_destroy(side->keys[i]);
        }
        ucp_worker_destroy(side->worker);
    }
    operations_free();

    REQUIRE(memcmp(scene.regions[REGION_READ_ONLY].bytes, operations_pattern(),
                   scene.region_size) == 0);
    for (region_t *region = scene.regions; region < scene.regions + REGION_COUNT; region++) {
        ucp_rkey_buffer_release(region->packed_key);
        REQUIRE(ucp_mem_unmap(scene.context, region->handle) == UCS_OK);
        free(region->bytes);
    }
    ucp_cleanup(scene.context);
    pipes_end();
    doubles_end();
}
