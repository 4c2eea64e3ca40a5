// Active messages and streams when the peer goes, floods, or the call is wrong.
#include "harness/case.h"
#include "harness/mailbox.h"
#include "harness/process.h"

#include <csignal>

namespace
{

constexpr unsigned ID = 1;
constexpr uint64_t SEED = 9;

void check_refusal(Rank &rank, ucs_status_t actual, ucs_status_t expected, const char *words,
                   Where where = Where())
{
    check_status(actual, expected, "the call", where);
    check_contains(rank.take_log(), words, where);
}

} // namespace

CASE(messages_of_a_killed_peer_precede_its_error,
     Options().on(FAULTS).set("UNEXPECTED_BUDGET", "1M").with_victim().logs())
{
    const Buffer large(LARGE, SEED);
    Mailbox mailbox(rank, ID, [&](const Letter &) {
        CHECK_EQ(rank.peer().failures, 0);
        return UCS_INPROGRESS;
    });
    if (rank.is(1)) {
        Op unfetched[2];
        rank.await_signal();
        Op().am_send(rank.peer(), ID, "", Buffer(100, 1)).succeeds();
        unfetched[0].am_send(rank.peer(), ID, "", large, UCP_AM_SEND_FLAG_EAGER);
        unfetched[1].am_send(rank.peer(), ID, "", large, UCP_AM_SEND_FLAG_RNDV);
        Op().am_send(rank.peer(), ID, "", Buffer(200, 2), UCP_AM_SEND_FLAG_REPLY).succeeds();
        Op().stream_send(rank.peer(), Buffer(300, 3)).succeeds();
        // This endpoint's own flush would wait for the fetch.
        Endpoint &second = rank.connect(rank.peer_address);
        send_checked(second, 1, SEED);
        Op().flush(second).succeeds();
        raise(SIGKILL);
    }

    rank.part();
    rank.signal();
    rank.await_other_exit();
    await_failure_without_progress(rank.peer());
    CHECK_EQ(mailbox.calls, 0);
    rank.progress_until([&] { return rank.peer().failures > 0; });

    // The one that could not be fetched never reaches the handler.
    CHECK_EQ(mailbox.calls, 3);
    mailbox.check_next(100, 1);
    Op().am_recv(rank, mailbox.next().data, large).fails(UCS_ERR_CONNECTION_RESET);
    CHECK(mailbox.check_next(200, 2).reply_ep == rank.peer().handle);

    Op().stream_recv(rank.peer(), Buffer(301)).is_refused(UCS_ERR_CONNECTION_RESET);
    const Buffer rest(300);
    Op().stream_recv(rank.peer(), rest).receives(0, 300);
    rest.check(3);
    size_t length = 0;
    CHECK_STATUS(UCS_PTR_STATUS(ucp_stream_recv_data_nb(rank.peer().handle, &length)),
                 UCS_ERR_CONNECTION_RESET);
    Op().stream_send(rank.peer(), rest).is_refused(UCS_ERR_CONNECTION_RESET);
    Op().am_send(rank.peer(), ID, "", rest).is_refused(UCS_ERR_CONNECTION_RESET);
}

CASE(messages_end_when_the_peer_is_killed,
     Options().on(FAULTS).set("UNEXPECTED_BUDGET", "1M").with_victim().logs())
{
    const pid_t victim = other_pid(rank);
    rank.part();
    if (rank.is(1)) {
        rank.signal();
        rank.await_other_exit();
    }
    rank.await_signal();
    const Buffer large(LARGE);
    const Buffer received(10);
    std::deque<Op> ops(3);
    ops[0].stream_recv(rank.peer(), received);
    ops[1].stream_send(rank.peer(), large);
    ops[2].am_send(rank.peer(), ID, "announced", large);
    rank.progress_for(20ms);
    CHECK(kill(victim, SIGKILL) == 0);
    for (Op &op : ops) {
        op.fails(UCS_ERR_CONNECTION_RESET);
    }
}

CASE(messages_stream_outlives_its_sender, Options().on(FAULTS))
{
    rank.part();
    if (rank.is(1)) {
        Endpoint &second = rank.connect(rank.peer_address);
        Op().stream_send(second, Buffer(5000, SEED)).succeeds();
        Op().close(second).succeeds();
        return;
    }
    rank.progress_until([&] { return rank.peer().failures > 0; });

    Endpoint &second = rank.connect(rank.peer_address);
    const Buffer received(5000);
    Op().stream_recv(second, received).receives(0, 5000);
    received.check(SEED);
    rank.progress_until([&] { return second.failures > 0; });
    Op().close(second).succeeds();
}

