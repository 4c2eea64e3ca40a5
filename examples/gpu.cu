/* GPU memory: a tagged message from one GPU buffer to another, and a kernel that puts the reply. */
#include <laneway.h>
#include <laneway_gpu.h>

extern "C" {
#include "pair.h"
}

#include <stdio.h>
#include <stdlib.h>

constexpr unsigned THREADS = 256;
constexpr unsigned COUNT = THREADS * 1024;
constexpr ucp_tag_t TAG = 1;

struct board_t {
    uint64_t sums[THREADS];
    uint64_t ready;
};

static const ucp_request_param_t defaults = {};

static void check_cuda(cudaError_t error, const char *what)
{
    if (error != cudaSuccess) {
        die(what, cudaGetErrorString(error));
    }
}

__global__ void count_up(uint64_t *numbers)
{
    for (unsigned i = threadIdx.x; i < COUNT; i += THREADS) {
        numbers[i] = i + 1;
    }
}

/* Each thread adds up its share and puts the sum on the board. Then one of them signals. */
__global__ void add_up(uint64_t *numbers, laneway_gpu_window_t *window, uint64_t board)
{
    uint64_t *sum = &numbers[threadIdx.x];

    for (unsigned i = threadIdx.x + THREADS; i < COUNT; i += THREADS) {
        *sum += numbers[i];
    }
    laneway_gpu_put(window, sum, sizeof(*sum), board + threadIdx.x * sizeof(*sum));
    __syncthreads();
    if (threadIdx.x == 0) {
        laneway_gpu_put_signal(window, nullptr, 0, 0, board + offsetof(board_t, ready), 1);
        laneway_gpu_flush(window);
    }
}

static void ask(node_t node, ucp_ep_h ep, uint64_t *numbers)
{
    static board_t board;
    const uint64_t address = (uintptr_t)&board;
    ucp_mem_map_params_t params = {};
    ucp_mem_h memory;
    uint64_t total = 0;
    size_t key_size;
    void *key;

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = &board;
    params.length = sizeof(board);
    check(ucp_mem_map(node.context, &params, &memory), "mapping memory");
    check(ucp_rkey_pack(node.context, memory, &key, &key_size), "packing a key");
    pair_send(&address, sizeof(address));
    pair_send(key, key_size);
    ucp_rkey_buffer_release(key);

    /* The library does not wait for the program's streams, so the buffer must be ready. */
    count_up<<<1, THREADS>>>(numbers);
    check_cuda(cudaDeviceSynchronize(), "writing the numbers");
    check(wait_for(node.worker,
                   ucp_tag_send_nbx(ep, numbers, COUNT * sizeof(*numbers), TAG, &defaults)),
          "sending");

    while (__atomic_load_n(&board.ready, __ATOMIC_ACQUIRE) == 0) {
        char cause[256];
        if (ucp_worker_progress(node.worker) == 0 &&
            laneway_ep_error(ep, cause, sizeof(cause)) != UCS_OK) {
            die("waiting for the sums", cause);
        }
    }
    for (uint64_t sum : board.sums) {
        total += sum;
    }
    printf("%u numbers with the sum %llu\n", COUNT, (unsigned long long)total);
    free(pair_receive());
    check(ucp_mem_unmap(node.context, memory), "unmapping memory");
}

static void answer(node_t node, ucp_ep_h ep, uint64_t *numbers)
{
    uint64_t *board = (uint64_t *)pair_receive();
    void *packed_key = pair_receive();
    laneway_window_h window;
    char cause[256];
    ucp_rkey_h key;

    check(wait_for(node.worker, ucp_tag_recv_nbx(node.worker, numbers, COUNT * sizeof(*numbers),
                                                 TAG, UINT64_MAX, &defaults)),
          "receiving");
    check(ucp_ep_rkey_unpack(ep, packed_key, &key), "unpacking the key");
    check(laneway_window_open(ep, key, 0, 0, &window), "opening a window");
    ucp_rkey_destroy(key);

    /* While this thread waits for the kernel, the library's own carries out its puts. */
    add_up<<<1, THREADS>>>(numbers, laneway_window_for_kernels(window), *board);
    check_cuda(cudaDeviceSynchronize(), "adding up");
    if (laneway_window_error(window, cause, sizeof(cause)) != UCS_OK) {
        die("putting the sums", cause);
    }
    laneway_window_close(window);
    pair_send("done", sizeof("done"));
    free(packed_key);
    free(board);
}

int main()
{
    const bool answers = pair_start();
    uint64_t *numbers;

    check_cuda(cudaMalloc(&numbers, COUNT * sizeof(*numbers)), "allocating GPU memory");

    const node_t node = node_open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    ucp_ep_h ep = pair_connect(node.worker);

    (answers ? answer : ask)(node, ep, numbers);
    check_cuda(cudaFree(numbers), "freeing GPU memory");
    return pair_finish(node, ep);
}
