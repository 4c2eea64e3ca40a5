/*
 * The socket between the two sides. It carries the plan, addresses, keys and errors, never measured
 * data. A side that fails sends its reason and closes; so a hang-up always means failure.
 */
#ifndef TOOLS_CONTROL_H
#define TOOLS_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TOOL_CONTROL_MAX_BODY 65536

/* Text, which is understood whatever the version. A dialect numbers its own frames after it. */
#define TOOL_FRAME_ERROR 0

typedef struct tool_dialect tool_dialect_t;

/* Big-endian, and the same in every version. */
typedef struct tool_frame_header {
    char magic[4];
    uint16_t version;
    uint16_t type;
    uint32_t length;
} tool_frame_header_t;

typedef struct tool_control {
    int fd;
    const tool_dialect_t *dialect;
    const char *peer; /* "client" or "server", for messages */
    tool_frame_header_t header;
    size_t received; /* bytes of the frame being read, with its header */
    size_t length;   /* of the last whole frame's body */
    /* Addresses and keys are parsed without a length, so zeros follow even the longest body. */
    _Alignas(uint64_t) uint8_t body[2 * TOOL_CONTROL_MAX_BODY];
} tool_control_t;

typedef enum tool_read_result {
    TOOL_READ_DONE,
    TOOL_READ_AGAIN,
    TOOL_READ_FAILED
} tool_read_result_t;

/* What one command says on its control connections. */
struct tool_dialect {
    char magic[4];
    uint16_t version;
    const char *command;
    /** Reads and checks the plan that a client sends first. Never blocks. */
    tool_read_result_t (*read_opening)(tool_control_t *control, void *opening);
};

/** Takes over the connected socket @a fd. Returns NULL, with @a fd closed, if memory runs out. */
tool_control_t *tool_control_create(int fd, const tool_dialect_t *dialect, const char *peer);

/** Tells the peer about the recorded error, if there is one, and hangs up. Accepts NULL. */
void tool_control_destroy(tool_control_t *control);

bool tool_control_send(tool_control_t *control, unsigned type, const void *body, size_t length);

/** Reads what has arrived of the next frame, which must be of @a type. Never blocks. */
tool_read_result_t tool_control_read(tool_control_t *control, unsigned type);

/** Sleeps until there is something to read, or for @a timeout_ms at most (-1: no limit). */
void tool_control_sleep(const tool_control_t *control, int timeout_ms);

/** Whether the last frame's body has exactly @a length bytes. */
bool tool_control_check_length(const tool_control_t *control, size_t length);

/** Whether the peer is still there. If not, records its last words or its disappearance. */
bool tool_control_check_peer(tool_control_t *control);

#endif
