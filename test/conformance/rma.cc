// Put, get, fence and flush, and the memory that they work on.
#include "harness/case.h"

#include <sys/mman.h>

namespace
{

// Puts into the other rank's region and reads that back, while the other rank does the same.
void check_put_and_get(Rank &rank, const Region &region, Where where = Where())
{
    const Remote remote = rank.share(region, where);
    const Buffer local(region.size, 5);
    Op().put(remote, 0, local).succeeds(where);
    Op().flush(rank.peer()).succeeds(where);
    local.fill(BLANK);
    Op().get(remote, 0, local).succeeds(where);
    local.check(5, where);
    rank.barrier(where);
    region.check(5, where);
}

// Rank 0 writes data, fences and raises a flag. Rank 1 must never see the flag before the data.
void check_fence(Rank &rank, Backing data_backing, Backing flag_backing, size_t size)
{
    note(std::to_string(size) + " bytes of " + name_of(data_backing) + " memory, " +
         name_of(flag_backing) + " flag");
    const Region data(rank, data_backing, size);
    const Region flag(rank, flag_backing, 8);
    flag.store<uint64_t>(0, 0);
    const Remote remote_data = rank.share(data);
    const Remote remote_flag = rank.share(flag);
    const Buffer sent(size);

    for (uint64_t round = 1; round <= 6; ++round) {
        std::deque<Op> ops;
        uint64_t one = 1;
        if (rank.is(0)) {
            sent.fill(round);
            ops.emplace_back().put(remote_data, 0, sent);
            CHECK_OK(ucp_worker_fence(rank.worker));
            if (round % 2 == 0) {
                ops.emplace_back().put(remote_flag, 0, Data::of(round));
            } else {
                ops.emplace_back().atomic(remote_flag, 0, UCP_ATOMIC_OP_ADD, Data::of(one));
            }
        }
        if (rank.is(1)) {
            rank.progress_until([&] { return flag.load<uint64_t>(0) == round; });
            // The end first: it lands last.
            check_pattern(data.bytes + size - 8, 8, round, size - 8);
            data.check(round);
        }
        all_succeed(ops);
        rank.barrier();
    }
}

} // namespace

CASE(rma_put_and_get_at_every_size, Options())
{
    constexpr size_t OFFSET = 21;
    for (const Backing backing : BOTH_BACKINGS) {
        for (const size_t size : rank.sizes()) {
            note(std::to_string(size) + " bytes, " + name_of(backing));
            const Region region(rank, backing, size + 2 * OFFSET);
            const Remote remote = rank.share(region);
            const Buffer local(size, size);
            if (rank.is(0)) {
                Op().put(remote, OFFSET, local).succeeds();
                local.fill(BLANK);
                Op().flush(rank.peer()).succeeds();
            }
            rank.barrier();
            if (rank.is(1)) {
                region.check_only(OFFSET, size, size);
            }
            if (rank.is(0)) {
                Op().get(remote, OFFSET, local).succeeds();
                local.check(size);
            }
            rank.barrier();
        }
    }
}

CASE(rma_both_ways_at_once, Options())
{
    for (const Backing backing : BOTH_BACKINGS) {
        check_put_and_get(rank, Region(rank, backing, 4 * LARGE));
    }
}

CASE(rma_as_first_contact, Options().from(Start::MET))
{
    check_put_and_get(rank, Region(rank, Backing::ALLOCATED, 1000));
}

