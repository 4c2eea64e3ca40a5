/* ucp_bench's payloads, and the memory that holds them. */
#include "bench.h"
#include "gpu.h"

/* Keeps the receiver's reads from being optimised away. */
static volatile uint64_t read_sum;

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

void set_size(bench_t *bench, size_t size)
{
    if (size != bench->size) {
        bench->size = size;
        bench->stride = round_up(size, CACHE_LINE);
        bench->span = bench->stride * (bench->footprint / bench->stride + 1);
        bench->position = 0;
        bench->am_position = 0;
    }
}

static void upload(const bench_t *bench, size_t length)
{
    if (bench->memory == MEMORY_CUDA) {
        gpu_start_copy(bench->out, bench->host_out, length);
        gpu_start_copy(bench->in, bench->host_in, length);
        gpu_finish_copies();
    }
}

/* Allocates the memory if @a address is NULL. */
static uint8_t *map_region(bench_t *bench, void *address)
{
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = address,
        .length = 2 * bench->capacity,
        .flags = address == NULL ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    check(ucp_mem_map(bench->context, &params, &bench->region), "ucp_mem_map");
    check(ucp_mem_query(bench->region, &attributes), "ucp_mem_query");
    return attributes.address;
}

static void trade_keys(bench_t *bench)
{
    const uint64_t out = (uintptr_t)bench->out;
    void *packed;
    size_t length;

    check(ucp_rkey_pack(bench->context, bench->region, &packed, &length), "ucp_rkey_pack");
    check(ucp_ep_rkey_unpack(bench->ep, trade(bench->socket, bench->worker, packed, length),
                             &bench->key),
          "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(packed);
    memcpy(&bench->remote_out, trade(bench->socket, bench->worker, &out, sizeof(out)), sizeof(out));
}

static void trade_gpu_handles(bench_t *bench)
{
    gpu_handle_t handle = gpu_export(bench->out);

    memcpy(&handle, trade(bench->socket, bench->worker, &handle, sizeof(handle)), sizeof(handle));
    bench->peer_out = bench->leads ? gpu_import(handle) : NULL;
}

void open_buffers(bench_t *bench, size_t largest_size)
{
    const size_t capacity = round_up(bench->footprint + largest_size, PAGE);

    bench->capacity = capacity;
    bench->host_out = bench->memory == MEMORY_ALLOCATED
                          ? memset(map_region(bench, NULL), 0x5a, 2 * capacity)
                          : allocate_filled(2 * capacity, 0x5a);
    bench->host_in = bench->host_out + capacity;
    bench->out = bench->memory == MEMORY_CUDA ? gpu_allocate(2 * capacity) : bench->host_out;
    bench->in = bench->out + capacity;
    upload(bench, capacity);

    if (bench->loop->features & UCP_FEATURE_RMA) {
        if (bench->region == NULL) {
            map_region(bench, bench->out);
        }
        trade_keys(bench);
    } else if (strcmp(bench->loop->test, "copy") == 0) {
        trade_gpu_handles(bench);
    }
}

void close_buffers(const bench_t *bench)
{
    if (bench->peer_out != NULL) {
        gpu_close_import(bench->peer_out);
    }
    if (bench->key != NULL) {
        ucp_rkey_destroy(bench->key);
    }
    trade(bench->socket, bench->worker, "", 1);

    if (bench->region != NULL) {
        check(ucp_mem_unmap(bench->context, bench->region), "ucp_mem_unmap");
    }
    if (bench->memory == MEMORY_CUDA) {
        gpu_free(bench->out);
    }
    if (bench->memory != MEMORY_ALLOCATED) {
        free(bench->host_out);
    }
}

/* Payloads are handled in whole words: a buffer is padded to a cache line. */
static uint64_t pattern(const order_t *order, size_t offset)
{
    return (offset + order->size + (order->salt << 48)) * UINT64_C(0x9e3779b97f4a7c15) +
           order->salt;
}

/* How many different buffers the batch uses. */
static size_t count_buffers(const bench_t *bench, const order_t *order)
{
    size_t all = bench->span / bench->stride;

    return order->count < all ? order->count : all;
}

void write_payloads(const bench_t *bench, const order_t *order)
{
    size_t position = bench->position;

    for (size_t i = 0; i < count_buffers(bench, order); i++) {
        for (size_t at = position; at < position + bench->size; at += sizeof(uint64_t)) {
            const uint64_t word = pattern(order, at);
            const uint64_t opposite = ~word;

            memcpy(bench->host_out + at, &word, sizeof(word));
            memcpy(bench->host_in + at, &opposite, sizeof(word));
        }
        position = after(bench, position);
    }
    upload(bench, bench->span);
}

void check_payloads(const bench_t *bench, const order_t *order, size_t position)
{
    if (bench->memory == MEMORY_CUDA) {
        gpu_start_copy(bench->host_in, bench->in, bench->span);
        gpu_finish_copies();
    }
    for (size_t i = 0; i < count_buffers(bench, order); i++) {
        for (size_t offset = 0; offset < bench->size; offset += sizeof(uint64_t)) {
            const uint8_t *found = bench->host_in + position + offset;
            const uint64_t word = pattern(order, position + offset);
            const size_t left = bench->size - offset;

            if (left < sizeof(word) ? memcmp(found, &word, left) != 0
                                    : memcmp(found, &word, sizeof(word)) != 0) {
                errx(EXIT_FAILURE, "a payload of %zu bytes is wrong at %zu", bench->size, offset);
            }
        }
        position = after(bench, position);
    }
}

void read_payload(const bench_t *bench, size_t position)
{
    uint64_t sum = 0;

    for (size_t offset = 0; offset < bench->size; offset += sizeof(sum)) {
        uint64_t word;
        memcpy(&word, bench->in + position + offset, sizeof(word));
        sum += word;
    }
    read_sum = sum;
}
