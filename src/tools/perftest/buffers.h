/*
 * The memory for one message size. Both sides lay it out alike: sources, then sinks. They are one
 * block, unless this side needs them in memory of different types.
 */
#ifndef PERF_BUFFERS_H
#define PERF_BUFFERS_H

#include "plan.h"

typedef struct perf_buffers {
    size_t size;     /* of one message */
    size_t elements; /* of one message: its bytes, or the pieces of its list */
    size_t count;    /* buffers per direction */
    size_t stride;   /* between buffers; room for a header, a marker or a signal follows each */
    size_t half;     /* the room for all buffers of one direction */
    uint8_t *sources;
    uint8_t *sinks;
    perf_memory_type_t source_type;
    perf_memory_type_t sink_type;
    perf_memory_t block;       /* has the sinks, and is what a one-sided test's peer reaches */
    perf_memory_t own_sources; /* if they are not in the block */
    uint8_t *headers;          /* of active messages whose sources are on a GPU */
    ucp_dt_iov_t
        *iovs; /* with a scatter-gather list: its pieces, for each source, then each sink */
} perf_buffers_t;

/** Call perf_buffers_release() even after a failure. */
bool perf_buffers_allocate(perf_buffers_t *buffers, ucp_context_h context, const perf_plan_t *plan,
                           bool is_client, size_t size);

/** Writes every byte: source N gets payload N, and the sinks get zeros. */
bool perf_buffers_reset(const perf_buffers_t *buffers);

void perf_buffers_release(perf_buffers_t *buffers, ucp_context_h context);

/** Which buffer the operation in @a slot of the window uses. */
static inline size_t perf_buffer_index(const perf_buffers_t *buffers, size_t slot)
{
    return buffers->count > 1 ? slot : 0;
}

static inline uint8_t *perf_source(const perf_buffers_t *buffers, size_t slot)
{
    return buffers->sources + perf_buffer_index(buffers, slot) * buffers->stride;
}

static inline uint8_t *perf_sink(const perf_buffers_t *buffers, size_t slot)
{
    return buffers->sinks + perf_buffer_index(buffers, slot) * buffers->stride;
}

static inline bool perf_fill_source(const perf_buffers_t *buffers, size_t slot, uint64_t number)
{
    return perf_memory_fill(buffers->source_type, perf_source(buffers, slot), buffers->size,
                            number);
}

static inline bool perf_check_sink(const perf_buffers_t *buffers, size_t slot, uint64_t number)
{
    return perf_memory_check(buffers->sink_type, perf_sink(buffers, slot), buffers->size, number);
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
