// Transfers that lose their peer, endpoint, region or link on the way. The double aborts if a
// buffer is freed under a copy, so each case frees its own as soon as it may.
#include "cases.h"

#include "harness/links.h"
#include "harness/process.h"
#include "harness/traffic.h"

#include <csignal>
#include <unistd.h>

namespace
{

// So many pieces that a real GPU is still at work on them.
size_t long_size(const Rank &rank)
{
    return (rank.lane.has(DOUBLE) ? 6 : 96) * MIB;
}

void hold_copies(const Rank &rank, bool hold)
{
    if (rank.lane.has(DOUBLE)) {
        DRIVER(cuda_double_hold_copies)(hold);
    }
}

// With the double, until a copy is stuck. A real one cannot be held, so that is left to chance.
void await_copy(const Rank &rank)
{
    if (rank.lane.has(DOUBLE)) {
        rank.progress_until([] { return driver_counts().copies_waiting > 0; });
    } else {
        rank.progress_for(300us);
    }
}

void check_no_copy_is_left(const Rank &rank, Where where = Where())
{
    check(!rank.lane.has(DOUBLE) || driver_counts().copies_waiting == 0, "no copy is left", where);
}

// Rank 0 sends or receives, and rank 1 does the other until it is killed.
void check_killed_peer(Rank &rank, bool survivor_sends)
{
    const auto victim = other_pid(rank);
    const bool sends = rank.is(0) == survivor_sends;
    const Buffer buffer(long_size(rank), sends ? TAG : BLANK);
    Op op;
    if (sends) {
        op.send(rank.peer(), buffer, TAG);
    } else {
        hold_copies(rank, true);
        rank.await_message(TAG);
        op.recv(rank, buffer, TAG);
        await_copy(rank);
        CHECK(kill(rank.is(0) ? victim : getpid(), SIGKILL) == 0);
    }
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK(rank.is(0));
    hold_copies(rank, false);
    // A real GPU may have been quick enough.
    if (op.wait() == UCS_OK) {
        CHECK(!rank.lane.has(DOUBLE));
        buffer.check(TAG);
    }
    check_no_copy_is_left(rank);
    buffer.check_guards();
    rank.part();

    // The worker and the GPU still work.
    Op send;
    send.send(rank.connect(rank.address()), buffer, TAG + 1);
    Op().recv(rank, Buffer(buffer.size()), TAG + 1).receives(TAG + 1, buffer.size());
    send.succeeds();
}

void check_forced_close(Rank &rank, int closer)
{
    const Buffer buffer(long_size(rank), rank.is(0) ? TAG : BLANK);
    Op op;
    if (rank.is(0)) {
        op.send(rank.peer(), buffer, TAG);
        rank.progress_until([&] { return rank.take_signal(); });
    } else {
        hold_copies(rank, true);
        rank.await_message(TAG);
        op.recv(rank, buffer, TAG);
        await_copy(rank);
        rank.signal();
    }
    if (rank.is(closer)) {
        Op().close(rank.peer(), UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    // The source is its owner's again, so what was not yet copied must not count as received.
    if (rank.is(0) && op.wait() != UCS_OK) {
        buffer.fill(BLANK);
    }
    rank.barrier();
    hold_copies(rank, false);
    if (rank.is(1) && op.wait() == UCS_OK) {
        buffer.check(TAG);
    }
    buffer.check_guards();
    rank.barrier();
    check_no_copy_is_left(rank);
    rank.part();
}

Options interrupted()
{
    return on_gpu(DEVICE_MEMORY | PAIR).logs();
}

} // namespace

CASE(sender_is_killed_in_mid_transfer, interrupted().with_victim())
{
    check_killed_peer(rank, false);
}

CASE(receiver_is_killed_in_mid_transfer, interrupted().with_victim())
{
    check_killed_peer(rank, true);
}

CASE(sender_closes_by_force_in_mid_transfer, interrupted())
{
    check_forced_close(rank, 0);
}

CASE(receiver_closes_by_force_in_mid_transfer, interrupted())
{
    check_forced_close(rank, 1);
}

CASE(region_is_unmapped_under_a_put, interrupted())
{
    const Buffer buffer(long_size(rank), rank.is(0) ? TAG : BLANK);
    Region region(rank, buffer.bytes(), buffer.size(), 0);
    hold_copies(rank, rank.is(1));
    const Remote remote = rank.share(region);
    if (rank.is(0)) {
        rank.exchange(Op().put(remote, 0, buffer).wait() == UCS_OK &&
                      Op().flush(rank.peer()).wait() == UCS_OK);
    } else {
        await_copy(rank);
        region.unmap();
        check_no_copy_is_left(rank);
        hold_copies(rank, false);
        std::vector<char> landed(buffer.size());
        memory_in_use().copy(landed.data(), buffer.bytes(), buffer.size());
        buffer.fill(BLANK);
        if (rank.exchange(0) != 0) {
            check_pattern(landed.data(), landed.size(), TAG);
        }
    }
    rank.barrier();
    buffer.check(rank.is(0) ? TAG : BLANK);
    rank.part();
}

CASE(region_is_unmapped_under_a_get, interrupted())
{
    const Buffer buffer(long_size(rank), rank.is(0) ? TAG : BLANK);
    Region region(rank, buffer.bytes(), buffer.size(), 0);
    const Remote remote = rank.share(region);
    Op get;
    if (rank.is(1)) {
        hold_copies(rank, true);
        get.get(remote, 0, buffer);
        await_copy(rank);
    }
    rank.barrier();
    if (rank.is(0)) {
        region.unmap();
    }
    // What the owner writes now must not pass for the region's bytes. But an unmapping cannot stop
    // an IPC copy that the peer has started.
    if (rank.is(0) && !rank.lane.has(GPU_IPC)) {
        buffer.fill(BLANK);
    }
    rank.barrier();
    hold_copies(rank, false);
    if (rank.is(1) && get.wait() == UCS_OK) {
        buffer.check(TAG);
    }
    buffer.check_guards();
    rank.barrier();
    check_no_copy_is_left(rank);
    rank.part();
}

CASE(worker_is_destroyed_in_mid_transfer, interrupted().on(DOUBLE))
{
    const Buffer buffer(long_size(rank), TAG);
    const ucp_request_param_t plain{};
    hold_copies(rank, rank.is(1));
    if (rank.is(0)) {
        CHECK(UCS_STATUS_IS_ERR(Op().send(rank.peer(), buffer, TAG).wait()));
    } else {
        ucp_request_free(
            ucp_tag_recv_nbx(rank.worker, buffer.bytes(), buffer.size(), TAG, EXACT, &plain));
        await_copy(rank);
    }
    rank.destroy();
    check_no_copy_is_left(rank);
    CHECK_EQ(driver_counts().imports_open, 0);
}

// Within a process, no mapping keeps the source of a copy in being.
CASE(sender_closes_by_force_under_a_copy_in_its_process,
     on_gpu(DEVICE_MEMORY | GPU_IPC | DOUBLE).logs())
{
    Sibling sibling(rank);
    Endpoint &endpoint = rank.connect(sibling.address());
    const Buffer target(MIB, BLANK);
    Op receive;
    {
        const Buffer source(MIB, TAG);
        Op send;
        hold_copies(rank, true);
        send.send(endpoint, source, TAG);
        receive.recv(sibling, target, TAG);
        await_copy(rank);
        Op().close(endpoint, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        CHECK_STATUS(send.wait(), UCS_ERR_CANCELED);
        check_no_copy_is_left(rank);
    }
    hold_copies(rank, false);
    CHECK(UCS_STATUS_IS_ERR(receive.wait()));
}

CASE(region_is_unmapped_under_a_get_by_another_gpu_in_its_process,
     on_gpu(PLAIN_MEMORY | GPU_IPC | DOUBLE))
{
    Sibling sibling(rank);
    const Buffer source(MIB, TAG);
    Region region(rank, source.bytes(), source.size(), 0);
    const Remote remote(sibling.connect(rank.address()), region.describe());
    start_gpu(1);
    const Buffer target(MIB, BLANK);
    Op get;
    hold_copies(rank, true);
    get.get(remote, 0, target);
    await_copy(rank);
    region.unmap();
    check_no_copy_is_left(rank);
    hold_copies(rank, false);
    get.succeeds();
    target.check(TAG);
}

CASE(failover_keeps_gpu_traffic_whole, without_driver(DOUBLE).set("TLS", "tcp").logs())
{
    Links links(rank, 2, Ranking::FIRST_IS_BEST);
    start_with(plain_memory);
    rank.lane.active = "tcp";
    rank.meet();
    Traffic traffic(rank, rank.peer(), {MIB + 5});
    for (const Cut cut : {Cut::SILENT, Cut::DOWN}) {
        traffic.await_lane("tcp", links.subnet(0));
        traffic.barrier();
        const uint64_t before = gpu_paths(rank.peer())["staging"].bytes;
        if (rank.is(0)) {
            links.cut(0, cut);
        }
        traffic.await_lane("tcp", links.subnet(1));
        traffic.run_rounds(8);
        CHECK(gpu_paths(rank.peer())["staging"].bytes > before);
        traffic.barrier();
        if (rank.is(0)) {
            links.restore(0);
        }
    }
    traffic.finish();
}
