#include "message.h"

#include <ucp/proto/flow.h>

ucp_am_message_t *ucp_am_message_create(ucp_peer_t *peer, const ucp_am_frame_t *frame,
                                        const void *header, size_t header_length, size_t length)
{
    ucp_worker_t *worker = peer->worker;
    size_t alignment = worker->am.alignment;
    size_t overhead = sizeof(ucp_am_message_t) + header_length + sizeof(void *) + alignment;
    ucp_am_message_t *message;
    void *back_pointer;
    size_t size;

    if (__builtin_add_overflow(overhead, length, &size) || size > PTRDIFF_MAX) {
        return NULL;
    }
    message = size <= UCS_BUFFER_MAX ? ucs_buffer_get(&worker->buffers, size) : malloc(size);
    if (message == NULL) {
        return NULL;
    }
    *message = (ucp_am_message_t){
        .peer = peer,
        .size = size,
        .length = length,
        .data = (char *)message + overhead - (((uintptr_t)message + overhead) & (alignment - 1)),
        .endpoint = frame->frame.endpoint,
        .id = frame->id,
        .header_length = (uint16_t)header_length,
        .flags = frame->flags,
    };
    ucs_copy(message->header, header, header_length);
    back_pointer = message;
    memcpy(message->data - sizeof(back_pointer), &back_pointer, sizeof(back_pointer));
    ucp_peer_ref(peer);
    return message;
}

void ucp_am_message_return_credit(ucp_am_message_t *message)
{
    if (message->fetched) {
        message->peer->worker->am.fetched_bytes -= message->size;
        message->fetched = false;
    }
    if (message->credit != 0) {
        ucp_flow_release(message->peer, UCP_ACCOUNT_AM, message->credit);
        message->credit = 0;
    }
}

void ucp_am_message_destroy(ucp_am_message_t *message)
{
    ucp_peer_t *peer = message->peer;

    ucp_am_message_return_credit(message);
    if (message->size <= UCS_BUFFER_MAX) {
        ucs_buffer_put(&peer->worker->buffers, message, message->size);
    } else {
        free(message);
    }
    ucp_peer_unref(peer);
}
