// Transfers that a kernel starts.
#include "cases.h"
#include "harness/process.h"
#include "kernel.h"

#include <laneway_gpu.h>

#include <csignal>
#include <unistd.h>

namespace
{

constexpr unsigned BATCH = 512;
constexpr size_t WORD = sizeof(uint64_t);

// Each rank's region is a signal and then `size` bytes, and each has a window on the other's.
class Facing
{
  public:
    Facing(Rank &rank, size_t size, const Memory &memory, unsigned depth = 0, unsigned flags = 0)
        : buffer_(LEAD + (size + WORD - 1) / WORD * WORD, BLANK, memory),
          region(rank, buffer_.bytes(), LEAD + size, 0), remote(share(rank))
    {
        CHECK_OK(laneway_window_open(rank.peer().handle, remote.rkey, depth, flags, &window));
        rank.barrier();
    }
    Facing(const Facing &) = delete;
    Facing &operator=(const Facing &) = delete;
    ~Facing()
    {
        laneway_window_close(window);
    }

    Job job(Task task, const char *source, size_t size) const
    {
        Job job;
        job.task = task;
        job.window = laneway_window_for_kernels(window);
        job.source = source;
        job.size = size;
        job.address = remote.address + LEAD;
        job.signal_address = remote.address;
        job.own_signal = reinterpret_cast<const uint64_t *>(region.bytes);
        return job;
    }
    char *bytes() const
    {
        return region.bytes + LEAD;
    }
    uint64_t signal() const
    {
        return region.load<uint64_t>(0);
    }
    bool is_mapped() const
    {
        return laneway_window_is_mapped(window) != 0;
    }
    void check_bytes(size_t size, uint64_t seed, size_t offset = 0, Where where = Where()) const
    {
        check_pattern(bytes(), size, seed, offset, where);
        check_pattern(bytes() + size, buffer_.size() - LEAD - size, BLANK, 0, where);
        buffer_.check_guards(where);
    }
    // The window has ended with this status, and says why.
    void check_error(ucs_status_t status, const std::string &part, Where where = Where()) const
    {
        char words[1000] = "unwritten";
        check_status(laneway_window_error(window, words, sizeof(words)), status, "the window",
                     where);
        check_contains(words, part, where);
        check_equal(words[0] == '\0', status == UCS_OK, "whether the text is empty", where);
    }

  private:
    static constexpr size_t LEAD = 16;

    Remote share(Rank &rank) const
    {
        region.store<uint64_t>(0, 0);
        return rank.share(region);
    }

    Buffer buffer_;

  public:
    Region region;
    Remote remote;
    laneway_window_h window = nullptr;
};

struct Batches {
    size_t size;
    const Memory &from;
    const Memory &to;
    unsigned depth = 0;
    unsigned flags = 0;
    bool progresses = true;
};

// Returns whether the window was mapped.
bool check_batches(Rank &rank, const Batches &batches, Where where = Where())
{
    constexpr unsigned ROUNDS = 3;
    const size_t total = batches.size * BATCH * ROUNDS;
    const Buffer source(total, batches.size, batches.from);
    const Facing facing(rank, total, batches.to, batches.depth, batches.flags);
    note("puts of " + std::to_string(batches.size) + " bytes");
    if (rank.is(0)) {
        Job job = facing.job(Task::BATCHES, source.bytes(), batches.size);
        job.count = job.threads = BATCH;
        job.rounds = ROUNDS;
        const Kernel kernel(job);
        check_status(batches.progresses ? kernel.wait(rank, where)
                                        : kernel.wait_without_progress(where),
                     UCS_OK, "the kernel", where);
    }
    // No flush of the host's follows the kernel's own.
    if (!batches.progresses) {
        rank.is(0) ? rank.signal() : rank.await_signal(where);
    } else {
        rank.barrier(where);
    }
    if (rank.is(1)) {
        facing.check_bytes(total, batches.size, 0, where);
    }
    facing.check_error(UCS_OK, "", where);
    rank.barrier(where);
    return facing.is_mapped();
}

// Rank 1 must never see a signal before the puts that it follows.
void check_signals(Rank &rank, size_t size, const Memory &to, unsigned flags)
{
    constexpr unsigned COUNT = 9;
    constexpr unsigned ROUNDS = 5;
    const size_t batch = size * COUNT;
    const Buffer source(batch * ROUNDS, TAG);
    // A kernel cannot wait on pageable memory.
    const Facing facing(rank, batch, rank.is(0) ? plain_memory : to, 0, flags);
    note("signals after puts of " + std::to_string(size) + " bytes");
    if (rank.is(0)) {
        Job job = facing.job(Task::SIGNALLED, source.bytes(), size);
        job.count = job.threads = COUNT;
        job.rounds = ROUNDS;
        CHECK_OK(Kernel(job).wait(rank));
        CHECK_EQ(facing.signal(), ROUNDS);
    }
    for (uint64_t round = 1; round <= ROUNDS && rank.is(1); ++round) {
        rank.progress_until([&] { return facing.signal() == round; });
        facing.check_bytes(batch, TAG, (round - 1) * batch);
        Op().put(facing.remote, 0, Data::of(round)).succeeds();
        Op().flush(rank.peer()).succeeds();
    }
    rank.barrier();
}

// `spoil` makes a good job bad.
void check_refused(Rank &rank, void (*spoil)(Job &job), ucs_status_t status, const char *words,
                   Where where = Where())
{
    constexpr size_t SIZE = 64;
    const Buffer source(SIZE + 1, TAG);
    const Facing facing(rank, SIZE, plain_memory);
    const Job good = facing.job(Task::ONE_SIGNAL, source.bytes(), SIZE);
    Job bad = good;
    spoil(bad);
    if (rank.is(0)) {
        check_status(Kernel(bad).wait(rank), status, "the kernel", where);
        facing.check_error(status, words, where);
        check_status(Kernel(good).wait(rank), status, "a later kernel", where);
    }
    Op().flush(rank.peer()).succeeds(where);
    rank.barrier(where);
    facing.check_bytes(0, BLANK, 0, where);
    check_equal(facing.signal(), 0, "the signal", where);
}

// Rank 0's kernel runs until `end_it` has had its effect. Returns the kernel's status.
ucs_status_t run_until_ended(Rank &rank, const Facing &facing, Task task,
                             const std::function<void()> &end_it)
{
    const Buffer source(100, TAG);
    const Kernel kernel(facing.job(task, source.bytes(), source.size()));
    rank.progress_for(20ms);
    CHECK(!kernel.done());
    end_it();
    const ucs_status_t status = kernel.wait(rank);
    CHECK(UCS_STATUS_IS_ERR(status));
    return status;
}

void check_dead_peer(Rank &rank, Task task)
{
    const auto victim = other_pid(rank);
    const Facing facing(rank, 100, plain_memory);
    rank.progress_until([&] { return rank.is(0); });
    const ucs_status_t status =
        run_until_ended(rank, facing, task, [=] { CHECK(kill(victim, SIGKILL) == 0); });
    rank.progress_until([&] { return rank.peer().failures > 0; });
    CHECK_STATUS(status, rank.peer().failure);
    facing.check_error(status, "peer ");
    rank.part();
}

Options with_windows(unsigned traits = PAIR)
{
    return on_gpu(PLAIN_MEMORY | traits);
}

} // namespace

