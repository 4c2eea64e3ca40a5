#include "rows.h"

#include "allocators.h"
#include "driver.h"

#include <deque>

namespace
{

struct Allocator {
    const char *name;
    const Memory *memory;
    unsigned traits;
};

void enter_gpu(int rank)
{
    this_host.enter(rank);
    start_gpu();
}

} // namespace

std::vector<Lane> gpu_rows()
{
    static const Site site = {this_host.prepare, this_host.link, enter_gpu, this_host.restore};
    static std::deque<std::string> names;
    // clang-format off
    const Allocator allocators[] = {
        {"plain",   &plain_memory,   GPU | DEVICE_MEMORY | PLAIN_MEMORY},
        {"pool",    &pool_memory,    GPU | DEVICE_MEMORY},
        {"vmm",     &vmm_memory,     GPU | DEVICE_MEMORY},
        {"managed", &managed_memory, GPU},
        {"pinned",  &pinned_memory,  GPU | HOST_MEMORY},
    };
    const Lane paths[] = {
        {"ipc",  "shm",  "",          PAIR | GPU_IPC, {{"GPU_IPC_THRESH", "0"}}, &site, nullptr},
        {"shm",  "shm",  "",          PAIR,           {{"TLS", "shm"}},          &site, nullptr},
        {"tcp",  "tcp",  "127.0.0.1", PAIR | NETWORK, {{"TLS", "tcp"}},          &site, nullptr},
        {"self", "self", "",          GPU_IPC,        {},                        &site, nullptr},
    };
    // clang-format on
    std::vector<Lane> rows;
    for (const Allocator &allocator : allocators) {
        for (Lane row : paths) {
            row.name =
                names.emplace_back(std::string("gpu_") + allocator.name + "_" + row.name).c_str();
            row.memory = allocator.memory;
            row.traits |= allocator.traits | (gpu_is_real() ? 0U : DOUBLE);
            if (row.has(HOST_MEMORY) && !row.has(NETWORK)) {
                row.traits |= DIRECT;
            }
            // Many processes take turns on one GPU, and each first has to start CUDA.
            row.slowdown = gpu_is_real() ? 4 : 1;
            rows.push_back(row);
        }
    }
    return rows;
}
