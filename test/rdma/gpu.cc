// The choice between dmabuf, peermem and staging, with the doubles of the CUDA driver and the NIC.
#include "gpu/allocators.h"
#include "gpu/driver.h"
#include "gpu/transfers.h"
#include "harness/process.h"
#include "harness/traffic.h"
#include "scenario.h"

#include <filesystem>
#include <fstream>
#include <sched.h>

namespace
{

constexpr size_t SIZE = 300 * KIB + 5;
constexpr Way WAYS[] = {Way::TAG, Way::ACTIVE_MESSAGE, Way::PUT, Way::GET};

void start(Rank &rank, const char *modifiers)
{
    imitate("", modifiers);
    start_gpu();
    use_memory(&plain_memory);
    dial(rank);
}

// Only this process sees it.
void load_peermem()
{
    mount_privately("tmpfs", "/sys/kernel/mm");
    std::filesystem::create_directories("/sys/kernel/mm/memory_peers/nv_mem");
    CHECK(std::ofstream("/sys/kernel/mm/memory_peers/nv_mem/version") << "1.0\n");
}

// By both ranks. The lane also moves a few words of its own.
uint64_t payloads_by_rdma(Rank &rank)
{
    const uint64_t mine = rdma_bytes();
    return (mine + rank.exchange(mine)) / SIZE;
}

void check_every_way(Rank &rank, const Memory &memory, const std::string &path,
                     Where where = Where())
{
    const Buffers ends(rank, SIZE, memory, memory);
    for (const Way way : WAYS) {
        note(name_of(way));
        const uint64_t before = payloads_by_rdma(rank);
        transfer_by(rank, way, ends, path, where);
        check_equal(payloads_by_rdma(rank) - before, path == "staging" ? 0 : 1,
                    "the payloads that RDMA moved", where);
    }
}

void check_new_memory_at_old_addresses(Rank &rank, const std::string &path)
{
    uintptr_t first = 0;
    for (unsigned round = 0; round < 3; ++round) {
        const Buffers ends(rank, SIZE, plain_memory, plain_memory);
        const uintptr_t address = on_device((rank.is(0) ? ends.source : ends.target)->bytes());
        first = round == 0 ? address : first;
        CHECK_EQ(address, first);
        transfer_by(rank, Way::TAG, ends, path);
        const uint64_t registrations = observe().registrations;
        transfer_by(rank, Way::TAG, ends, path);
        CHECK_EQ(observe().registrations, registrations);
    }
}

} // namespace

CASE(gpu_goes_by_dmabuf, scenario(RC))
{
    start(rank, "dmabuf");
    for (const Memory *memory : {&plain_memory, &pool_memory, &vmm_memory}) {
        check_every_way(rank, *memory, "dmabuf");
    }
    check_every_way(rank, managed_memory, "staging");
    check_new_memory_at_old_addresses(rank, "dmabuf");

    // A word may be a running kernel's flag, and the double's GPU does not order a NIC's writes.
    const uint64_t flushes = driver_counts().write_flushes;
    transfer(rank, Way::PUT, Buffers(rank, sizeof(uint64_t), plain_memory, plain_memory));
    CHECK(rank.is(0) || driver_counts().write_flushes > flushes);
}

CASE(gpu_and_host_memory_trade_by_rdma, scenario(RC))
{
    start(rank, "dmabuf");
    const Buffers up(rank, SIZE, pageable_memory, plain_memory);
    const Buffers down(rank, SIZE, plain_memory, pageable_memory);
    for (const Way way : WAYS) {
        transfer(rank, way, up);
        transfer(rank, way, down);
    }
    CHECK_EQ(payloads_by_rdma(rank), 2 * std::size(WAYS));
}

// It is as fast, so nothing is logged.
CASE(gpu_goes_by_peermem_if_dmabuf_is_refused, scenario(RC))
{
    load_peermem();
    start(rank, rank.is(0) ? "peermem" : "peermem,dmabuf");
    // The NIC refuses at one rank, and the GPU at the other.
    DRIVER(cuda_double_set_attribute)(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, rank.is(0));
    check_every_way(rank, plain_memory, "peermem");
    check_contains(gpu_paths(rank.peer())["dmabuf"].reason, rank.is(0) ? "refused" : "no dmabuf");
    check_new_memory_at_old_addresses(rank, "peermem");
}

CASE(gpu_is_staged_with_one_warning_without_either, scenario(RC).logs())
{
    start(rank, "");
    check_every_way(rank, plain_memory, "staging");
    check_contains(gpu_paths(rank.peer())["peermem"].reason, "nvidia_peermem is not loaded");
    rank.finish();
    check_one_line(rank.take_log(), "warning", {"goes by staging", "dmabuf: ", "peermem: "});
}

CASE(gpu_is_staged_if_one_side_has_neither, scenario(RC).logs())
{
    start(rank, rank.is(0) ? "dmabuf" : "");
    check_every_way(rank, plain_memory, "staging");
    rank.finish();
    if (rank.is(0)) {
        check_silent(rank);
    } else {
        check_one_line(rank.take_log(), "warning", {"goes by staging"});
    }
}

// As when ACS or an IOMMU is in the way.
CASE(gpu_is_staged_once_its_transfers_fail, scenario().set("TLS", "rc,tcp").logs())
{
    start(rank, "dmabuf,gpu_unreachable");
    const Buffers ends(rank, SIZE, plain_memory, plain_memory);
    const auto is_on_rc = [&] { return is_active(rank.peer(), "rc"); };
    for (unsigned attempt = 0; attempt < 3; ++attempt) {
        rank.progress_until(is_on_rc);
        rank.barrier();
        transfer_by(rank, Way::TAG, ends, "staging");
    }
    // The third has cost no lane.
    CHECK(is_on_rc());
    if (rank.is(1)) {
        check_contains(gpu_paths(rank.peer())["dmabuf"].reason, "failed twice");
        check_contains(rank.take_log(), "failed twice");
    }
}

CASE(gpu_is_staged_on_ud, scenario().set("TLS", "ud"))
{
    rank.lane.active = "ud";
    start(rank, "dmabuf");
    check_every_way(rank, plain_memory, "staging");
}

CASE(gpu_traffic_fails_over_to_tcp, scenario().set("TLS", "rc,tcp").within(60s).logs())
{
    start(rank, "dmabuf");
    Traffic traffic(rank, rank.peer(), {SIZE, 10ms});
    const auto await_bytes = [&](const char *path) {
        const uint64_t before = gpu_paths(rank.peer())[path].bytes;
        traffic.run_until([&] { return gpu_paths(rank.peer())[path].bytes > before; });
        traffic.barrier();
    };
    traffic.await_lane("rc");
    await_bytes("dmabuf");
    if (rank.is(0)) {
        drop_arriving();
    }
    traffic.await_lane("tcp");
    await_bytes("staging");
    if (rank.is(0)) {
        change_network("nft flush ruleset");
    }
    traffic.await_lane("rc");
    await_bytes("dmabuf");
    traffic.finish();
}
