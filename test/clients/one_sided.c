/* Checked one-sided MPI, on each kind of window. Each rank's target is the one on its right. */
#include "checked_mpi.h"

#define WORDS      40000
#define INCREMENTS 20
#define WORLD      MPI_COMM_WORLD

/* Word 0 of a window is a counter; WORDS of data follow. */
#define WINDOW_BYTES ((MPI_Aint)((1 + WORDS) * sizeof(long)))

typedef struct window {
    MPI_Win handle;
    long *mine;
    MPI_Aint counter; /* the displacements, in bytes, at the target */
    MPI_Aint data;
} window_t;

static long words[WORDS];
static long fetched[WORDS];

static void with_fences(const window_t *window)
{
    fill(words, WORDS, rank);
    MPI_Win_fence(0, window->handle);
    MPI_Put(words, WORDS, MPI_LONG, right, window->data, WORDS, MPI_LONG, window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    expect_words(window->mine + 1, WORDS, left, "MPI_Put between fences");
}

static MPI_Group group_of(int member)
{
    MPI_Group all;
    MPI_Group one;

    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

static void with_post_and_start(const window_t *window)
{
    MPI_Group origin = group_of(left);
    MPI_Group target = group_of(right);

    fill(words, WORDS, right);
    MPI_Win_post(origin, 0, window->handle);
    MPI_Win_start(target, 0, window->handle);
    MPI_Put(words, WORDS, MPI_LONG, right, window->data, WORDS, MPI_LONG, window->handle);
    MPI_Win_complete(window->handle);
    MPI_Win_wait(window->handle);
    expect_words(window->mine + 1, WORDS, rank, "MPI_Put between start and complete");
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void with_a_lock(const window_t *window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window->handle);
    MPI_Accumulate(words, WORDS, MPI_LONG, right, window->data, WORDS, MPI_LONG, MPI_SUM,
                   window->handle);
    MPI_Win_flush(right, window->handle);
    MPI_Get(fetched, WORDS, MPI_LONG, right, window->data, WORDS, MPI_LONG, window->handle);
    MPI_Win_unlock(right, window->handle);
    for (long i = 0; i < WORDS; ++i) {
        expect(fetched[i] == 2 * word(right, i), "MPI_Accumulate or MPI_Get");
    }
}

static void with_all_locks(const window_t *window)
{
    const long one = 1;
    const long total = INCREMENTS;
    long old = -1;

    MPI_Win_lock_all(0, window->handle);
    for (long i = 0; i < total; ++i) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, right, window->counter, MPI_SUM, window->handle);
        MPI_Win_flush(right, window->handle);
        expect(old == i, "MPI_Fetch_and_op");
    }
    MPI_Compare_and_swap(&one, &total, &old, MPI_LONG, right, window->counter, window->handle);
    MPI_Win_unlock_all(window->handle);
    MPI_Barrier(WORLD);
    expect(old == total && window->mine[0] == one, "MPI_Compare_and_swap");
}

static void exercise(MPI_Win handle, long *mine, MPI_Aint base)
{
    const window_t window = {handle, mine, base, base + (MPI_Aint)sizeof(long)};

    mine[0] = 0;
    with_fences(&window);
    with_post_and_start(&window);
    MPI_Barrier(WORLD);
    with_a_lock(&window);
    with_all_locks(&window);
}

/* No traffic, but the choice of components must leave such windows possible. */
static void share_memory(void)
{
    MPI_Comm host;
    MPI_Win window;
    MPI_Aint size = 0;
    long *mine = NULL;
    long *first = NULL;
    int unit = 0;

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate_shared(sizeof(long), 1, MPI_INFO_NULL, host, &mine, &window);
    *mine = WORDS;
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, 0, &size, &unit, &first);
    expect(*first == WORDS, "MPI_Win_allocate_shared");
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
}

int main(void)
{
    MPI_Win window;

    start();

    long *allocated = NULL;
    MPI_Win_allocate(WINDOW_BYTES, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    exercise(window, allocated, 0);
    MPI_Win_free(&window);

    static long own[1 + WORDS];
    MPI_Win_create(own, WINDOW_BYTES, 1, MPI_INFO_NULL, WORLD, &window);
    exercise(window, own, 0);
    MPI_Win_free(&window);

    static long attached[1 + WORDS];
    MPI_Aint address = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, attached, WINDOW_BYTES);
    MPI_Get_address(attached, &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, left, 0, right, 0, WORLD, MPI_STATUS_IGNORE);
    exercise(window, attached, address);
    MPI_Win_detach(window, attached);
    MPI_Win_free(&window);

    share_memory();
    return finish();
}
