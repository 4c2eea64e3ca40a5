/* UCX's calls that prepare transfers for a GPU kernel. ucp_host.h says why they are here. */
#include <ucp/api/device/ucp_host.h>

#include <ucs/debug/log.h>
#include <ucs/sys/compiler.h>

static ucs_status_t refuse(const char *call)
{
    return ucs_refuse(
        UCS_ERR_UNSUPPORTED,
        "%s: transfers that a GPU starts are not supported through this API; see laneway_gpu.h",
        call);
}

ucs_status_t ucp_device_local_mem_list_create(UCS_UNUSED const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h *mem_list_h)
{
    *mem_list_h = NULL;
    return refuse(__func__);
}

ucs_status_t
ucp_device_remote_mem_list_create(UCS_UNUSED const ucp_device_mem_list_params_t *params,
                                  ucp_device_remote_mem_list_h *mem_list_h)
{
    *mem_list_h = NULL;
    return refuse(__func__);
}

uint32_t ucp_device_get_mem_list_length(UCS_UNUSED const void *mem_list_h)
{
    refuse(__func__);
    return 0;
}

void ucp_device_mem_list_release(void *mem_list_h)
{
    if (mem_list_h != NULL) {
        refuse(__func__);
    }
}

ucs_status_t ucp_device_counter_init(UCS_UNUSED ucp_worker_h worker,
                                     UCS_UNUSED const ucp_device_counter_params_t *params,
                                     UCS_UNUSED void *counter_ptr)
{
    return refuse(__func__);
}

uint64_t ucp_device_counter_read(UCS_UNUSED ucp_worker_h worker,
                                 UCS_UNUSED const ucp_device_counter_params_t *params,
                                 UCS_UNUSED void *counter_ptr)
{
    refuse(__func__);
    return 0;
}
