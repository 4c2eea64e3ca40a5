#include "scenario.h"

#include "faults.h"
#include "operations.h"
#include "traffic.h"

#include <ucs/sys/compiler.h>

#include <netinet/in.h>
#include <string.h>

static ucp_listener_h listener;
static bool is_closing;
static bool hides_network_stack;

uint64_t __real_ucs_network_stack_id(void);
uint64_t __wrap_ucs_network_stack_id(void);

/* Workers that know that they share a network stack have no rails. */
uint64_t __wrap_ucs_network_stack_id(void)
{
    return hides_network_stack ? 0 : __real_ucs_network_stack_id();
}

static void step(const row_t *row, unsigned part, const char *name)
{
    faults_step((row->parts & part) ? name : NULL);
}

static void set_up(side_t *side, const row_t *row, bool is_undisturbed)
{
    const char *links = side == scene.sides ? "a1,a2" : "b1,b2";
    const char *const settings[][2] = {
        {"TLS", row->lanes},
        {"NET_DEVICES", (row->parts & SWEEPS_RAILS) ? links : "lo"},
        {"SHM_CMA", "on"},
        {"UNEXPECTED_BUDGET", "1M"},
        {"PEER_TIMEOUT", is_undisturbed ? "30s" : "2s"},
        {"LINGER", "200ms"},
        {"RNDV_SCHEME", "auto"}, /* one of UCX's, which is only kept */
    };
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
    };
    ucp_config_t *config;

    if (scene.has_failed || !succeeds(ucp_config_read(NULL, NULL, &config))) {
        return;
    }
    for (size_t i = 0; i < ucs_array_size(settings); i++) {
        succeeds(ucp_config_modify(config, settings[i][0], settings[i][1]));
    }
    if (!scene.has_failed && succeeds(ucp_init(&params, config, &side->context))) {
        succeeds(ucp_worker_create(side->context, &(ucp_worker_params_t){0}, &side->worker));
    }
    ucp_config_release(config);
}

static void ep_failed(UCS_UNUSED void *arg, ucp_ep_h ep, ucs_status_t status)
{
    char cause[256];

    REQUIRE(status < UCS_OK && laneway_ep_error(ep, cause, sizeof(cause)) == status);
    REQUIRE(cause[0] != '\0');
    if (!is_closing) {
        succeeds(status);
        scene.has_lost_ep = true;
    }
}

static void create_ep(side_t *side, ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.cb = ep_failed;
    succeeds(ucp_ep_create(side->worker, &params, &side->ep));
}

static void connect_by_address(side_t *from, const side_t *to)
{
    ucp_address_t *address;
    size_t length;

    if (!scene.has_failed && succeeds(ucp_worker_get_address(to->worker, &address, &length))) {
        create_ep(from, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                          .address = address});
        ucp_worker_release_address(to->worker, address);
    }
}

static void accept_client(ucp_conn_request_h request, void *server)
{
    if (is_closing) {
        REQUIRE(ucp_listener_reject(listener, request) == UCS_OK);
        return;
    }
    REQUIRE(scene.awaited_upcalls-- == 1);
    create_ep(server, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                        .conn_request = request});
}

static void connect_by_listener(side_t *client, side_t *server)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = {(struct sockaddr *)&loopback, sizeof(loopback)},
        .conn_handler = {accept_client, server},
    };
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    if (!scene.has_failed && succeeds(ucp_listener_create(server->worker, &params, &listener)) &&
        succeeds(ucp_listener_query(listener, &attr))) {
        scene.awaited_upcalls++;
        create_ep(client, (ucp_ep_params_t){
                              .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                              .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                              .sockaddr = {(struct sockaddr *)&attr.sockaddr, sizeof(loopback)},
                          });
    }
}

static void note_active_lane(const laneway_lane_t *lane, void *name)
{
    if (lane->state == LANEWAY_LANE_ACTIVE) {
        snprintf(name, 16, "%s", lane->lane);
    }
}

static bool uses_lane(const char *wanted)
{
    char name[16] = "";

    laneway_ep_lanes(scene.sides[0].ep, note_active_lane, name);
    return strcmp(name, wanted) == 0;
}

static void note_event(const laneway_event_t *event, void *types)
{
    *(unsigned *)types |= 1U << event->type;
}

static void close_endpoints(unsigned side_count)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = scene.has_failed ? UCP_EP_CLOSE_FLAG_FORCE : 0};
    bool all_closed = true;

    /* One end's failure must reach whatever waits at the other, with no help from a close. */
    operations_wind_up(scene.has_lost_ep);
    is_closing = true;
    for (unsigned i = 0; i < side_count; i++) {
        if (scene.sides[i].ep != NULL) {
            ucs_status_t status = await(ucp_ep_close_nbx(scene.sides[i].ep, &param));

            /* A connection's second end has been reset by the first. */
            all_closed &= (i == 1 && status == UCS_ERR_CONNECTION_RESET) || succeeds(status);
        }
    }
    operations_wind_up(all_closed);
}

static void clean_up(unsigned side_count)
{
    operations_abandon();
    traffic_drop_keys();
    if (listener != NULL) {
        ucp_listener_destroy(listener);
    }
    for (unsigned i = 0; i < side_count; i++) {
        if (scene.sides[i].worker != NULL) {
            ucp_worker_destroy(scene.sides[i].worker);
        }
    }
    traffic_unmap();
    for (unsigned i = 0; i < side_count; i++) {
        if (scene.sides[i].context != NULL) {
            ucp_cleanup(scene.sides[i].context);
        }
    }
    operations_free();
    listener = NULL;
    memset(scene.sides, 0, sizeof(scene.sides));
}

bool scenario_run(const row_t *row, bool is_undisturbed)
{
    unsigned side_count = row->to_itself ? 1 : 2;
    side_t *first = &scene.sides[0];
    side_t *second = &scene.sides[1];
    unsigned events = 0;

    faults_ignore_from(__builtin_return_address(0));
    hides_network_stack = row->parts & SWEEPS_RAILS;

    /* What goes wrong at the first would go just as wrong at the second. */
    step(row, SWEEPS_SET_UP, "set_up");
    set_up(first, row, is_undisturbed);
    faults_step(NULL);
    if (!row->to_itself) {
        set_up(second, row, is_undisturbed);
    }

    step(row, SWEEPS_CONNECTION, "connect");
    if (!scene.has_failed) {
        laneway_worker_on_event(first->worker, note_event, &events);
    }
    if (row->to_itself) {
        connect_by_address(first, first);
        *second = *first;
    } else if (row->by_listener) {
        connect_by_listener(first, second);
    } else {
        connect_by_address(first, second);
        connect_by_address(second, first);
    }
    traffic_greet();
    REQUIRE(!is_undisturbed || (!scene.has_failed && uses_lane(row->lane)));

    if (row->parts & SWEEPS_TRAFFIC) {
        traffic_of_every_kind();
    }
    if (row->parts & SWEEPS_FAILOVER) {
        traffic_through_reset();
        REQUIRE(!is_undisturbed || (events & 1U << LANEWAY_EVENT_FAILOVER));
    }
    if (row->parts & SWEEPS_RAILS) {
        traffic_over_rails();
        REQUIRE(!is_undisturbed || (events & 1U << LANEWAY_EVENT_RAIL_UP));
    }

    step(row, SWEEPS_CONNECTION, "close");
    close_endpoints(side_count);
    clean_up(side_count);
    return !scene.has_failed;
}