CASE(rma_flush_covers_everything_before_it, Options())
{
    const size_t count = rank.repeats(600);
    constexpr size_t PIECE = 9001;
    for (const Backing backing : BOTH_BACKINGS) {
        for (const bool whole_worker : {false, true}) {
            const Region target(rank, backing, count * PIECE);
            const Region source(rank, backing, count * PIECE);
            fill_pattern(source.bytes, source.size, 2);
            // A worker's flush must cover all its endpoints.
            Endpoint &other = whole_worker ? rank.connect(rank.peer_address) : rank.peer();
            const Remote remote_target(other, rank.exchange(target.describe()));
            const Remote remote_source = rank.share(source);
            const Buffer sent(target.size, 1);
            const Buffer fetched(source.size);

            std::deque<Op> ops;
            for (size_t at = 0; at < target.size; at += PIECE) {
                ops.emplace_back().put(remote_target, at, {sent.bytes() + at, PIECE});
                ops.emplace_back().get(remote_source, at, {fetched.bytes() + at, PIECE});
            }
            Op flush;
            (whole_worker ? flush.flush(rank) : flush.flush(rank.peer())).succeeds();
            fetched.check(2);
            sent.fill(BLANK);
            rank.barrier();
            target.check(1);
            all_succeed(ops);
        }
    }
}

CASE(rma_fence_orders_data_before_its_flag, Options())
{
    for (const Backing data : BOTH_BACKINGS) {
        for (const Backing flag : BOTH_BACKINGS) {
            for (const size_t size : {size_t{64}, 40 * KIB, MIB}) {
                check_fence(rank, data, flag, size);
            }
        }
    }
}

CASE(rma_fence_orders_writes_to_one_place, Options())
{
    for (const Backing backing : BOTH_BACKINGS) {
        const Region region(rank, backing, LARGE);
        const Remote remote = rank.share(region);
        const Buffer first(LARGE, 1);
        const Buffer second(8, 2);
        const Buffer fetched(8);
        std::deque<Op> ops;
        ops.emplace_back().put(remote, 0, first);
        CHECK_OK(ucp_worker_fence(rank.worker));
        ops.emplace_back().put(remote, LARGE - 8, second);
        CHECK_OK(ucp_worker_fence(rank.worker));
        ops.emplace_back().get(remote, LARGE - 8, fetched);
        ops.emplace_back().flush(rank.peer());
        all_succeed(ops);
        fetched.check(2);
        rank.barrier();
        check_pattern(region.bytes, LARGE - 8, 1);
        check_pattern(region.bytes + LARGE - 8, 8, 2);
    }
}

CASE(rma_direct_pointer, Options())
{
    constexpr size_t OFFSET = 5000;
    const Region region(rank, Backing::ALLOCATED, 3 * OFFSET);
    const Remote remote = rank.share(region);
    void *pointer = nullptr;
    const ucs_status_t status = ucp_rkey_ptr(remote.rkey, remote.address + OFFSET, &pointer);
    if (!rank.lane.has(DIRECT)) {
        CHECK(UCS_STATUS_IS_ERR(status));
        rank.barrier();
        return;
    }
    CHECK_OK(status);
    fill_pattern(pointer, OFFSET, 9);
    CHECK(UCS_STATUS_IS_ERR(ucp_rkey_ptr(remote.rkey, remote.address + GIB, &pointer)));
    rank.barrier();
    region.check_only(OFFSET, OFFSET, 9);
}

// OpenSHMEM asks for the pointer before any traffic.
CASE(rma_direct_pointer_as_first_contact, Options().on(DIRECT).from(Start::MET))
{
    const Region region(rank, Backing::ALLOCATED, 100);
    const Remote remote = rank.share(region);
    void *pointer = nullptr;
    CHECK_OK(ucp_rkey_ptr(remote.rkey, remote.address, &pointer));
    fill_pattern(pointer, region.size, 9);
    rank.barrier();
    region.check(9);
}

CASE(rma_zero_length_maps, Options())
{
    for (const unsigned flags : {0U, unsigned{UCP_MEM_MAP_ALLOCATE}}) {
        const Region region(rank, nullptr, 0, flags);
        const Remote remote = rank.share(region);
        Op().put(remote, 0, Data()).succeeds();
        Op().get(remote, 0, Data()).succeeds();
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
    }
}

