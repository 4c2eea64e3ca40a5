/* One authenticated connection that carries notes of a fixed size, and no data. */
#ifndef UCP_LINE_H
#define UCP_LINE_H

#include <uct/api/conn.h>

typedef enum ucp_note_type {
    UCP_NOTE_QUESTION = 1,
    UCP_NOTE_ANSWER,
    UCP_NOTE_PING,
    UCP_NOTE_PONG,
    UCP_NOTE_BYE, /* the line is closing, but its process is not */

    /* Only on a connection's own socket: see handover.h. */
    UCP_NOTE_PADDING,
    UCP_NOTE_PROBE,
    UCP_NOTE_ECHO,
    UCP_NOTE_SELECT,
    UCP_NOTE_ACCEPT
} ucp_note_type_t;

typedef struct ucp_note {
    uint8_t type;
    uint8_t lane; /* of the candidate that asks */
    uint16_t reserved;
    uint32_t ticket; /* an answer repeats its question's */
    uct_note_t body;
} ucp_note_t;

typedef struct ucp_line ucp_line_t;

/* Either handler may close the line. */
typedef struct ucp_line_events {
    void (*noted)(ucp_line_t *line, const ucp_note_t *note);
    /** The owner must close. */
    void (*failed)(ucp_line_t *line, ucs_status_t status);
} ucp_line_events_t;

struct ucp_line {
    uct_conn_t *conn;
    const ucp_line_events_t *events;
    void *owner;
    ucp_note_t in;
    size_t in_received;
    char *backlog;
    size_t backlog_length;
    bool has_said_all; /* further notes are dropped */
};

/** Takes over @a conn. Returns NULL when out of memory, and then leaves it alone. */
ucp_line_t *ucp_line_open(uct_conn_t *conn, const ucp_line_events_t *events, void *owner);

/** Frees the line, and returns its connection. Its next owner gets the bytes after this note. */
uct_conn_t *ucp_line_yield(ucp_line_t *line);

/** Returns false if the note cannot be kept, and then sends no part of it. */
bool ucp_line_send(ucp_line_t *line, const ucp_note_t *note);

/** The same, after enough PADDING notes to fill a packet. */
bool ucp_line_send_padded(ucp_line_t *line, const ucp_note_t *note);

/** The same as ucp_line_send(), for a note after which the peer reads no more notes. */
bool ucp_line_send_last(ucp_line_t *line, const ucp_note_t *note);

/** Whether the peer's kernel answers on it, and so tells a stopped process from a dead one. */
static inline bool ucp_line_is_tether(const ucp_line_t *line)
{
    return line != NULL && line->conn->ops->probe == NULL;
}

#endif
