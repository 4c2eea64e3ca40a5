#include "copy.h"

#include "chunks.h"

#include <ucs/debug/log.h>

#include <pthread.h>

static pthread_mutex_t atomics_lock = PTHREAD_MUTEX_INITIALIZER;

ucs_status_t ucp_gpu_copy_failed(size_t length, const ucs_reason_t *why)
{
    return ucs_refuse(UCS_ERR_IO_ERROR, "cannot copy %zu bytes of GPU memory: %s", length,
                      why->text);
}

static ucs_status_t copy_and_wait(uct_gpu_home_t *home, uct_gpu_way_t way, void *to,
                                  const void *from, size_t length)
{
    uct_gpu_copy_t *copy;
    ucs_reason_t why;

    if (uct_gpu->start_copy(home, way, to, from, length, &copy, &why) != UCS_OK ||
        uct_gpu->end_copy(copy, true, &why) != UCS_OK) {
        return ucp_gpu_copy_failed(length, &why);
    }
    return UCS_OK;
}

static ucs_status_t copy_through_chunk(uct_gpu_home_t *home, uct_gpu_way_t way, char *to,
                                       const char *from, size_t length)
{
    ucp_gpu_chunk_t *chunk = ucp_gpu_chunk_get(home);
    ucs_status_t status = chunk != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;

    for (size_t done = 0; done < length && status == UCS_OK; done += UCP_GPU_CHUNK_SIZE) {
        size_t part = ucs_min(length - done, UCP_GPU_CHUNK_SIZE);

        if (way == UCT_GPU_FROM_HOST) {
            memcpy(chunk->bytes, from + done, part);
            status = copy_and_wait(home, way, to + done, chunk->bytes, part);
        } else if ((status = copy_and_wait(home, way, chunk->bytes, from + done, part)) == UCS_OK) {
            memcpy(to + done, chunk->bytes, part);
        }
    }
    ucp_gpu_chunk_put(chunk);
    return status;
}

ucs_status_t ucp_gpu_read(uct_gpu_home_t *home, void *to, const void *from, size_t length)
{
    return copy_through_chunk(home, UCT_GPU_TO_HOST, to, from, length);
}

ucs_status_t ucp_gpu_write(uct_gpu_home_t *home, void *to, const void *from, size_t length)
{
    ucs_reason_t why;

    if ((length != sizeof(uint32_t) && length != sizeof(uint64_t)) || (uintptr_t)to % length != 0) {
        return copy_through_chunk(home, UCT_GPU_FROM_HOST, to, from, length);
    }
    /* It may be the flag for what a NIC has written. */
    uct_gpu->flush_writes(home);
    return uct_gpu->store(home, to, from, length, &why) == UCS_OK
               ? UCS_OK
               : ucp_gpu_copy_failed(length, &why);
}

ucs_status_t ucp_gpu_apply_atomic(uct_gpu_home_t *home, void *target, size_t size,
                                  ucp_atomic_op_t operation, ucp_word_t operand, ucp_word_t swap,
                                  ucp_word_t *old)
{
    ucp_word_t word = {.wide = 0};
    ucs_status_t status;

    pthread_mutex_lock(&atomics_lock);
    status = ucp_gpu_read(home, &word, target, size);
    if (status == UCS_OK) {
        *old = ucp_apply_atomic(&word, size, operation, operand, swap);
        if (word.wide != old->wide) {
            status = ucp_gpu_write(home, target, &word, size);
        }
    }
    pthread_mutex_unlock(&atomics_lock);
    return status;
}
