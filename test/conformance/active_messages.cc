// Active messages, through both APIs.
#include "harness/case.h"
#include "harness/mailbox.h"
#include "harness/payload.h"

namespace
{

constexpr unsigned ID = 3;
constexpr unsigned OLD_ID = UINT16_MAX;
constexpr uint32_t EAGER = UCP_AM_SEND_FLAG_EAGER;
constexpr uint32_t RNDV = UCP_AM_SEND_FLAG_RNDV;
constexpr uint32_t REPLY = UCP_AM_SEND_FLAG_REPLY;

std::string header_of(size_t length)
{
    std::string header(length, '\0');
    fill_pattern(header.data(), length, length);
    return header;
}

size_t longest_header(const Node &node)
{
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
    CHECK_OK(ucp_worker_query(node.worker, &attr));
    return attr.max_am_header;
}

// Returns, on rank 1, whether the handler got a handle and not the data.
bool transfer(Rank &rank, Mailbox &mailbox, Payload &sent, Payload &received, size_t size,
              const std::string &header, uint32_t flags)
{
    Op send;
    bool is_rendezvous = false;
    if (rank.is(0)) {
        send.am_send(rank.peer(), ID, header, sent.data(), flags);
    }
    if (rank.is(1)) {
        const Letter letter = mailbox.next();
        CHECK(letter.header == header && letter.reply_ep == nullptr);
        is_rendezvous = letter.is_rendezvous;
        CHECK_EQ(letter.length, size);
        if (!is_rendezvous) {
            check_pattern(letter.data, size, size);
        }
        Op fetch;
        fetch.am_recv(rank, letter.data, received.data());
        CHECK(fetch.has_request() || !is_rendezvous); // MPICH 5 crashes otherwise
        fetch.receives(0, size);
        received.check(size);
    }
    if (rank.is(0)) {
        send.succeeds();
        sent.check_intact();
    }
    return is_rendezvous;
}

void transfer_every_size(Rank &rank, uint32_t flags)
{
    Mailbox mailbox(rank, ID);
    const size_t header_lengths[] = {0, 13, longest_header(rank)};
    size_t turn = 0;
    rank.barrier();
    for (const size_t size : rank.sizes()) {
        const std::string header = header_of(header_lengths[turn++ % 3]);
        note(std::to_string(size) + " bytes after " + std::to_string(header.size()));
        Contiguous sent(size, size);
        Contiguous received(size, BLANK);
        const bool is_rendezvous = transfer(rank, mailbox, sent, received, size, header, flags);
        if (rank.is(1) && (flags != 0 || size <= KIB || size == LARGE)) {
            CHECK_EQ(is_rendezvous, flags != 0 ? flags == RNDV : size == LARGE);
        }
    }
}

// Sends one message that asks for a reply, and gives the endpoint that rank 1's handler got.
ucp_ep_h reply_ep_for(Rank &rank, Mailbox &mailbox, Endpoint *sender)
{
    if (sender != nullptr && rank.is(0)) {
        Op().am_send(*sender, ID, "", {}, REPLY).succeeds();
    }
    return rank.is(1) ? mailbox.check_next(0, 0).reply_ep : nullptr;
}

} // namespace

CASE(am_at_every_size, Options())
{
    CHECK(longest_header(rank) >= 8000);
    transfer_every_size(rank, 0);
}

CASE(am_forced_eager_at_every_size, Options())
{
    transfer_every_size(rank, EAGER);
}

CASE(am_forced_rendezvous_at_every_size, Options())
{
    transfer_every_size(rank, RNDV);
}

CASE(am_is_eager_with_rendezvous_off, Options().set("RNDV_THRESH", "inf"))
{
    Mailbox mailbox(rank, ID);
    Contiguous sent(LARGE, LARGE);
    Contiguous received(LARGE, BLANK);
    rank.barrier();
    CHECK(!transfer(rank, mailbox, sent, received, LARGE, "header", 0));
}

