/* What the MPI programs share. Each runs on 2 or more ranks, and rank 0 prints "passed". */
#ifndef CHECKED_MPI_H
#define CHECKED_MPI_H

#include <mpi.h>

#include <stdio.h>

static int rank;
static int ranks;
static int left; /* the neighbours in a ring */
static int right;

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s went wrong\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* Differs between authors at every index. */
static long word(int author, long index)
{
    return ranks * index + author + 1;
}

static void fill(long *words, long count, int author)
{
    for (long i = 0; i < count; ++i) {
        words[i] = word(author, i);
    }
}

static void expect_words(const long *words, long count, int author, const char *what)
{
    for (long i = 0; i < count; ++i) {
        expect(words[i] == word(author, i), what);
    }
}

static void start(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
}

static int finish(void)
{
    MPI_Finalize();
    if (rank == 0) {
        puts("passed");
    }
    return 0;
}

#endif
