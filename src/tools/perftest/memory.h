/* Memory of the types that -m names, and payloads in it. */
#ifndef PERF_MEMORY_H
#define PERF_MEMORY_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

typedef enum perf_memory_type {
    PERF_MEMORY_HOST,
    PERF_MEMORY_CUDA,
    PERF_MEMORY_MANAGED,
    PERF_NUM_MEMORY_TYPES
} perf_memory_type_t;

extern const char *const perf_memory_names[PERF_NUM_MEMORY_TYPES];

typedef struct perf_memory {
    perf_memory_type_t type;
    uint8_t *base;
    ucp_mem_h memh; /* if the library allocated it */
} perf_memory_t;

/** Allocates as a program would, unknown to the library. */
bool perf_memory_allocate(perf_memory_t *memory, perf_memory_type_t type, size_t size);

/** Lets the library allocate. Release it even after a failure. */
bool perf_memory_map(perf_memory_t *memory, perf_memory_type_t type, size_t size,
                     ucp_context_h context);

/** Accepts zeroed memory. @a context is needed only for what perf_memory_map() gave. */
void perf_memory_release(perf_memory_t *memory, ucp_context_h context);

/* These take the type of the memory that @a buffer points into. */
bool perf_memory_clear(perf_memory_type_t type, uint8_t *buffer, size_t size);
bool perf_memory_fill(perf_memory_type_t type, uint8_t *buffer, size_t size, uint64_t number);
bool perf_memory_check(perf_memory_type_t type, const uint8_t *buffer, size_t size,
                       uint64_t number);

#endif
