/* Setting a trial up, and agreeing on its outcome. */
#include "steps.h"

#include <tools/error.h>

#include <laneway.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define ORDER(member, kind)   DOCTOR_FIELD(doctor_order_t, member, kind)
#define OUTCOME(member, kind) DOCTOR_FIELD(doctor_outcome_t, member, kind)

const doctor_field_t doctor_order_fields[] = {
    ORDER(port, DOCTOR_COUNT),
    ORDER(dials, DOCTOR_FLAG),
    ORDER(unmarked, DOCTOR_FLAG),
    ORDER(any_gid, DOCTOR_FLAG),
    {0},
};

static const doctor_field_t outcome_fields[] = {
    OUTCOME(passed, DOCTOR_COUNT),
    OUTCOME(reason, DOCTOR_TEXT),
    OUTCOME(not_started, DOCTOR_FLAG),
    OUTCOME(corrupt, DOCTOR_FLAG),
    OUTCOME(foreign_address, DOCTOR_FLAG),
    OUTCOME(lane, DOCTOR_NAME),
    OUTCOME(device, DOCTOR_NAME),
    OUTCOME(remote, DOCTOR_TEXT),
    OUTCOME(dropped_class, DOCTOR_FLAG),
    OUTCOME(passed_over, DOCTOR_TEXT),
    OUTCOME(latency, DOCTOR_REAL),
    OUTCOME(bandwidth, DOCTOR_REAL),
    OUTCOME(gpu_path, DOCTOR_NAME),
    OUTCOME(gpu_refusal, DOCTOR_TEXT),
    {0},
};

static bool confine_to_port(tool_library_t *library, const doctor_host_t *host,
                            const doctor_port_t *port)
{
    char devices[sizeof(port->device) + sizeof(host->interfaces)];
    char lanes[sizeof(port->lane) + 32];

    snprintf(lanes, sizeof(lanes), "%s%s", port->lane, host->cuda_ipc ? ",cuda_ipc" : "");
    snprintf(devices, sizeof(devices), "%s%s", port->device,
             doctor_port_is_rdma(port) ? host->interfaces : "");
    return tool_library_set(library, "TLS", lanes) &&
           (strcmp(port->lane, "shm") == 0 || tool_library_set(library, "NET_DEVICES", devices));
}

static bool open_library(doctor_rig_t *rig, const doctor_order_t *order)
{
    const doctor_host_t *host = &rig->talk->hosts[rig->talk->side];
    tool_library_t *library = &rig->library;
    char patience[16];

    snprintf(patience, sizeof(patience), "%u", rig->talk->patience);
    return tool_library_read_settings(library) &&
           (host->chose_log_level || tool_library_set(library, "LOG_LEVEL", "fatal")) &&
           tool_library_set(library, "PEER_TIMEOUT", patience) &&
           tool_library_set(library, "LINGER", "0") && tool_library_set(library, "REPORT", "off") &&
           (!order->unmarked || tool_library_set(library, "IB_TRAFFIC_CLASS", "auto")) &&
           (!order->any_gid || tool_library_set(library, "IB_GID_INDEX", "auto")) &&
           (order->port >= host->port_count ||
            confine_to_port(library, host, &host->ports[order->port])) &&
           tool_library_start(library, UCP_FEATURE_TAG | UCP_FEATURE_RMA);
}

static bool map_region(doctor_rig_t *rig)
{
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = rig->region.base,
        .length = 2 * DOCTOR_LARGE,
    };

    return tool_check(ucp_mem_map(rig->library.context, &params, &rig->memh), "map memory");
}

static json_t *to_hex(const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    char *text = malloc(2 * length + 1);
    json_t *string;

    for (size_t i = 0; text != NULL && i < length; i++) {
        text[2 * i] = digits[((const uint8_t *)bytes)[i] >> 4];
        text[2 * i + 1] = digits[((const uint8_t *)bytes)[i] & 0xf];
    }
    string = json_stringn(text, 2 * length);
    free(text);
    return string;
}

/* Addresses and keys are parsed without a length, so zeros follow, as far as they could reach. */
static void *from_hex(const json_t *card, const char *key)
{
    const char *text = tool_json_get_text(card, key);
    uint8_t *bytes = calloc(1, TOOL_CONTROL_MAX_BODY);

    for (size_t i = 0; bytes != NULL && isxdigit((unsigned char)text[2 * i]) &&
                       isxdigit((unsigned char)text[2 * i + 1]);
         i++) {
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    }
    return bytes;
}

