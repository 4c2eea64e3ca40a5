/* Cutting the incoming stream into frames. Nothing in it is trusted. */
#include "channel.h"

#include <ucs/sys/copy.h>

#include <stdlib.h>

static void violation(ucp_channel_t *channel, const char *text)
{
    ucp_channel_break(channel, UCS_ERR_IO_ERROR, text);
}

static const ucp_frame_handler_t *handler_of(const ucp_channel_t *channel, const ucp_frame_t *frame)
{
    return &channel->group->handlers[ucp_frame_type(frame)];
}

static UCS_ALWAYS_INLINE bool check_descriptor(ucp_channel_t *channel, const ucp_frame_t *frame)
{
    if (ucs_unlikely(ucp_frame_type(frame) >= UCP_FRAME_TYPE_COUNT ||
                     ucp_frame_length(frame) > handler_of(channel, frame)->payload_max)) {
        violation(channel, "the peer sent a frame of unknown type or impossible length");
        return false;
    }
    return true;
}

/* The peer had these bytes from the last lane. It still counts on their replay, to skip it. */
static UCS_NOINLINE bool take_early_ack(ucp_channel_t *channel, uint64_t ack)
{
    if (ack > channel->replay_end) {
        violation(channel, "the peer acknowledged bytes that were never sent");
        return false;
    }
    channel->acked = ucs_max(channel->acked, ack);
    ucp_channel_release(channel, channel->written);
    return true;
}

static UCS_ALWAYS_INLINE bool take_ack(ucp_channel_t *channel, uint64_t ack)
{
    if (ucs_unlikely(ack > channel->written)) {
        return take_early_ack(channel, ack);
    }
    if (ack > channel->acked) {
        channel->acked = ack;
        if (channel->retains && ack > channel->released) {
            ucp_channel_release(channel, ack);
        }
    }
    return true;
}

static UCS_ALWAYS_INLINE void note_frame_end(ucp_channel_t *channel, const ucp_frame_t *frame)
{
    if (frame->descriptor & UCP_FRAME_ACK_NOW) {
        channel->ack_due = true;
    }
    if (ucp_frame_type(frame) != UCP_FRAME_ACK) {
        ucp_channel_owe_ack(channel);
    }
}

/* Handles the first frame if all of it is here. Returns its size, or 0. */
static UCS_ALWAYS_INLINE size_t receive_whole_frame(ucp_channel_t *channel, const char *data,
                                                    size_t length)
{
    const ucp_frame_handler_t *handler;
    ucp_any_frame_t header;
    ucp_frame_t frame;
    size_t size;

    if (ucs_unlikely(length < sizeof(frame))) {
        return 0;
    }
    frame = ucp_frame_load(data);
    if (!check_descriptor(channel, &frame)) {
        return 0;
    }
    handler = handler_of(channel, &frame);
    size = handler->header_size + ucp_frame_length(&frame);
    if (ucs_unlikely(size > length) ||
        (frame.ack != channel->acked && !take_ack(channel, frame.ack))) {
        return 0;
    }

    header.frame = frame;
    ucs_copy_some_words((char *)&header + sizeof(frame), data + sizeof(frame),
                        handler->header_size - sizeof(frame));
    channel->received += size;
    note_frame_end(channel, &frame);
    handler->handle(channel->peer, &header, data + handler->header_size);
    return size;
}

static bool header_is_complete(const ucp_channel_t *channel)
{
    const ucp_partial_frame_t *partial = channel->partial;

    return partial->header_received >= sizeof(ucp_frame_t) &&
           partial->header_received == handler_of(channel, &partial->header.frame)->header_size;
}

static void end_partial_frame(ucp_channel_t *channel)
{
    ucp_partial_frame_t *partial = channel->partial;
    const ucp_frame_handler_t *handler = handler_of(channel, &partial->header.frame);
    size_t length = ucp_frame_length(&partial->header.frame);

    channel->in_frame = false;
    note_frame_end(channel, &partial->header.frame);
    if (length == 0 || partial->collected != NULL) {
        handler->handle(channel->peer, &partial->header, partial->collected);
    } else if (handler->end != NULL) {
        handler->end(channel->peer, &partial->header);
    }
    if (partial->collected != NULL) {
        ucs_buffer_put(channel->group->buffers, partial->collected, length);
        partial->collected = NULL;
    }
}

static void begin_payload(ucp_channel_t *channel)
{
    ucp_partial_frame_t *partial = channel->partial;
    const ucp_frame_handler_t *handler = handler_of(channel, &partial->header.frame);
    size_t length = ucp_frame_length(&partial->header.frame);

    if (length == 0) {
        end_partial_frame(channel);
    } else if (handler->begin == NULL || !handler->begin(channel->peer, &partial->header)) {
        partial->collected = ucs_buffer_get(channel->group->buffers, length);
        if (partial->collected == NULL) {
            ucp_channel_break(channel, UCS_ERR_NO_MEMORY, "out of memory for an incoming frame");
        }
    }
}

