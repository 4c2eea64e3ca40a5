/* Two channels under random schedules, and under a peer that breaks the rules. */
#include "c_case.h"
#include "channel_end.h"

#include <stdalign.h>

#define STEPS 300

static const uct_caps_t fallible = {.can_fail_alone = true};

/* Only a lane that can fail alone may lose bytes. Any other is drained before it is left. */
static void change_lane(channel_end_t ends[2])
{
    while (!ends[0].channel.retains &&
           fake_lane_in_flight(&ends[0].lane) + fake_lane_in_flight(&ends[1].lane) != 0) {
        end_receive(&ends[random_below(2)], SIZE_MAX);
    }
    ends_attach(ends, (uct_caps_t){.can_fail_alone = !ONE_IN(4),
                                   .costly_writes = ONE_IN(2),
                                   .kernel_copies = ONE_IN(2)});
}

static void lend_or_recall(channel_end_t *end, unsigned size_bits)
{
    if (end->loan_count != 0 && ONE_IN(3)) {
        loan_t *loan = &end->loans[end->loan_count - 1 - random_below(ucs_min(end->loan_count, 3))];

        if (loan->bytes != NULL) {
            end_recall(end, loan);
        }
    } else {
        bool finished = !ONE_IN(8);
        loan_t *loan = end_lend(end, random_size(size_bits), 1 + random_below(3), finished);

        if (!finished) {
            ucp_channel_pump(&end->channel);
            end_recall(end, loan);
        }
    }
}

static void run_schedule(channel_end_t ends[2])
{
    unsigned size_bits = ONE_IN(40) ? 18 : 4 + random_below(9);
    unsigned lane_life = 4 + random_size(8);

    ends_init(ends);
    ends[0].replies = ends[1].replies = true;
    for (unsigned step = 0; step < STEPS; step++) {
        channel_end_t *end = &ends[random_below(2)];
        unsigned action = random_below(10);

        end->lane.room = ONE_IN(4) ? SIZE_MAX : random_size(size_bits + 4) - 1;
        if (ONE_IN(lane_life) || (end->channel.lane == NULL && ONE_IN(8))) {
            change_lane(ends);
        } else if (action < 2) {
            end_send(end, ONE_IN(8) ? 0 : random_size(size_bits));
        } else if (action < 3) {
            lend_or_recall(end, size_bits);
        } else if (action < 5) {
            end_advance(end);
        } else {
            end_receive(end, ONE_IN(4) ? SIZE_MAX : random_size(size_bits + 4));
        }
        REQUIRE_EQ(end->channel.error, UCS_OK);
        REQUIRE(end->channel.released <= end->channel.written);
        REQUIRE(end->channel.written <= end->channel.queued);
        REQUIRE(end->channel.acked <= end->other->channel.received);
    }
}

SEEDED_CASE(Channel, DeliversEveryFrameOnceInOrderAcrossLaneDeaths, 4000)
{
    channel_end_t ends[2];

    run_schedule(ends);
    if (ends[0].channel.lane == NULL) {
        change_lane(ends);
    }
    ends_settle(ends);
    for (channel_end_t *end = ends; end < ends + 2; end++) {
        REQUIRE_EQ(end->channel.error, UCS_OK);
        REQUIRE_EQ(end->received, end->other->sent);
        for (unsigned i = 0; i < end->loan_count; i++) {
            REQUIRE(end->loans[i].bytes == NULL || !end->loans[i].asked_for_ack);
        }
    }

    /* What a peer's timer does. Afterwards only the last acknowledgements may be held. */
    for (channel_end_t *end = ends; end < ends + 2; end++) {
        end->channel.ack_due |= end->channel.ack_owed > end->channel.ack_sent;
    }
    ends_settle(ends);
    for (channel_end_t *end = ends; end < ends + 2; end++) {
        for (unsigned i = 0; i < end->loan_count; i++) {
            REQUIRE(end->loans[i].bytes == NULL);
        }
    }

    change_lane(ends);
    REQUIRE_EQ(ends[0].group.copied_bytes + ends[1].group.copied_bytes, 0);
    ends_cleanup(ends);
}

