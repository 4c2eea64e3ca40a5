/* Checked one-sided MPI between two ranks, on each kind of window. Rank 0 prints "passed". */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

#define WORDS      40000
#define INCREMENTS 200

/* Word 0 of a window is a counter; WORDS of data follow. */
#define WINDOW_BYTES ((MPI_Aint)((1 + WORDS) * sizeof(long)))

static int rank;

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s gave wrong data\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void expect_words(const long *words, int author, long factor, const char *what)
{
    for (long i = 0; i < WORDS; ++i) {
        expect(words[i] == factor * (2 * i + author), what);
    }
}

/* @a base is the displacement, in bytes, of the other rank's window. */
static void exercise(MPI_Win window, long *mine, MPI_Aint base)
{
    static long words[WORDS];
    static long fetched[WORDS];
    const int other = 1 - rank;
    const MPI_Aint data = base + (MPI_Aint)sizeof(long);
    for (long i = 0; i < WORDS; ++i) {
        words[i] = 2 * i + rank;
    }
    mine[0] = 0;

    MPI_Win_fence(0, window);
    MPI_Put(words, WORDS, MPI_LONG, other, data, WORDS, MPI_LONG, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect_words(mine + 1, other, 1, "MPI_Put");
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window);
    MPI_Accumulate(words, WORDS, MPI_LONG, other, data, WORDS, MPI_LONG, MPI_SUM, window);
    MPI_Win_flush(other, window);
    MPI_Get(fetched, WORDS, MPI_LONG, other, data, WORDS, MPI_LONG, window);
    MPI_Win_unlock(other, window);
    expect_words(fetched, rank, 2, "MPI_Accumulate or MPI_Get");

    const long one = 1;
    const long total = INCREMENTS;
    long old = -1;
    MPI_Win_lock_all(0, window);
    for (long i = 0; i < total; ++i) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, other, base, MPI_SUM, window);
        MPI_Win_flush(other, window);
        expect(old == i, "MPI_Fetch_and_op");
    }
    MPI_Compare_and_swap(&one, &total, &old, MPI_LONG, other, base, window);
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    expect(old == total && mine[0] == one, "MPI_Compare_and_swap");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Win window;
    long *allocated = NULL;
    MPI_Win_allocate(WINDOW_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &window);
    exercise(window, allocated, 0);
    MPI_Win_free(&window);

    static long own[1 + WORDS];
    MPI_Win_create(own, WINDOW_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    exercise(window, own, 0);
    MPI_Win_free(&window);

    static long attached[1 + WORDS];
    MPI_Aint address = 0;
    MPI_Aint addresses[2];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, attached, WINDOW_BYTES);
    MPI_Get_address(attached, &address);
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    exercise(window, attached, addresses[1 - rank]);
    MPI_Win_detach(window, attached);
    MPI_Win_free(&window);

    MPI_Finalize();
    if (rank == 0) {
        puts("passed");
    }
    return 0;
}