CASE(window_puts_batches_into_host_memory, with_windows(0))
{
    for (const size_t size : {size_t{8}, size_t{1001}, ALWAYS_STAGED + 8}) {
        CHECK(!check_batches(rank, {size, plain_memory, pageable_memory}));
    }
    CHECK(!check_batches(rank, {64, pinned_memory, pageable_memory}));
}

CASE(window_puts_batches_into_gpu_memory, on_gpu(DEVICE_MEMORY))
{
    // Each size has another alignment. These regions fit in one mapping of VMM.
    for (const size_t size : {size_t{7}, size_t{20}, size_t{24}, size_t{64}}) {
        CHECK_EQ(check_batches(rank, {size, plain_memory, memory_in_use()}),
                 rank.lane.has(GPU_IPC | PAIR));
    }
    CHECK(!check_batches(rank, {64, memory_in_use(), memory_in_use(), 0, LANEWAY_WINDOW_QUEUED}));
}

CASE(window_is_queued_where_it_cannot_be_mapped, with_windows(PAIR | GPU_IPC).logs())
{
    CHECK(!check_batches(rank, {64, plain_memory, managed_memory}));
    // This region spans two mappings.
    CHECK(!check_batches(rank, {256, plain_memory, vmm_memory}));
    CHECK(rank.take_log().empty());
    CHECK(!check_batches(rank, {64, plain_memory, default_pool_memory}));
    check_contains(rank.take_log(), "cudaMemHandleTypePosixFileDescriptor");
}

CASE(window_with_a_full_queue_holds_kernels_back, with_windows())
{
    for (const unsigned depth : {1, 2}) {
        check_batches(rank, {24, plain_memory, pageable_memory, depth});
    }
}

CASE(window_is_served_by_the_service_thread, with_windows())
{
    check_batches(rank, {100, plain_memory, pageable_memory, 64, 0, false});
    check_batches(rank, {100, plain_memory, plain_memory, 0, LANEWAY_WINDOW_QUEUED, false});
}

CASE(window_signal_follows_its_puts, with_windows())
{
    for (const size_t size : {size_t{16}, 300 * KIB}) {
        check_signals(rank, size, pageable_memory, 0);
        check_signals(rank, size, plain_memory, 0);
        check_signals(rank, size, plain_memory, LANEWAY_WINDOW_QUEUED);
    }
}

