/* The outgoing queue: bytes that are not yet written, or not yet acknowledged. */
#include "channel.h"

/* Segments grow with the queue, so that a quiet peer holds little and a busy one has few. */
#define SEGMENT_MIN ((size_t)256)
#define SEGMENT_MAX (64 * UCS_KIB)

/* Enough bare acknowledgements to move a payload past the offsets that allocators give buffers. */
#define PADDING_FRAMES 7

/* Only a peer that keeps asking for replies and never reads them gets this far. */
#define QUEUE_MAX (256 * UCS_MIB)

static uint64_t segment_end(const ucp_segment_t *segment)
{
    return segment->start + segment->length;
}

static ucp_segment_t *segment_create(ucp_channel_t *channel, size_t capacity)
{
    size_t size = ucs_buffer_footprint(sizeof(ucp_segment_t) + capacity);
    ucp_segment_t *segment = ucs_buffer_get(channel->group->buffers, size);

    if (segment == NULL) {
        ucp_channel_break(channel, UCS_ERR_NO_MEMORY, "out of memory for outgoing frames");
        return NULL;
    }
    *segment = (ucp_segment_t){.capacity = size - sizeof(*segment), .bytes = segment->storage};
    channel->group->copied_bytes += size;
    return segment;
}

static void segment_destroy(ucp_channel_t *channel, ucp_segment_t *segment)
{
    size_t size = sizeof(*segment) + segment->capacity;

    channel->group->copied_bytes -= size;
    ucs_buffer_put(channel->group->buffers, segment, size);
}

static ucp_segment_t *append_segment(ucp_channel_t *channel, size_t capacity)
{
    ucp_segment_t *segment;

    if (channel->queued - channel->released > QUEUE_MAX) {
        ucp_channel_break(channel, UCS_ERR_EXCEEDS_LIMIT, "the peer does not read its replies");
        return NULL;
    }
    segment = segment_create(channel, capacity);
    if (segment != NULL) {
        segment->start = channel->queued;
        *(channel->newest != NULL ? &channel->newest->next : &channel->oldest) = segment;
        channel->newest = segment;
    }
    return segment;
}

static void extend_newest(ucp_channel_t *channel, size_t length)
{
    channel->newest->length += length;
    channel->queued += length;
    if (channel->unwritten == NULL) {
        channel->unwritten = channel->newest;
    }
}

static void append_copy(ucp_channel_t *channel, const char *bytes, size_t length)
{
    while (length > 0 && channel->error == UCS_OK) {
        ucp_segment_t *segment = channel->newest;
        size_t part;

        if (segment == NULL || segment->lender != NULL || segment->length == segment->capacity) {
            size_t wanted = segment != NULL && segment->lender == NULL ? 2 * segment->length : 0;

            wanted = ucs_max(ucs_max(wanted & ~(SEGMENT_MIN - 1), length), SEGMENT_MIN);
            segment = append_segment(channel, ucs_min(wanted, SEGMENT_MAX));
            if (segment == NULL) {
                return;
            }
        }
        part = ucs_min(length, segment->capacity - segment->length);
        ucs_copy(segment->storage + segment->length, bytes, part);
        extend_newest(channel, part);
        bytes += part;
        length -= part;
    }
}

static UCS_NOINLINE void append_pieces(ucp_channel_t *channel, const ucp_frame_t *frame,
                                       size_t header_size, const void *payload)
{
    append_copy(channel, (const char *)frame, header_size);
    append_copy(channel, payload, ucp_frame_length(frame));
}

static UCS_ALWAYS_INLINE void append_frame(ucp_channel_t *channel, const ucp_frame_t *frame,
                                           size_t header_size, const void *payload)
{
    size_t length = ucp_frame_length(frame);
    ucp_segment_t *segment = channel->newest;
    char *end;

    if (segment == NULL && header_size + length <= SEGMENT_MIN && channel->error == UCS_OK) {
        segment = append_segment(channel, SEGMENT_MIN);
    }
    if (segment == NULL || segment->lender != NULL || channel->error != UCS_OK ||
        header_size + length > segment->capacity - segment->length) {
        append_pieces(channel, frame, header_size, payload);
        return;
    }
    end = segment->storage + segment->length;
    extend_newest(channel, header_size + length);
    ucs_copy_some_words(end, frame, header_size);
    ucs_copy(end + header_size, payload, length);
}

