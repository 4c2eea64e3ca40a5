// Requests and callbacks, as MPI libraries use them.
#include "harness/case.h"

#include <cstring>
#include <map>

namespace
{

constexpr ucp_tag_t TAG = 3;

// Memory for a request of the caller's own, full of junk. The library gets its end.
class OwnRequest
{
  public:
    explicit OwnRequest(const Node &node) : memory_(size_of_request(node), '\x5a')
    {
    }
    void *handle()
    {
        return memory_.data() + memory_.size();
    }
    ucp_request_param_t param()
    {
        ucp_request_param_t param{};
        param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST;
        param.request = handle();
        return param;
    }
    ucs_status_t wait(const Node &node, ucs_status_ptr_t result, Where where = Where())
    {
        if (!UCS_PTR_IS_PTR(result)) {
            return UCS_PTR_STATUS(result);
        }
        CHECK(result == handle());
        node.progress_until([&] { return ucp_request_check_status(result) != UCS_INPROGRESS; },
                            where);
        return ucp_request_check_status(result);
    }
    // As a stack frame does, it vanishes at completion.
    ~OwnRequest()
    {
        explicit_bzero(memory_.data(), memory_.size());
    }

  private:
    static size_t size_of_request(const Node &node)
    {
        ucp_context_attr_t attr{};
        attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
        CHECK_OK(ucp_context_query(node.context, &attr));
        return attr.request_size;
    }

    std::vector<char> memory_;
};

ucp_request_param_t counting_recv(unsigned *count)
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = count;
    param.cb.recv = [](void *, ucs_status_t status, const ucp_tag_recv_info_t *, void *counter) {
        CHECK_OK(status);
        ++*static_cast<unsigned *>(counter);
    };
    return param;
}

ucp_request_param_t counting_send(unsigned *count)
{
    ucp_request_param_t param = counting_recv(count);
    param.cb.send = [](void *, ucs_status_t status, void *counter) {
        CHECK_OK(status);
        ++*static_cast<unsigned *>(counter);
    };
    return param;
}

// Gives up a pending receive and a pending send with `drop`, and returns how many callbacks ran.
unsigned callbacks_after(Rank &rank, void (*drop)(void *), size_t size)
{
    unsigned count = 0;
    const ucp_request_param_t recv_param = counting_recv(&count);
    const ucp_request_param_t send_param = counting_send(&count);
    const Buffer sent(size, TAG);
    const Buffer received(size);

    void *recv = ucp_tag_recv_nbx(rank.worker, received.bytes(), size, TAG, EXACT, &recv_param);
    void *send =
        ucp_tag_send_sync_nbx(rank.peer().handle, sent.bytes(), size, TAG + 1, &send_param);
    CHECK(UCS_PTR_IS_PTR(recv) && UCS_PTR_IS_PTR(send));
    drop(recv);
    drop(send);
    rank.barrier();

    // Both operations go on. Traffic that starts after their ends shows that they are over.
    Op().send_sync(rank.peer(), sent, TAG).succeeds();
    const Buffer other(size);
    Op().recv(rank, other, TAG + 1).receives(TAG + 1, size);
    other.check(TAG);
    rank.barrier();
    rank.check_traffic();
    rank.barrier();
    received.check(TAG);
    return count;
}

// Each callback frees its request and starts the next operation.
struct Chain {
    static constexpr uint64_t LENGTH = 200;
    Rank &rank;
    uint64_t sent = 0;
    uint64_t received = 0;
    uint64_t incoming = 0;

    ucp_request_param_t param()
    {
        ucp_request_param_t param{};
        param.op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        param.user_data = this;
        return param;
    }
    void send_next()
    {
        ucp_request_param_t send = param();
        send.cb.send = [](void *request, ucs_status_t status, void *arg) {
            auto *chain = static_cast<Chain *>(arg);
            CHECK_OK(status);
            ucp_request_free(request);
            if (++chain->sent < LENGTH) {
                chain->send_next();
            }
        };
        CHECK(
            UCS_PTR_IS_PTR(ucp_tag_send_nbx(rank.peer().handle, &sent, sizeof(sent), TAG, &send)));
    }
    void recv_next()
    {
        ucp_request_param_t recv = param();
        recv.cb.recv = [](void *request, ucs_status_t status, const ucp_tag_recv_info_t *,
                          void *arg) {
            auto *chain = static_cast<Chain *>(arg);
            CHECK_OK(status);
            CHECK_EQ(chain->incoming, chain->received);
            ucp_request_release(request);
            if (++chain->received < LENGTH) {
                chain->recv_next();
            }
        };
        CHECK(UCS_PTR_IS_PTR(
            ucp_tag_recv_nbx(rank.worker, &incoming, sizeof(incoming), TAG, EXACT, &recv)));
    }
};

} // namespace

CASE(request_receive_completes_inside_the_call, Options())
{
    send_checked(rank.peer(), 8, TAG);
    rank.await_message(TAG);
    const Buffer received(8);
    Op recv;
    CHECK(!recv.recv(rank, received, TAG).has_request());
    recv.receives(TAG, 8);
    received.check(TAG);
}

