/* Checked OpenSHMEM, on the heap and on static data, for 2 or more PEs. PE 0 prints "passed". */
#include <shmem.h>

#include <stdio.h>

#define WORDS      40000
#define INCREMENTS 25

typedef struct symmetric {
    long words[WORDS];
    long flag;
    long counter;
    long locked_counter;
    long lock;
} symmetric_t;

static int me;
static int pes;

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "PE %d: %s went wrong\n", me, what);
        shmem_global_exit(1);
    }
}

static void put_and_get(symmetric_t *data)
{
    static long words[WORDS];
    const int left = (me + pes - 1) % pes;
    const int right = (me + 1) % pes;

    for (long i = 0; i < WORDS; ++i) {
        words[i] = pes * i + me;
    }
    shmem_long_put(data->words, words, WORDS, right);
    shmem_fence();
    shmem_long_p(&data->flag, 1, right);
    shmem_long_wait_until(&data->flag, SHMEM_CMP_EQ, 1);
    for (long i = 0; i < WORDS; ++i) {
        expect(data->words[i] == pes * i + left, "a put before a fence");
    }
    shmem_barrier_all();

    shmem_long_get_nbi(words, data->words, WORDS, left);
    shmem_quiet();
    for (long i = 0; i < WORDS; ++i) {
        expect(words[i] == pes * i + (left + pes - 1) % pes, "a get");
    }
}

static void count(symmetric_t *data)
{
    const long total = 3L * INCREMENTS * pes;
    long previous = -1;

    for (int i = 0; i < INCREMENTS; ++i) {
        for (int pe = 0; pe < pes; ++pe) {
            shmem_long_atomic_add(&data->counter, 2, pe);

            long old = shmem_long_atomic_fetch_inc(&data->counter, pe);

            expect(pe != 0 || old > previous, "a fetching atomic");
            previous = pe == 0 ? old : previous;
        }
    }
    shmem_set_lock(&data->lock);
    shmem_long_p(&data->locked_counter, shmem_long_g(&data->locked_counter, 0) + 1, 0);
    shmem_quiet();
    shmem_clear_lock(&data->lock);
    shmem_barrier_all();

    expect(shmem_long_atomic_compare_swap(&data->counter, total, 0, (me + 1) % pes) == total,
           "the sum of the atomics");
    expect(shmem_long_g(&data->locked_counter, 0) == pes, "a lock");
}

static void exercise(symmetric_t *data)
{
    put_and_get(data);
    count(data);
    shmem_barrier_all();
}

static void reduce(void)
{
    static long sync[SHMEM_REDUCE_SYNC_SIZE];
    static long work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    static long mine;
    static long sum;

    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; ++i) {
        sync[i] = SHMEM_SYNC_VALUE;
    }
    mine = me + 1;
    shmem_barrier_all();
    shmem_long_sum_to_all(&sum, &mine, 1, 0, 0, pes, work, sync);
    expect(sum == (long)pes * (pes + 1) / 2, "a reduction");
}

int main(void)
{
    static symmetric_t in_static_data;

    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();

    symmetric_t *in_heap = shmem_calloc(1, sizeof(*in_heap));

    shmem_barrier_all();
    exercise(in_heap);
    exercise(&in_static_data);
    reduce();
    shmem_free(in_heap);
    shmem_finalize();
    if (me == 0) {
        puts("passed");
    }
    return 0;
}
