/* The handshake's messages, between two ends in memory. */
#include "c_case.h"
#include "fake_lane.h"

#include <ucp/wireup/handshake.h>

#include <string.h>

#define DIALER_ID   11
#define LISTENER_ID 22

typedef struct party {
    ucp_handshake_t handshake;
    fake_lane_t lane;
    ucs_reason_t why;
} party_t;

typedef struct meeting {
    party_t dialer;
    party_t listener;
} meeting_t;

static const uint8_t secret[UCP_SECRET_SIZE] = "the real secret";

static void party_init(party_t *party, uint64_t own_id, uint64_t peer_id, size_t probe_size)
{
    party->handshake = (ucp_handshake_t){
        .conn = &party->lane.conn, .secret = secret, .own_id = own_id, .peer_id = peer_id};
    fake_lane_init(&party->lane, (uct_caps_t){.probe_size = probe_size});
}

static void meeting_init(meeting_t *meeting, size_t probe_size)
{
    party_init(&meeting->dialer, DIALER_ID, LISTENER_ID, probe_size);
    party_init(&meeting->listener, LISTENER_ID, DIALER_ID, probe_size);
}

static void meeting_cleanup(meeting_t *meeting)
{
    fake_lane_cleanup(&meeting->dialer.lane);
    fake_lane_cleanup(&meeting->listener.lane);
}

/* Sends one message, cut at random both as it is written and as it is read. */
static ucs_status_t pass(party_t *from, party_t *to, ucp_greeting_type_t type,
                         const ucp_greeting_t *fields)
{
    ucs_status_t status;

    from->lane.room = random_size(12) - 1;
    status = ucp_handshake_send(&from->handshake, type, fields, &from->why);
    while (status == UCS_INPROGRESS) {
        from->lane.room = random_size(12);
        status = ucp_handshake_flush(&from->handshake) ? UCS_OK : UCS_INPROGRESS;
    }
    REQUIRE_EQ(status, UCS_OK);

    do {
        size_t length = ucs_min(random_size(12), fake_lane_in_flight(&from->lane));
        const char *data = fake_lane_deliver(&from->lane, length);

        REQUIRE(length != 0);
        status = ucp_handshake_receive(&to->handshake, &data, &length, &to->why);
        REQUIRE(UCS_STATUS_IS_ERR(status) || length == 0);
    } while (status == UCS_INPROGRESS);
    REQUIRE(status != UCS_OK || fake_lane_in_flight(&from->lane) == 0);
    return status;
}

static ucs_status_t hear(party_t *party, const ucp_greeting_t *greeting)
{
    const char *data = (const char *)greeting;
    size_t length = sizeof(*greeting);

    return ucp_handshake_receive(&party->handshake, &data, &length, &party->why);
}

/* Runs all four messages, and records them. */
static void meet(meeting_t *meeting, ucp_greeting_t transcript[4])
{
    for (unsigned i = 0; i < 4; i++) {
        party_t *from = i % 2 == 0 ? &meeting->dialer : &meeting->listener;
        party_t *to = i % 2 == 0 ? &meeting->listener : &meeting->dialer;
        size_t padding = i < 2 ? ucs_min(from->lane.conn.caps.probe_size, UINT16_MAX) : 0;
        ucp_greeting_t fields = {.incarnation = i + 10, .epoch = i + 20, .received = random_word()};

        REQUIRE_EQ(pass(from, to, UCP_GREETING_HELLO + i, &fields), UCS_OK);
        transcript[i] = to->handshake.in;
        REQUIRE_EQ(transcript[i].type, UCP_GREETING_HELLO + i);
        REQUIRE_EQ(transcript[i].sender, from->handshake.own_id);
        REQUIRE_EQ(transcript[i].padding, padding);
        REQUIRE_EQ(transcript[i].incarnation, fields.incarnation);
        REQUIRE_EQ(transcript[i].epoch, fields.epoch);
        REQUIRE_EQ(transcript[i].received, fields.received);
        REQUIRE(memmem(&transcript[i], sizeof(*transcript), secret, sizeof(secret)) == NULL);
    }
    meeting_cleanup(meeting);
}

/* Leaves @a meeting fresh, with the transcript of an earlier one between the same workers. */
static void record(meeting_t *meeting, ucp_greeting_t transcript[4])
{
    meeting_init(meeting, 0);
    meet(meeting, transcript);
    meeting_init(meeting, 0);
}

