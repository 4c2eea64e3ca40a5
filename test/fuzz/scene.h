/* Two real workers that pipes join, each with regions and operations for a bad peer to aim at. */
#ifndef TEST_FUZZ_SCENE_H
#define TEST_FUZZ_SCENE_H

#include "fuzz.h"
#include "pipes.h"

#include <laneway.h>

enum {
    REGION_WRITABLE,
    REGION_READ_ONLY,
    REGION_COUNT
};

typedef struct region {
    char *bytes;
    ucp_mem_h handle;
    void *packed_key;
    size_t packed_length;
} region_t;

typedef struct side {
    ucp_worker_h worker;
    ucp_ep_h ep; /* to the other side; NULL while it is closed */
    ucp_rkey_h keys[REGION_COUNT];
} side_t;

typedef struct scene {
    ucp_context_h context;
    side_t sides[2];
    region_t regions[REGION_COUNT];
    size_t region_size;
    bool is_gullible;
    bool is_tampered; /* else all that arrives must be right */
} scene_t;

extern scene_t scene;

/* scene.c */

/* The low bits of a scene's options are a pipe_kind_t. */
enum {
    SCENE_KIND = 0x3,
    SCENE_GULLIBLE = 0x4,       /* any MAC or checksum passes */
    SCENE_LARGE_REGIONS = 0x40, /* enough for an access to be striped, at a cost in speed */
    SCENE_ENDS_ABRUPTLY = 0x8   /* the workers are destroyed with their requests open */
};

void scene_begin(unsigned options);

/** Cuts every lane. Checks that all requests end, that nothing leaks, and the read-only region. */
void scene_end(void);

/** Makes the side's endpoint, unless it has one. */
void scene_connect(side_t *side);

/** A turn in the user's call, or as the service thread would give it. */
void scene_turn(const side_t *side, bool by_user);

/** Delivers everything, until nothing more comes of it. */
void scene_settle(void);

/** Passes @a ticks of 25 ms. Nothing arrives in that time unless @a lanes_work. */
void scene_wait(unsigned ticks, bool lanes_work);

/* operations.c */

typedef enum operation_kind {
    OPERATION_TAG_SEND,
    OPERATION_TAG_SEND_SYNC,
    OPERATION_TAG_RECEIVE,
    OPERATION_FLOOD, /* of another tag; the longest use up the receiver's budget */
    OPERATION_AM,
    OPERATION_AM_EAGER,
    OPERATION_STREAM_SEND,
    OPERATION_STREAM_RECEIVE,
    OPERATION_PUT,
    OPERATION_GET,
    OPERATION_ADD,
    OPERATION_FETCH_ADD,
    OPERATION_FENCE,
    OPERATION_FLUSH,
    OPERATION_CANCEL, /* of the receives */
    OPERATION_CLOSE,
    OPERATION_FORCE_CLOSE,
    OPERATION_KIND_COUNT
} operation_kind_t;

void operation_start(side_t *side, operation_kind_t kind, size_t length);

/** A put, get or atomic with any key. */
void operation_access(side_t *side, operation_kind_t kind, ucp_rkey_h key, uint64_t address,
                      size_t length);

void operations_take_messages(side_t *side);
unsigned operations_open(void);

/** Lets go of the open requests, and after the workers have gone, of their buffers. */
void operations_abandon(void);
void operations_free(void);

/** What every message, and the read-only region, begins with. */
const char *operations_pattern(void);

#endif