CASE(request_no_immediate_completion, Options())
{
    const Region region(rank, Backing::ALLOCATED, 64);
    const Remote remote = rank.share(region);
    const Buffer sent(8, TAG);
    const Buffer received(8);
    uint64_t operand = 1;
    uint64_t reply = 0;

    std::deque<Op> ops;
    const auto next = [&]() -> Op & { return ops.emplace_back(UCP_OP_ATTR_FLAG_NO_IMM_CMPL); };
    CHECK(next().send(rank.peer(), sent, TAG).has_request());
    CHECK(next().put(remote, 0, sent).has_request());
    CHECK(next().get(remote, 8, received).has_request());
    CHECK(next().atomic(remote, 16, UCP_ATOMIC_OP_ADD, Data::of(operand), &reply).has_request());
    CHECK(next().flush(rank.peer()).has_request());
    CHECK(next().flush(rank).has_request());
    all_succeed(ops);

    rank.await_message(TAG);
    CHECK(next().recv(rank, received, TAG).has_request());
    ops.back().receives(TAG, 8);
    received.check(TAG);
    rank.barrier();
}

CASE(request_forced_immediate_completion, Options().set("RNDV_THRESH", "64K"))
{
    constexpr uint32_t FORCE = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    const Buffer large(LARGE);
    const Buffer small(8, TAG);
    Op(FORCE).send(rank.peer(), large, TAG + 1).is_refused(UCS_ERR_NO_RESOURCE);
    Op(FORCE).send_sync(rank.peer(), small, TAG + 1).is_refused(UCS_ERR_NO_RESOURCE);
    Op(FORCE).recv(rank, large, TAG).is_refused(UCS_ERR_NO_RESOURCE);
    rank.barrier();

    // Only host memory is promised to leave at once.
    if (!rank.lane.has(HOST_MEMORY)) {
        Op(FORCE).send(rank.peer(), small, TAG + 1).is_refused(UCS_ERR_NO_RESOURCE);
    }
    Op send(rank.lane.has(HOST_MEMORY) ? FORCE : 0);
    CHECK(!send.send(rank.peer(), small, TAG).has_request());
    send.succeeds();

    // What was refused left no trace.
    rank.await_message(TAG);
    CHECK(!rank.has_message(TAG + 1));
    const Buffer received(8);
    Op(FORCE).recv(rank, received, TAG).receives(TAG, 8);
    received.check(TAG);
}

CASE(request_allocated_by_the_caller, Options())
{
    for (const size_t size : rank.sizes()) {
        for (const bool expected : {true, false}) {
            note(std::to_string(size) + (expected ? " bytes, expected" : " bytes, unexpected"));
            const Buffer sent(size, size);
            const Buffer received(size);
            OwnRequest send(rank);
            OwnRequest recv(rank);
            const ucp_request_param_t send_param = send.param();
            const ucp_request_param_t recv_param = recv.param();
            // Open MPI ignores this result, and polls the request whatever happened.
            const auto post = [&] {
                ucp_tag_recv_nbx(rank.worker, received.bytes(), size, TAG, EXACT, &recv_param);
            };

            if (expected) {
                post();
            }
            rank.barrier();
            void *sending =
                ucp_tag_send_nbx(rank.peer().handle, sent.bytes(), size, TAG, &send_param);
            if (!expected) {
                rank.await_message(TAG);
                post();
            }
            ucp_tag_recv_info_t info{};
            rank.progress_until(
                [&] { return ucp_request_test(recv.handle(), &info) != UCS_INPROGRESS; });
            CHECK_OK(ucp_request_test(recv.handle(), &info));
            CHECK_EQ(info.sender_tag, TAG);
            CHECK_EQ(info.length, size);
            received.check(size);
            CHECK_OK(send.wait(rank, sending));
        }
    }
}

CASE(request_of_the_caller_vanishes_at_completion, Options())
{
    constexpr unsigned COUNT = 300;
    for (unsigned i = 0; i < COUNT; ++i) {
        const Buffer sent(2 * KIB, i);
        OwnRequest send(rank);
        const ucp_request_param_t param = send.param();
        CHECK_OK(send.wait(
            rank, ucp_tag_send_nbx(rank.peer().handle, sent.bytes(), sent.size(), i, &param)));
    }
    for (unsigned i = 0; i < COUNT; ++i) {
        recv_checked(rank, 2 * KIB, i);
    }
}

CASE(request_of_the_caller_in_legacy_calls, Options())
{
    const ucp_datatype_t bytes = ucp_dt_make_contig(1);
    for (const size_t size : {size_t{8}, LARGE}) {
        const Buffer sent(size, size);
        const Buffer received(size);
        OwnRequest send(rank);
        OwnRequest recv(rank);
        const ucs_status_t sending =
            ucp_tag_send_nbr(rank.peer().handle, sent.bytes(), size, bytes, TAG, send.handle());
        rank.await_message(TAG);
        CHECK_OK(ucp_tag_recv_nbr(rank.worker, received.bytes(), size, bytes, TAG, EXACT,
                                  recv.handle()));
        CHECK_OK(recv.wait(rank, recv.handle()));
        ucp_tag_recv_info_t info{};
        CHECK_OK(ucp_tag_recv_request_test(recv.handle(), &info));
        CHECK_EQ(info.length, size);
        received.check(size);
        CHECK_OK(sending == UCS_INPROGRESS ? send.wait(rank, send.handle()) : sending);
    }
}

