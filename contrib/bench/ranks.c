/*
 * An MPI program for more ranks than cores: each step is a ring exchange, an all-to-all and an
 * all-reduce, all checked. Rank 0 prints the seconds per step.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define RANKS_MAX  256
#define HALO_WORDS 1024
#define BATCH      20
#define SECONDS    0.2

static void expect(long found, long wanted)
{
    if (found != wanted) {
        fprintf(stderr, "ranks: got %ld in place of %ld\n", found, wanted);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void step(int rank, int size, long number)
{
    static long out[HALO_WORDS];
    static long in[HALO_WORDS];
    const int left = (rank + size - 1) % size;
    long sum = 0;

    for (int i = 0; i < HALO_WORDS; i++) {
        out[i] = number + rank;
    }
    MPI_Sendrecv(out, HALO_WORDS, MPI_LONG, (rank + 1) % size, 0, in, HALO_WORDS, MPI_LONG, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(in[HALO_WORDS - 1], number + left);
    MPI_Alltoall(out, 1, MPI_LONG, in, 1, MPI_LONG, MPI_COMM_WORLD);
    expect(in[size - 1], number + size - 1);
    MPI_Allreduce(&number, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    expect(sum, number * size);
}

/* Rank 0's clock decides when all stop. */
static double run_for(int rank, int size, double seconds)
{
    const double start = MPI_Wtime();
    long count = 0;

    for (int goes_on = 1; goes_on;) {
        for (int i = 0; i < BATCH; i++) {
            step(rank, size, count++);
        }
        goes_on = MPI_Wtime() - start < seconds;
        MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - start) / (double)count;
}

int main(int argc, char **argv)
{
    int rank;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect(size <= RANKS_MAX, 1);

    run_for(rank, size, SECONDS / 5);
    const double seconds = run_for(rank, size, SECONDS);
    if (rank == 0) {
        printf("seconds %.6e\n", seconds);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
