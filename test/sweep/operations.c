#include "operations.h"

#include "faults.h"

#include <ucp/core/worker.h>

#include <ucs/sys/time.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPERATIONS_MAX 1024
#define SEEDS          1024
#define RUN_TIME_MAX   (40 * UCS_SEC)

/* Runs go on side by side, so one that waits for a timer must leave the CPU to the others. */
#define EAGER_TURNS 8
#define NAP_MAX_US  5000

scene_t scene;

static operation_t operations[OPERATIONS_MAX];
static unsigned operation_count;
static unsigned open_count;
static char random_bytes[PAYLOAD_MAX + SEEDS];

void give_up(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not so: %s\n", file, line, condition);
    _exit(EXIT_FAILURE);
}

bool succeeds(ucs_status_t status)
{
    REQUIRE(status <= UCS_OK && status > UCS_ERR_LAST);
    if (status != UCS_OK) {
        fprintf(stderr, "the scenario got: %s\n", ucs_status_string(status));
        scene.has_failed = true;
    }
    return status == UCS_OK;
}

static __attribute__((constructor)) void make_random_bytes(void)
{
    uint64_t state = 1;

    for (size_t i = 0; i < sizeof(random_bytes); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        random_bytes[i] = (char)(state >> 56);
    }
}

const char *payload_of(unsigned seed)
{
    return random_bytes + seed % SEEDS;
}

operation_t *operation_prepare(role_t role, const void *payload, size_t length)
{
    operation_t *operation = &operations[operation_count++];

    REQUIRE(operation_count <= OPERATIONS_MAX);
    *operation = (operation_t){.length = length, .payload = payload, .role = role};
    if (length != 0) {
        faults_exempt(true);
        operation->buffer = calloc(1, length);
        faults_exempt(false);
        REQUIRE(operation->buffer != NULL);
        if (role == ROLE_SOURCE) {
            memcpy(operation->buffer, payload, length);
        }
    }
    return operation;
}

static void finish(operation_t *operation, ucs_status_t status)
{
    if (succeeds(status) && operation->role == ROLE_SINK) {
        REQUIRE(memcmp(operation->buffer, operation->payload, operation->length) == 0);
    }
    if (operation->buffer != NULL) {
        explicit_bzero(operation->buffer, operation->length);
        free(operation->buffer);
    }
    *operation = (operation_t){0};
}

void operation_start(operation_t *operation, ucs_status_ptr_t request)
{
    if (operation == NULL) {
        operation = operation_prepare(ROLE_SOURCE, NULL, 0);
    }
    if (UCS_PTR_IS_PTR(request)) {
        operation->request = request;
        open_count++;
    } else {
        finish(operation, UCS_PTR_STATUS(request));
    }
}

static void reap(void)
{
    for (unsigned i = 0; i < operation_count; i++) {
        void *request = operations[i].request;
        ucs_status_t status = request != NULL ? ucp_request_check_status(request) : UCS_INPROGRESS;

        if (status != UCS_INPROGRESS) {
            ucp_request_free(request);
            finish(&operations[i], status);
            open_count--;
        }
    }
}

void progress(void)
{
    static uint64_t deadline;
    static unsigned idle_turns;
    unsigned events = 0;

    if (deadline == 0) {
        deadline = ucs_time_now() + RUN_TIME_MAX;
    }
    REQUIRE(ucs_time_now() < deadline);

    for (unsigned i = 0; i < ucs_array_size(scene.sides); i++) {
        const side_t *side = &scene.sides[i];

        if (side->worker != NULL && !side->computes) {
            ucs_loop_request_check(&side->worker->loop);
            events += ucp_worker_progress(side->worker);
        }
    }
    reap();
    idle_turns = events == 0 ? idle_turns + 1 : 0;
    if (idle_turns > EAGER_TURNS) {
        usleep(ucs_min(50 * (idle_turns - EAGER_TURNS), NAP_MAX_US));
    }
}

bool settle(void)
{
    while (!scene.has_failed && (open_count != 0 || scene.awaited_upcalls != 0)) {
        progress();
    }
    return !scene.has_failed;
}

ucs_status_t await(ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        progress();
    }
    ucp_request_free(request);
    return status;
}

void operations_wind_up(bool all_must_end)
{
    for (unsigned i = 0; i < operation_count; i++) {
        if (operations[i].request != NULL && operations[i].receiver != NULL) {
            ucp_request_cancel(operations[i].receiver, operations[i].request);
        }
    }
    while (all_must_end && open_count != 0) {
        progress();
    }
}

void operations_abandon(void)
{
    for (unsigned i = 0; i < operation_count; i++) {
        if (operations[i].request != NULL) {
            ucp_request_free(operations[i].request);
        }
    }
}

void operations_free(void)
{
    for (unsigned i = 0; i < operation_count; i++) {
        free(operations[i].buffer);
    }
}
