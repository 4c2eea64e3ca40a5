#include "host_kernels.h"

#include "driver.h"

#include <pthread.h>
#include <thread>
#include <vector>

// What the device header needs of CUDA's language.
namespace
{

thread_local pthread_barrier_t *block;

struct uint4 {
    alignas(16) unsigned words[4];
};

void __syncthreads()
{
    pthread_barrier_wait(block);
}

void __threadfence_system()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void __nanosleep(unsigned nanoseconds)
{
    sleep_for(std::chrono::nanoseconds(nanoseconds));
}

bool __isGlobal(const void *address)
{
    return memory_type_at(address) != 0;
}

int atomicCAS(int *word, int expected, int value)
{
    return __sync_val_compare_and_swap(word, expected, value);
}

unsigned long long atomicAdd(unsigned long long *word, unsigned long long value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

} // namespace

#define __CUDACC__
#define __device__
#include "job_code.h"

namespace
{

// A queued put's source stays out of the CPU's reach, so the library cannot read it unnoticed.
void expose_memory_of(const Job &job)
{
    const auto expose = DRIVER(cuda_double_expose);
    expose(job.window);
    expose(job.own_signal);
    if (job.window->mapping != nullptr) {
        expose(job.window->mapping);
        expose(job.source);
    }
}

} // namespace

void run_on_host(const Job &job)
{
    pthread_barrier_t barrier;
    std::vector<std::thread> threads(job.threads);
    expose_memory_of(job);
    pthread_barrier_init(&barrier, nullptr, job.threads);
    for (unsigned i = 0; i < job.threads; ++i) {
        threads[i] = std::thread([&, i] {
            block = &barrier;
            JobThread(job, i).run();
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    pthread_barrier_destroy(&barrier);
}