CASE(window_signal_is_withheld_after_a_failed_put, with_windows(PAIR | DOUBLE).logs())
{
    const Buffer source(100, TAG);
    const Facing facing(rank, source.size(), plain_memory, 0, LANEWAY_WINDOW_QUEUED);
    if (rank.is(1)) {
        DRIVER(cuda_double_fail)("copy", 0, 1);
    }
    rank.barrier();
    if (rank.is(0)) {
        Kernel(facing.job(Task::ONE_SIGNAL, source.bytes(), source.size())).wait(rank);
        rank.progress_until(
            [&] { return laneway_window_error(facing.window, nullptr, 0) != UCS_OK; });
        facing.check_error(UCS_ERR_IO_ERROR, "a copy of GPU memory failed");
        CHECK_STATUS(Op().flush(rank.peer()).wait(), UCS_ERR_IO_ERROR);
    }
    rank.barrier();
    CHECK_EQ(facing.signal(), 0);
    // Whoever has heard of the failure may write again.
    rank.barrier();
    uint64_t word = 7;
    Op().put(facing.remote, 0, Data::of(word)).succeeds();
    Op().flush(rank.peer()).succeeds();
    rank.barrier();
    CHECK_EQ(facing.signal(), word);
}

// Rank 1's kernel sends back what it finds when its wait ends. No host thread of the case helps.
CASE(window_carries_a_dialogue_of_two_kernels, with_windows())
{
    constexpr unsigned ROUNDS = 8;
    for (const size_t size : {size_t{48}, 20 * KIB}) {
        const Buffer source(size * ROUNDS, TAG);
        const Facing facing(rank, size * ROUNDS, plain_memory);
        Job job = rank.is(0) ? facing.job(Task::SERVE, source.bytes(), size)
                             : facing.job(Task::ECHO, facing.bytes(), size);
        job.rounds = ROUNDS;
        CHECK_OK(Kernel(job).wait_without_progress());
        if (rank.is(0)) {
            facing.check_bytes(size * ROUNDS, TAG);
        }
        rank.barrier();
    }
}

CASE(window_refuses_a_kernels_bad_arguments, with_windows())
{
    const char *outside = "outside the window's region";
    check_refused(
        rank, [](Job &job) { ++job.size; }, UCS_ERR_INVALID_ADDR, outside);
    check_refused(
        rank, [](Job &job) { job.address = job.signal_address - 1; }, UCS_ERR_INVALID_ADDR,
        outside);
    check_refused(
        rank, [](Job &job) { job.size = -job.address; }, UCS_ERR_INVALID_ADDR, outside);
    check_refused(
        rank, [](Job &job) { job.signal_address -= WORD; }, UCS_ERR_INVALID_ADDR, outside);
    check_refused(
        rank, [](Job &job) { job.signal_address += 4; }, UCS_ERR_INVALID_ADDR, "misaligned");
    check_refused(
        rank, [](Job &job) { job.source = nullptr; }, UCS_ERR_INVALID_PARAM, "global or pinned");
    check_refused(
        rank, [](Job &job) { job.task = Task::PRIVATE_SOURCE; }, UCS_ERR_INVALID_PARAM,
        "global or pinned");
    rank.check_traffic();
}

CASE(window_refuses_the_hosts_bad_arguments, with_windows(NETWORK).logs())
{
    const Region writable(rank, Backing::REGISTERED, 8);
    const Region readable(rank, Backing::REGISTERED, 8,
                          LOCAL_RIGHTS | UCP_MEM_MAP_PROT_REMOTE_READ);
    const Remote key = rank.share(writable);
    const Remote read_only = rank.share(readable);
    const auto refusal = [&](ucp_rkey_h rkey, unsigned depth, unsigned flags) {
        laneway_window_h window = nullptr;
        const ucs_status_t status =
            laneway_window_open(rank.peer().handle, rkey, depth, flags, &window);
        check_contains(rank.take_log(), "laneway_window_open: ");
        CHECK(window == nullptr);
        return status;
    };
    CHECK_STATUS(refusal(nullptr, 0, 0), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(refusal(key.rkey, 3, 0), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(refusal(key.rkey, 1U << 17, 0), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(refusal(key.rkey, 0, 1U << 9), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(refusal(read_only.rkey, 0, 0), UCS_ERR_REJECTED);
    rank.barrier();
}

CASE(window_put_hears_of_a_dead_peer, with_windows().with_victim().logs())
{
    check_dead_peer(rank, Task::UNTIL_ERROR);
}

CASE(window_wait_hears_of_a_dead_peer, with_windows().with_victim().logs())
{
    check_dead_peer(rank, Task::WAIT);
}

CASE(window_ends_with_its_endpoint, with_windows().logs())
{
    const Facing facing(rank, 100, plain_memory);
    if (rank.is(0)) {
        const auto close = [&] { Op().close(rank.peer()).succeeds(); };
        CHECK_STATUS(run_until_ended(rank, facing, Task::UNTIL_ERROR, close), UCS_ERR_CANCELED);
        facing.check_error(UCS_ERR_CANCELED, "endpoint was closed");
    }
    rank.barrier();
    rank.part();
}

CASE(window_ends_when_its_region_is_unmapped, with_windows().logs())
{
    Facing facing(rank, 100, plain_memory, 0, LANEWAY_WINDOW_QUEUED);
    if (rank.is(0)) {
        const ucs_status_t status =
            run_until_ended(rank, facing, Task::UNTIL_ERROR, [&] { rank.barrier(); });
        facing.check_error(status, "region");
    } else {
        rank.barrier();
        facing.region.unmap();
    }
    rank.barrier();
    rank.part();
}
