/* What the two sides of a perftest say on their control connection. */
#ifndef PERF_DIALECT_H
#define PERF_DIALECT_H

#include <tools/pair/control.h>

typedef enum perf_frame_type {
    PERF_FRAME_PLAN = TOOL_FRAME_ERROR + 1, /* a perf_packed_plan_t: the client's first frame */
    PERF_FRAME_PLACE,                       /* from perf_cpus_place() */
    PERF_FRAME_ADDRESS,                     /* a worker's address */
    PERF_FRAME_REGION,                      /* the address of mapped memory */
    PERF_FRAME_KEY,                         /* its remote key */
    PERF_FRAME_BARRIER,                     /* empty */
    PERF_FRAME_GPU_PATHS                    /* from gpu_paths.c; only in a run that uses a GPU */
} perf_frame_type_t;

/* Its opening is a perf_plan_t. */
extern const tool_dialect_t perf_dialect;

#endif
