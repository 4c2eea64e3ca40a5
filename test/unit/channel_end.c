#include "channel_end.h"

#include "c_case.h"

#include <stdlib.h>
#include <string.h>

#define COLLECTED_TYPE UCP_FRAME_TAG
#define PLACED_TYPE    UCP_FRAME_PUT
#define CONTENT_STRIDE 61

/* The bytes of frame @a number: random, and different for each frame. */
static const char *content_of(unsigned number)
{
    static char noise[END_FRAMES_MAX * CONTENT_STRIDE + UCP_FRAME_PAYLOAD_MAX];
    static bool filled;

    /* Not from the case's generator, so that a seed replays the same on its own. */
    for (uint64_t i = 0, state = 1; !filled; filled = ++i == sizeof(noise)) {
        state = state * UINT64_C(6364136223846793005) + 1;
        noise[i] = (char)(state >> 56);
    }
    return noise + number * CONTENT_STRIDE;
}

static size_t header_size_of(const channel_end_t *end, const ucp_any_frame_t *header)
{
    return end->group.handlers[ucp_frame_type(&header->frame)].header_size;
}

static void check_arrival(channel_end_t *end, const ucp_any_frame_t *header, const void *payload,
                          size_t length)
{
    unsigned number = end->received++;

    REQUIRE(number < end->other->sent);
    REQUIRE_EQ(header->frame.endpoint, number);
    REQUIRE_EQ(header->frame.descriptor & ~UCP_FRAME_ACK_NOW, end->other->descriptors[number]);
    REQUIRE(memcmp((const char *)header + sizeof(ucp_frame_t),
                   content_of(number) + sizeof(ucp_frame_t),
                   header_size_of(end, header) - sizeof(ucp_frame_t)) == 0);
    REQUIRE(length == 0 || memcmp(payload, content_of(number), length) == 0);
    if (end->replies && end->sent < END_FRAMES_MAX / 2 && ONE_IN(8)) {
        end_send(end, random_size(8));
    }
}

static void handle_ack(UCS_UNUSED struct ucp_peer *peer, UCS_UNUSED const ucp_any_frame_t *header,
                       UCS_UNUSED const void *payload)
{
}

static void handle_whole(struct ucp_peer *peer, const ucp_any_frame_t *header, const void *payload)
{
    channel_end_t *end = (channel_end_t *)peer;

    REQUIRE(end->placed == NULL);
    check_arrival(end, header, payload, ucp_frame_length(&header->frame));
}

static bool begin_placing(struct ucp_peer *peer, const ucp_any_frame_t *header)
{
    channel_end_t *end = (channel_end_t *)peer;
    size_t length = ucp_frame_length(&header->frame);

    REQUIRE(end->placed == NULL && length != 0);
    if (ONE_IN(4)) {
        return false;
    }
    end->kept = ONE_IN(8) ? random_below(length) : length;
    end->placed = calloc(1, length);
    REQUIRE(end->placed != NULL);
    return true;
}

static size_t place(struct ucp_peer *peer, const ucp_any_frame_t *header, size_t offset,
                    void **target)
{
    channel_end_t *end = (channel_end_t *)peer;
    size_t length = ucp_frame_length(&header->frame);

    REQUIRE(end->placed != NULL && offset <= end->kept && offset < length);
    *target = end->placed + offset;
    /* A receive buffer may be longer than its message: the channel must stop at the frame's end. */
    return end->kept == length ? random_size(19) : ucs_min(random_size(19), end->kept - offset);
}

static void end_placing(struct ucp_peer *peer, const ucp_any_frame_t *header)
{
    channel_end_t *end = (channel_end_t *)peer;

    REQUIRE(end->placed != NULL);
    check_arrival(end, header, end->placed, end->kept);
    free(end->placed);
    end->placed = NULL;
}

/* A read after this shows as a damaged payload, or to AddressSanitizer. */
static void take_back(void *lender)
{
    loan_t *loan = lender;

    REQUIRE(loan->bytes != NULL);
    explicit_bzero(loan->bytes, loan->length);
    free(loan->bytes);
    loan->bytes = NULL;
}

static const ucp_frame_handler_t handlers[UCP_FRAME_TYPE_COUNT] = {
    [UCP_FRAME_ACK] = {.header_size = sizeof(ucp_frame_t), .handle = handle_ack},
    [COLLECTED_TYPE] = {.header_size = sizeof(ucp_tag_frame_t),
                        .payload_max = UCP_FRAME_PAYLOAD_MAX,
                        .handle = handle_whole},
    [PLACED_TYPE] = {.header_size = sizeof(ucp_any_frame_t),
                     .payload_max = UCP_FRAME_PAYLOAD_MAX,
                     .handle = handle_whole,
                     .begin = begin_placing,
                     .place = place,
                     .end = end_placing},
};

