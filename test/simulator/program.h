/*
 * The application on each side. It follows a plan of operations on one endpoint, receives what the
 * other's plan sends, and leaves in one of several ways. Each may look at the other, as programs do
 * through a launcher.
 */
#ifndef TEST_SIMULATOR_PROGRAM_H
#define TEST_SIMULATOR_PROGRAM_H

#include "buffers.h"

#include <ucp/api/ucp.h>

#define OPERATIONS_MAX 96

/* A put up to this size is promised to be applied once. */
#define SMALL_PUT_MAX (8 * UCS_KIB)

typedef enum kind {
    KIND_TAG,
    KIND_SYNC_TAG,
    KIND_AM,
    KIND_STREAM,
    KIND_PUT,
    KIND_GET,
    KIND_ADD, /* the only atomic without a result */
    KIND_FETCH_ADD,
    KIND_SWAP,
    KIND_COMPARE_SWAP,
    KIND_FENCE,
    KIND_FLUSH,
    KIND_WORKER_FLUSH,
    /* Calls that are not in a plan. */
    KIND_TAG_RECEIVE,
    KIND_AM_RECEIVE,
    KIND_STREAM_RECEIVE,
    KIND_CLOSE
} kind_t;

typedef enum call_state {
    CALL_UNMADE,
    CALL_PENDING,
    CALL_DONE
} call_state_t;

/* One call of the library, until its request completes. */
typedef struct call {
    struct program *program;
    struct operation *operation; /* for a receive, the sender's; NULL if there is none */
    kind_t kind;
    call_state_t state;
    ucs_status_t status;
    void *request;
    char *buffer;
    size_t length;
    ucp_dt_iov_t pieces[2];
    uint64_t made_order; /* among its program's calls and completions */
    uint64_t done_order;
    bool is_cancelled;
    bool waits_for_all; /* a stream receive */
} call_t;

typedef struct operation {
    unsigned index;
    kind_t kind;
    size_t length;
    const char *pattern; /* its payload; NULL for a get of blank memory */
    size_t offset;       /* in the target's region, or in the stream */
    uint64_t before;     /* atomics: the target's counter */
    uint64_t after;
    unsigned fenced_count; /* the operations that precede the last fence before it */
    bool is_read_back;     /* a get follows this put, so the target leaves its bytes alone */

    uint64_t delay;    /* before it is issued */
    bool seeks_switch; /* a SELECT cuts that delay short */
    bool computes;     /* the program makes no call during that delay */
    bool is_awaited;   /* the next waits for its completion */
    uint64_t receive_time;

    call_t call;
    call_t receive;
    bool is_promised; /* a message that must arrive, whatever becomes of its sender */
    bool has_arrived; /* a message received in full, or a put known to be applied */
} operation_t;

typedef enum ending {
    ENDING_ORDERLY, /* once both sides have finished everything */
    ENDING_CLOSE,   /* the others follow the last operation, finished or not */
    ENDING_FORCED_CLOSE,
    ENDING_DESTROY,
    ENDING_KILL
} ending_t;

typedef enum phase {
    PHASE_WORKING,
    PHASE_CLOSING,
    PHASE_DESTROYING,
    PHASE_GONE
} phase_t;

typedef struct program {
    int side;
    struct program *other;

    /* The plan. */
    operation_t operations[OPERATIONS_MAX];
    unsigned count;
    uint64_t duration;
    const char *stream_pattern;
    size_t stream_length;
    size_t region_length; /* of the other's region, which begins with the counter */
    ending_t ending;
    uint64_t ending_delay;
    bool has_address; /* or else it gets its endpoint with the other's first message */
    bool has_error_callback;

    ucp_ep_h ep;
    char *region; /* the other's */
    ucp_mem_h memory;
    void *packed_key;
    ucp_rkey_h key;

    /* How far it has got. */
    phase_t phase;
    unsigned issued;
    uint64_t next_time; /* of the next operation, or of the ending */
    uint64_t away_until;
    uint64_t poll_time;
    uint64_t chatter_time;
    uint64_t last_call_time;
    uint64_t order;
    unsigned pending_count;
    unsigned next_tag; /* these two count through the other's operations */
    unsigned next_am;
    size_t stream_read;
    call_t stream_receive;
    bool has_stream_ended;
    call_t close;
    bool is_finished;
    bool has_left; /* without waiting for the other, whose calls may therefore fail */
    uint64_t destroy_began_at;
    ucs_status_t error;
    unsigned error_callbacks;

    /* What the model has seen of its RMA at the target. */
    unsigned sure_count; /* a destroy cancelled the atomic here, so later ones find another value */
    unsigned applied_count;
    unsigned next_atomic;
    uint64_t counter;
} program_t;

extern program_t programs[SIDES];

static inline bool is_tag(kind_t kind)
{
    return kind == KIND_TAG || kind == KIND_SYNC_TAG;
}

static inline bool is_message(kind_t kind)
{
    return kind <= KIND_STREAM;
}

static inline bool is_atomic(kind_t kind)
{
    return kind >= KIND_ADD && kind <= KIND_COMPARE_SWAP;
}

/* plan.c */

void programs_plan(void);
unsigned programs_operation_count(void);
uint64_t programs_duration(void);
const char *kind_name(kind_t kind);

/* program.c */

void programs_start(void);
uint64_t program_next_time(const program_t *program);
void program_run(program_t *program);
void programs_clean_up(void);

/** A channel is about to move, which is the time for the operations that wait for that. */
void programs_note_switch(uint64_t round_trip);

void program_adopt_endpoint(program_t *program, ucp_ep_h ep);

/** Whether the endpoint has failed. */
bool program_has_failed(program_t *program);

/** For a request, or for an error callback that is due. */
bool program_is_waiting(const program_t *program);

/* calls.c */

void call_issue(program_t *program, operation_t *operation);
void call_tag_receive(program_t *program, operation_t *operation);
void call_stream_receive(program_t *program);
void call_close(program_t *program, bool by_force);
/** Sends a message that nothing checks, since an idle channel need not seek a better lane. */
void call_chatter(const program_t *program);

void calls_handle_active_messages(program_t *program);

/** For each call of @a program that has not completed. */
void calls_visit_pending(program_t *program, void (*visit)(call_t *call));

#endif
