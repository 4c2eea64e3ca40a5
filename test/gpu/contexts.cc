// Whichever thread calls, and whichever context it has, the library works and leaves that alone.
#include "cases.h"

#include <thread>

namespace
{

// CUDA 13's header hides this version, which every driver has.
CUcontext push_new_context()
{
    using Create = CUresult (*)(CUcontext *, unsigned, CUdevice);
    CUcontext context = nullptr;
    check_cuda(reinterpret_cast<Create>(driver_symbol("cuCtxCreate_v2"))(&context, 0, own_device()),
               "cuCtxCreate");
    return context;
}

// Without a `path`, any will do.
void check_transfers(Rank &rank, const Buffers &ends, const std::string &path,
                     Where where = Where())
{
    CUcontext before = current_context();
    for (const Way way : COUNTED_WAYS) {
        path.empty() ? transfer(rank, way, ends, where) : transfer_by(rank, way, ends, path, where);
    }
    transfer(rank, Way::STREAM, ends, where);
    check(current_context() == before, "the thread's context is as it was", where);
}

} // namespace

CASE(context_is_absent_on_another_thread,
     on_gpu(DEVICE_MEMORY | PAIR).threads(UCS_THREAD_MODE_SERIALIZED))
{
    const Buffers ends(rank, MIB + 1, memory_in_use(), memory_in_use());
    std::thread([&] {
        mark_user_thread();
        CHECK(current_context() == nullptr);
        check_transfers(rank, ends, path_of_row(rank));
    }).join();
}

CASE(context_is_not_that_of_the_memory, on_gpu(PLAIN_MEMORY).logs())
{
    // The driver lets only one context of a GPU map a process's memory.
    const bool is_refused = rank.lane.has(GPU_IPC | PAIR);
    const std::string second_path = is_refused ? "shared_staging" : path_of_row(rank);
    const Buffers of_primary(rank, MIB + 1, plain_memory, plain_memory);
    CUcontext other = push_new_context();
    const Buffers of_other(rank, MIB + 1, plain_memory, plain_memory);
    check_transfers(rank, of_primary, path_of_row(rank));
    check_transfers(rank, of_other, second_path);
    CHECK_CUDA(cuCtxPopCurrent, &other);
    check_transfers(rank, of_other, second_path);
    CHECK_EQ(rank.take_log().empty(), !is_refused || rank.is(0));
}

// It takes the library's streams, pinned memory and mappings with it.
CASE(context_is_destroyed_and_made_anew, on_gpu(PLAIN_MEMORY).logs())
{
    // The driver does not promise that a later context may map what an earlier one did.
    const std::string path =
        rank.lane.has(GPU_IPC | PAIR) && gpu_is_real() ? "" : path_of_row(rank);
    for (unsigned round = 0; round < 2; ++round) {
        CUcontext context = push_new_context();
        check_transfers(rank, Buffers(rank, MIB + 1, plain_memory, plain_memory), path);
        CHECK_CUDA(cuCtxDestroy, context);
    }
    check_transfers(rank, Buffers(rank, MIB + 1, plain_memory, plain_memory), path);
    CHECK(path.empty() || rank.take_log().empty());
}

CASE(service_thread_serves_gpu_regions, on_gpu(DEVICE_MEMORY | PAIR))
{
    const Region region(rank, Backing::REGISTERED, LARGE);
    const Remote remote = rank.share(region);
    if (rank.is(0)) {
        const Buffer local(LARGE, TAG);
        Op().put(remote, 0, local).succeeds();
        Op().flush(rank.peer()).succeeds();
        local.fill(BLANK);
        Op().get(remote, 0, local).succeeds();
        local.check(TAG);
        rank.signal();
    } else {
        rank.await_signal();
        region.check(TAG);
    }
}
