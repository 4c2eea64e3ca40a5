// RMA that oversteps its key, or outlives its region.
#include "harness/case.h"

namespace
{

constexpr size_t REGION_SIZE = 10000;

void check_refused(const Remote &remote, size_t offset, size_t length, const Buffer &local)
{
    note(std::to_string(length) + " bytes at " + std::to_string(static_cast<ssize_t>(offset)));
    Op().put(remote, offset, {local.bytes(), length}).is_refused(UCS_ERR_INVALID_ADDR);
    Op().get(remote, offset, {local.bytes(), length}).is_refused(UCS_ERR_INVALID_ADDR);
}

template <typename Word> void check_atomic_refused(const Remote &remote, size_t offset)
{
    note("an atomic at " + std::to_string(static_cast<ssize_t>(offset)));
    Word word = 1;
    Op().atomic(remote, offset, UCP_ATOMIC_OP_ADD, Data::of(word)).is_refused(UCS_ERR_INVALID_ADDR);
    Op().atomic(remote, offset, UCP_ATOMIC_OP_SWAP, Data::of(word), &word)
        .is_refused(UCS_ERR_INVALID_ADDR);
    CHECK_EQ(word, 1);
}

// The put may complete, as its buffer is free again; the flush must then tell of the refusal.
void check_put_is_refused_by_target(const Remote &remote, Data data)
{
    const ucs_status_t status = Op().put(remote, 0, data).wait();
    CHECK(status == UCS_OK || status == UCS_ERR_INVALID_ADDR);
    Op().flush(remote.endpoint).fails(UCS_ERR_INVALID_ADDR);
    Op().flush(remote.endpoint).succeeds();
}

} // namespace

CASE(rma_out_of_bounds, Options().on(FAULTS).logs())
{
    for (const Backing backing : BOTH_BACKINGS) {
        // Whole pages, since an allocation may be rounded up to them.
        const Region region(rank, backing, backing == Backing::ALLOCATED ? 64 * KIB : REGION_SIZE);
        const Remote remote = rank.share(region);
        const size_t size = region.size;
        const Buffer local(LARGE, 1);

        check_refused(remote, -size_t{1}, 1, local);
        check_refused(remote, -size_t{1}, 100, local);
        check_refused(remote, size, 1, local);
        check_refused(remote, size - 99, 100, local);
        check_refused(remote, 0, size + 1, local);
        check_refused(remote, 0, LARGE, local);
        check_refused(remote, 4 * GIB, 8, local);
        // These wrap around.
        check_refused(remote, -remote.address - 4, 8, local);
        check_refused(remote, 16, -size_t{8}, local);

        check_atomic_refused<uint64_t>(remote, -size_t{8});
        check_atomic_refused<uint64_t>(remote, size);
        check_atomic_refused<uint32_t>(remote, size);
        check_atomic_refused<uint64_t>(remote, 4);
        check_atomic_refused<uint32_t>(remote, 2);
        local.check(1);
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
        region.check(BLANK);
        rank.barrier();

        note("the last bytes");
        Op().put(remote, size - 100, {local.bytes(), 100}).succeeds();
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
        region.check_only(size - 100, 100, 1);
    }
}

CASE(rma_after_the_target_unmapped, Options().on(FAULTS).logs())
{
    for (const size_t size : {size_t{8}, LARGE - LARGE % 8}) {
        note(std::to_string(size) + " bytes");
        Region region(rank, Backing::REGISTERED, size);
        const Remote remote = rank.share(region);
        const Buffer local(size);
        Op().get(remote, 0, local).succeeds();
        rank.barrier();
        region.unmap();
        // A new mapping of the same bytes must not revive the old key.
        const Region successor(rank, region.bytes, size, 0);
        rank.barrier();

        local.fill(1);
        check_put_is_refused_by_target(remote, local);
        Op().get(remote, 0, local).fails(UCS_ERR_INVALID_ADDR);
        local.check(1);
        uint64_t word = 1;
        Op().atomic(remote, 0, UCP_ATOMIC_OP_SWAP, Data::of(word), &word)
            .fails(UCS_ERR_INVALID_ADDR);
        CHECK_EQ(word, 1);
        rank.barrier();
        region.check(BLANK);
    }
    rank.check_traffic();
}

// Over shared memory the put may land in pages that only the origin still maps.
CASE(rma_after_the_target_freed, Options().on(FAULTS).logs())
{
    Region region(rank, Backing::ALLOCATED, 64 * KIB);
    const Remote remote = rank.share(region);
    const Buffer local(region.size);
    Op().get(remote, 0, local).succeeds();
    rank.barrier();
    region.unmap();
    const Region successor(rank, Backing::ALLOCATED, region.size);
    rank.barrier();

    local.fill(1);
    if (rank.lane.has(DIRECT)) {
        Op().put(remote, 0, local).wait();
        Op().flush(rank.peer()).wait();
    } else {
        check_put_is_refused_by_target(remote, local);
    }
    rank.check_traffic();
    rank.barrier();
    successor.check(BLANK);
}

// Once ucp_mem_unmap() has returned, the rest of a put in flight must not land.
CASE(rma_unmapped_in_mid_put, Options().on(FAULTS).logs())
{
    Region region(rank, Backing::REGISTERED, 16 * LARGE);
    const Remote remote = rank.share(region);
    if (rank.is(0)) {
        const Buffer local(region.size, 1);
        Op().put(remote, 0, local).wait();
        const ucs_status_t status = Op().flush(rank.peer()).wait();
        CHECK(status == UCS_OK || status == UCS_ERR_INVALID_ADDR);
        rank.barrier();
    } else {
        const auto blank = region.load<uint64_t>(0);
        rank.progress_until([&] { return region.load<uint64_t>(0) != blank; });
        region.unmap();
        fill_pattern(region.bytes, region.size, 2);
        rank.barrier();
        region.check(2);
    }
    rank.check_traffic();
}
