#include "memory.h"

#include "gpu.h"
#include "payload.h"

#include <tools/error.h>

#include <stdlib.h>
#include <string.h>

#define PAGE 4096

const char *const perf_memory_names[PERF_NUM_MEMORY_TYPES] = {"host", "cuda", "cuda-managed"};

bool perf_memory_allocate(perf_memory_t *memory, perf_memory_type_t type, size_t size)
{
    *memory = (perf_memory_t){.type = type};
    size = size > 0 ? size : 1;
    if (type != PERF_MEMORY_HOST) {
        memory->base = perf_gpu_allocate(size, type == PERF_MEMORY_MANAGED);
        return memory->base != NULL;
    }
    return posix_memalign((void **)&memory->base, PAGE, size) == 0 ||
           tool_fail("cannot allocate %zu bytes", size);
}

bool perf_memory_map(perf_memory_t *memory, perf_memory_type_t type, size_t size,
                     ucp_context_h context)
{
    static const ucs_memory_type_t types[PERF_NUM_MEMORY_TYPES] = {
        UCS_MEMORY_TYPE_HOST, UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED};
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .length = size,
        .flags = UCP_MEM_MAP_ALLOCATE,
        .memory_type = types[type],
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    *memory = (perf_memory_t){.type = type};
    if (!tool_check(ucp_mem_map(context, &params, &memory->memh), "map memory") ||
        !tool_check(ucp_mem_query(memory->memh, &attr), "query mapped memory")) {
        return false;
    }
    memory->base = attr.address;
    return true;
}

void perf_memory_release(perf_memory_t *memory, ucp_context_h context)
{
    if (memory->memh != NULL) {
        ucp_mem_unmap(context, memory->memh);
    } else if (memory->type == PERF_MEMORY_HOST) {
        free(memory->base);
    } else if (memory->base != NULL) {
        perf_gpu_free(memory->base);
    }
    *memory = (perf_memory_t){0};
}

/* A zeroed stand-in for GPU memory. Managed memory has one too, or it would move to the host. */
static uint8_t *create_shadow(size_t size)
{
    uint8_t *shadow = calloc(1, size + 1);

    if (shadow == NULL) {
        tool_set_error("cannot allocate %zu bytes", size);
    }
    return shadow;
}

bool perf_memory_clear(perf_memory_type_t type, uint8_t *buffer, size_t size)
{
    if (type == PERF_MEMORY_HOST) {
        memset(buffer, 0, size);
        return true;
    }

    uint8_t *shadow = create_shadow(size);
    bool ok = shadow != NULL && perf_gpu_copy(buffer, shadow, size);
    free(shadow);
    return ok;
}

bool perf_memory_fill(perf_memory_type_t type, uint8_t *buffer, size_t size, uint64_t number)
{
    if (type == PERF_MEMORY_HOST) {
        perf_payload_fill(buffer, size, number);
        return true;
    }

    uint8_t *shadow = create_shadow(size);
    if (shadow == NULL) {
        return false;
    }
    perf_payload_fill(shadow, size, number);

    bool ok = perf_gpu_copy(buffer, shadow, size);
    free(shadow);
    return ok;
}

bool perf_memory_check(perf_memory_type_t type, const uint8_t *buffer, size_t size, uint64_t number)
{
    if (type == PERF_MEMORY_HOST) {
        return perf_payload_check(buffer, size, number);
    }

    uint8_t *shadow = create_shadow(size);
    bool ok = shadow != NULL && perf_gpu_copy(shadow, buffer, size) &&
              perf_payload_check(shadow, size, number);
    free(shadow);
    return ok;
}
