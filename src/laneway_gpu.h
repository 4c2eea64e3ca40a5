/*
 * Transfers that a CUDA kernel starts. The host opens a window on a peer's region, and passes it to
 * kernels. Their puts are plain stores if the region can be mapped, and otherwise orders in a
 * queue, which the worker carries out over whichever lane is up.
 *
 * The host's half is C. The kernel's half needs nvcc and compute capability 7.0.
 */
#ifndef LANEWAY_GPU_H
#define LANEWAY_GPU_H

#include <ucp/api/ucp.h>

UCS_API_BEGIN

typedef struct laneway_window *laneway_window_h;

/** What kernels are given. It is in the GPU's memory. */
typedef struct laneway_gpu_window laneway_gpu_window_t;

enum laneway_window_flags {
    LANEWAY_WINDOW_QUEUED = 1 << 0 /**< Use the queue even if the region could be mapped. */
};

/**
 * Opens a window on the region of @a rkey, for kernels of the calling thread's CUDA context. It
 * waits for the peer's answer, so it is not for callbacks. @a rkey may be destroyed afterwards.
 *
 * @param depth  Orders that may be unfinished at once: a power of two up to 65,536, or 0 for 1,024.
 * @param flags  laneway_window_flags bits.
 */
ucs_status_t laneway_window_open(ucp_ep_h ep, ucp_rkey_h rkey, unsigned depth, unsigned flags,
                                 laneway_window_h *window_p);

laneway_gpu_window_t *laneway_window_for_kernels(laneway_window_h window);

/** Nonzero if kernels write the peer's memory themselves. */
int laneway_window_is_mapped(laneway_window_h window);

/**
 * Returns UCS_OK, or the error that ended the window. Writes the cause in words to @a text (empty
 * for UCS_OK), cut to @a size bytes with the terminator.
 */
ucs_status_t laneway_window_error(laneway_window_h window, char *text, size_t size);

/**
 * Its kernels must have ended. Puts that no flush has followed may be lost. Destroying the worker
 * closes its windows, on the same terms; closing an endpoint only makes them fail.
 */
void laneway_window_close(laneway_window_h window);

/* What the two halves share. Kernels have it compiled in, so no release may change it. */

enum laneway_gpu_order_kind {
    LANEWAY_GPU_PUT = 1,
    LANEWAY_GPU_PUT_SIGNAL,
    LANEWAY_GPU_FLUSH
};

enum laneway_gpu_fault {
    LANEWAY_GPU_NO_FAULT,
    LANEWAY_GPU_OUT_OF_BOUNDS,
    LANEWAY_GPU_MISALIGNED_SIGNAL,
    LANEWAY_GPU_PRIVATE_SOURCE
};

typedef struct laneway_gpu_order {
    uint64_t number; /* from 1; written last */
    uint64_t kind;
    uint64_t source;
    uint64_t length;
    uint64_t address;
    uint64_t signal_address;
    uint64_t signal_value;
    uint64_t reserved;
} laneway_gpu_order_t;

/* In host memory, and followed by the orders. */
typedef struct laneway_gpu_mailbox {
    uint64_t finished; /* by the host: every order up to this number has succeeded */
    int64_t status;    /* by the host */
    uint64_t fault;    /* by the first thread that errs, after the next two */
    uint64_t fault_address;
    uint64_t fault_length;
    uint64_t reserved[3];
} laneway_gpu_mailbox_t;

struct laneway_gpu_window {
    unsigned long long orders; /* numbers given out */
    laneway_gpu_mailbox_t *mailbox;
    char *mapping; /* of the region, or NULL */
    uint64_t address;
    uint64_t length;
    uint32_t depth;
    int status; /* of the first thread that errs */
};

UCS_API_END

#ifdef __CUDACC__

/*
 * Each call is one thread's, and any number of threads may share a window. A call that is given a
 * bad argument ends the window, as a dead peer does. From then on flushes and waits fail.
 */

