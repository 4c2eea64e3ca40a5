/* The data that moves in a trial, once both sides know of each other. */
#ifndef DOCTOR_STEPS_H
#define DOCTOR_STEPS_H

#include "trial.h"

#include <tools/library.h>
#include <tools/perftest/memory.h>

/* Past every eager limit, so that an RDMA device moves it by itself. */
#define DOCTOR_LARGE ((size_t)1 << 20)

typedef struct doctor_rig {
    doctor_talk_t *talk;
    tool_library_t library;
    perf_memory_t buffer; /* DOCTOR_LARGE bytes, as is the next if this host has a GPU */
    perf_memory_t gpu_buffer;
    perf_memory_t region; /* Twice that: one half for the peer to put, and one to get */
    ucp_mem_h memh;
    ucp_ep_h ep;
    ucp_rkey_h key;
    uint64_t peer_region;
    char lost_address[256]; /* Why either worker found no free port on an address, if so */
} doctor_rig_t;

/** Allocates the rig's memory, and fills what the peer gets. */
bool doctor_steps_prepare(doctor_rig_t *rig);

/** The dialler's steps. Counts those that pass, and records the error of one that fails. */
void doctor_steps_lead(doctor_rig_t *rig, doctor_outcome_t *outcome);

/**
 * Receives and checks until the dialler reports, and notes the first fault in @a outcome. Returns
 * the report, or NULL if the conversation has broken down.
 */
json_t *doctor_steps_follow(doctor_rig_t *rig, doctor_outcome_t *outcome);

/** At the target, after the dialler has reported that its put has passed. */
void doctor_steps_check_put(doctor_rig_t *rig, doctor_outcome_t *outcome);

/** Moves the recorded error to @a outcome as that of @a step, unless an earlier one has failed. */
void doctor_note_failure(doctor_outcome_t *outcome, doctor_step_t step);

#endif
