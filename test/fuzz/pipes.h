/* Lanes in memory, in place of every real transport. Nothing arrives until an input lets it. */
#ifndef TEST_FUZZ_PIPES_H
#define TEST_FUZZ_PIPES_H

#include <uct/api/transport.h>

/* What the devices of the next context are like. */
typedef enum pipe_kind {
    PIPES_LIKE_SHM,
    PIPES_LIKE_TCP, /* two links */
    PIPES_LIKE_RC,  /* two that move buffers themselves and need a sideline, and one like TCP */
    PIPE_KIND_COUNT
} pipe_kind_t;

#define PIPE_TRANSFERS_MAX 128
#define PIPE_RECORD_MAX    1024

/* One end of a connection. */
typedef struct pipe {
    uct_conn_t conn;
    struct pipe *far; /* NULL once that has closed, and for a stranger's call */
    struct pipe_iface *iface;
    uint32_t serial;
    bool awaits_accept;
    bool is_from_stranger;
    unsigned writes;
    bool has_asked;
    bool was_full;
    ucs_status_t ending; /* reported once all has arrived */
    uint64_t owed_since;

    char *incoming;
    size_t incoming_length;
    size_t allowance;             /* how much of that the next turn delivers */
    char record[PIPE_RECORD_MAX]; /* the first bytes that were sent to it */
    size_t record_length;

    uct_transfer_t transfers[PIPE_TRANSFERS_MAX];
    unsigned transfer_count;
} pipe_t;

void pipes_begin(pipe_kind_t kind);

/** Checks that every connection is closed, and all memory that was opened to a device released. */
void pipes_end(void);

/** An open end, or NULL: from the oldest at 0 upwards, or from the newest at 255 downwards. */
pipe_t *pipes_pick(unsigned index);

/** Lets the next turn deliver everything. Returns whether there is anything. */
bool pipes_open_all(void);

/** Adds to what is on its way to @a end. */
void pipe_append(pipe_t *end, const void *bytes, size_t length);

/** Loses what is under way, and fails both ends. */
void pipe_reset(pipe_t *end);

/** Resets every connection, and refuses all further ones. */
void pipes_cut_all(void);

/** A stranger calls the device of @a end, and replays what @a end was first sent. */
void pipe_replay(const pipe_t *end);

/** Whether a stranger has had a second answer. A recorded HELLO may earn it the first. */
bool pipes_have_let_stranger_in(void);

#endif
