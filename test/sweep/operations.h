/* The scenario's two sides, and the operations that are under way between them. */
#ifndef TEST_SWEEP_OPERATIONS_H
#define TEST_SWEEP_OPERATIONS_H

#include <laneway.h>

#include <stdbool.h>

#define PAYLOAD_MAX ((size_t)1024 * 1024)

typedef struct side {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    bool computes; /* only its service thread runs */
} side_t;

typedef struct scene {
    side_t sides[2];
    bool has_failed; /* a call or an operation has ended in an error */
    bool has_lost_ep;
    unsigned awaited_upcalls;
} scene_t;

extern scene_t scene;

typedef enum role {
    ROLE_SOURCE, /* the buffer is filled first, and spoilt as soon as the operation is over */
    ROLE_SINK    /* the buffer is checked if the operation succeeds */
} role_t;

typedef struct operation {
    char *buffer;
    size_t length;
    const void *payload;
    role_t role;
    void *request;
    ucp_worker_h receiver; /* of a posted receive, which no failure ends */
} operation_t;

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

/** Notes an error, and returns whether @a status is none. */
bool succeeds(ucs_status_t status);

/** PAYLOAD_MAX bytes that differ with @a seed. */
const char *payload_of(unsigned seed);

/** Makes the buffer of an operation that is about to start. */
operation_t *operation_prepare(role_t role, const void *payload, size_t length);

/** Takes what the operation's call returned. @a operation is NULL if it has no buffer. */
void operation_start(operation_t *operation, ucs_status_ptr_t request);

/** Gives each worker a turn. Exits once the run has taken too long. */
void progress(void);

/** Waits for every operation and awaited upcall, or for an error. Returns whether there is none. */
bool settle(void);

/** Waits for one request that nothing else may end, and returns its status. */
ucs_status_t await(ucs_status_ptr_t request);

/** After an error: cancels the posted receives. If @a all_must_end, waits for every operation. */
void operations_wind_up(bool all_must_end);

/** Lets go of the requests that are left, and after the workers have gone, of their buffers. */
void operations_abandon(void);
void operations_free(void);

#endif
