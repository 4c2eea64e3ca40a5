/* Streams, events and copies. A copy happens as late as the driver's rules allow. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

#define QUERIES_BEFORE_DONE 3

typedef struct copy {
    struct copy *next;
    CUdeviceptr to;
    CUdeviceptr from;
    size_t length;
    unsigned long long to_id; /* of the mappings, to notice a free in between */
    unsigned long long from_id;
    uint64_t word; /* the source of a stream's own write */
} copy_t;

struct CUstream_st {
    CUstream next;
    unsigned long long context_id;
    copy_t *first;
    copy_t *last;
    uint64_t issued;
    uint64_t done;
    uint64_t failed; /* the number of the latest copy that did */
    uint64_t reported;
    unsigned queries;
};

struct CUevent_st {
    CUevent next;
    unsigned long long context_id;
    CUstream stream;
    uint64_t position;
    unsigned queries;
    bool has_failed;
};

static struct CUstream_st legacy_stream;
static CUstream streams = &legacy_stream;
static CUevent events;
static bool holds_copies;

static CUstream stream_of(CUstream handle)
{
    return (uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD ? &legacy_stream : handle;
}

static bool is_of_this_context(CUstream stream)
{
    return stream == &legacy_stream || stream->context_id == current_context()->id;
}

static unsigned long long id_at(CUdeviceptr address)
{
    const mapping_t *mapping = mapping_at(address);

    return mapping != NULL ? mapping->id : 0;
}

/* A copy may go on into the next mapping only under VMM. */
static bool is_usable(CUdeviceptr address, size_t length)
{
    const mapping_t *mapping = mapping_at(address);

    if (mapping == NULL) {
        return address != 0 && !is_device_address(address);
    }
    while (mapping->is_accessible && mapping->base + mapping->size - address < length) {
        const mapping_t *next = mapping_at(mapping->base + mapping->size);

        if (mapping->kind != KIND_VMM || next == NULL || next->kind != KIND_VMM) {
            return false;
        }
        mapping = next;
    }
    return mapping->is_accessible;
}

/* Shortens *length to what lies in one piece. */
static char *bytes_at(CUdeviceptr address, size_t *length)
{
    const mapping_t *mapping = mapping_at(address);
    size_t offset;

    if (mapping == NULL || mapping->store == NULL) {
        return (char *)(uintptr_t)address;
    }
    offset = address - mapping->base;
    *length = mapping->size - offset < *length ? mapping->size - offset : *length;
    return mapping->store->bytes + offset;
}

/* A kernel may be watching the word. */
static void move_bytes(char *to, const char *from, size_t length)
{
    uint64_t word;

    if (length == sizeof(word) && (uintptr_t)to % sizeof(word) == 0) {
        memcpy(&word, from, sizeof(word));
        __atomic_store_n((uint64_t *)to, word, __ATOMIC_RELEASE);
    } else {
        memmove(to, from, length);
    }
}

static void move(CUdeviceptr to, CUdeviceptr from, size_t length)
{
    for (size_t done = 0, piece; done < length; done += piece) {
        char *target;
        char *source;

        piece = length - done;
        target = bytes_at(to + done, &piece);
        source = bytes_at(from + done, &piece);
        move_bytes(target, source, piece);
    }
}

static bool is_as_it_was(CUdeviceptr address, size_t length, unsigned long long id)
{
    return id == 0 || (id_at(address) == id && is_usable(address, length));
}

static void run_until(CUstream stream, uint64_t position)
{
    while (stream->done < position) {
        copy_t *copy = stream->first;

        insist(is_as_it_was(copy->to, copy->length, copy->to_id) &&
                   is_as_it_was(copy->from, copy->length, copy->from_id),
               "memory was freed or unmapped under a copy");
        stream->first = copy->next;
        stream->done++;
        counts.copies_waiting--;
        if (fault_strikes("copy")) {
            stream->failed = stream->done;
        } else {
            move(copy->to, copy->from, copy->length);
        }
        free(copy);
        /* A failure belongs to the first events that follow it. */
        for (CUevent event = events; event != NULL && stream->failed > stream->reported;
             event = event->next) {
            if (event->stream == stream && event->position == stream->done) {
                event->has_failed = true;
                stream->reported = stream->done;
            }
        }
    }
}

void finish_stream(CUstream stream)
{
    stream = stream_of(stream);
    run_until(stream, stream->issued);
}

void finish_all_streams(void)
{
    for (CUstream stream = streams; stream != NULL; stream = stream->next) {
        finish_stream(stream);
    }
}

static CUresult enqueue(CUstream handle, CUdeviceptr to, CUdeviceptr from, size_t length)
{
    CUstream stream = stream_of(handle);
    copy_t *copy;

    REQUIRE(is_of_this_context(stream), INVALID_HANDLE);
    REQUIRE(is_usable(to, length) && is_usable(from, length), INVALID_VALUE);
    copy = must_allocate(sizeof(*copy));
    *copy = (copy_t){NULL, to, from, length, id_at(to), id_at(from), 0};
    *(stream->first != NULL ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->issued++;
    counts.copies_waiting++;
    return CUDA_SUCCESS;
}

static CUresult enqueue_word(CUstream handle, CUdeviceptr to, const void *word, size_t size)
{
    const mapping_t *mapping = mapping_at(to);
    CUresult result;

    REQUIRE(mapping != NULL && mapping->kind != KIND_MANAGED && to % size == 0, INVALID_VALUE);
    result = enqueue(handle, to, (uintptr_t)word, size);
    if (result == CUDA_SUCCESS) {
        copy_t *copy = stream_of(handle)->last;

        memcpy(&copy->word, word, size);
        copy->from = (uintptr_t)&copy->word;
    }
    return result;
}

static CUresult outcome_of(CUstream stream)
{
    bool has_failed = stream->failed > stream->reported;

    stream->reported = stream->done;
    return has_failed ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static bool is_ready(CUstream stream, uint64_t position, unsigned *queries)
{
    if (stream->done < position && (holds_copies || ++*queries < QUERIES_BEFORE_DONE)) {
        return false;
    }
    *queries = 0;
    run_until(stream, position);
    return true;
}

void cuda_double_hold_copies(bool hold)
{
    lock();
    holds_copies = hold;
    unlock();
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    CUstream stream;

    CALL(NEEDS_CONTEXT);
    REQUIRE(Flags == CU_STREAM_NON_BLOCKING, NOT_SUPPORTED);
    stream = must_allocate(sizeof(*stream));
    stream->context_id = current_context()->id;
    stream->next = streams;
    *phStream = streams = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
    CUstream stream = stream_of(hStream);

    CALL(NEEDS_CONTEXT);
    REQUIRE(is_ready(stream, stream->issued, &stream->queries), NOT_READY);
    return outcome_of(stream);
}

/* A wait fails only because its copies did, so they are over even then. */
CUresult cuStreamSynchronize(CUstream hStream)
{
    lock();
    finish_stream(hStream);
    unlock();

    CALL(NEEDS_CONTEXT);
    return outcome_of(stream_of(hStream));
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    CUevent event;

    CALL(NEEDS_CONTEXT);
    (void)Flags;
    event = must_allocate(sizeof(*event));
    event->context_id = current_context()->id;
    event->stream = &legacy_stream;
    event->next = events;
    *phEvent = events = event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    CUstream stream = stream_of(hStream);

    CALL(NEEDS_CONTEXT);
    REQUIRE(is_of_this_context(stream) && hEvent->context_id == current_context()->id,
            INVALID_HANDLE);
    hEvent->stream = stream;
    hEvent->position = stream->issued;
    hEvent->queries = 0;
    hEvent->has_failed = false;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    bool is_over;

    lock();
    is_over = is_ready(hEvent->stream, hEvent->position, &hEvent->queries);
    unlock();
    REQUIRE(is_over, NOT_READY);

    CALL(NEEDS_INIT);
    return hEvent->has_failed ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    lock();
    run_until(hEvent->stream, hEvent->position);
    unlock();

    CALL(NEEDS_INIT);
    return hEvent->has_failed ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(is_usable(dst, ByteCount) && is_usable(src, ByteCount), INVALID_VALUE);
    finish_stream(NULL);
    move(dst, src, ByteCount);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    CALL(NEEDS_CONTEXT);
    return enqueue(hStream, dst, src, ByteCount);
}

/* Only rows without gaps between them. */
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(pCopy->srcMemoryType == CU_MEMORYTYPE_UNIFIED &&
                pCopy->dstMemoryType == CU_MEMORYTYPE_UNIFIED &&
                pCopy->srcPitch == pCopy->WidthInBytes && pCopy->dstPitch == pCopy->WidthInBytes &&
                (pCopy->srcXInBytes | pCopy->srcY | pCopy->dstXInBytes | pCopy->dstY) == 0,
            NOT_SUPPORTED);
    return enqueue(hStream, pCopy->dstDevice, pCopy->srcDevice,
                   pCopy->WidthInBytes * pCopy->Height);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    (void)flags;
    return enqueue_word(stream, addr, &value, sizeof(value));
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr addr, cuuint64_t value, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    (void)flags;
    return enqueue_word(stream, addr, &value, sizeof(value));
}
