#include "line.h"

#include <ucs/sys/compiler.h>

#include <stdlib.h>
#include <string.h>

/* A peer has one question open per candidate, so only one that never reads gets this far. */
#define BACKLOG_MAX (256 * sizeof(ucp_note_t))

/* A jumbo frame. Only loopback has larger packets, and it loses none. */
#define PADDING_MAX 9216

static void write_backlog(uct_conn_t *conn)
{
    ucp_line_t *line = conn->owner;
    struct iovec iov = {line->backlog, line->backlog_length};
    size_t written;

    if (line->backlog == NULL) {
        return;
    }
    written = conn->ops->write(conn, &iov, 1);
    line->backlog_length -= written;
    memmove(line->backlog, line->backlog + written, line->backlog_length);
    if (line->backlog_length == 0) {
        free(line->backlog);
        line->backlog = NULL;
    }
}

static bool send_notes(ucp_line_t *line, size_t paddings, const ucp_note_t *note)
{
    static const ucp_note_t padding = {.type = UCP_NOTE_PADDING};
    size_t length = line->backlog_length + (paddings + 1) * sizeof(*note);
    char *backlog;
    char *next;

    if (line->has_said_all) {
        return true;
    }
    backlog = length <= BACKLOG_MAX ? realloc(line->backlog, length) : NULL;
    if (backlog == NULL) {
        return false;
    }
    next = backlog + line->backlog_length;
    for (size_t i = 0; i < paddings; i++) {
        next = mempcpy(next, &padding, sizeof(padding));
    }
    memcpy(next, note, sizeof(*note));
    line->backlog = backlog;
    line->backlog_length = length;
    write_backlog(line->conn);
    return true;
}

bool ucp_line_send(ucp_line_t *line, const ucp_note_t *note)
{
    return send_notes(line, 0, note);
}

bool ucp_line_send_padded(ucp_line_t *line, const ucp_note_t *note)
{
    return send_notes(line, ucs_min(line->conn->caps.probe_size, PADDING_MAX) / sizeof(*note),
                      note);
}

bool ucp_line_send_last(ucp_line_t *line, const ucp_note_t *note)
{
    line->has_said_all = ucp_line_send(line, note);
    return line->has_said_all;
}

/* The transport keeps @a conn alive for the call, but a handler may free the line. */
static void received(uct_conn_t *conn, const void *data, size_t length)
{
    size_t taken = 0;

    while (taken < length && !conn->closed && conn->events->received == received) {
        ucp_line_t *line = conn->owner;
        size_t part = ucs_min(length - taken, sizeof(line->in) - line->in_received);

        memcpy((char *)&line->in + line->in_received, (const char *)data + taken, part);
        taken += part;
        line->in_received += part;
        if (line->in_received == sizeof(line->in)) {
            ucp_note_t note = line->in;

            line->in_received = 0;
            line->events->noted(line, &note);
        }
    }
    if (taken < length && !conn->closed) {
        conn->events->received(conn, (const char *)data + taken, length - taken);
    }
}

static void failed(uct_conn_t *conn, ucs_status_t status, UCS_UNUSED const ucs_reason_t *why)
{
    ucp_line_t *line = conn->owner;

    line->events->failed(line, status);
}

static const uct_conn_events_t conn_events = {
    .received = received,
    .writable = write_backlog,
    .failed = failed,
};

ucp_line_t *ucp_line_open(uct_conn_t *conn, const ucp_line_events_t *events, void *owner)
{
    ucp_line_t *line = malloc(sizeof(*line));

    if (line != NULL) {
        *line = (ucp_line_t){.conn = conn, .events = events, .owner = owner};
        conn->owner = line;
        conn->events = &conn_events;
    }
    return line;
}

uct_conn_t *ucp_line_yield(ucp_line_t *line)
{
    uct_conn_t *conn = line->conn;

    free(line->backlog);
    free(line);
    return conn;
}
