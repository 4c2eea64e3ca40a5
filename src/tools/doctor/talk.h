/*
 * The conversation between client and server: JSON objects on a control connection. The client
 * gives orders, both sides carry each out in step, and the client judges. A call that returns false
 * or NULL has recorded the error, and the conversation is over.
 */
#ifndef DOCTOR_TALK_H
#define DOCTOR_TALK_H

#include "host.h"

#include <tools/pair/control.h>

#include <ucp/api/ucp.h>

#define DOCTOR_PATIENCE_MAX 600

/* Its opening is a json_t pointer, which the server then owns. */
extern const tool_dialect_t doctor_dialect;

typedef struct doctor_talk {
    tool_control_t *control;
    doctor_side_t side;
    unsigned patience; /* Seconds that a path gets to answer */
    doctor_host_t hosts[DOCTOR_SIDES];
} doctor_talk_t;

/** Takes over @a message. */
bool doctor_say(doctor_talk_t *talk, json_t *message);

/** Looks for the next message without waiting. The caller owns it. */
tool_read_result_t doctor_listen(doctor_talk_t *talk, json_t **message);

/** Waits for the next message, which the caller owns. Keeps @a worker going, unless it is NULL. */
json_t *doctor_hear(doctor_talk_t *talk, ucp_worker_h worker);

/** Says, and then hears. */
json_t *doctor_trade(doctor_talk_t *talk, json_t *message, ucp_worker_h worker);

/** When to give up on a step that starts now. The library should have spoken long before. */
uint64_t doctor_step_deadline(const doctor_talk_t *talk);

/** When to give up on the other side, which may have a whole trial to get through. */
uint64_t doctor_peer_deadline(const doctor_talk_t *talk);

/** Fails, with a recorded error, once @a deadline from the call above has passed. */
bool doctor_peer_is_in_time(const doctor_talk_t *talk, uint64_t deadline);

#endif
