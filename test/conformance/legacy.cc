// The older calls, which MPI libraries still import.
#include "harness/case.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace
{

constexpr ucp_tag_t TAG = 11;
constexpr ucp_datatype_t BYTES = ucp_dt_make_contig(1);

unsigned callbacks;
ucp_tag_recv_info_t latest_info;

void on_send(void *request, ucs_status_t status)
{
    check_user_thread();
    CHECK_OK(status);
    CHECK_EQ(static_cast<RequestArea *>(request)->magic, RequestArea::MAGIC);
    ++callbacks;
}

void on_recv(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    on_send(request, status);
    latest_info = *info;
}

// Waits for a call that had a callback, and returns how often that must have run.
unsigned complete(const Node &node, ucs_status_ptr_t result, Where where = Where())
{
    if (UCS_PTR_IS_PTR(result)) {
        node.progress_until([&] { return ucp_request_is_completed(result) != 0; }, where);
    }
    check_status(wait_for(node, result, where), UCS_OK, "the operation", where);
    return UCS_PTR_IS_PTR(result) ? 1 : 0;
}

void check_started(ucs_status_t status, Where where = Where())
{
    check(status == UCS_OK || status == UCS_INPROGRESS, "the call starts its operation", where);
}

} // namespace

CASE(legacy_tag_calls, Options())
{
    for (const size_t size : {size_t{0}, size_t{8}, LARGE}) {
        for (const bool by_handle : {false, true}) {
            const Buffer sent(size, size);
            const Buffer received(size);
            callbacks = 0;
            void *send = (by_handle ? ucp_tag_send_sync_nb : ucp_tag_send_nb)(
                rank.peer().handle, sent.bytes(), size, BYTES, TAG, on_send);
            CHECK_EQ(callbacks, 0);
            rank.await_message(TAG);

            // These return a request even though the message is there.
            ucp_tag_recv_info_t info{};
            void *recv =
                by_handle ? ucp_tag_msg_recv_nb(rank.worker, received.bytes(), size, BYTES,
                                                ucp_tag_probe_nb(rank.worker, TAG, EXACT, 1, &info),
                                                on_recv)
                          : ucp_tag_recv_nb(rank.worker, received.bytes(), size, BYTES, TAG, EXACT,
                                            on_recv);
            CHECK_EQ(complete(rank, recv), 1);
            const unsigned expected = 1 + complete(rank, send);
            CHECK_EQ(callbacks, expected);
            CHECK_EQ(latest_info.sender_tag, TAG);
            CHECK_EQ(latest_info.length, size);
            received.check(size);
            rank.barrier();
        }
    }
}

CASE(legacy_put_get_and_flush, Options())
{
    ucp_ep_h ep = rank.peer().handle;
    for (const Backing backing : BOTH_BACKINGS) {
        for (const size_t size : {size_t{8}, LARGE}) {
            note(std::to_string(size) + " bytes, " + name_of(backing));
            const Region region(rank, backing, size);
            const Remote remote = rank.share(region);
            const Buffer local(size);
            const auto check_target = [&](uint64_t seed) {
                rank.barrier();
                region.check(seed);
                local.fill(BLANK);
            };
            const auto check_local = [&](uint64_t seed) {
                local.check(seed);
                local.fill(seed + 1);
                rank.barrier();
            };

            local.fill(1);
            CHECK_OK(ucp_put(ep, local.bytes(), size, remote.address, remote.rkey));
            local.fill(BLANK);
            CHECK_OK(ucp_ep_flush(ep));
            check_target(1);
            CHECK_OK(ucp_get(ep, local.bytes(), size, remote.address, remote.rkey));
            check_local(1);

            check_started(ucp_put_nbi(ep, local.bytes(), size, remote.address, remote.rkey));
            CHECK_OK(ucp_worker_flush(rank.worker));
            check_target(2);
            check_started(ucp_get_nbi(ep, local.bytes(), size, remote.address, remote.rkey));
            CHECK_OK(ucp_ep_flush(ep));
            check_local(2);

            callbacks = 0;
            unsigned expected = complete(
                rank, ucp_put_nb(ep, local.bytes(), size, remote.address, remote.rkey, on_send));
            expected += complete(rank, ucp_ep_flush_nb(ep, 0, on_send));
            check_target(3);
            expected += complete(
                rank, ucp_get_nb(ep, local.bytes(), size, remote.address, remote.rkey, on_send));
            expected += complete(rank, ucp_worker_flush_nb(rank.worker, 0, on_send));
            check_local(3);
            CHECK_EQ(callbacks, expected);
        }
    }
}