/* A frame that closes the window asks for the acknowledgement that will open it. */
static UCS_ALWAYS_INLINE void stamp(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size)
{
    ucp_channel_piggyback_ack(channel, frame);
    if (channel->retains && ucp_frame_type(frame) != UCP_FRAME_ACK &&
        !ucp_channel_window_allows(channel, header_size + ucp_frame_length(frame))) {
        frame->descriptor |= UCP_FRAME_ACK_NOW;
    }
}

void ucp_channel_queue(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                       const void *payload)
{
    stamp(channel, frame, header_size);
    append_frame(channel, frame, header_size, payload);
}

/* Comes before a frame whose payload is written in place, lest the kernel's copy of it crawl. */
static void pad(ucp_channel_t *channel, size_t header_size, const void *payload)
{
    if (channel->lane != NULL && channel->lane->caps.kernel_copies &&
        ucs_copy_would_crawl(ucp_channel_backlog(channel) + header_size, payload)) {
        for (unsigned i = 0; i < PADDING_FRAMES; i++) {
            ucp_channel_queue_ack(channel, false);
        }
    }
}

void ucp_channel_lend(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                      const void *payload, void *lender, bool last)
{
    ucp_segment_t *segment;

    pad(channel, header_size, payload);
    if (last && (channel->retains || channel->lane == NULL)) {
        frame->descriptor |= UCP_FRAME_ACK_NOW;
    }
    stamp(channel, frame, header_size);
    append_copy(channel, (const char *)frame, header_size);

    segment = channel->error == UCS_OK ? append_segment(channel, 0) : NULL;
    if (segment != NULL) {
        segment->bytes = payload;
        segment->lender = lender;
        segment->last_of_lender = last;
        extend_newest(channel, ucp_frame_length(frame));
    }
}

void ucp_channel_recall(ucp_channel_t *channel, const void *lender)
{
    for (ucp_segment_t **link = &channel->oldest; *link != NULL; link = &(*link)->next) {
        ucp_segment_t *lent = *link;
        ucp_segment_t *copy;

        if (lent->lender != lender) {
            continue;
        }
        /* A broken channel reads no payload and returns none, so it needs no copy. */
        copy = channel->error == UCS_OK ? segment_create(channel, lent->length) : NULL;
        if (copy == NULL) {
            return;
        }
        ucs_copy(copy->storage, lent->bytes, lent->length);
        copy->next = lent->next;
        copy->start = lent->start;
        copy->length = lent->length;

        *link = copy;
        channel->unwritten = channel->unwritten == lent ? copy : channel->unwritten;
        channel->newest = channel->newest == lent ? copy : channel->newest;
        segment_destroy(channel, lent);
    }
}

static void remove_oldest(ucp_channel_t *channel)
{
    ucp_segment_t *segment = channel->oldest;

    channel->oldest = segment->next;
    if (channel->oldest == NULL) {
        channel->newest = NULL;
    }
    segment_destroy(channel, segment);
}

void ucp_channel_release(ucp_channel_t *channel, uint64_t position)
{
    channel->released = position;
    while (channel->oldest != NULL && segment_end(channel->oldest) <= position) {
        void *lender = channel->oldest->last_of_lender ? channel->oldest->lender : NULL;

        remove_oldest(channel);
        if (lender != NULL) {
            channel->group->returned(lender);
        }
    }
}

void ucp_channel_rewind(ucp_channel_t *channel, uint64_t position)
{
    channel->written = position;
    channel->unwritten = channel->oldest;
}

void ucp_channel_drop_queue(ucp_channel_t *channel)
{
    while (channel->oldest != NULL) {
        remove_oldest(channel);
    }
    channel->unwritten = NULL;
}

