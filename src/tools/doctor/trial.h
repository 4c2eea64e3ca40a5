/* One trial: each side starts the library afresh, one dials, and data moves with checked payloads.
 */
#ifndef DOCTOR_TRIAL_H
#define DOCTOR_TRIAL_H

#include "talk.h"

/* In place of a port: whatever the user's settings allow. */
#define DOCTOR_ANY_PORT DOCTOR_PORTS_MAX

/* In order. A trial ends at the first that fails. */
typedef enum doctor_step {
    DOCTOR_STEP_CONNECT,
    DOCTOR_STEP_SMALL,
    DOCTOR_STEP_LARGE,
    DOCTOR_STEP_PUT,
    DOCTOR_STEP_GET,
    DOCTOR_STEP_GPU, /* Passes untried if neither side has a GPU */
    DOCTOR_STEPS
} doctor_step_t;

/* One side's part. */
typedef struct doctor_order {
    unsigned port; /* Of its own host */
    bool dials;
    bool unmarked; /* Without IB_TRAFFIC_CLASS */
    bool any_gid;  /* Without IB_GID_INDEX */
} doctor_order_t;

typedef struct doctor_outcome {
    unsigned passed; /* The number of steps */
    char reason[512];
    bool not_started;     /* A side could not start the library, or get its memory. */
    bool corrupt;         /* A payload arrived changed. */
    bool foreign_address; /* The library cannot read the peer's address. */
    char lane[16];        /* These three are the dialler's path. */
    char device[72];
    char remote[80];
    bool dropped_class;    /* The path worked only without the traffic class. */
    char passed_over[512]; /* Why a better address of the same lane failed */
    double latency;        /* Seconds, one way */
    double bandwidth;      /* Bytes per second */
    char gpu_path[24];
    char gpu_refusal[256];
} doctor_outcome_t;

extern const doctor_field_t doctor_order_fields[];

/**
 * Plays this side's part, while the other plays its own. Both get the same @a outcome. Returns
 * false only if the conversation has broken down.
 */
bool doctor_run_trial(doctor_talk_t *talk, const doctor_order_t *order, doctor_outcome_t *outcome);

static inline bool doctor_carries_data(const doctor_outcome_t *outcome)
{
    return outcome->passed >= DOCTOR_STEP_GPU;
}

static inline bool doctor_works(const doctor_outcome_t *outcome)
{
    return outcome->passed >= DOCTOR_STEPS;
}

#endif