// Many of the cancels find a frame that has landed in part. No receive can ever be full.
CASE(messages_stream_cancel_under_way_loses_nothing, Options().on(FAULTS))
{
    const Buffer buffer(32 * MIB, rank.is(1) ? SEED : BLANK);
    if (rank.is(1)) {
        Op().stream_send(rank.peer(), buffer).succeeds();
        return;
    }
    for (size_t offset = 0; offset < buffer.size();) {
        Op recv;
        recv.stream_recv(rank.peer(), {buffer.bytes() + offset, buffer.size() - offset + 1});
        rank.progress();
        recv.cancel();
        recv.fails(UCS_ERR_CANCELED);
        offset += recv.info.length;
    }
    buffer.check(SEED);
}

CASE(messages_wait_for_a_receiver_that_makes_no_call,
     Options().on(FAULTS).set("UNEXPECTED_BUDGET", "1M"))
{
    constexpr size_t COUNT = 2000;
    const Buffer sent(4 * KIB, SEED);
    size_t arrived = 0;
    const Mailbox mailbox(rank, ID, [&](const Letter &letter) {
        CHECK(letter.header == std::to_string(arrived++));
        check_pattern(letter.data, sent.size(), SEED);
        return UCS_OK;
    });
    if (rank.is(1)) {
        rank.signal();
        rank.await_signal();
        rank.progress_until([&] { return arrived == COUNT; });
        return;
    }

    rank.await_signal();
    std::deque<Op> sends(COUNT);
    for (size_t i = 0; i < COUNT; ++i) {
        sends[i].am_send(rank.peer(), ID, std::to_string(i), sent);
    }
    // The receiver's service thread takes in a budget's worth, and no more.
    sends[50].succeeds();
    rank.progress_for(100ms);
    CHECK(!sends[MIB / sent.size()].done());
    rank.signal();
    all_succeed(sends);
}

CASE(messages_are_freed_with_their_worker, Options().on(FAULTS).logs())
{
    const Buffer large(LARGE);
    Mailbox mailbox(rank, ID);
    rank.barrier();
    rank.part();
    if (rank.is(0)) {
        Op sends[2];
        sends[0].am_send(rank.peer(), ID, "kept", large);
        Op().stream_send(rank.peer(), Buffer(100)).succeeds();
        Op().stream_send(rank.peer(), Buffer(100)).succeeds();
        rank.await_signal();
        sends[1].am_send(rank.peer(), ID, "never handled", large);
        Op().flush(rank.peer()).succeeds();
        rank.signal();
        for (Op &send : sends) {
            send.fails(UCS_ERR_CONNECTION_RESET);
        }
        return;
    }
    size_t length = 0;
    mailbox.next();
    rank.progress_until(
        [&] { return ucp_stream_recv_data_nb(rank.peer().handle, &length) != nullptr; });
    rank.signal();
    rank.await_signal();
    sleep_for(50ms);
    rank.destroy();
    CHECK(mailbox.calls == 1 && rank.take_log().empty());
}

CASE(messages_refuse_bad_input, Options().on(BASELINE).logs())
{
    constexpr ucs_status_t INVALID = UCS_ERR_INVALID_PARAM;
    Endpoint &peer = rank.peer();
    check_refusal(rank, Op().am_send(peer, UINT16_MAX + 1, "", {}).wait(), INVALID, "id 65536");
    check_refusal(rank, Op().am_send(peer, ID, std::string(64 * KIB, 'h'), {}).wait(), INVALID,
                  "max_am_header");
    check_refusal(
        rank, Op().am_send(peer, ID, "", {}, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV).wait(),
        INVALID, "EAGER and RNDV");

    ucp_am_handler_param_t handler{};
    check_refusal(rank, ucp_worker_set_am_recv_handler(rank.worker, &handler), INVALID,
                  "ID and CB");
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
    handler.id = UINT16_MAX + 1;
    check_refusal(rank, ucp_worker_set_am_recv_handler(rank.worker, &handler), INVALID, "id 65536");

    Node plain;
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    params.am_alignment = 24;
    check_refusal(rank, ucp_worker_create(rank.context, &params, &plain.worker), INVALID, "power");
    params.am_alignment = MIB;
    check_refusal(rank, ucp_worker_create(rank.context, &params, &plain.worker),
                  UCS_ERR_UNSUPPORTED, "am_alignment");

    ucp_params_t tags_only{};
    tags_only.field_mask = UCP_PARAM_FIELD_FEATURES;
    tags_only.features = UCP_FEATURE_TAG;
    params.field_mask = 0;
    CHECK_OK(ucp_init(&tags_only, nullptr, &plain.context));
    CHECK_OK(ucp_worker_create(plain.context, &params, &plain.worker));
    Endpoint &itself = plain.connect(plain.address());
    check_refusal(rank, Op().am_send(itself, ID, "", {}).wait(), INVALID, "UCP_FEATURE_AM");
    check_refusal(rank, Op().stream_send(itself, {}).wait(), INVALID, "UCP_FEATURE_STREAM");
    check_refusal(rank, Op().stream_recv(itself, {}).wait(), INVALID, "UCP_FEATURE_STREAM");
}