void ends_init(channel_end_t ends[2])
{
    for (int i = 0; i < 2; i++) {
        channel_end_t *end = &ends[i];

        *end = (channel_end_t){
            .group = {.handlers = handlers, .returned = take_back, .buffers = &end->buffers},
            .other = &ends[1 - i],
        };
        ucp_channel_init(&end->channel, &end->group, (struct ucp_peer *)end);
    }
}

void ends_cleanup(channel_end_t ends[2])
{
    for (channel_end_t *end = ends; end < ends + 2; end++) {
        ucp_channel_cleanup(&end->channel);
        REQUIRE_EQ(end->group.copied_bytes, 0);
        REQUIRE_EQ(end->buffers.used_bytes, 0);
        for (unsigned i = 0; i < end->loan_count; i++) {
            free(end->loans[i].bytes);
        }
        free(end->placed);
        ucs_buffers_cleanup(&end->buffers);
        fake_lane_cleanup(&end->lane);
    }
}

void ends_attach(channel_end_t ends[2], uct_caps_t caps)
{
    for (channel_end_t *end = ends; end < ends + 2; end++) {
        fake_lane_cleanup(&end->lane);
        fake_lane_init(&end->lane, caps);
        ucp_channel_attach(&end->channel, &end->lane.conn, end->other->channel.received,
                           end->channel.received);
    }
}

void ends_settle(channel_end_t ends[2])
{
    for (bool moved = true; moved;) {
        moved = false;
        for (channel_end_t *end = ends; end < ends + 2; end++) {
            end->lane.room = SIZE_MAX;
            end_advance(end);
            moved |= fake_lane_in_flight(&end->lane) != 0;
            end_receive(end->other, SIZE_MAX);
        }
    }
}

static ucp_any_frame_t next_header(channel_end_t *end, size_t length)
{
    ucp_any_frame_t header;

    REQUIRE(end->sent < END_FRAMES_MAX);
    memcpy(&header, content_of(end->sent), sizeof(header));
    header.frame = ucp_frame(ONE_IN(2) ? PLACED_TYPE : COLLECTED_TYPE, end->sent, length);
    end->descriptors[end->sent++] = header.frame.descriptor;
    return header;
}

/* At the start of a page, a payload may get padding. */
static char *allocate_payload(size_t length)
{
    void *bytes = NULL;

    REQUIRE(posix_memalign(&bytes, ONE_IN(2) ? 4 * UCS_KIB : sizeof(void *), length) == 0);
    return bytes;
}

void end_send(channel_end_t *end, size_t length)
{
    ucp_any_frame_t header = next_header(end, length);
    char *payload = allocate_payload(length + 1);

    memcpy(payload, content_of(header.frame.endpoint), length);
    if (ONE_IN(2)) {
        ucp_channel_send(&end->channel, &header.frame, header_size_of(end, &header), payload);
    } else {
        ucp_channel_queue(&end->channel, &header.frame, header_size_of(end, &header), payload);
    }
    take_back(&(loan_t){.bytes = payload, .length = length});
}

loan_t *end_lend(channel_end_t *end, size_t part_length, unsigned parts, bool finished)
{
    loan_t *loan = &end->loans[end->loan_count++];

    *loan = (loan_t){
        .bytes = allocate_payload(part_length * parts),
        .length = part_length * parts,
        .asked_for_ack = end->channel.retains || end->channel.lane == NULL,
    };
    for (unsigned i = 0; i < parts; i++) {
        ucp_any_frame_t header = next_header(end, part_length);
        char *part = loan->bytes + i * part_length;

        memcpy(part, content_of(header.frame.endpoint), part_length);
        ucp_channel_lend(&end->channel, &header.frame, header_size_of(end, &header), part, loan,
                         finished && i == parts - 1);
    }
    return loan;
}

void end_recall(channel_end_t *end, loan_t *loan)
{
    ucp_channel_recall(&end->channel, loan);
    take_back(loan);
}

void end_advance(channel_end_t *end)
{
    if (end->channel.ack_due) {
        ucp_channel_queue_ack(&end->channel, false);
    }
    ucp_channel_pump(&end->channel);
}

void end_receive(channel_end_t *end, size_t limit)
{
    fake_lane_t *lane = &end->other->lane;
    size_t length = ucs_min(limit, fake_lane_in_flight(lane));
    void *target = NULL;
    size_t space;

    if (length == 0) {
        return;
    }
    space = ONE_IN(2) ? ucs_min(ucp_channel_landing_space(&end->channel, &target), length) : 0;
    if (space != 0) {
        memcpy(target, fake_lane_deliver(lane, space), space);
        ucp_channel_landed(&end->channel, space);
    } else {
        ucp_channel_receive(&end->channel, fake_lane_deliver(lane, length), length);
    }
}
