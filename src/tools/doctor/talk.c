#include "talk.h"

#include <tools/clock.h>
#include <tools/error.h>

#include <stdlib.h>
#include <string.h>

#define FRAME_JSON (TOOL_FRAME_ERROR + 1)

/* An RDMA path is declared dead after 5 s, and a verb may block for one more. */
#define STEP_MARGIN_SECONDS 15
#define STEPS_WAITED_FOR    8

static tool_read_result_t read_message(tool_control_t *control, void *arg)
{
    tool_read_result_t result = tool_control_read(control, FRAME_JSON);
    json_t **message = arg;

    if (result != TOOL_READ_DONE) {
        return result;
    }
    *message = json_loadb((const char *)control->body, control->length, 0, NULL);
    if (!json_is_object(*message)) {
        json_decref(*message);
        *message = NULL;
        tool_set_error("the %s sent a malformed message", control->peer);
        return TOOL_READ_FAILED;
    }
    return TOOL_READ_DONE;
}

const tool_dialect_t doctor_dialect = {
    .magic = "LWDR", .version = 1, .command = "doctor", .read_opening = read_message};

bool doctor_say(doctor_talk_t *talk, json_t *message)
{
    char *text = json_dumps(message, JSON_COMPACT);
    bool ok = text != NULL ? tool_control_send(talk->control, FRAME_JSON, text, strlen(text))
                           : tool_fail("cannot encode a message");

    free(text);
    json_decref(message);
    return ok;
}

tool_read_result_t doctor_listen(doctor_talk_t *talk, json_t **message)
{
    return read_message(talk->control, message);
}

json_t *doctor_hear(doctor_talk_t *talk, ucp_worker_h worker)
{
    uint64_t deadline = doctor_peer_deadline(talk);
    json_t *message = NULL;

    while (doctor_listen(talk, &message) == TOOL_READ_AGAIN &&
           doctor_peer_is_in_time(talk, deadline)) {
        if (worker == NULL || ucp_worker_progress(worker) == 0) {
            tool_control_sleep(talk->control, worker == NULL ? 1000 : 1);
        }
    }
    return message;
}

json_t *doctor_trade(doctor_talk_t *talk, json_t *message, ucp_worker_h worker)
{
    return doctor_say(talk, message) ? doctor_hear(talk, worker) : NULL;
}

static uint64_t step_time(const doctor_talk_t *talk)
{
    return (2 * talk->patience + STEP_MARGIN_SECONDS) * TOOL_NS_PER_SECOND;
}

uint64_t doctor_step_deadline(const doctor_talk_t *talk)
{
    return tool_now_ns() + step_time(talk);
}

uint64_t doctor_peer_deadline(const doctor_talk_t *talk)
{
    return tool_now_ns() + STEPS_WAITED_FOR * step_time(talk);
}

bool doctor_peer_is_in_time(const doctor_talk_t *talk, uint64_t deadline)
{
    return tool_now_ns() < deadline || tool_fail("the %s has gone silent", talk->control->peer);
}
