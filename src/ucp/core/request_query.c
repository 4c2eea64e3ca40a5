/* What can be asked about a request. */
#include "peer.h"
#include "request.h"

#include <ucs/debug/log.h>

#include <inttypes.h>

static const char *const kind_names[] = {
    [UCP_REQUEST_SEND] = "send",
    [UCP_REQUEST_RECEIVE] = "receive",
    [UCP_REQUEST_STREAM_RECEIVE] = "stream receive",
    [UCP_REQUEST_PUT] = "put",
    [UCP_REQUEST_GET] = "get",
    [UCP_REQUEST_ATOMIC] = "atomic",
    [UCP_REQUEST_FLUSH] = "flush",
    [UCP_REQUEST_CLOSE] = "close",
};

/* The peer of a request that has completed may be gone. */
static void describe_unfinished(const ucp_request_t *request, char *text, size_t size)
{
    const ucp_peer_t *peer = (request->flags & UCP_REQUEST_COMPLETED) ? NULL : request->peer;
    char amount[32] = "";
    char path[96] = "";

    if (request->kind != UCP_REQUEST_FLUSH && request->kind != UCP_REQUEST_CLOSE) {
        snprintf(amount, sizeof(amount), " of %zu bytes", request->data.length);
    }
    if (peer != NULL && peer->conn != NULL) {
        snprintf(path, sizeof(path), " with peer %016" PRIx64 " on %s/%s", peer->key.worker_id,
                 ucs_lane_name(peer->conn->device->transport->lane), peer->conn->device->name);
    } else if (peer != NULL) {
        snprintf(path, sizeof(path), " with peer %016" PRIx64 ", which has no lane yet",
                 peer->key.worker_id);
    }
    snprintf(text, size, "%s%s%s%s", (request->flags & UCP_REQUEST_AM) ? "active message " : "",
             kind_names[request->kind], amount, path);
}

static ucs_status_t describe(void *handle, char *text, size_t size)
{
    const ucp_request_t *request = ucp_request_of(handle);
    ucs_status_t status = ucp_request_check_status(handle);

    /* Of a caller's request that was done at once, only the status was ever written. */
    if (status != UCS_INPROGRESS) {
        snprintf(text, size, "finished: %s", ucs_status_string(status));
        return UCS_OK;
    }
    if (!ucp_worker_enter(request->worker)) {
        return UCP_ERR_FORKED;
    }
    describe_unfinished(request, text, size);
    ucp_worker_leave(request->worker);
    return UCS_OK;
}

static ucs_memory_type_t memory_type_of(void *handle)
{
    const ucp_request_t *request = ucp_request_of(handle);

    /* Only the status of a caller's request need ever have been written. */
    if (ucp_request_check_status(handle) != UCS_INPROGRESS) {
        return UCS_MEMORY_TYPE_HOST;
    }
    if (ucp_data_is_gpu(&request->data) && request->data.gpu.is_managed) {
        return UCS_MEMORY_TYPE_CUDA_MANAGED;
    }
    return request->data.type >= UCP_DATA_GPU ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
}

ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr)
{
    uint64_t fields = attr->field_mask;

    if (fields & UCP_REQUEST_ATTR_FIELD_STATUS) {
        attr->status = ucp_request_check_status(request);
    }
    if (fields & UCP_REQUEST_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = memory_type_of(request);
    }
    if (!(fields & UCP_REQUEST_ATTR_FIELD_INFO_STRING)) {
        return UCS_OK;
    }
    if (!(fields & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_request_query: INFO_STRING needs INFO_STRING_SIZE");
    }
    return describe(request, attr->debug_string, attr->debug_string_size);
}

/* The API defines it so: a caller's request is plain memory. */
void *ucp_request_alloc(UCS_UNUSED ucp_worker_h worker)
{
    return NULL;
}
