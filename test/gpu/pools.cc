// IPC from stream-ordered pools. A pool's buffers share one import of it, and no other pool's do.
#include "cases.h"

#include <algorithm>
#include <deque>
#include <memory>

namespace
{

constexpr size_t SIZE = 2 * ALWAYS_STAGED;

// Only the row gpu_plain_ipc, since the cases make their own pools.
Options with_ipc(unsigned traits = 0)
{
    return on_gpu(PLAIN_MEMORY | GPU_IPC | PAIR | traits).set("RNDV_THRESH", "0");
}

// Holds for the buffers that are made before the next call.
const Memory &memory_of(CUmemoryPool pool)
{
    static CUmemoryPool chosen;
    static const Memory memory = {[](size_t size) { return allocate_from_pool(chosen, size); },
                                  pool_memory.release, pool_memory.copy, pool_memory.type};
    chosen = pool;
    return memory;
}

// Rank 0 sends `count` buffers at once, by IPC. They come from the pools in turn.
void send_many(Rank &rank, const std::vector<CUmemoryPool> &pools, size_t count)
{
    const uint64_t before = gpu_paths(rank.peer())["ipc"].bytes;
    std::deque<Buffer> buffers;
    std::deque<Op> ops;
    for (size_t i = 0; i < count; ++i) {
        const Memory &memory = memory_of(pools[i % pools.size()]);
        if (rank.is(0)) {
            ops.emplace_back().send(rank.peer(), buffers.emplace_back(SIZE, i, memory), TAG);
        } else {
            ops.emplace_back().recv(rank, buffers.emplace_back(SIZE, BLANK, memory), TAG);
        }
    }
    all_succeed(ops);
    for (size_t i = 0; i < count; ++i) {
        buffers[i].check(i);
    }
    if (rank.is(1)) {
        CHECK_EQ(gpu_paths(rank.peer())["ipc"].bytes - before, count * SIZE);
    }
    rank.barrier();
}

void await_no_imports(Rank &rank)
{
    rank.progress_until([] { return driver_counts().imports_open == 0; });
    rank.barrier();
}

std::vector<CUmemoryPool> make_pools(size_t count)
{
    std::vector<CUmemoryPool> pools(count);
    std::generate(pools.begin(), pools.end(), make_shareable_pool);
    return pools;
}

// CUDA wants the importer to let go first.
void destroy_pools(Rank &rank, const std::vector<CUmemoryPool> &pools)
{
    rank.finish();
    CHECK_CUDA(cuStreamSynchronize, nullptr);
    for (CUmemoryPool pool : pools) {
        CHECK_CUDA(cuMemPoolDestroy, pool);
    }
}

} // namespace

CASE(pool_is_imported_once_for_many_buffers, with_ipc(DOUBLE))
{
    constexpr size_t COUNT = 1200; // More than one peer may have mapped.
    const uint64_t calls_before = driver_counts().calls;
    send_many(rank, {make_shareable_pool()}, COUNT);

    const cuda_double_counts_t counts = driver_counts();
    // The first export only lets the driver export a pointer.
    CHECK_EQ(counts.pool_exports, rank.is(0) ? 2 : 0);
    CHECK_EQ(counts.pool_imports, rank.is(1) ? 1 : 0);
    CHECK_EQ(counts.imports_made, rank.is(1) ? COUNT : 0);
    // The tickets that came before the descriptor are asked for again.
    CHECK(counts.pool_pointer_exports < COUNT + 100);
    // With the case's own calls. A look at every earlier buffer would add a thousand for each.
    CHECK(counts.calls - calls_before < 200 * COUNT);
    await_no_imports(rank);
}

CASE(pools_in_use_together_are_told_apart, with_ipc())
{
    const std::vector<CUmemoryPool> pools = make_pools(3);
    send_many(rank, pools, 30);
    if (!gpu_is_real()) {
        CHECK_EQ(driver_counts().pool_imports, rank.is(1) ? 3 : 0);
    }
    destroy_pools(rank, pools);
}

CASE(more_pools_are_in_use_than_are_remembered, with_ipc(DOUBLE))
{
    const std::vector<CUmemoryPool> pools = make_pools(70);
    send_many(rank, pools, 2 * pools.size());
    await_no_imports(rank);
    destroy_pools(rank, pools);
}

CASE(pool_stays_imported_while_its_buffers_come_and_go, with_ipc(DOUBLE))
{
    const Memory &memory = memory_of(make_shareable_pool());
    auto lasting = std::make_unique<Buffers>(rank, SIZE, memory, memory);
    transfer_by(rank, Way::TAG, *lasting, "ipc");
    // Each of these takes the address of the one before.
    for (const Way way : COUNTED_WAYS) {
        transfer_by(rank, way, Buffers(rank, SIZE, memory, memory), "ipc");
    }
    // Each of these outlives the one before.
    for (const Way way : COUNTED_WAYS) {
        auto next = std::make_unique<Buffers>(rank, SIZE, memory, memory);
        transfer_by(rank, way, *next, "ipc");
        lasting = std::move(next);
    }
    CHECK_EQ(driver_counts().pool_imports, rank.is(1) ? 1 : 0);
    lasting.reset();
    await_no_imports(rank);
}

CASE(pool_is_destroyed_and_another_is_made, with_ipc())
{
    CUmemoryPool previous = nullptr;
    uint64_t repeats = 0;
    for (const Way way : COUNTED_WAYS) {
        CUmemoryPool pool = make_shareable_pool();
        repeats += pool == previous;
        previous = pool;
        transfer_by(rank, way, Buffers(rank, SIZE, memory_of(pool), plain_memory), "ipc");
        CHECK_CUDA(cuStreamSynchronize, nullptr);
        CHECK_CUDA(cuMemPoolDestroy, pool);
    }
    if (!gpu_is_real()) {
        check(rank.is(1) || repeats > 0, "a handle came back");
        await_no_imports(rank);
    }
}

// The double aborts if a pool is destroyed under a pointer.
CASE(pool_outlasts_a_pointer_that_cannot_be_freed, with_ipc(DOUBLE))
{
    const Buffers ends(rank, SIZE, pool_memory, pool_memory);
    DRIVER(cuda_double_fail)("cuMemFree", 0, 1);
    transfer_by(rank, Way::TAG, ends, "ipc");
    CHECK_EQ(driver_counts().faults_fired, rank.is(1) ? 1 : 0);
    transfer_by(rank, Way::TAG, Buffers(rank, SIZE, pool_memory, pool_memory), "ipc");
    rank.finish();
    CHECK_EQ(driver_counts().imports_open, rank.is(1) ? 2 : 0);
}
