// Ending operations, endpoints and regions while the device is working on them.
#include "scenario.h"

#include <sys/mman.h>

namespace
{

// Several times what a send queue holds at once, so that most of it is still to be posted.
constexpr size_t LONG_TRANSFER = 24 * MIB;

// Returns once the device has been given a part of the operation that `start` begins.
template <typename Start> void start_transfer(Rank &rank, Start start)
{
    const uint64_t before = rdma_bytes();
    start();
    rank.progress_until([&] { return rdma_bytes() > before; });
}

// Each rank in turn, with a put and with a get, while other traffic is under way in both
// directions.
void check_stale_keys(Rank &rank)
{
    const Buffer sent(MIB, TAG);
    const Region sound(rank, Backing::REGISTERED, MIB);
    const Remote sound_remote = rank.share(sound);
    for (int round = 0; round < 4; ++round) {
        note("round " + std::to_string(round));
        const Buffer memory(MIB);
        Region region(rank, memory.bytes(), memory.size(), 0);
        const Remote remote = rank.share(region);
        Op().put(remote, 0, sent).succeeds();
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
        region.unmap();
        memory.fill(BLANK);
        rank.barrier();

        const Buffer other(MIB, round);
        const Buffer received(MIB);
        const Buffer fetched(MIB);
        std::deque<Op> ops;
        Op refused;
        ops.emplace_back().recv(rank, received, TAG);
        ops.emplace_back().send(rank.peer(), other, TAG);
        if (rank.is(round % 2)) {
            round < 2 ? refused.put(remote, 0, sent) : refused.get(remote, 0, fetched);
        }
        ops.emplace_back().put(sound_remote, 0, other);
        if (rank.is(round % 2)) {
            CHECK_STATUS(refused.wait(), round < 2 ? UCS_OK : UCS_ERR_INVALID_ADDR);
        }
        all_succeed(ops);
        CHECK_STATUS(Op().flush(rank.peer()).wait(),
                     rank.is(round % 2) && round < 2 ? UCS_ERR_INVALID_ADDR : UCS_OK);
        rank.barrier();

        received.check(round);
        sound.check(round);
        memory.check(BLANK);
        fetched.check(BLANK);
        rank.peer().check_lane(rank.lane);
        if (rank.is(round % 2)) {
            check_contains(rank.take_log(), "refused its remote key");
        }
        check_silent(rank);
        rank.barrier();
    }
}

} // namespace

CASE(forced_close_waits_until_the_device_has_let_go, Options().on(RC))
{
    const Region region(rank, Backing::REGISTERED, LONG_TRANSFER);
    fill_pattern(region.bytes, region.size, TAG);
    const std::string description = rank.exchange(region.describe());
    if (rank.is(0)) {
        Endpoint &second = rank.connect(rank.peer_address);
        const Remote remote(second, description);
        const Buffer fetched(region.size);
        Op get;
        start_transfer(rank, [&] { get.get(remote, 0, fetched); });
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        CHECK(get.done());
        get.fails(UCS_ERR_CANCELED);

        fetched.fill(BLANK);
        rank.progress_for(300ms);
        fetched.check(BLANK);
    }
    rank.barrier();
    rank.check_traffic();
}

