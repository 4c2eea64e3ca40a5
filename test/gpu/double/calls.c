/* What every call goes through: the lock, initialisation and the counters. */
#include "internal.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

cuda_double_counts_t counts;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t kernel_ended = PTHREAD_COND_INITIALIZER;
static unsigned kernels;
static bool is_initialised;
static bool is_forked;

void lock(void)
{
    pthread_mutex_lock(&mutex);
}

void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

void insist(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "cuda double: %s\n", complaint);
        abort();
    }
}

void *must_allocate(size_t size)
{
    void *memory = calloc(1, size);

    insist(memory != NULL, "out of memory");
    return memory;
}

uint64_t random_name(void)
{
    uint64_t name = 0;

    insist(getrandom(&name, sizeof(name), 0) == sizeof(name), "no random bytes");
    return name;
}

CUresult begin_call(const char *name, need_t need)
{
    lock();
    counts.calls++;
    REQUIRE(!is_forked && (is_initialised || need == NEEDS_NOTHING), NOT_INITIALIZED);
    if (need == NEEDS_CONTEXT) {
        REQUIRE(current_context() != NULL, INVALID_CONTEXT);
        REQUIRE(current_context()->id != 0, CONTEXT_IS_DESTROYED);
    }
    return fault_strikes(name) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

void end_call(const CUresult *unused)
{
    (void)unused;
    unlock();
}

void wait_for_device(void)
{
    while (kernels > 0) {
        pthread_cond_wait(&kernel_ended, &mutex);
    }
    finish_all_streams();
}

static void enter_child(void)
{
    is_forked = true;
    unlock();
}

CUresult cuInit(unsigned Flags)
{
    CALL(NEEDS_NOTHING);
    REQUIRE(Flags == 0, INVALID_VALUE);
    if (!is_initialised) {
        pthread_atfork(lock, unlock, enter_child);
    }
    is_initialised = true;
    return CUDA_SUCCESS;
}

#define NAME(error)                                                                                \
    case error:                                                                                    \
        *pStr = #error;                                                                            \
        return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    switch (error) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_ALREADY_MAPPED);
        NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_INVALID_DEVICE);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_NOT_READY);
        NAME(CUDA_ERROR_NOT_SUPPORTED);
        NAME(CUDA_ERROR_OPERATING_SYSTEM);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_UNKNOWN);
    default:
        *pStr = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

cuda_double_counts_t cuda_double_count(void)
{
    cuda_double_counts_t copy;

    lock();
    copy = counts;
    unlock();
    return copy;
}

void cuda_double_begin_kernel(void)
{
    lock();
    kernels++;
    unlock();
}

void cuda_double_end_kernel(void)
{
    lock();
    kernels--;
    pthread_cond_broadcast(&kernel_ended);
    unlock();
}