SEEDED_CASE(Handshake, CompletesUnderAnyFragmentation, 500)
{
    ucp_greeting_t transcript[4];
    meeting_t meeting;

    meeting_init(&meeting, random_size(18) - 1);
    meet(&meeting, transcript);
}

CASE(Handshake, LeavesTheBytesThatFollowAMessage)
{
    ucp_greeting_t transcript[4];
    const char *data = (const char *)transcript;
    size_t length = sizeof(transcript);
    meeting_t meeting;
    ucs_reason_t why;

    record(&meeting, transcript);
    REQUIRE_EQ(ucp_handshake_receive(&meeting.listener.handshake, &data, &length, &why), UCS_OK);
    REQUIRE(data == (const char *)&transcript[1]);
    REQUIRE_EQ(length, 3 * sizeof(*transcript));
}

static void require_hello_rejected(meeting_t *meeting, const char *reason)
{
    REQUIRE_EQ(pass(&meeting->dialer, &meeting->listener, UCP_GREETING_HELLO, NULL),
               UCS_ERR_REJECTED);
    REQUIRE(strstr(meeting->listener.why.text, reason) != NULL);
    meeting_cleanup(meeting);
}

CASE(Handshake, RejectsASecretWithAnyBitWrong)
{
    for (unsigned bit = 0; bit < 8 * sizeof(secret); bit++) {
        uint8_t wrong[UCP_SECRET_SIZE];
        meeting_t meeting;

        memcpy(wrong, secret, sizeof(wrong));
        wrong[bit / 8] ^= 1U << bit % 8;
        meeting_init(&meeting, 1000);
        meeting.dialer.handshake.secret = wrong;
        require_hello_rejected(&meeting, "secret");
    }
}

CASE(Handshake, RejectsTheWrongWorkerAtEitherEnd)
{
    meeting_t meeting;

    meeting_init(&meeting, 0);
    meeting.dialer.handshake.peer_id++;
    require_hello_rejected(&meeting, "not the worker");

    meeting_init(&meeting, 0);
    REQUIRE_EQ(pass(&meeting.dialer, &meeting.listener, UCP_GREETING_HELLO, NULL), UCS_OK);
    meeting.listener.handshake.own_id++;
    REQUIRE_EQ(pass(&meeting.listener, &meeting.dialer, UCP_GREETING_WELCOME, NULL),
               UCS_ERR_REJECTED);
    meeting_cleanup(&meeting);
}

CASE(Handshake, NamesAWrongVersion)
{
    ucp_greeting_t transcript[4];
    meeting_t meeting;

    record(&meeting, transcript);
    transcript[0].version = 200;
    REQUIRE_EQ(hear(&meeting.listener, &transcript[0]), UCS_ERR_UNSUPPORTED);
    REQUIRE(strstr(meeting.listener.why.text, "version 200") != NULL);
}

CASE(Handshake, RejectsAMessageWithAnyBitChanged)
{
    ucp_greeting_t transcript[4];
    meeting_t meeting;

    record(&meeting, transcript);
    for (unsigned bit = 0; bit < 8 * sizeof(*transcript); bit++) {
        ucp_greeting_t hello = transcript[0];

        ((uint8_t *)&hello)[bit / 8] ^= 1U << bit % 8;
        meeting_init(&meeting, 0);
        REQUIRE(UCS_STATUS_IS_ERR(hear(&meeting.listener, &hello)));
    }
}

CASE(Handshake, AReplayedDialerGetsNoFurtherThanHello)
{
    ucp_greeting_t transcript[4];
    meeting_t meeting;
    party_t *listener = &meeting.listener;

    record(&meeting, transcript);
    REQUIRE_EQ(hear(listener, &transcript[0]), UCS_OK);
    REQUIRE_EQ(ucp_handshake_send(&listener->handshake, UCP_GREETING_WELCOME, &transcript[1],
                                  &listener->why),
               UCS_OK);
    REQUIRE_EQ(hear(listener, &transcript[2]), UCS_ERR_REJECTED);
    meeting_cleanup(&meeting);
}

CASE(Handshake, AReplayedListenerProvesNothing)
{
    ucp_greeting_t transcript[4];
    meeting_t meeting;

    record(&meeting, transcript);
    REQUIRE_EQ(pass(&meeting.dialer, &meeting.listener, UCP_GREETING_HELLO, &transcript[0]),
               UCS_OK);
    REQUIRE_EQ(hear(&meeting.dialer, &transcript[1]), UCS_ERR_REJECTED);
    meeting_cleanup(&meeting);
}
