/* The verdict, as the JSON that docs/doctor.md describes, and as text made from that. */
#ifndef DOCTOR_REPORT_H
#define DOCTOR_REPORT_H

#include "exam.h"

/* These are the exit statuses. */
typedef enum doctor_status {
    DOCTOR_HEALTHY = 0,
    DOCTOR_DEGRADED = 3,
    DOCTOR_UNREACHABLE = 4
} doctor_status_t;

json_t *doctor_report_host(const doctor_host_t *host);
json_t *doctor_report_exam(doctor_exam_t *exam);

/** For a conversation that @a error ended. NULL if that says nothing about the hosts. */
json_t *doctor_report_breakdown(const doctor_host_t *host, const char *error, unsigned port);

doctor_status_t doctor_report_status(const json_t *report);
const char *doctor_status_name(doctor_status_t status);

void doctor_print(const json_t *report);

#endif
