/* From what was seen to its likely cause and the remedy. Nothing here does I/O. */
#ifndef DOCTOR_FINDINGS_H
#define DOCTOR_FINDINGS_H

#include "exam.h"

typedef enum doctor_severity {
    DOCTOR_NOTE,   /* Worth knowing, and no fault */
    DOCTOR_PROBLEM /* Something that should work does not, or not at full speed */
} doctor_severity_t;

/* Scripts rely on the names that findings.c gives these. */
typedef enum doctor_cause {
    DOCTOR_BLOCKED_PORT,
    DOCTOR_CLASS_DROPPED,
    DOCTOR_CLASS_MEANINGLESS,
    DOCTOR_CMA_REFUSED,
    DOCTOR_CORRUPTION,
    DOCTOR_DEAD_ADDRESS,
    DOCTOR_DEVICE_UNUSABLE,
    DOCTOR_GPU,
    DOCTOR_LANE_AT_ONE_END,
    DOCTOR_LOW_MEMLOCK,
    DOCTOR_MTU_MISMATCH,
    DOCTOR_NAT,
    DOCTOR_NO_ANSWER,
    DOCTOR_NO_COMMON_LANE,
    DOCTOR_NO_SERVER,
    DOCTOR_NO_SRQ,
    DOCTOR_ONE_WAY_LOSS,
    DOCTOR_PORT_DOWN,
    DOCTOR_SEPARATE_NAMESPACES,
    DOCTOR_TOO_MANY_DEVICES,
    DOCTOR_TRANSFER_FAILED,
    DOCTOR_VERSION_MISMATCH,
    DOCTOR_WRONG_GID
} doctor_cause_t;

typedef struct doctor_finding {
    doctor_severity_t severity;
    doctor_cause_t cause;
    const char *evidence; /* The library's or the kernel's words; may be NULL */
    char summary[512];
    char remedy[768];
} doctor_finding_t;

#define doctor_summarise(finding, ...)                                                             \
    snprintf((finding)->summary, sizeof((finding)->summary), __VA_ARGS__)
#define doctor_advise(finding, ...)                                                                \
    snprintf((finding)->remedy, sizeof((finding)->remedy), __VA_ARGS__)

/** Appends to the JSON array @a findings, unless one with the same summary is there. */
void doctor_add(json_t *findings, const doctor_finding_t *finding);

bool doctor_has_problem(const json_t *findings);

/** What one host shows by itself. @a where is "this host", "the client" or "the server". */
void doctor_judge_host(json_t *findings, const doctor_host_t *host, const char *where);

/** What the two hosts show when compared, and the trial with their own settings. */
void doctor_judge_pair(json_t *findings, const doctor_exam_t *exam);

void doctor_judge_path(json_t *findings, const doctor_exam_t *exam, const doctor_path_t *path);

/** If the @a error that ended the conversation has a known cause, adds that and returns true. */
bool doctor_judge_breakdown(json_t *findings, const char *error, unsigned port);

typedef enum doctor_answer {
    DOCTOR_UNKNOWN,
    DOCTOR_YES,
    DOCTOR_NO
} doctor_answer_t;

/* Whether packets from each side arrive. */
typedef struct doctor_passage {
    doctor_answer_t small[DOCTOR_SIDES];
    doctor_answer_t full_size[DOCTOR_SIDES];
} doctor_passage_t;

doctor_passage_t doctor_passage(const doctor_path_t *path);

/** Sets each path's is_expected. */
void doctor_find_expected_paths(doctor_exam_t *exam);

bool doctor_is_unreachable(const doctor_exam_t *exam);

#endif
