/* The whole examination of two hosts: which trials run, and what they showed. */
#ifndef DOCTOR_EXAM_H
#define DOCTOR_EXAM_H

#include "packets.h"
#include "trial.h"

/* A port of each side, whose lanes can talk to each other. Outcomes are by the side that dialled.
 */
typedef struct doctor_path {
    unsigned ports[DOCTOR_SIDES];
    doctor_outcome_t plain[DOCTOR_SIDES]; /* Without a traffic class */
    bool was_marked;
    doctor_outcome_t marked[DOCTOR_SIDES];

    bool is_expected; /* A failure is a fault. Hosts on several networks have pairs that never meet.
                       */

    /* Gathered only for a path that fails. */
    bool works_with_any_gid;
    bool carries_control; /* The doctors themselves talk between these two addresses. */
    doctor_packets_t packets;
} doctor_path_t;

typedef struct doctor_exam {
    const doctor_host_t *hosts;            /* DOCTOR_SIDES of them */
    doctor_outcome_t chosen[DOCTOR_SIDES]; /* With the user's own settings */
    char client_seen_as[64];               /* By the server, if that is not the client's address */
    doctor_path_t *paths;
    size_t path_count;
} doctor_exam_t;

/** The client's part, up to its verdict. Free exam->paths, also after a failure. */
bool doctor_examine(doctor_talk_t *talk, doctor_exam_t *exam);

/** Ends the examination, and tells the server the exit @a status. */
bool doctor_dismiss(doctor_talk_t *talk, int status);

/** The server's part. Takes over @a opening, and stores the client's exit @a status. */
bool doctor_serve(doctor_talk_t *talk, json_t *opening, int *status);

static inline const doctor_port_t *doctor_end(const doctor_exam_t *exam, const doctor_path_t *path,
                                              doctor_side_t side)
{
    return &exam->hosts[side].ports[path->ports[side]];
}

/** Whether a trial got through, so that packets of every size pass both ways. */
static inline bool doctor_path_connects(const doctor_path_t *path)
{
    return path->plain[0].passed > DOCTOR_STEP_CONNECT ||
           path->plain[1].passed > DOCTOR_STEP_CONNECT;
}

#endif