SEEDED_CASE(Channel, FreesEverythingWhenClosedInMidFlight, 300)
{
    channel_end_t ends[2];

    run_schedule(ends);
    ends_cleanup(ends);
}

CASE(Channel, AFullWindowReopensWithoutATimer)
{
    channel_end_t ends[2];

    ends_init(ends);
    ends_attach(ends, fallible);
    while (ucp_channel_has_room(&ends[0].channel)) {
        end_send(&ends[0], UCP_FRAME_PAYLOAD_MAX);
        end_advance(&ends[0]);
    }
    REQUIRE_EQ(ends[0].sent, UCP_CHANNEL_WINDOW / UCP_FRAME_PAYLOAD_MAX);
    ends_settle(ends);
    REQUIRE(ucp_channel_has_room(&ends[0].channel));
    ends_cleanup(ends);
}

/* The backlog stands for an active message's first frame. */
static void send_large_behind(size_t backlog, const char *payload, bool lends)
{
    const size_t length = UCP_FRAME_PAYLOAD_SMALL + 1;
    ucp_tag_frame_t header = {ucp_frame(UCP_FRAME_TAG, 1, backlog), 0};
    channel_end_t ends[2];
    ucp_channel_t *channel = &ends[0].channel;
    size_t place;

    ends_init(ends);
    ends_attach(ends, (uct_caps_t){.can_fail_alone = true, .kernel_copies = true});
    if (backlog != 0) {
        ucp_channel_queue(channel, &header.frame, sizeof(header), payload);
    }
    header.frame = ucp_frame(UCP_FRAME_TAG, 1, length);
    if (lends) {
        ucp_channel_lend(channel, &header.frame, sizeof(header), payload, &header, true);
        ucp_channel_pump(channel);
    } else {
        ucp_channel_send(channel, &header.frame, sizeof(header), payload);
        REQUIRE(ends[0].lane.last_range == payload);
    }

    REQUIRE_EQ(ucp_channel_backlog(channel), 0);
    place = fake_lane_in_flight(&ends[0].lane) - length;
    REQUIRE(memcmp(ends[0].lane.bytes + place, payload, length) == 0);
    REQUIRE(!ucs_copy_would_crawl(place, payload));
    ends_cleanup(ends);
}

CASE(Channel, WritesALargePayloadInPlaceWhereItsCopyWillNotCrawl)
{
    static alignas(4 * UCS_KIB) char pages[16 * UCS_KIB];

    random_fill(pages, sizeof(pages));
    for (size_t offset = 0; offset < 4 * UCS_KIB; offset += 4) {
        send_large_behind(ONE_IN(2) ? 0 : random_size(6), pages + offset, ONE_IN(2));
    }
}

/* Leaves the first end with some bytes acknowledged, some only written and some only queued. */
static void start_busy(channel_end_t ends[2])
{
    ends_init(ends);
    ends_attach(ends, fallible);
    end_lend(&ends[0], random_size(10), 1, true);
    ends_settle(ends);
    end_lend(&ends[0], random_size(10), 2, true);
    end_advance(&ends[0]);
    end_lend(&ends[0], random_size(10), 1, true);
    REQUIRE(ends[0].channel.acked > 0);
}

