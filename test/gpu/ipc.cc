// When CUDA IPC is chosen, when it is refused, and what becomes of its mappings.
#include "cases.h"
#include "harness/process.h"

#include <climits>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

namespace
{

constexpr size_t SIZE = MIB + 1;

// Only the row gpu_plain_ipc.
Options with_ipc(unsigned traits = 0)
{
    return on_gpu(PLAIN_MEMORY | GPU_IPC | PAIR | traits);
}

void check_falls_back(Rank &rank, const Memory &memory, const std::string &cause,
                      Where where = Where())
{
    for (unsigned buffers = 0; buffers < 2; ++buffers) {
        const Buffers ends(rank, SIZE + buffers * MIB, memory, memory);
        for (const Way way : COUNTED_WAYS) {
            transfer_by(rank, way, ends, "shared_staging", where);
        }
    }
    const std::string reason = gpu_paths(rank.peer())["ipc"].reason;
    check_contains(reason + rank.exchange(reason), cause, where);

    // Each rank may say it, once.
    const std::string log = rank.take_log();
    check(log.find('\n') + 1 == log.size(), "a rank logs at most one line", where);
    const std::string both = log + rank.exchange(log);
    check_contains(both, "] warning: ", where);
    check_contains(both, cause, where);
}

// The refusal holds for those buffers only.
void check_ipc_still_works(Rank &rank, Where where = Where())
{
    transfer_by(rank, Way::TAG, Buffers(rank, SIZE, plain_memory, plain_memory), "ipc", where);
}

void check_failing_call(Rank &rank, const Memory &memory, const char *call, Where where = Where())
{
    DRIVER(cuda_double_fail)(call, 0, UINT_MAX);
    check_falls_back(rank, memory, call, where);
    CHECK_EQ(driver_counts().imports_open, 0);
    DRIVER(cuda_double_fail)(nullptr, 0, 0);
    check_ipc_still_works(rank, where);
}

void check_every_way_is_ipc(Rank &rank, const Memory &memory, Where where = Where())
{
    const Buffers ends(rank, SIZE, memory, memory);
    for (const Way way : COUNTED_WAYS) {
        transfer_by(rank, way, ends, "ipc", where);
    }
}

// Runs `body` as process 1 of a new PID namespace, and ends the rank.
[[noreturn]] void in_container(Rank &rank, const std::function<void()> &body)
{
    if (unshare(CLONE_NEWPID) != 0) {
        skip("PID namespaces are not available");
    }
    in_child(rank, [&] {
        mount_privately("proc", "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
        CHECK_EQ(getpid(), 1);
        body();
    });
    // The leak checker needs a new process, and the namespace has ended.
    _exit(0);
}

} // namespace

CASE(ipc_is_refused_for_the_default_pool, with_ipc().logs())
{
    check_falls_back(rank, default_pool_memory, "cudaMemHandleTypePosixFileDescriptor");
    check_ipc_still_works(rank);
}

CASE(ipc_is_refused_for_private_vmm, with_ipc().logs())
{
    check_falls_back(rank, private_vmm_memory, "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR");
    check_ipc_still_works(rank);
}

CASE(ipc_is_refused_by_the_exporters_driver, with_ipc(DOUBLE).logs())
{
    check_failing_call(rank, plain_memory, "cuIpcGetMemHandle");
}

CASE(ipc_is_refused_by_the_importers_driver, with_ipc(DOUBLE).logs())
{
    check_failing_call(rank, plain_memory, "cuIpcOpenMemHandle");
}

CASE(ipc_is_refused_for_a_descriptor, with_ipc(DOUBLE).logs())
{
    check_failing_call(rank, vmm_memory, "cuMemImportFromShareableHandle");
}

CASE(ipc_is_refused_for_a_pools_pointer, with_ipc(DOUBLE).logs())
{
    DRIVER(cuda_double_fail)("cuMemPoolImportPointer", 0, UINT_MAX);
    check_falls_back(rank, pool_memory, "cuMemPoolImportPointer");
}

CASE(ipc_is_off_at_one_side, without_driver().set("GPU_IPC_THRESH", "0"))
{
    if (rank.is(1)) {
        set_setting("TLS", "^cuda_ipc");
    }
    start_with(plain_memory);
    rank.meet();
    rank.check_traffic();
    CHECK_EQ(gpu_paths(rank.peer())["ipc"].bytes, 0);
    transfer_by(rank, Way::GET, Buffers(rank, SIZE, plain_memory, plain_memory), "shared_staging");
}

CASE(ipc_on_one_gpu_is_for_large_payloads, with_ipc().set("GPU_IPC_THRESH", "auto"))
{
    transfer_by(rank, Way::TAG, Buffers(rank, SIZE, plain_memory, plain_memory), "shared_staging");
    transfer_by(rank, Way::TAG, Buffers(rank, 4 * MIB, plain_memory, plain_memory), "ipc");
}

CASE(ipc_between_two_gpus_is_for_all, without_driver(DOUBLE))
{
    start_with(plain_memory, rank.is(0) ? 0 : 1);
    rank.meet();
    for (const Memory *memory : {&plain_memory, &pool_memory, &vmm_memory}) {
        const Buffers ends(rank, ALWAYS_STAGED + 1, *memory, *memory);
        for (const Way way : COUNTED_WAYS) {
            transfer_by(rank, way, ends, "ipc");
        }
    }
}

CASE(ipc_crosses_pid_namespaces, without_driver().set("GPU_IPC_THRESH", "0"))
{
    const auto body = [&] {
        start_with(plain_memory);
        rank.meet();
        for (const Memory *memory : {&plain_memory, &pool_memory, &vmm_memory}) {
            check_every_way_is_ipc(rank, *memory);
        }
    };
    in_container(rank, [&] { rank.is(0) ? body() : in_child(rank, body); });
}

// The driver refuses a legacy handle from a process with the importer's own id.
CASE(ipc_between_equal_pids_needs_descriptors, without_driver().set("GPU_IPC_THRESH", "0").logs())
{
    in_container(rank, [&] {
        start_with(plain_memory);
        rank.meet();
        check_falls_back(rank, plain_memory, "CUDA_ERROR_INVALID_CONTEXT");
        check_every_way_is_ipc(rank, vmm_memory);
        check_every_way_is_ipc(rank, pool_memory);
    });
}

CASE(address_is_freed_and_allocated_again, on_gpu(DEVICE_MEMORY | GPU_IPC))
{
    uintptr_t previous = 0;
    uint64_t repeats = 0;
    for (unsigned round = 0; round < 2; ++round) {
        for (const Way way : COUNTED_WAYS) {
            const Buffers ends(rank, LARGE, memory_in_use(), memory_in_use());
            const uintptr_t address = rank.is(0) ? on_device(ends.source->bytes()) : 0;
            repeats += address != 0 && address == previous;
            previous = address;
            transfer_by(rank, way, ends, "ipc");
        }
    }
    // One process frees its two buffers in an order that may swap their addresses.
    check(!rank.lane.has(PAIR) || rank.is(1) || repeats > 0, "an address came back");
}

CASE(mapping_is_kept_until_its_buffer_is_freed, on_gpu(DEVICE_MEMORY | GPU_IPC | PAIR | DOUBLE))
{
    {
        const Buffers ends(rank, LARGE, memory_in_use(), memory_in_use());
        transfer_by(rank, Way::TAG, ends, "ipc");
        const cuda_double_counts_t first = driver_counts();
        transfer_by(rank, Way::TAG, ends, "ipc");
        CHECK_EQ(first.imports_open != 0, rank.is(1));
        CHECK_EQ(driver_counts().imports_open, first.imports_open);
        // A pool's exporter may free only what no importer has mapped.
        if (&memory_in_use() != &pool_memory) {
            CHECK_EQ(driver_counts().imports_made, first.imports_made);
        }
    }
    rank.progress_until([] { return driver_counts().imports_open == 0; });
}

CASE(nothing_stays_mapped_after_the_end, on_gpu(DEVICE_MEMORY | GPU_IPC | PAIR | DOUBLE))
{
    const Buffers ends(rank, LARGE, memory_in_use(), memory_in_use());
    transfer_by(rank, Way::PUT, ends, "ipc");
    rank.finish();
    CHECK_EQ(driver_counts().imports_open, 0);
    CHECK_EQ(driver_counts().copies_waiting, 0);
}

// Whichever finishes first must leave the mapping to the other.
CASE(buffer_is_read_by_two_workers_at_once, on_gpu(DEVICE_MEMORY | GPU_IPC | PAIR))
{
    const bool is_double = rank.lane.has(DOUBLE);
    const size_t size = (is_double ? 1 : 256) * MIB;
    Sibling sibling(rank);
    const std::string address = rank.exchange(sibling.address());
    const Buffer first(size, rank.is(0) ? TAG : BLANK);
    const Buffer second(size, BLANK);
    Op ops[2];
    const auto progress_both_until = [&](auto holds) {
        rank.progress_until([&] {
            sibling.progress();
            return holds();
        });
    };

    if (rank.is(0)) {
        Endpoint &other = rank.connect(address);
        ops[0].send(rank.peer(), first, TAG);
        ops[1].send(other, first, TAG);
        progress_both_until([&] { return ops[0].done() && ops[1].done(); });
        Op().close(other).succeeds();
    } else {
        progress_both_until([&] { return rank.has_message(TAG) && sibling.has_message(TAG); });
        if (is_double) {
            DRIVER(cuda_double_hold_copies)(true);
        }
        ops[0].recv(rank, first, TAG);
        ops[1].recv(sibling, second, TAG);
        if (is_double) {
            progress_both_until([] { return driver_counts().copies_waiting == 2; });
            DRIVER(cuda_double_hold_copies)(false);
        }
        progress_both_until([&] { return ops[0].done() && ops[1].done(); });
        CHECK_EQ(gpu_paths(rank.peer())["ipc"].bytes, size);
        second.check(TAG);
    }
    ops[0].succeeds();
    ops[1].succeeds();
    first.check(TAG);
    rank.barrier();
}
