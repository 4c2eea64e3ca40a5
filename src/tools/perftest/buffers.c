#include "buffers.h"

#include "payload.h"

#include <tools/error.h>

#include <stdlib.h>
#include <string.h>

#define CACHE_LINE 64
#define PAGE       4096

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static bool map(perf_buffers_t *buffers, ucp_context_h context)
{
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = 2 * buffers->half,
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    if (!tool_check(ucp_mem_map(context, &params, &buffers->memh), "map memory") ||
        !tool_check(ucp_mem_query(buffers->memh, &attr), "query mapped memory")) {
        return false;
    }
    buffers->base = attr.address;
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
                           size_t size)
{
    *buffers = (perf_buffers_t){.size = size,
                                .elements = size,
                                .count = perf_plan_num_buffers(plan),
                                .stride = round_up(size + plan->header_size + 1, CACHE_LINE)};
    buffers->half = round_up(buffers->count * buffers->stride, PAGE);

    if (perf_test_is_one_sided(plan->test)) {
        return map(buffers, context);
    }

    buffers->base = aligned_alloc(PAGE, 2 * buffers->half);
    if (buffers->base == NULL) {
        return tool_fail("cannot allocate %zu bytes", 2 * buffers->half);
    }
    return plan->num_pieces == 0 || build_iovs(buffers, plan);
}

void perf_buffers_reset(const perf_buffers_t *buffers)
{
    for (size_t i = 0; i < buffers->count; i++) {
        perf_payload_fill(perf_source(buffers, i), buffers->stride, i);
    }
    memset(perf_sink(buffers, 0), 0, buffers->half);
}

void perf_buffers_release(perf_buffers_t *buffers, ucp_context_h context)
{
    if (buffers->memh != NULL) {
        ucp_mem_unmap(context, buffers->memh);
    } else {
        free(buffers->base);
    }
    free(buffers->iovs);
    *buffers = (perf_buffers_t){0};
}
