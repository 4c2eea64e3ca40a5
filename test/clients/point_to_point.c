/* Checked point-to-point MPI. Each rank sends to its right, and receives from its left. */
#include "checked_mpi.h"

#include <string.h>

#define WORDS_MAX 140000
#define BURST     200
#define STRIDE    3
#define WORLD     MPI_COMM_WORLD

/* Empty, inline, small, eager and rendezvous on every lane. */
static const int counts[] = {0, 1, 100, 3000, WORDS_MAX};

static long out[STRIDE * WORDS_MAX];
static long in[STRIDE * WORDS_MAX];

static void expect_status(const MPI_Status *status, int tag, int count, const char *what)
{
    int received = -1;

    MPI_Get_count(status, MPI_LONG, &received);
    expect(status->MPI_SOURCE == left && status->MPI_TAG == tag && received == count, what);
}

static void expected_and_synchronous(int count)
{
    MPI_Request request;
    MPI_Status status;

    MPI_Irecv(in, WORDS_MAX, MPI_LONG, left, 1, WORLD, &request);
    MPI_Ssend(out, count, MPI_LONG, right, 1, WORLD);
    MPI_Wait(&request, &status);
    expect_status(&status, 1, count, "MPI_Ssend");
    expect_words(in, count, left, "MPI_Ssend");
}

static void matched_probe(int count)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int found = 1;

    MPI_Isend(out, count, MPI_LONG, right, 2, WORLD, &request);
    MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    expect_status(&status, 2, count, "MPI_Probe");
    MPI_Mprobe(MPI_ANY_SOURCE, 2, WORLD, &message, &status);
    expect_status(&status, 2, count, "MPI_Mprobe");
    MPI_Iprobe(MPI_ANY_SOURCE, 2, WORLD, &found, MPI_STATUS_IGNORE);
    expect(!found, "MPI_Mprobe's removal");
    MPI_Mrecv(in, count, MPI_LONG, &message, MPI_STATUS_IGNORE);
    expect_words(in, count, left, "MPI_Mrecv");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void vectors(int count)
{
    MPI_Datatype every_second;
    MPI_Datatype every_third;

    MPI_Type_vector(count, 1, 2, MPI_LONG, &every_second);
    MPI_Type_vector(count, 1, STRIDE, MPI_LONG, &every_third);
    MPI_Type_commit(&every_second);
    MPI_Type_commit(&every_third);
    MPI_Sendrecv(out, 1, every_second, right, 3, in, 1, every_third, left, 3, WORLD,
                 MPI_STATUS_IGNORE);
    for (long i = 0; i < (long)STRIDE * count; ++i) {
        expect(in[i] == (i % STRIDE == 0 ? word(left, i / STRIDE * 2) : 0), "a vector");
    }
    MPI_Type_free(&every_second);
    MPI_Type_free(&every_third);
}

static void truncation(int count)
{
    MPI_Request request;
    int class = MPI_SUCCESS;

    if (count == 0) {
        return;
    }
    MPI_Isend(out, count, MPI_LONG, right, 4, WORLD, &request);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Recv(in, count / 2, MPI_LONG, left, 4, WORLD, MPI_STATUS_IGNORE), &class);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    expect(class == MPI_ERR_TRUNCATE, "truncation");
    for (int i = count / 2; i < count; ++i) {
        expect(in[i] == 0, "the end of a truncated receive");
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void cancel(int source)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled = 0;

    MPI_Irecv(in, 1, MPI_LONG, source, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    expect(cancelled, "MPI_Cancel");

    /* The cancelled receive must not take the next message. */
    MPI_Barrier(WORLD);
    MPI_Sendrecv(out, 1, MPI_LONG, right, 5, in + 1, 1, MPI_LONG, left, 5, WORLD, &status);
    expect(in[0] == 0 && in[1] == word(left, 0), "a receive after MPI_Cancel");
    MPI_Barrier(WORLD);
}

/* A large message among small ones must not be overtaken. */
static void order(void)
{
    static MPI_Request requests[BURST];
    static MPI_Status statuses[BURST];

    for (int i = 0; i < BURST; ++i) {
        MPI_Isend(out + i, i == BURST / 2 ? WORDS_MAX : 1, MPI_LONG, right, i, WORLD, &requests[i]);
    }
    for (int i = 0; i < BURST; ++i) {
        MPI_Recv(in, WORDS_MAX, MPI_LONG, left, MPI_ANY_TAG, WORLD, &statuses[i]);
        expect(statuses[i].MPI_TAG == i && in[0] == word(left, i), "the order of a burst");
    }
    MPI_Waitall(BURST, requests, statuses);
}

int main(void)
{
    static void (*const steps[])(int count) = {expected_and_synchronous, matched_probe, vectors,
                                               truncation};

    start();
    fill(out, (long)STRIDE * WORDS_MAX, rank);
    for (size_t size = 0; size < sizeof(counts) / sizeof(counts[0]); ++size) {
        for (size_t step = 0; step < sizeof(steps) / sizeof(steps[0]); ++step) {
            memset(in, 0, STRIDE * sizeof(long) * (size_t)counts[size]);
            steps[step](counts[size]);
        }
    }
    in[0] = 0;
    cancel(left);
    cancel(MPI_ANY_SOURCE);
    order();
    return finish();
}