static void note_lost_address(const laneway_device_t *device, void *arg)
{
    doctor_rig_t *rig = arg;

    if (!device->usable && strstr(device->reason, "see TCP_PORT_RANGE") != NULL) {
        doctor_set_text(rig->lost_address, device->reason);
    }
}

/* What the peer needs to reach this side, or else why the rig could not be built. */
static json_t *build_rig(doctor_rig_t *rig, const doctor_order_t *order)
{
    ucp_address_t *address = NULL;
    size_t address_length = 0;
    size_t key_length = 0;
    void *key = NULL;
    json_t *card;

    if (open_library(rig, order) && doctor_steps_prepare(rig) && map_region(rig) &&
        tool_check(ucp_worker_get_address(rig->library.worker, &address, &address_length),
                   "get the worker's address") &&
        tool_check(ucp_rkey_pack(rig->library.context, rig->memh, &key, &key_length),
                   "pack a key")) {
        laneway_worker_devices(rig->library.worker, note_lost_address, rig);
        card = json_pack("{so so sI so}", "address", to_hex(address, address_length), "key",
                         to_hex(key, key_length), "region", (json_int_t)(uintptr_t)rig->region.base,
                         "lost_address", tool_json_text(rig->lost_address));
        ucp_rkey_buffer_release(key);
    } else {
        card = json_pack("{so}", "error", tool_json_text(tool_error()));
    }
    if (address != NULL) {
        ucp_worker_release_address(rig->library.worker, address);
    }
    return card;
}

static void dismantle_rig(doctor_rig_t *rig)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};

    if (rig->ep != NULL) {
        ucs_status_ptr_t request = ucp_ep_close_nbx(rig->ep, &force);

        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }
    if (rig->key != NULL) {
        ucp_rkey_destroy(rig->key);
    }
    if (rig->memh != NULL) {
        ucp_mem_unmap(rig->library.context, rig->memh);
    }
    /* A request that ran out of time holds its buffer until the worker has gone. */
    tool_library_close(&rig->library);
    perf_memory_release(&rig->buffer, NULL);
    perf_memory_release(&rig->gpu_buffer, NULL);
    perf_memory_release(&rig->region, NULL);
}

static void ignore_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)arg;
    (void)ep;
    (void)status;
}

/* An endpoint dials on first use, so the target's only serves to ask about the peer. */
static bool meet(doctor_rig_t *rig, const json_t *card, doctor_outcome_t *outcome)
{
    void *address = from_hex(card, "address");
    void *key = from_hex(card, "key");
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = ignore_error},
    };
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (address != NULL && key != NULL) {
        status = ucp_ep_create(rig->library.worker, &params, &rig->ep);
    }
    if (status == UCS_OK) {
        status = ucp_ep_rkey_unpack(rig->ep, key, &rig->key);
    }
    outcome->foreign_address = status == UCS_ERR_INVALID_ADDR;
    rig->peer_region = (uint64_t)json_integer_value(json_object_get(card, "region"));
    if (rig->lost_address[0] == '\0') {
        doctor_set_text(rig->lost_address, tool_json_get_text(card, "lost_address"));
    }
    free(address);
    free(key);
    return tool_check(status, "use the peer's address");
}

typedef struct lanes_seen {
    doctor_outcome_t *outcome;
    char failed_lane[16];
    char failure[sizeof(((doctor_outcome_t *)0)->reason)]; /* Of the best path that failed */
} lanes_seen_t;

static void note_lane(const laneway_lane_t *lane, void *arg)
{
    lanes_seen_t *seen = arg;
    doctor_outcome_t *outcome = seen->outcome;
    char text[sizeof(seen->failure)];

    if (lane->state == LANEWAY_LANE_ACTIVE) {
        doctor_set_name(outcome->lane, lane->lane);
        doctor_set_name(outcome->device, lane->device);
        doctor_set_text(outcome->remote, lane->remote);
        outcome->dropped_class = strstr(lane->reason, "without the traffic class") != NULL;
        if (strcmp(seen->failed_lane, lane->lane) == 0) {
            doctor_set_text(outcome->passed_over, seen->failure);
        }
    } else if (lane->state != LANEWAY_LANE_UNUSED && lane->state != LANEWAY_LANE_RAIL &&
               lane->remote[0] != '\0' && seen->failure[0] == '\0') {
        snprintf(text, sizeof(text), "%s/%s to %s: %s", lane->lane, lane->device, lane->remote,
                 lane->reason);
        doctor_set_name(seen->failed_lane, lane->lane);
        doctor_set_text(seen->failure, text);
    }
}

