/* Writes a worker address, or with the argument "key" a packed key, to stdout. See ucx-sample.sh.
 */
#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "ucx_sample: %s\n", ucs_status_string(status));
        exit(1);
    }
}

int main(int argc, char **argv)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_context_h context = NULL;
    must(ucp_init(&params, NULL, &context));

    void *sample = NULL;
    size_t length = 0;
    if (argc > 1 && strcmp(argv[1], "key") == 0) {
        const ucp_mem_map_params_t map = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
            .length = 4096,
            .flags = UCP_MEM_MAP_ALLOCATE,
        };
        ucp_mem_h region = NULL;
        must(ucp_mem_map(context, &map, &region));
        must(ucp_rkey_pack(context, region, &sample, &length));
        fwrite(sample, 1, length, stdout);
        ucp_rkey_buffer_release(sample);
        must(ucp_mem_unmap(context, region));
    } else {
        const ucp_worker_params_t worker_params = {0};
        ucp_worker_h worker = NULL;
        must(ucp_worker_create(context, &worker_params, &worker));
        must(ucp_worker_get_address(worker, (ucp_address_t **)&sample, &length));
        fwrite(sample, 1, length, stdout);
        ucp_worker_release_address(worker, sample);
        ucp_worker_destroy(worker);
    }
    ucp_cleanup(context);
    return 0;
}
