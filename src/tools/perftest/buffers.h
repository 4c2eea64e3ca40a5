/* The memory for one message size. Both sides lay it out alike: sources, then sinks. */
#ifndef PERF_BUFFERS_H
#define PERF_BUFFERS_H

#include "plan.h"

typedef struct perf_buffers {
    size_t size;     /* of one message */
    size_t elements; /* of one message: its bytes, or the pieces of its list */
    size_t count;    /* buffers per direction */
    size_t stride;   /* between buffers; room for a header and a spare byte follow each message */
    size_t half;     /* the offset of the first sink */
    uint8_t *base;
    ucp_mem_h memh; /* one-sided tests: the library allocated the memory */
    ucp_dt_iov_t
        *iovs; /* with a scatter-gather list: its pieces, for each source, then each sink */
} perf_buffers_t;

/** Call perf_buffers_release() even after a failure. */
bool perf_buffers_allocate(perf_buffers_t *buffers, ucp_context_h context, const perf_plan_t *plan,
                           size_t size);

/** Writes every byte: source N gets payload N, and the sinks get zeros. */
void perf_buffers_reset(const perf_buffers_t *buffers);

void perf_buffers_release(perf_buffers_t *buffers, ucp_context_h context);

/** Which buffer the operation in @a slot of the window uses. */
static inline size_t perf_buffer_index(const perf_buffers_t *buffers, size_t slot)
{
    return buffers->count > 1 ? slot : 0;
}

static inline uint8_t *perf_source(const perf_buffers_t *buffers, size_t slot)
{
    return buffers->base + perf_buffer_index(buffers, slot) * buffers->stride;
}

static inline uint8_t *perf_sink(const perf_buffers_t *buffers, size_t slot)
{
    return perf_source(buffers, slot) + buffers->half;
}

/** The buffer argument of a send: the source itself, or the list of its pieces. */
static inline void *perf_source_elements(const perf_buffers_t *buffers, size_t slot)
{
    if (buffers->iovs == NULL) {
        return perf_source(buffers, slot);
    }
    return buffers->iovs + perf_buffer_index(buffers, slot) * buffers->elements;
}

static inline void *perf_sink_elements(const perf_buffers_t *buffers, size_t slot)
{
    if (buffers->iovs == NULL) {
        return perf_sink(buffers, slot);
    }
    return buffers->iovs + (buffers->count + perf_buffer_index(buffers, slot)) * buffers->elements;
}

/** Parameters with the datatype of those elements. */
static inline ucp_request_param_t perf_buffers_param(const perf_buffers_t *buffers)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     buffers->iovs != NULL ? UCP_OP_ATTR_FIELD_DATATYPE : 0,
                                 .datatype = ucp_dt_make_iov()};
}

#endif