static size_t receive_header_part(ucp_channel_t *channel, const char *data, size_t length)
{
    ucp_partial_frame_t *partial = channel->partial;
    const ucp_frame_t *frame = &partial->header.frame;
    size_t goal = partial->header_received < sizeof(*frame)
                      ? sizeof(*frame)
                      : handler_of(channel, frame)->header_size;
    size_t part = ucs_min(length, goal - partial->header_received);

    memcpy((char *)&partial->header + partial->header_received, data, part);
    partial->header_received += part;
    channel->received += part;

    if (partial->header_received >= sizeof(*frame) && check_descriptor(channel, frame) &&
        header_is_complete(channel) && take_ack(channel, frame->ack)) {
        begin_payload(channel);
    }
    return part;
}

static size_t payload_left(const ucp_partial_frame_t *partial)
{
    return ucp_frame_length(&partial->header.frame) - partial->payload_received;
}

size_t ucp_channel_landing_space(ucp_channel_t *channel, void **target)
{
    ucp_partial_frame_t *partial = channel->partial;
    size_t space;

    if (!channel->in_frame || channel->error != UCS_OK || !header_is_complete(channel) ||
        partial->discarding || channel->duplicates != 0) {
        return 0;
    }
    if (partial->collected != NULL) {
        *target = partial->collected + partial->payload_received;
        return payload_left(partial);
    }

    space = handler_of(channel, &partial->header.frame)
                ->place(channel->peer, &partial->header, partial->payload_received, target);
    partial->discarding = space == 0;
    return ucs_min(space, payload_left(partial));
}

void ucp_channel_landed(ucp_channel_t *channel, size_t length)
{
    channel->partial->payload_received += length;
    channel->received += length;
    if (payload_left(channel->partial) == 0) {
        end_partial_frame(channel);
    }
}

static size_t receive_payload_part(ucp_channel_t *channel, const char *data, size_t length)
{
    void *target = NULL;
    size_t space = ucp_channel_landing_space(channel, &target);
    size_t part = ucs_min(length, space != 0 ? space : payload_left(channel->partial));

    if (space != 0) {
        ucs_copy(target, data, part);
    }
    ucp_channel_landed(channel, part);
    return part;
}

static UCS_NOINLINE size_t receive_part(ucp_channel_t *channel, const char *data, size_t length)
{
    if (channel->partial == NULL) {
        channel->partial = calloc(1, sizeof(*channel->partial));
        if (channel->partial == NULL) {
            ucp_channel_break(channel, UCS_ERR_NO_MEMORY, "out of memory for an incoming frame");
        }
    }
    if (channel->partial == NULL || channel->error != UCS_OK) {
        return 0;
    }

    if (!channel->in_frame) {
        *channel->partial = (ucp_partial_frame_t){0};
        channel->in_frame = true;
    }
    return header_is_complete(channel) ? receive_payload_part(channel, data, length)
                                       : receive_header_part(channel, data, length);
}

static UCS_NOINLINE size_t receive_any(ucp_channel_t *channel, const char *data, size_t length)
{
    size_t used = channel->in_frame ? 0 : receive_whole_frame(channel, data, length);

    return ucs_likely(used != 0) ? used : receive_part(channel, data, length);
}

/* Returns how many bytes it took, which is all of them once the channel is broken. */
static UCS_ALWAYS_INLINE size_t receive_next(ucp_channel_t *channel, const char *data,
                                             size_t length)
{
    if (ucs_unlikely(channel->error != UCS_OK)) {
        return length;
    }
    if (ucs_likely(!channel->in_frame && length >= sizeof(ucp_frame_t))) {
        ucp_frame_t frame = ucp_frame_load(data);
        size_t used;

        if (ucp_frame_type(&frame) < UCP_FRAME_TYPE_COUNT &&
            handler_of(channel, &frame)->take_run != NULL &&
            (frame.ack == channel->acked || take_ack(channel, frame.ack)) &&
            (used = handler_of(channel, &frame)->take_run(channel->peer, data, length)) != 0) {
            return used;
        }
    }
    return receive_any(channel, data, length);
}

size_t ucp_channel_receive_some(ucp_channel_t *channel, const struct iovec *iov, unsigned count)
{
    size_t taken = 0;

    channel->has_enough = false;
    for (const struct iovec *end = iov + count; iov != end; iov++) {
        size_t used = 0;

        while (used != iov->iov_len) {
            used += receive_next(channel, (const char *)iov->iov_base + used, iov->iov_len - used);
            if (ucs_unlikely(channel->has_enough)) {
                return taken + used;
            }
        }
        taken += used;
    }
    return taken;
}

void ucp_channel_receive(ucp_channel_t *channel, const void *data, size_t length)
{
    size_t taken = ucs_min(length, channel->duplicates);

    channel->duplicates -= taken;
    while (taken < length) {
        taken += receive_next(channel, (const char *)data + taken, length - taken);
    }
}

void ucp_channel_drop_partial(ucp_channel_t *channel)
{
    ucp_partial_frame_t *partial = channel->partial;

    if (partial != NULL && partial->collected != NULL) {
        ucs_buffer_put(channel->group->buffers, partial->collected,
                       ucp_frame_length(&partial->header.frame));
    }
    free(partial);
    channel->partial = NULL;
    channel->in_frame = false;
}