namespace laneway_detail
{

template <typename T> __device__ inline T load(const T &word)
{
    return *static_cast<const volatile T *>(&word);
}

template <typename T, typename U> __device__ inline void store(T &word, U value)
{
    *static_cast<volatile T *>(&word) = value;
}

__device__ inline ucs_status_t status_of(const laneway_gpu_window_t *window)
{
    const int own = load(window->status);
    return static_cast<ucs_status_t>(own != UCS_OK ? own : load(window->mailbox->status));
}

__device__ inline ucs_status_t fail(laneway_gpu_window_t *window, laneway_gpu_fault fault,
                                    uint64_t address, uint64_t length)
{
    const ucs_status_t status =
        fault == LANEWAY_GPU_PRIVATE_SOURCE ? UCS_ERR_INVALID_PARAM : UCS_ERR_INVALID_ADDR;

    if (atomicCAS(&window->status, UCS_OK, status) == UCS_OK) {
        store(window->mailbox->fault_address, address);
        store(window->mailbox->fault_length, length);
        __threadfence_system();
        store(window->mailbox->fault, fault);
    }
    return status;
}

__device__ inline bool holds(const laneway_gpu_window_t *window, uint64_t address, uint64_t length)
{
    return address >= window->address && length <= window->length &&
           address - window->address <= window->length - length;
}

__device__ inline ucs_status_t check_put(laneway_gpu_window_t *window, const void *source,
                                         size_t length, uint64_t address)
{
    if (length != 0 && !holds(window, address, length)) {
        return fail(window, LANEWAY_GPU_OUT_OF_BOUNDS, address, length);
    }
    if (length != 0 && (source == nullptr || !__isGlobal(source))) {
        return fail(window, LANEWAY_GPU_PRIVATE_SOURCE, address, length);
    }
    return static_cast<ucs_status_t>(load(window->status));
}

/* Copies as many whole words as fit, if both ends are aligned for them. Returns the bytes. */
template <typename Word>
__device__ inline size_t copy_words(char *to, const char *from, size_t length)
{
    if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % sizeof(Word) != 0) {
        return 0;
    }
    for (size_t i = 0; i < length / sizeof(Word); i++) {
        reinterpret_cast<Word *>(to)[i] = reinterpret_cast<const Word *>(from)[i];
    }
    return length - length % sizeof(Word);
}

__device__ inline void put_directly(const laneway_gpu_window_t *window, const void *source,
                                    size_t length, uint64_t address)
{
    char *to = window->mapping + (address - window->address);
    const char *from = static_cast<const char *>(source);
    size_t done = copy_words<uint4>(to, from, length);

    done += copy_words<uint64_t>(to + done, from + done, length - done);
    done += copy_words<uint32_t>(to + done, from + done, length - done);
    copy_words<char>(to + done, from + done, length - done);
}

/* Sleeps longer each time, so that many waiting threads leave the bus to the payloads. */
__device__ inline void rest(unsigned *nanoseconds)
{
    __nanosleep(*nanoseconds);
    *nanoseconds = *nanoseconds < 4096 ? *nanoseconds * 2 + 32 : *nanoseconds;
}

__device__ inline ucs_status_t await(const laneway_gpu_window_t *window, const uint64_t &word,
                                     uint64_t value)
{
    for (unsigned nanoseconds = 0; load(word) < value; rest(&nanoseconds)) {
        const ucs_status_t status = status_of(window);

        /* A peer may signal and leave at once. */
        if (status != UCS_OK && (__threadfence_system(), load(word) < value)) {
            return status;
        }
    }
    __threadfence_system();
    return UCS_OK;
}

