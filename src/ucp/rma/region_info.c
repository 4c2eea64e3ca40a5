/* ucp_mem_print_info(): a trial allocation, described. */
#include "region.h"

#include <ucs/config/parse.h>

static const ucs_quantity_t sizes = {
    .units = ucs_size_units,
    .least = {"0", 0},
    .most = {"1024T", UCS_BIT(50)},
};

static const ucs_keyword_t memory_types[] = {
    [UCS_MEMORY_TYPE_HOST] = {"host", UCS_MEMORY_TYPE_HOST},
    [UCS_MEMORY_TYPE_CUDA] = {"cuda", UCS_MEMORY_TYPE_CUDA},
    [UCS_MEMORY_TYPE_CUDA_MANAGED] = {"cuda-managed", UCS_MEMORY_TYPE_CUDA_MANAGED},
    {NULL, 0},
};

static ucs_status_t parse_spec(const ucp_context_t *context, const char *spec, uint64_t *size,
                               uint64_t *memory_type, ucs_reason_t *why)
{
    ucs_word_t type = ucs_word(spec != NULL ? spec : "");
    ucs_word_t amount;

    if (!ucs_word_split(&type, ',', &amount)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "give SIZE or SIZE,TYPE");
    }
    if (type.length != 0 &&
        (ucs_parse_keyword(type, memory_types, "memory type", memory_type, why) != UCS_OK ||
         (*memory_type != UCS_MEMORY_TYPE_HOST &&
          ucp_context_require_gpu(context, why) != UCS_OK))) {
        return UCS_ERR_UNSUPPORTED;
    }
    return ucs_parse_quantity(amount, &sizes, size, why);
}

static void print_trial(ucp_context_t *context, size_t size, ucs_memory_type_t type, FILE *stream)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .memory_type = type,
        .length = size,
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_region_t *region;
    ucs_status_t status = ucp_mem_map(context, &params, &region);

    if (status != UCS_OK) {
        fprintf(stream, "#   cannot allocate %zu bytes: %s\n", size, ucs_status_string(status));
        return;
    }
    fprintf(stream, "#   %zu bytes of %s memory, %s\n", size, memory_types[type].name,
            region->shared_fd >= 0 ? "shared: peers on this host access it directly"
            : region->home != NULL ? "on the GPU: each transfer chooses its path"
                                   : "private: peers access it through their lane");
    ucp_mem_unmap(context, region);
}

void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream)
{
    uint64_t type = UCS_MEMORY_TYPE_HOST;
    ucs_reason_t why;
    uint64_t size;

    fprintf(stream, "#\n# UCP memory allocation\n#\n");
    if (parse_spec(context, mem_spec, &size, &type, &why) == UCS_OK) {
        print_trial(context, size, (ucs_memory_type_t)type, stream);
    } else {
        fprintf(stream, "#   cannot allocate \"%s\": %s\n", mem_spec != NULL ? mem_spec : "",
                why.text);
    }
    fprintf(stream, "#\n");
}