template <typename Word> static void check_legacy_atomics(Rank &rank, Backing backing)
{
    const Region region(rank, backing, 8);
    region.store<Word>(0, 0x10);
    const Remote remote = rank.share(region);
    ucp_ep_h ep = rank.peer().handle;
    const auto post = [&](ucp_atomic_post_op_t opcode, uint64_t value) {
        CHECK_OK(ucp_atomic_post(ep, opcode, value, sizeof(Word), remote.address, remote.rkey));
        CHECK_OK(ucp_worker_fence(rank.worker));
    };
    const auto fetch = [&](ucp_atomic_fetch_op_t opcode, uint64_t value, Word result = 0) {
        complete(rank, ucp_atomic_fetch_nb(ep, opcode, value, &result, sizeof(Word), remote.address,
                                           remote.rkey, on_send));
        return result;
    };
    post(UCP_ATOMIC_POST_OP_ADD, 0x13);
    post(UCP_ATOMIC_POST_OP_OR, 0x41);
    post(UCP_ATOMIC_POST_OP_AND, 0x76);
    post(UCP_ATOMIC_POST_OP_XOR, 0x0f);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FADD, 0x01), 0x6d);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FOR, 0x83), 0x6e);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FAND, 0x3c), 0xef);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_FXOR, 0x05), 0x2c);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_SWAP, 0x77), 0x29);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x76, 0x01), 0x77);
    CHECK_EQ(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x77, 0x02), 0x77);
    rank.barrier();
    CHECK_EQ(region.load<Word>(0), 0x02);
}

CASE(legacy_atomics, Options())
{
    for (const Backing backing : BOTH_BACKINGS) {
        check_legacy_atomics<uint32_t>(rank, backing);
        check_legacy_atomics<uint64_t>(rank, backing);
    }
}

CASE(legacy_close_calls, Options())
{
    const auto used_endpoint = [&](ucp_tag_t tag) {
        Endpoint &endpoint = rank.connect(rank.peer_address, Errors::UNHANDLED);
        send_checked(endpoint, 100, tag);
        ucp_ep_h handle = endpoint.handle;
        endpoint.handle = nullptr;
        return handle;
    };
    ucp_ep_destroy(used_endpoint(0));
    CHECK_OK(wait_for(rank, ucp_disconnect_nb(used_endpoint(1))));
    CHECK_OK(wait_for(rank, ucp_ep_close_nb(used_endpoint(2), UCP_EP_CLOSE_MODE_FLUSH)));
    ucp_ep_h forced = used_endpoint(3);
    for (ucp_tag_t tag = 0; tag < 4; ++tag) {
        recv_checked(rank, 100, tag);
    }
    rank.barrier();
    CHECK_OK(wait_for(rank, ucp_ep_close_nb(forced, UCP_EP_CLOSE_MODE_FORCE)));
}

CASE(legacy_worker_address, Options().from(Start::CLOSED))
{
    rank.open();
    ucp_address_t *address = nullptr;
    size_t length = 0;
    CHECK_OK(ucp_worker_get_address(rank.worker, &address, &length));
    rank.connect(rank.exchange(std::string(reinterpret_cast<const char *>(address), length)));
    ucp_worker_release_address(rank.worker, address);
    rank.check_traffic();
}