static void note_written(ucp_channel_t *channel, size_t length)
{
    channel->written += length;
    while (channel->unwritten != NULL && segment_end(channel->unwritten) <= channel->written) {
        channel->unwritten = channel->unwritten->next;
    }
    if (!channel->retains) {
        ucp_channel_release(channel, channel->written);
    } else if (ucs_unlikely(channel->acked > channel->released)) {
        ucp_channel_release(channel, ucs_min(channel->acked, channel->written));
    }
}

/*
 * The copy comes after the write, so that it does not delay the peer. Only if the channel retains
 * may @a written include a backlog.
 */
static UCS_NOINLINE void keep_sent(ucp_channel_t *channel, const struct iovec frame[2],
                                   size_t written)
{
    if (channel->retains || written == 0) {
        append_frame(channel, frame[0].iov_base, frame[0].iov_len, frame[1].iov_base);
    } else {
        size_t forget = written;

        channel->queued += forget;
        for (int i = 0; i < 2; i++) {
            size_t skip = ucs_min(forget, frame[i].iov_len);

            if (skip < frame[i].iov_len) {
                append_copy(channel, (const char *)frame[i].iov_base + skip,
                            frame[i].iov_len - skip);
            }
            forget -= skip;
        }
    }
    if (channel->error == UCS_OK) {
        note_written(channel, written);
    }
}

void ucp_channel_pump(ucp_channel_t *channel)
{
    while (channel->lane != NULL && channel->unwritten != NULL) {
        struct iovec iov[UCT_IOV_MAX];
        uint64_t end = channel->written;
        unsigned count = 0;

        for (const ucp_segment_t *segment = channel->unwritten;
             segment != NULL && count < UCT_IOV_MAX; segment = segment->next) {
            iov[count++] = (struct iovec){(void *)(segment->bytes + (end - segment->start)),
                                          segment_end(segment) - end};
            end = segment_end(segment);
        }

        note_written(channel, channel->lane->ops->write(channel->lane, iov, count));
        if (channel->written != end) {
            return;
        }
    }
}

/* Whether the lane retains, and all that is not written yet, if anything, is in one segment. */
static bool can_write_with_backlog(const ucp_channel_t *channel)
{
    return channel->lane != NULL && channel->retains &&
           (channel->unwritten == NULL || channel->unwritten == channel->newest);
}

/* One write takes the frame and what precedes it, so that its payload is not copied first. */
static void send_with_backlog(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                              const void *payload)
{
    struct iovec iov[] = {{NULL, ucp_channel_backlog(channel)},
                          {frame, header_size},
                          {(void *)payload, ucp_frame_length(frame)}};
    const ucp_segment_t *segment = channel->unwritten;
    unsigned first = segment == NULL ? 1 : 0;

    if (segment != NULL) {
        iov[0].iov_base = (void *)(segment->bytes + (channel->written - segment->start));
    }
    stamp(channel, frame, header_size);
    keep_sent(channel, iov + 1, channel->lane->ops->write(channel->lane, iov + first, 3 - first));
}

void ucp_channel_send(ucp_channel_t *channel, ucp_frame_t *frame, size_t header_size,
                      const void *payload)
{
    struct iovec iov[] = {{frame, header_size}, {(void *)payload, ucp_frame_length(frame)}};
    size_t written;

    if (iov[1].iov_len > UCP_FRAME_PAYLOAD_SMALL && can_write_with_backlog(channel)) {
        pad(channel, header_size, payload);
        if (can_write_with_backlog(channel)) {
            send_with_backlog(channel, frame, header_size, payload);
            return;
        }
    }
    if (channel->lane == NULL || ucp_channel_backlog(channel) != 0) {
        uint64_t start = channel->queued;

        ucp_channel_queue(channel, frame, header_size, payload);
        if (start / UCP_CHANNEL_PUMP_INTERVAL != channel->queued / UCP_CHANNEL_PUMP_INTERVAL) {
            ucp_channel_pump(channel);
        }
        return;
    }
    stamp(channel, frame, header_size);
    written = channel->lane->ops->write(channel->lane, iov, 2);
    if (!channel->retains && written == header_size + iov[1].iov_len) {
        channel->released = channel->written = channel->queued += written;
    } else {
        keep_sent(channel, iov, written);
    }
}