/* Waits for room in the queue, and leaves the order's number in it. */
__device__ inline ucs_status_t submit(laneway_gpu_window_t *window, laneway_gpu_order_t *order)
{
    const uint64_t index = atomicAdd(&window->orders, 1);
    laneway_gpu_order_t *slot = reinterpret_cast<laneway_gpu_order_t *>(window->mailbox + 1) +
                                (index & (window->depth - 1));
    ucs_status_t status = status_of(window);

    if (status == UCS_OK && index >= window->depth) {
        status = await(window, window->mailbox->finished, index - window->depth + 1);
    }
    if (status != UCS_OK) {
        return status;
    }
    order->number = index + 1;
    store(slot->kind, order->kind);
    store(slot->source, order->source);
    store(slot->length, order->length);
    store(slot->address, order->address);
    store(slot->signal_address, order->signal_address);
    store(slot->signal_value, order->signal_value);
    __threadfence_system();
    store(slot->number, order->number);
    return UCS_OK;
}

} // namespace laneway_detail

/**
 * Writes @a length bytes to @a address in the peer's region, waiting first if the queue is full.
 * @a source is in global or pinned memory, and must stay as it is until a flush succeeds, or else
 * until the window is closed.
 */
__device__ inline ucs_status_t laneway_gpu_put(laneway_gpu_window_t *window, const void *source,
                                               size_t length, uint64_t address)
{
    laneway_gpu_order_t order = {
        0, LANEWAY_GPU_PUT, reinterpret_cast<uintptr_t>(source), length, address, 0, 0, 0};
    const ucs_status_t status = laneway_detail::check_put(window, source, length, address);

    if (status != UCS_OK || length == 0) {
        return status;
    }
    if (window->mapping == nullptr) {
        return laneway_detail::submit(window, &order);
    }
    laneway_detail::put_directly(window, source, length, address);
    return UCS_OK;
}

/**
 * The same, and then stores @a value in the aligned word at @a signal_address, in the same region.
 * Whoever sees that value sees this put and every earlier one on the window: this thread's, and
 * those of threads that it has synchronised with. @a length may be 0.
 */
__device__ inline ucs_status_t laneway_gpu_put_signal(laneway_gpu_window_t *window,
                                                      const void *source, size_t length,
                                                      uint64_t address, uint64_t signal_address,
                                                      uint64_t value)
{
    using namespace laneway_detail;
    laneway_gpu_order_t order = {0,
                                 LANEWAY_GPU_PUT_SIGNAL,
                                 reinterpret_cast<uintptr_t>(source),
                                 length,
                                 address,
                                 signal_address,
                                 value,
                                 0};
    const ucs_status_t status = check_put(window, source, length, address);

    if (status != UCS_OK) {
        return status;
    }
    if (!holds(window, signal_address, sizeof(value))) {
        return fail(window, LANEWAY_GPU_OUT_OF_BOUNDS, signal_address, sizeof(value));
    }
    if (signal_address % sizeof(value) != 0) {
        return fail(window, LANEWAY_GPU_MISALIGNED_SIGNAL, signal_address, sizeof(value));
    }
    if (window->mapping == nullptr) {
        return submit(window, &order);
    }
    if (length != 0) {
        put_directly(window, source, length, address);
    }
    __threadfence_system();
    store(*reinterpret_cast<uint64_t *>(window->mapping + (signal_address - window->address)),
          value);
    return UCS_OK;
}

/** Returns once the earlier puts, in the same sense, are in the peer's memory. */
__device__ inline ucs_status_t laneway_gpu_flush(laneway_gpu_window_t *window)
{
    using namespace laneway_detail;
    laneway_gpu_order_t order = {0, LANEWAY_GPU_FLUSH, 0, 0, 0, 0, 0, 0};

    if (window->mapping != nullptr) {
        __threadfence_system();
        return status_of(window);
    }
    const ucs_status_t status = submit(window, &order);
    return status != UCS_OK ? status : await(window, window->mailbox->finished, order.number);
}

/**
 * Returns once the word at @a signal, in our own region, is at least @a value. Fails if @a window,
 * which should lead to the peer that signals, ends first.
 */
__device__ inline ucs_status_t laneway_gpu_wait(const laneway_gpu_window_t *window,
                                                const uint64_t *signal, uint64_t value)
{
    return laneway_detail::await(window, *signal, value);
}

#endif
#endif