CASE(datatype_pairs_in_active_messages, Options())
{
    Mailbox mailbox(rank, ID);
    rank.barrier();
    for (const size_t size : {100 + 0 * KIB, 20 * KIB, 300 * KIB}) {
        for (const Layout &from : {CONTIGUOUS, IOV, GENERIC}) {
            for (const Layout &to : {IOV, GENERIC}) {
                note(std::to_string(size) + " bytes, " + from.name + " to " + to.name);
                for (const uint32_t flags : {EAGER, RNDV}) {
                    transfer(rank, mailbox, *from.make(size, size), *to.make(size, BLANK), size,
                             "header", flags);
                }
            }
        }
    }
}

// As MPICH does: two ids on the two APIs, whose messages must stay in one order.
CASE(am_order_across_apis_and_protocols, Options())
{
    static const size_t SIZES[] = {8, 300 * KIB, 0, 5000, 40 * KIB, 8, 100 * KIB};
    const size_t count = rank.repeats(280);
    const auto size_of = [](size_t number) { return SIZES[number % std::size(SIZES)]; };
    size_t arrived = 0;
    Mailbox::Handler check_next = [&](const Letter &letter) {
        CHECK(!letter.is_rendezvous);
        CHECK_EQ(letter.length, size_of(arrived));
        check_pattern(letter.data, letter.length, arrived++);
        return UCS_OK;
    };
    const Mailbox mailbox(rank, ID, check_next);
    CHECK_OK(ucp_worker_set_am_handler(
        rank.worker, OLD_ID,
        [](void *arg, void *data, size_t length, ucp_ep_h reply_ep, unsigned flags) {
            CHECK(reply_ep != nullptr && flags == UCP_CB_PARAM_FLAG_DATA);
            return (*static_cast<Mailbox::Handler *>(arg))({"", data, length, false, reply_ep});
        },
        &check_next, UCP_AM_FLAG_WHOLE_MSG));
    rank.barrier();

    std::deque<Buffer> buffers;
    std::deque<Op> sends;
    std::vector<ucs_status_ptr_t> old_sends;
    for (size_t i = 0; rank.is(0) && i < count; ++i) {
        const Buffer &buffer = buffers.emplace_back(size_of(i), i);
        if (i % 2 == 0) {
            sends.emplace_back().am_send(rank.peer(), ID, header_of(i), buffer, EAGER);
        } else {
            old_sends.push_back(ucp_am_send_nb(rank.peer().handle, OLD_ID, buffer.bytes(),
                                               buffer.size(), Data().type, nullptr, REPLY));
        }
    }
    all_succeed(sends);
    for (ucs_status_ptr_t send : old_sends) {
        CHECK_OK(wait_for(rank, send));
    }
    if (rank.is(1)) {
        rank.progress_until([&] { return arrived == count; });
        CHECK_EQ(mailbox.calls, (count + 1) / 2);
    }
}

