/*
 * The most that a library could do between GPUs over TCP: pieces pass through a ring of pinned
 * memory and a bare socket, with no messages. The GPU copies some while the socket moves another.
 */
#include "bench.h"
#include "gpu.h"

#define PIECE ((size_t)256 << 10)
#define SLOTS 16

static char *ring;
static void *copied[SLOTS];

static void open_ring(void)
{
    if (ring != NULL) {
        return;
    }
    ring = allocate_filled(SLOTS * PIECE, 0);
    gpu_pin(ring, SLOTS * PIECE);
    for (size_t slot = 0; slot < SLOTS; slot++) {
        copied[slot] = gpu_create_event();
    }
}

static char *slot_of(uint64_t piece)
{
    return ring + piece % SLOTS * PIECE;
}

static uint64_t count_pieces(const bench_t *bench, uint64_t messages)
{
    if (bench->size % PIECE != 0 || bench->footprint != 0) {
        errx(2, "staged needs a multiple of %zu bytes, and no footprint", PIECE);
    }
    return messages * (bench->size / PIECE);
}

void send_staged(bench_t *bench, uint64_t count)
{
    const uint64_t pieces = count_pieces(bench, count);
    uint64_t started = 0;

    open_ring();
    for (uint64_t piece = 0; piece < pieces; piece++) {
        for (; started < pieces && started < piece + SLOTS; started++) {
            gpu_start_copy(slot_of(started), bench->out + started * PIECE % bench->size, PIECE);
            gpu_record_event(copied[started % SLOTS]);
        }
        gpu_await_event(copied[piece % SLOTS]);
        send_all(bench->bare_socket, slot_of(piece), PIECE);
    }
    await_signal(bench);
}

void receive_staged(bench_t *bench, uint64_t count)
{
    const uint64_t pieces = count_pieces(bench, count);

    open_ring();
    send_signal(bench);
    for (uint64_t piece = 0; piece < pieces; piece++) {
        gpu_await_event(copied[piece % SLOTS]);
        receive_all(bench->bare_socket, slot_of(piece), PIECE);
        gpu_start_copy(bench->in + piece * PIECE % bench->size, slot_of(piece), PIECE);
        gpu_record_event(copied[piece % SLOTS]);
    }
    gpu_finish_copies();
    send_signal(bench);
}