/* The first end must accept every call, and neither write, deliver nor return anything. */
static void require_broken(channel_end_t ends[2], ucs_status_t status)
{
    channel_end_t *end = &ends[0];
    size_t written = fake_lane_in_flight(&end->lane);
    void *target;

    REQUIRE_EQ(end->channel.error, status);
    REQUIRE(end->channel.error_text != NULL);
    REQUIRE(!ucp_channel_has_room(&end->channel));

    end_send(end->other, 100);
    end_advance(end->other);
    end_receive(end, SIZE_MAX);
    ucp_channel_attach(&end->channel, &end->lane.conn, end->channel.written, end->channel.received);
    end_send(end, 100);
    end_recall(end, end_lend(end, 100, 1, true));
    end_advance(end);

    REQUIRE_EQ(ucp_channel_landing_space(&end->channel, &target), 0);
    REQUIRE_EQ(end->channel.error, status);
    REQUIRE_EQ(end->received, 0);
    REQUIRE_EQ(fake_lane_in_flight(&end->lane), written);
    REQUIRE(end->loans[1].bytes != NULL && end->loans[2].bytes != NULL);
    REQUIRE_EQ(end->other->channel.error, UCS_OK);
    ends_cleanup(ends);
}

static void require_refused(channel_end_t ends[2], ucp_frame_t frame)
{
    ucp_any_frame_t header = {.atomic = {.rma = {.frame = frame}}};

    for (size_t offset = 0, part; offset < sizeof(header); offset += part) {
        part = ucs_min(random_size(9), sizeof(header) - offset);
        ucp_channel_receive(&ends[0].channel, (const char *)&header + offset, part);
    }
    require_broken(ends, UCS_ERR_IO_ERROR);
}

SEEDED_CASE(Channel, BreaksOnAnUnknownType, 200)
{
    unsigned type =
        UCP_FRAME_TYPE_COUNT + random_size(7) % (UCP_FRAME_TYPE_MASK + 1 - UCP_FRAME_TYPE_COUNT);
    channel_end_t ends[2];

    start_busy(ends);
    require_refused(ends, (ucp_frame_t){.descriptor = ONE_IN(4) ? UCP_FRAME_TYPE_COUNT : type});
}

SEEDED_CASE(Channel, BreaksOnAnImpossibleLength, 200)
{
    channel_end_t ends[2];

    start_busy(ends);
    require_refused(
        ends, ONE_IN(2) ? ucp_frame(UCP_FRAME_ACK, 0, random_size(23))
                        : ucp_frame(UCP_FRAME_PUT, 0, UCP_FRAME_PAYLOAD_MAX + random_size(23)));
}

SEEDED_CASE(Channel, BreaksOnAnAcknowledgementOfUnsentBytes, 200)
{
    ucp_frame_t frame = ucp_frame(ONE_IN(2) ? UCP_FRAME_ACK : UCP_FRAME_TAG, 0, 0);
    channel_end_t ends[2];

    start_busy(ends);
    frame.ack = ends[0].channel.written + random_size(ONE_IN(2) ? 4 : 62);
    require_refused(ends, frame);
}

SEEDED_CASE(Channel, BreaksOnAnImpossibleResumePoint, 200)
{
    channel_end_t ends[2];
    ucp_channel_t *channel = &ends[0].channel;

    start_busy(ends);
    if (ONE_IN(3)) {
        ucp_channel_attach(channel, &ends[0].lane.conn, channel->written,
                           channel->received + random_size(20));
    } else {
        ucp_channel_attach(channel, &ends[0].lane.conn,
                           ONE_IN(2) ? channel->acked - random_size(4)
                                     : channel->written + random_size(20),
                           channel->received);
    }
    require_broken(ends, UCS_ERR_CONNECTION_RESET);
}

CASE(Channel, CannotReplayWhatAnInfallibleLaneTook)
{
    channel_end_t ends[2];

    ends_init(ends);
    ends_attach(ends, (uct_caps_t){0});
    end_send(&ends[0], 100);
    end_advance(&ends[0]);
    REQUIRE_EQ(ends[0].group.copied_bytes, 0);
    ends_attach(ends, fallible);
    REQUIRE_EQ(ends[0].channel.error, UCS_ERR_CONNECTION_RESET);
    ends_cleanup(ends);
}
