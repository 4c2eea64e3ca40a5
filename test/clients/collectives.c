/* Checked MPI collectives, at sizes for which the MPIs choose different algorithms. */
#include "checked_mpi.h"

#include <stdlib.h>
#include <string.h>

#define WORDS_MAX 40000
#define WORLD     MPI_COMM_WORLD

/* Each has WORDS_MAX for every rank. */
static long *out;
static long *in;

/* Of the words that ranks 0 to @a authors - 1 have, from index @a first. */
static void expect_sums(int count, long first, int authors, const char *what)
{
    for (long i = 0; i < count; ++i) {
        long sum = 0;

        for (int author = 0; author < authors; ++author) {
            sum += word(author, first + i);
        }
        expect(in[i] == sum, what);
    }
}

/* One block from each rank, which starts at index @a first there. */
static void expect_blocks(int count, long first, const char *what)
{
    for (long i = 0; i < (long)ranks * count; ++i) {
        expect(in[i] == word((int)(i / count), first + i % count), what);
    }
}

static void broadcast(int count)
{
    fill(in, count, rank);
    MPI_Bcast(in, count, MPI_LONG, ranks - 1, WORLD);
    expect_words(in, count, ranks - 1, "MPI_Bcast");
}

static void reduce(int count)
{
    MPI_Reduce(out, in, count, MPI_LONG, MPI_SUM, 1, WORLD);
    expect_sums(count, 0, rank == 1 ? ranks : 0, "MPI_Reduce");
}

static void reduce_to_all(int count)
{
    MPI_Allreduce(out, in, count, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(count, 0, ranks, "MPI_Allreduce");
}

static void reduce_and_scatter(int count)
{
    MPI_Reduce_scatter_block(out, in, count, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(count, (long)rank * count, ranks, "MPI_Reduce_scatter_block");
}

static void scan(int count)
{
    MPI_Scan(out, in, count, MPI_LONG, MPI_SUM, WORLD);
    expect_sums(count, 0, rank + 1, "MPI_Scan");
}

static void scatter(int count)
{
    MPI_Scatter(out, count, MPI_LONG, in, count, MPI_LONG, 0, WORLD);
    expect_sums(count, (long)rank * count, 1, "MPI_Scatter");
}

static void gather_to_all(int count)
{
    MPI_Allgather(out, count, MPI_LONG, in, count, MPI_LONG, WORLD);
    expect_blocks(count, 0, "MPI_Allgather");
}

static void all_to_all(int count)
{
    MPI_Request request;

    MPI_Ialltoall(out, count, MPI_LONG, in, count, MPI_LONG, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_blocks(count, (long)rank * count, "MPI_Ialltoall");
}

static void in_reversed_communicator(int count)
{
    MPI_Comm reversed;

    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    fill(in, count, rank);
    MPI_Bcast(in, count, MPI_LONG, 0, reversed);
    expect_words(in, count, ranks - 1, "MPI_Comm_split");
    MPI_Barrier(reversed);
    MPI_Comm_free(&reversed);
}

int main(void)
{
    static const int counts[] = {1, 1000, WORDS_MAX};
    static void (*const steps[])(int count) = {
        broadcast, reduce,        reduce_to_all, reduce_and_scatter,      scan,
        scatter,   gather_to_all, all_to_all,    in_reversed_communicator};

    start();
    out = calloc((size_t)ranks * WORDS_MAX, sizeof(long));
    in = calloc((size_t)ranks * WORDS_MAX, sizeof(long));
    if (out == NULL || in == NULL) {
        abort();
    }
    fill(out, (long)ranks * WORDS_MAX, rank);
    for (size_t size = 0; size < sizeof(counts) / sizeof(counts[0]); ++size) {
        for (size_t step = 0; step < sizeof(steps) / sizeof(steps[0]); ++step) {
            memset(in, 0, (size_t)ranks * (size_t)counts[size] * sizeof(long));
            steps[step](counts[size]);
        }
    }
    free(out);
    free(in);
    return finish();
}