static void note_gpu_path(const laneway_gpu_path_t *path, void *arg)
{
    doctor_outcome_t *outcome = arg;

    if (path->bytes > 0 && outcome->gpu_path[0] == '\0') {
        doctor_set_name(outcome->gpu_path, path->name);
    }
    if (outcome->gpu_refusal[0] == '\0') {
        doctor_set_text(outcome->gpu_refusal, path->reason);
    }
}

/* The library's words say more than a status does. */
static void ask_library(doctor_rig_t *rig, doctor_outcome_t *outcome)
{
    lanes_seen_t seen = {.outcome = outcome};
    char cause[sizeof(outcome->reason)];

    laneway_ep_lanes(rig->ep, note_lane, &seen);
    laneway_ep_gpu_paths(rig->ep, note_gpu_path, outcome);
    if (outcome->passed == DOCTOR_STEP_CONNECT && seen.failure[0] != '\0') {
        doctor_set_text(outcome->reason, seen.failure);
    } else if (outcome->passed == DOCTOR_STEP_CONNECT && rig->lost_address[0] != '\0') {
        /* Nothing was dialled, so the network is not to blame. */
        outcome->not_started = true;
        doctor_set_text(outcome->reason, rig->lost_address);
    } else if (!doctor_works(outcome) &&
               laneway_ep_error(rig->ep, cause, sizeof(cause)) != UCS_OK) {
        doctor_set_text(outcome->reason, cause);
    }
}

/* The target has the last word on payloads, and counts some GPU paths. */
static void merge(doctor_outcome_t *dialler, const doctor_outcome_t *target)
{
    if (target->passed < dialler->passed) {
        dialler->passed = target->passed;
        dialler->corrupt = target->corrupt;
        doctor_set_text(dialler->reason, target->reason);
    }
    dialler->foreign_address |= target->foreign_address;
    if (dialler->gpu_path[0] == '\0') {
        doctor_set_name(dialler->gpu_path, target->gpu_path);
    }
    if (dialler->gpu_refusal[0] == '\0') {
        doctor_set_text(dialler->gpu_refusal, target->gpu_refusal);
    }
}

/* Takes over @a report, which is NULL if the conversation has broken down. */
static bool unpack_report(json_t *report, doctor_outcome_t *outcome)
{
    bool was_heard = report != NULL;

    doctor_record_unpack(outcome_fields, report, outcome);
    json_decref(report);
    return was_heard;
}

static bool lead(doctor_rig_t *rig, bool is_ready, doctor_outcome_t *outcome)
{
    doctor_outcome_t target;

    if (is_ready) {
        doctor_steps_lead(rig, outcome);
        ask_library(rig, outcome);
    }
    if (!unpack_report(doctor_trade(rig->talk, doctor_record_pack(outcome_fields, outcome),
                                    rig->library.worker),
                       &target)) {
        return false;
    }
    merge(outcome, &target);
    return true;
}

static bool follow(doctor_rig_t *rig, bool is_ready, doctor_outcome_t *outcome)
{
    doctor_outcome_t own = *outcome;

    if (!unpack_report(is_ready ? doctor_steps_follow(rig, &own) : doctor_hear(rig->talk, NULL),
                       outcome)) {
        return false;
    }
    if (is_ready && outcome->passed > DOCTOR_STEP_PUT) {
        doctor_steps_check_put(rig, &own);
        laneway_ep_gpu_paths(rig->ep, note_gpu_path, &own);
    }
    merge(outcome, &own);
    return doctor_say(rig->talk, doctor_record_pack(outcome_fields, &own));
}

bool doctor_run_trial(doctor_talk_t *talk, const doctor_order_t *order, doctor_outcome_t *outcome)
{
    doctor_rig_t rig = {.talk = talk};
    json_t *own_card = build_rig(&rig, order);
    bool is_ready = json_object_get(own_card, "error") == NULL;

    *outcome = (doctor_outcome_t){.passed = DOCTOR_STEPS};
    if (!is_ready) {
        doctor_note_failure(outcome, DOCTOR_STEP_CONNECT);
    }

    json_t *card = doctor_trade(talk, own_card, NULL);
    const json_t *error = json_object_get(card, "error");
    bool ok = card != NULL;

    outcome->not_started = !is_ready || error != NULL;
    if (ok && is_ready) {
        is_ready = error != NULL ? tool_fail("the %s failed: %s", talk->control->peer,
                                             tool_json_get_text(card, "error"))
                                 : meet(&rig, card, outcome);
        if (!is_ready) {
            doctor_note_failure(outcome, DOCTOR_STEP_CONNECT);
        }
    }
    ok = ok && (order->dials ? lead : follow)(&rig, is_ready, outcome);
    json_decref(card);
    dismantle_rig(&rig);
    return ok;
}