CASE(request_init_runs_when_the_pool_grows, Options())
{
    std::map<void *, uint64_t> uses;
    const auto use_some = [&] {
        std::deque<Op> ops(50);
        for (Op &op : ops) {
            auto *area = static_cast<RequestArea *>(op.recv(rank, Data(), TAG).request());
            CHECK_EQ(area->uses++, uses[area]++);
        }
        for (Op &op : ops) {
            op.cancel();
            op.fails(UCS_ERR_CANCELED);
        }
    };
    use_some();
    const unsigned initialised = requests_initialised;
    CHECK(initialised >= 50);
    for (int round = 0; round < 200; ++round) {
        use_some();
    }
    CHECK_EQ(requests_initialised, initialised);

    rank.finish();
    CHECK_EQ(requests_cleaned_up, requests_initialised);
}

CASE(request_free_drops_the_callback, Options())
{
    CHECK_EQ(callbacks_after(rank, ucp_request_free, 8), 0);
    CHECK_EQ(callbacks_after(rank, ucp_request_free, LARGE), 0);
}

CASE(request_release_keeps_the_callback, Options())
{
    CHECK_EQ(callbacks_after(rank, ucp_request_release, 8), 2);
    CHECK_EQ(callbacks_after(rank, ucp_request_release, LARGE), 2);
}

CASE(request_callbacks_free_and_start_operations, Options())
{
    for (const ucs_thread_mode_t mode : {UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_MULTI}) {
        rank.finish();
        rank.endpoints.clear();
        rank.meet(mode);
        Chain chain{rank};
        chain.send_next();
        // Some receives then complete inside their call, and the rest later.
        rank.await_message(TAG);
        chain.recv_next();
        rank.progress_until(
            [&] { return chain.sent == Chain::LENGTH && chain.received == Chain::LENGTH; });
    }
}

CASE(request_callbacks_that_flush_do_not_nest, Options().on(PAIR))
{
    constexpr unsigned COUNT = 4;
    struct Tally {
        Rank &rank;
        unsigned begun = 0;
        unsigned ended = 0;
    } tally{rank};
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &tally;
    param.cb.recv = [](void *request, ucs_status_t, const ucp_tag_recv_info_t *, void *arg) {
        Tally &own = *static_cast<Tally *>(arg);
        CHECK_EQ(own.begun++, own.ended);
        CHECK_OK(ucp_ep_flush(own.rank.peer().handle));
        ++own.ended;
        ucp_request_free(request);
    };
    Op().flush(rank.peer()).succeeds();
    for (unsigned i = 0; i < COUNT; ++i) {
        ucp_request_cancel(rank.worker,
                           ucp_tag_recv_nbx(rank.worker, nullptr, 0, TAG, EXACT, &param));
    }
    rank.progress_until([&] { return tally.ended == COUNT; });
}

CASE(request_does_not_change_while_the_user_sleeps, Options().on(PAIR))
{
    for (const size_t size : {size_t{8}, LARGE}) {
        const Buffer buffer(size, rank.is(0) ? TAG : BLANK);
        Op op;
        if (rank.is(1)) {
            op.recv(rank, buffer, TAG);
            rank.signal();
            rank.await_signal();
            CHECK(!op.done());
            op.receives(TAG, size);
            buffer.check(TAG);
        } else {
            rank.await_signal();
            op.send(rank.peer(), buffer, TAG);
            rank.progress_for(30ms);
            rank.signal();
            op.succeeds();
        }
        rank.barrier();
    }
}

CASE(request_query_describes_an_operation, Options().logs())
{
    const Buffer buffer(1234);
    char text[200];
    ucp_request_attr_t attr{};
    attr.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE |
                      UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE;
    attr.debug_string = text;
    attr.debug_string_size = sizeof(text);
    attr.mem_type = UCS_MEMORY_TYPE_UNKNOWN;

    Op send;
    CHECK_OK(ucp_request_query(send.send_sync(rank.peer(), buffer, 1).request(), &attr));
    CHECK(attr.status == UCS_INPROGRESS && attr.mem_type == memory_in_use().type);
    check_contains(text, "send of 1234 bytes with peer");
    check_contains(text, std::string(" on ") + rank.lane.active + "/");
    rank.barrier();

    const Buffer received(buffer.size());
    Op().recv(rank, received, 1).succeeds();
    rank.progress_until([&] { return send.done(); });
    attr.debug_string_size = 9;
    CHECK_OK(ucp_request_query(send.request(), &attr));
    CHECK(attr.status == UCS_OK && text == std::string("finished"));

    attr.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING;
    CHECK_STATUS(ucp_request_query(send.request(), &attr), UCS_ERR_INVALID_PARAM);
    CHECK(ucp_request_alloc(rank.worker) == nullptr);
}