CASE(am_handler_fetches_defers_discards_or_refuses, Options())
{
    const Buffer sent(100 * KIB, 1);
    const Buffer received(sent.size());
    const Buffer short_of_room(sent.size() / 2);
    Op fetch(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    Mailbox mailbox(rank, ID, [&](const Letter &letter) {
        if (letter.header == "fetch") {
            fetch.am_recv(rank, letter.data, received);
        }
        if (letter.header == "refuse") {
            return UCS_ERR_CANCELED;
        }
        return letter.header == "defer" ? UCS_INPROGRESS : UCS_OK;
    });
    rank.barrier();

    Op sends[5];
    if (rank.is(0)) {
        const char *orders[] = {"fetch", "discard", "refuse", "defer", "defer"};
        for (size_t i = 0; i < std::size(sends); ++i) {
            sends[i].am_send(rank.peer(), ID, orders[i], sent, RNDV);
        }
        sends[0].succeeds();
        sends[1].succeeds();
        sends[2].fails(UCS_ERR_CANCELED);
        CHECK(!sends[3].done() && !sends[4].done());
    }
    rank.barrier();
    if (rank.is(1)) {
        ucp_am_data_release(rank.worker, mailbox.next().data);
        Op().am_recv(rank, mailbox.next().data, short_of_room).fails(UCS_ERR_MESSAGE_TRUNCATED);
        short_of_room.check_guards();
        fetch.receives(0, sent.size());
        received.check(1);
    }
    if (rank.is(0)) {
        sends[3].succeeds();
        sends[4].succeeds();
    }
}

// Neither what the user keeps nor a receiver that pauses may stop the flow for good.
CASE(am_kept_data_outgrows_the_budget, Options().set("UNEXPECTED_BUDGET", "1M"))
{
    constexpr size_t COUNT = 250;
    constexpr size_t SIZE = 7000;
    Mailbox mailbox(rank, ID);
    rank.barrier();
    // The barrier progresses, so the receiver must have left it before anything is sent.
    if (rank.lane.has(PAIR)) {
        rank.is(0) ? rank.await_signal() : rank.signal();
    }
    std::deque<Buffer> buffers;
    std::deque<Op> sends;
    for (size_t i = 0; rank.is(0) && i < COUNT; ++i) {
        sends.emplace_back().am_send(rank.peer(), ID, header_of(i), buffers.emplace_back(SIZE, i),
                                     EAGER);
    }
    if (rank.is(1)) {
        sleep_for(50ms);
        CHECK_EQ(mailbox.calls, 0);
        rank.progress_until([&] { return mailbox.calls == COUNT; });
        // The last is left for the worker's end to free.
        for (size_t i = 0; i < COUNT - 1; ++i) {
            CHECK(mailbox.check_next(SIZE, i).header == header_of(i));
        }
    }
    all_succeed(sends);
}

CASE(am_reply_endpoint_is_the_receivers_own, Options())
{
    Endpoint &second = rank.connect(rank.peer_address);
    Mailbox mailbox(rank, ID);
    rank.barrier();
    for (Endpoint *endpoint : {&second, &rank.peer()}) {
        ucp_ep_h reply_ep = reply_ep_for(rank, mailbox, endpoint);
        CHECK(!rank.is(1) || reply_ep == endpoint->handle);
    }
}

CASE(am_reply_endpoint_comes_before_the_receiver_makes_it, Options().on(PAIR))
{
    Mailbox mailbox(rank, ID);
    rank.barrier();
    Endpoint *sender = rank.is(0) ? &rank.connect(rank.peer_address) : nullptr;
    Endpoint early = {&rank, reply_ep_for(rank, mailbox, sender)};
    if (rank.is(0)) {
        CHECK(mailbox.check_next(500, 1).reply_ep == sender->handle);
    } else {
        CHECK(early.handle != nullptr && early.handle != rank.peer().handle);
        Op().am_send(early, ID, "", Buffer(500, 1), REPLY).succeeds();
        Endpoint &made = rank.connect(rank.peer_address);
        CHECK(made.handle == early.handle);
        Op().close(made).succeeds();
    }
    rank.barrier();

    // Even with its partner closed, a message can be answered.
    Endpoint late = {&rank, reply_ep_for(rank, mailbox, sender)};
    if (rank.is(0)) {
        mailbox.check_next(10, 2);
    } else {
        Op().am_send(late, ID, "", Buffer(10, 2)).succeeds();
    }
}

CASE(am_handler_answers_at_once, Options().on(PAIR))
{
    const uint64_t last = rank.repeats(400);
    uint64_t count = 0;
    const auto send = [&](ucp_ep_h endpoint) {
        ucp_request_param_t param{};
        param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = REPLY;
        ++count;
        CHECK(ucp_am_send_nbx(endpoint, ID, &count, sizeof(count), nullptr, 0, &param) == nullptr);
    };
    const Mailbox mailbox(rank, ID, [&](const Letter &letter) {
        ++count;
        CHECK(letter.header == std::string(reinterpret_cast<char *>(&count), sizeof(count)));
        if (count < last) {
            send(letter.reply_ep);
        }
        return UCS_OK;
    });
    rank.barrier();
    if (rank.is(0)) {
        send(rank.peer().handle);
    }
    rank.progress_until([&] { return count == last; });
}

CASE(am_without_a_handler_is_dropped_with_one_warning, Options().logs())
{
    Mailbox mailbox(rank, ID);
    rank.barrier();
    if (rank.is(0)) {
        const Buffer buffer(100, 1);
        Op().am_send(rank.peer(), ID + 1, "", buffer).succeeds();
        Op().am_send(rank.peer(), ID + 1, "", buffer, RNDV).fails(UCS_ERR_NO_ELEM);
        Op().am_send(rank.peer(), ID, "", buffer).succeeds();
    }
    if (rank.is(1)) {
        mailbox.check_next(100, 1);
        const std::string log = rank.take_log();
        check_contains(log, "id 4, which has no handler");
        CHECK_EQ(std::count(log.begin(), log.end(), '\n'), 1);
    }
}

CASE(am_data_has_the_alignment_asked_for, Options().on(BASELINE))
{
    Node aligned;
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    params.am_alignment = 512;
    CHECK_OK(ucp_worker_create(rank.context, &params, &aligned.worker));
    Mailbox mailbox(aligned, ID);
    Endpoint &endpoint = aligned.connect(aligned.address());
    for (const size_t size : {1 + 0 * KIB, 9 * KIB, 256 * KIB, LARGE}) {
        const Buffer buffer(size, size);
        Op().am_send(endpoint, ID, header_of(size % 77), buffer, EAGER).succeeds();
        CHECK_EQ(reinterpret_cast<uintptr_t>(mailbox.check_next(size, size).data) % 512, 0);
    }
}

CASE(am_handler_progresses_until_the_next_message, Options().on(PAIR))
{
    bool has_second = false;
    bool has_first = false;
    const Mailbox mailbox(rank, ID, [&](const Letter &letter) {
        if (letter.header == "first") {
            rank.progress_until([&] { return has_second; });
            has_first = true;
        }
        has_second = true;
        return UCS_OK;
    });
    rank.barrier();
    if (rank.is(0)) {
        rank.await_signal();
        Op().am_send(rank.peer(), ID, "first", {}).succeeds();
        Op().am_send(rank.peer(), ID, "second", {}).succeeds();
        Op().flush(rank.peer()).succeeds();
        rank.signal();
    } else {
        rank.signal();
        rank.await_signal();
        rank.progress_until([&] { return has_first; });
    }
}

CASE(am_close_delivers_eager_messages_to_an_idle_receiver, Options().on(PAIR))
{
    const size_t sizes[] = {40 * KIB, 8, MIB, 100};
    Mailbox mailbox(rank, ID);
    rank.barrier();
    rank.part();
    if (rank.is(1)) {
        rank.signal();
        rank.await_other_exit();
        for (const size_t size : sizes) {
            mailbox.check_next(size, size);
        }
        return;
    }

    rank.await_signal();
    std::deque<Buffer> buffers;
    std::deque<Op> sends;
    for (const size_t size : sizes) {
        sends.emplace_back().am_send(rank.peer(), ID, "", buffers.emplace_back(size, size), EAGER);
    }
    Op().close(rank.peer()).succeeds();
    for (const Op &send : sends) {
        CHECK(send.done());
    }
    all_succeed(sends);
}

// The first is too large to be fetched before its turn, so the error is known before it is lost.
CASE(am_precede_the_error_of_a_forced_close, Options().on(PAIR).set("UNEXPECTED_BUDGET", "1M"))
{
    Mailbox mailbox(rank, ID, [&](const Letter &) {
        CHECK_EQ(rank.peer().failures, 0);
        return UCS_INPROGRESS;
    });
    rank.barrier();
    if (rank.is(0)) {
        const Buffer large(LARGE);
        Op cancelled;
        rank.await_signal();
        cancelled.am_send(rank.peer(), ID, "", large, EAGER);
        Op().am_send(rank.peer(), ID, "", Buffer(50, 1), REPLY).succeeds();
        Op().close(rank.peer(), UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        cancelled.fails(UCS_ERR_CANCELED);
        return;
    }
    rank.signal();
    await_failure_without_progress(rank.peer());
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_EQ(mailbox.calls, 1);
    CHECK(mailbox.check_next(50, 1).reply_ep == rank.peer().handle);
    Op().close(rank.peer()).succeeds();
}
