#include "buffers.h"

#include <tools/error.h>

#include <stdlib.h>

#define CACHE_LINE 64
#define PAGE       4096

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static bool obtain(perf_memory_t *memory, perf_memory_type_t type, size_t size,
                   ucp_context_h context, const perf_plan_t *plan)
{
    return perf_test_is_one_sided(plan->test) ? perf_memory_map(memory, type, size, context)
                                              : perf_memory_allocate(memory, type, size);
}

static bool obtain_both(perf_buffers_t *buffers, ucp_context_h context, const perf_plan_t *plan)
{
    const size_t half = buffers->half;
    const bool apart = buffers->source_type != buffers->sink_type;

    if (!obtain(&buffers->block, buffers->sink_type, apart ? half : 2 * half, context, plan) ||
        (apart && !obtain(&buffers->own_sources, buffers->source_type, half, context, plan))) {
        return false;
    }
    buffers->sources = apart ? buffers->own_sources.base : buffers->block.base;
    buffers->sinks = buffers->block.base + (apart ? 0 : half);
    return true;
}

static void cut_into_pieces(const perf_plan_t *plan, uint8_t *buffer, ucp_dt_iov_t *iov)
{
    for (size_t i = 0; i < plan->num_pieces; i++) {
        iov[i].buffer = buffer;
        iov[i].length = plan->pieces[i];
        buffer += plan->pieces[i];
    }
}

static bool build_iovs(perf_buffers_t *buffers, const perf_plan_t *plan)
{
    size_t per_direction = buffers->count * plan->num_pieces;

    buffers->elements = plan->num_pieces;
    buffers->iovs = calloc(2 * per_direction, sizeof(*buffers->iovs));
    if (buffers->iovs == NULL) {
        return tool_fail("out of memory");
    }
    for (size_t i = 0; i < buffers->count; i++) {
        ucp_dt_iov_t *iov = buffers->iovs + i * plan->num_pieces;
        cut_into_pieces(plan, perf_source(buffers, i), iov);
        cut_into_pieces(plan, perf_sink(buffers, i), iov + per_direction);
    }
    return true;
}

bool perf_buffers_allocate(perf_buffers_t *buffers, ucp_context_h context, const perf_plan_t *plan,
                           bool is_client, size_t size)
{
    const size_t spare = plan->test->client_kernel != NULL ? sizeof(uint64_t) : 1;

    *buffers = (perf_buffers_t){.size = size,
                                .elements = size,
                                .count = perf_plan_num_buffers(plan),
                                .stride = round_up(size + plan->header_size + spare, CACHE_LINE),
                                .source_type = perf_plan_source_type(plan, is_client),
                                .sink_type = perf_plan_sink_type(plan, is_client)};
    buffers->half = round_up(buffers->count * buffers->stride, PAGE);

    if (!obtain_both(buffers, context, plan)) {
        return false;
    }
    if (perf_test_is_am(plan->test) && buffers->source_type != PERF_MEMORY_HOST) {
        buffers->headers = calloc(buffers->count, plan->header_size + 1);
        if (buffers->headers == NULL) {
            return tool_fail("out of memory");
        }
    }
    return plan->num_pieces == 0 || perf_test_is_one_sided(plan->test) || build_iovs(buffers, plan);
}

bool perf_buffers_reset(const perf_buffers_t *buffers)
{
    for (size_t i = 0; i < buffers->count; i++) {
        if (!perf_memory_fill(buffers->source_type, perf_source(buffers, i), buffers->stride, i)) {
            return false;
        }
    }
    return perf_memory_clear(buffers->sink_type, buffers->sinks, buffers->half);
}

void perf_buffers_release(perf_buffers_t *buffers, ucp_context_h context)
{
    perf_memory_release(&buffers->block, context);
    perf_memory_release(&buffers->own_sources, context);
    free(buffers->headers);
    free(buffers->iovs);
    *buffers = (perf_buffers_t){0};
}