CASE(rma_fixed_nonblocking_map, Options())
{
    // A hole in a reservation, so that nothing larger can take its place meanwhile.
    constexpr size_t SIZE = 64 * KIB;
    auto *reserved =
        static_cast<char *>(mmap(nullptr, 3 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(reserved != MAP_FAILED && munmap(reserved + SIZE, SIZE) == 0);
    const Region region(rank, reserved + SIZE, SIZE,
                        UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED | UCP_MEM_MAP_NONBLOCK);

    ucp_mem_advise_params_t advice{};
    advice.field_mask = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                        UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
    advice.address = region.bytes;
    advice.length = SIZE;
    advice.advice = UCP_MADV_WILLNEED;
    CHECK_OK(ucp_mem_advise(rank.context, region.handle, &advice));
    check_put_and_get(rank, region);
}

CASE(rma_on_static_data, Options())
{
    static char data[10000];
    check_put_and_get(rank, Region(rank, data, sizeof(data), 0));
}

CASE(rma_key_from_memh_pack, Options())
{
    const Region region(rank, Backing::REGISTERED, 100);
    fill_pattern(region.bytes, region.size, 4);
    const ucp_memh_pack_params_t pack_params{};
    const ucp_memh_buffer_release_params_t release_params{};
    void *packed = nullptr;
    size_t length = 0;
    CHECK_OK(ucp_memh_pack(region.handle, &pack_params, &packed, &length));
    // Open MPI's dynamic windows have room for no more.
    CHECK(length <= 1024);
    std::string description = region.describe();
    description.replace(description.size() - region.key().size(), std::string::npos,
                        static_cast<const char *>(packed), length);
    ucp_memh_buffer_release(packed, &release_params);

    const Remote remote(rank.peer(), rank.exchange(description));
    const Buffer fetched(region.size);
    Op().get(remote, 0, fetched).succeeds();
    fetched.check(4);
    rank.barrier();
}

CASE(rma_ignores_a_stray_flag, Options())
{
    const Region region(rank, Backing::REGISTERED, 100);
    const Remote remote = rank.share(region);
    const Buffer sent(region.size, 6);
    Op put(UCP_OP_ATTR_FIELD_FLAGS);
    put.param.flags = 1; // The reply flag of active messages, which UCXX passes.
    put.put(remote, 0, sent).succeeds();
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    region.check(6);
}

CASE(rma_get_refuses_scattered_buffers, Options().logs())
{
    const Region region(rank, Backing::REGISTERED, 100);
    const Remote remote = rank.share(region);
    const Buffer local(region.size, 1);
    ucp_dt_iov_t iov = {local.bytes(), local.size()};
    CHECK(UCS_STATUS_IS_ERR(Op().get(remote, 0, {&iov, 1, ucp_dt_make_iov()}).wait()));
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    region.check(BLANK);
    local.check(1);
}

CASE(rma_rights, Options().logs())
{
    for (const Backing backing : BOTH_BACKINGS) {
        const Region readable(rank, backing, 64, LOCAL_RIGHTS | UCP_MEM_MAP_PROT_REMOTE_READ);
        const Region writable(rank, backing, 64, LOCAL_RIGHTS | UCP_MEM_MAP_PROT_REMOTE_WRITE);
        fill_pattern(readable.bytes, readable.size, 1);
        const Remote remote_readable = rank.share(readable);
        const Remote remote_writable = rank.share(writable);
        const Buffer local(64, 2);
        uint64_t word = 1;

        Op().put(remote_readable, 0, local).is_refused(UCS_ERR_REJECTED);
        Op().atomic(remote_readable, 0, UCP_ATOMIC_OP_ADD, Data::of(word))
            .is_refused(UCS_ERR_REJECTED);
        Op().get(remote_writable, 0, local).is_refused(UCS_ERR_REJECTED);
        Op().atomic(remote_writable, 0, UCP_ATOMIC_OP_ADD, Data::of(word), &word)
            .is_refused(UCS_ERR_REJECTED);

        Op().put(remote_writable, 0, local).succeeds();
        Op().get(remote_readable, 0, local).succeeds();
        local.check(1);
        Op().flush(rank.peer()).succeeds();
        rank.barrier();
        readable.check(1);
        writable.check(2);
    }
}
