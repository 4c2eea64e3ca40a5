/* ucp_mem_print_info(): a trial allocation, described. */
#include "region.h"

#include <ucs/config/parse.h>

static const ucs_quantity_t sizes = {
    .units = ucs_size_units,
    .least = {"0", 0},
    .most = {"1024T", UCS_BIT(50)},
};

static ucs_status_t parse_spec(const char *spec, uint64_t *size, ucs_reason_t *why)
{
    ucs_word_t type = ucs_word(spec != NULL ? spec : "");
    ucs_word_t amount;

    if (!ucs_word_split(&type, ',', &amount)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "give SIZE or SIZE,TYPE");
    }
    if (type.length != 0 && !ucs_word_is(type, "host")) {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "only host memory is supported");
    }
    return ucs_parse_quantity(amount, &sizes, size, why);
}

static void print_trial(ucp_context_t *context, size_t size, FILE *stream)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = size,
        .flags = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_region_t *region;
    ucs_status_t status = ucp_mem_map(context, &params, &region);

    if (status != UCS_OK) {
        fprintf(stream, "#   cannot allocate %zu bytes: %s\n", size, ucs_status_string(status));
        return;
    }
    fprintf(stream, "#   %zu bytes of host memory, %s\n", size,
            region->shared_fd >= 0 ? "shared: peers on this host access it directly"
                                   : "private: peers access it through their lane");
    ucp_mem_unmap(context, region);
}

void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream)
{
    ucs_reason_t why;
    uint64_t size;

    fprintf(stream, "#\n# UCP memory allocation\n#\n");
    if (parse_spec(mem_spec, &size, &why) == UCS_OK) {
        print_trial(context, size, stream);
    } else {
        fprintf(stream, "#   cannot allocate \"%s\": %s\n", mem_spec != NULL ? mem_spec : "",
                why.text);
    }
    fprintf(stream, "#\n");
}
