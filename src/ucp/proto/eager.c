#include "eager.h"

ucp_request_t *ucp_eager_create_send(ucp_ep_t *ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param, ucs_status_ptr_t *refusal)
{
    ucp_request_t *send;
    ucs_status_t status;

    if (ep->status != UCS_OK) {
        *refusal = UCS_STATUS_PTR(ep->status);
        return NULL;
    }
    if (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
        *refusal = UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
        return NULL;
    }

    send = ucp_request_create(ep->worker, UCP_REQUEST_SEND, param);
    if (send == NULL) {
        *refusal = UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
        return NULL;
    }
    status = ucp_data_init(&send->data, buffer, count, param, UCP_DATA_SOURCE);
    if (status != UCS_OK) {
        *refusal = ucp_request_abandon(send, status);
        return NULL;
    }
    return send;
}

void ucp_eager_with_payload(ucp_request_t *send, void (*action)(ucp_request_t *, const char *))
{
    ucs_buffers_t *buffers = &send->worker->buffers;
    ucp_data_t *data = &send->data;
    size_t length = data->length;
    char *packed;

    if (ucp_data_is_contiguous(data)) {
        action(send, data->bytes);
        return;
    }

    packed = ucs_buffer_get(buffers, length);
    if (packed == NULL) {
        ucp_request_complete(send, UCS_ERR_NO_MEMORY);
        return;
    }
    while (data->offset < length && data->status == UCS_OK) {
        ucp_data_pack(data, packed + data->offset, length - data->offset);
    }
    if (data->status == UCS_OK) {
        action(send, packed);
    } else {
        ucp_request_complete(send, data->status);
    }
    ucs_buffer_put(buffers, packed, length);
}

void ucp_eager_send_payload(ucp_request_t *send, ucp_frame_t *frame, size_t header_size,
                            const char *payload)
{
    ucp_peer_t *peer = send->peer;

    if (send->data.length > UCP_FRAME_PAYLOAD_SMALL && ucp_data_is_contiguous(&send->data) &&
        peer->writes_freely) {
        /* Lent, it is copied once however full the lane is, and is back as soon as written. */
        send->flags |= UCP_REQUEST_LENT;
        ucp_request_dequeue(send);
        ucp_channel_lend(&peer->channel, frame, header_size, payload, send, true);
    } else {
        ucp_peer_send(peer, frame, header_size, payload);
        ucp_request_complete(send, peer->channel.error);
    }
}