CASE(target_may_unmap_once_it_hears_of_a_forced_close, Options().on(RC))
{
    Region region(rank, Backing::REGISTERED, LONG_TRANSFER);
    const std::string description = rank.exchange(region.describe());
    Endpoint &second = rank.connect(rank.peer_address);
    if (rank.is(0)) {
        const Remote remote(second, description);
        const Buffer sent(region.size, TAG);
        Op put;
        start_transfer(rank, [&] { put.put(remote, 0, sent); });
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        put.fails(UCS_ERR_CANCELED);
    } else {
        rank.progress_until([&] { return second.failures > 0; });
        region.unmap();
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    rank.barrier();
    rank.check_traffic();
}

CASE(offer_that_was_taken_back_is_not_delivered, Options().on(RC))
{
    if (rank.is(0)) {
        void *bytes =
            mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(bytes != MAP_FAILED);
        Endpoint &second = rank.connect(rank.peer_address);
        Op send;
        send.send(second, {bytes, MIB}, TAG);
        rank.barrier();
        Op().close(second, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        send.fails(UCS_ERR_CANCELED);
        CHECK(munmap(bytes, MIB) == 0);
        rank.barrier();
    } else {
        const Buffer received(MIB);
        rank.await_message(TAG);
        rank.barrier();
        rank.barrier();
        Op().recv(rank, received, TAG).fails(UCS_ERR_CONNECTION_RESET);
        CHECK(observe().read_bytes >= MIB);
    }
    rank.barrier();
    rank.check_traffic();
}

CASE(unused_key_of_an_unmapped_region_is_refused_harmlessly, Options().on(RC).logs())
{
    Region region(rank, Backing::REGISTERED, MIB);
    const Remote remote = rank.share(region);
    region.unmap();
    rank.barrier();
    const Buffer fetched(MIB);
    Op().get(remote, 0, fetched).fails(UCS_ERR_INVALID_ADDR);
    fetched.check(BLANK);
    rank.check_traffic();
}

CASE(used_key_of_an_unmapped_region_is_refused_harmlessly, Options().on(RC).logs())
{
    check_stale_keys(rank);
}

// The refusal of the small put is lost, and so is the news that the large one has broken the
// connection. Only the target knows, and the refusal comes again on the connection that it dials.
CASE(flush_reports_a_refusal_that_the_break_held_up, Options().on(RC).logs())
{
    const Buffer sent(MIB, TAG);
    Region region(rank, Backing::REGISTERED, MIB);
    const std::string description = rank.exchange(region.describe());
    Endpoint &second = rank.connect(rank.peer_address);
    const Remote small(rank.peer(), description);
    const Remote large(second, description);
    Op().put(large, 0, sent).succeeds();
    Op().flush(second).succeeds();
    rank.barrier();
    region.unmap();
    rank.barrier();
    if (rank.is(0)) {
        Op flush;
        Op put;
        drop_arriving();
        Op().put(small, 0, {sent.bytes(), 8}).succeeds();
        flush.flush(rank.peer());
        put.put(large, 0, sent);
        rank.progress_for(50ms);
        change_network("nft flush ruleset");
        flush.fails(UCS_ERR_INVALID_ADDR);
        put.succeeds();
        Op().flush(second).fails(UCS_ERR_INVALID_ADDR);
    }
    rank.barrier();
}

CASE(stale_keys_on_infiniband_with_only_ud_to_set_up,
     scenario().set("NET_DEVICES", "rxe0:1").logs())
{
    imitate("mlx5_ib");
    dial_and_check(rank, "rc");
    check_stale_keys(rank);
}

CASE(stale_keys_on_iwarp, scenario().logs())
{
    imitate("iwarp");
    dial_and_check(rank, "rc_nosrq");
    check_stale_keys(rank);
}

CASE(stale_keys_on_roce_through_rdma_cm, scenario().set("NET_DEVICES", "rxe0:1").logs())
{
    imitate("", "no_ud");
    dial_and_check(rank, "rc");
    CHECK(observe().cm_connects + observe().cm_accepts > 0);
    check_stale_keys(rank);
}

CASE(stale_key_at_a_target_that_never_learnt_our_address, scenario(RC).logs())
{
    rank.open();
    const std::string address = rank.exchange(rank.address());
    Region region(rank, Backing::REGISTERED, MIB);
    const std::string description = rank.exchange(region.describe());
    const Buffer fetched(MIB);
    std::optional<Remote> remote;
    rank.part();
    if (rank.is(0)) {
        remote.emplace(rank.connect(address), description);
        Op().get(*remote, 0, fetched).succeeds();
    }
    rank.barrier();
    region.unmap();
    rank.barrier();
    if (rank.is(0)) {
        Op().get(*remote, 0, fetched).fails(UCS_ERR_INVALID_ADDR);
        send_checked(rank.peer(), LARGE, TAG);
        rank.peer().check_lane(rank.lane);
    } else {
        recv_checked(rank, LARGE, TAG);
    }
    rank.barrier();
}
