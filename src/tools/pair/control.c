#include "control.h"

#include <tools/error.h>

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

tool_control_t *tool_control_create(int fd, const tool_dialect_t *dialect, const char *peer)
{
    tool_control_t *control = calloc(1, sizeof(*control));

    if (control == NULL) {
        tool_set_error("out of memory");
        close(fd);
        return NULL;
    }
    control->fd = fd;
    control->dialect = dialect;
    control->peer = peer;
    return control;
}

static bool send_all(int fd, const void *data, size_t length, int flags)
{
    for (size_t sent = 0; sent < length;) {
        ssize_t result = send(fd, (const char *)data + sent, length - sent, flags | MSG_NOSIGNAL);
        if (result >= 0) {
            sent += (size_t)result;
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static bool send_frame(const tool_control_t *control, unsigned type, const void *body,
                       size_t length)
{
    tool_frame_header_t header = {.version = htobe16(control->dialect->version),
                                  .type = htobe16((uint16_t)type),
                                  .length = htobe32((uint32_t)length)};

    memcpy(header.magic, control->dialect->magic, sizeof(header.magic));
    return send_all(control->fd, &header, sizeof(header), length > 0 ? MSG_MORE : 0) &&
           send_all(control->fd, body, length, 0);
}

void tool_control_destroy(tool_control_t *control)
{
    if (control == NULL) {
        return;
    }
    if (tool_error()[0] != '\0') {
        /* Best effort: the peer may be the one that has gone. */
        send_frame(control, TOOL_FRAME_ERROR, tool_error(), strlen(tool_error()));
    }
    close(control->fd);
    free(control);
}

bool tool_control_send(tool_control_t *control, unsigned type, const void *body, size_t length)
{
    if (length > TOOL_CONTROL_MAX_BODY) {
        return tool_fail("cannot send %zu bytes of set-up data", length);
    }
    if (send_frame(control, type, body, length)) {
        return true;
    }

    int error = errno;
    return tool_control_check_peer(control) &&
           tool_fail("cannot write to the %s: %s", control->peer, strerror(error));
}

/* Reads until the frame has @a goal bytes; @a target is where its next byte belongs. */
static tool_read_result_t read_until(tool_control_t *control, uint8_t *target, size_t goal)
{
    while (control->received < goal) {
        ssize_t result = recv(control->fd, target, goal - control->received, MSG_DONTWAIT);
        if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
            return TOOL_READ_AGAIN;
        }
        if (result <= 0) {
            tool_set_error("lost the %s: %s", control->peer,
                           result == 0 ? "it closed the connection" : strerror(errno));
            return TOOL_READ_FAILED;
        }
        control->received += (size_t)result;
        target += result;
    }
    return TOOL_READ_DONE;
}

static bool check_header(const tool_control_t *control)
{
    const tool_frame_header_t *header = &control->header;
    const tool_dialect_t *dialect = control->dialect;

    if (memcmp(header->magic, dialect->magic, sizeof(header->magic)) != 0) {
        return tool_fail("the %s is not a laneway %s", control->peer, dialect->command);
    }
    if (be16toh(header->version) != dialect->version && be16toh(header->type) != TOOL_FRAME_ERROR) {
        return tool_fail("the %s speaks version %u of the %s protocol, not %u", control->peer,
                         be16toh(header->version), dialect->command, dialect->version);
    }
    return be32toh(header->length) <= TOOL_CONTROL_MAX_BODY ||
           tool_fail("the %s sent an oversized frame", control->peer);
}

static void record_peer_error(tool_control_t *control)
{
    for (size_t i = 0; i < control->length; i++) {
        if (!isprint(control->body[i])) {
            control->body[i] = '?';
        }
    }
    tool_set_error("the %s failed: %s", control->peer, (const char *)control->body);
}

/* Reads a frame of any type; an error frame counts as failure. */
static tool_read_result_t read_frame(tool_control_t *control)
{
    const size_t header_size = sizeof(control->header);
    tool_read_result_t result;

    if (control->received < header_size) {
        result = read_until(control, (uint8_t *)&control->header + control->received, header_size);
        if (result != TOOL_READ_DONE) {
            return result;
        }
        memset(control->body, 0, control->length);
    }
    if (!check_header(control)) {
        return TOOL_READ_FAILED;
    }

    size_t length = be32toh(control->header.length);
    result = read_until(control, control->body + (control->received - header_size),
                        header_size + length);
    if (result != TOOL_READ_DONE) {
        return result;
    }

    control->received = 0;
    control->length = length;
    if (be16toh(control->header.type) == TOOL_FRAME_ERROR) {
        record_peer_error(control);
        return TOOL_READ_FAILED;
    }
    return TOOL_READ_DONE;
}

tool_read_result_t tool_control_read(tool_control_t *control, unsigned type)
{
    tool_read_result_t result = read_frame(control);

    if (result == TOOL_READ_DONE && be16toh(control->header.type) != type) {
        tool_set_error("the %s sent an unexpected frame", control->peer);
        return TOOL_READ_FAILED;
    }
    return result;
}

void tool_control_sleep(const tool_control_t *control, int timeout_ms)
{
    struct pollfd watch = {.fd = control->fd, .events = POLLIN};

    poll(&watch, 1, timeout_ms);
}

bool tool_control_check_length(const tool_control_t *control, size_t length)
{
    return control->length == length || tool_fail("the %s sent a frame of %zu bytes, not %zu",
                                                  control->peer, control->length, length);
}

bool tool_control_check_peer(tool_control_t *control)
{
    struct pollfd watch = {.fd = control->fd, .events = POLLRDHUP};

    if (poll(&watch, 1, 0) <= 0) {
        return true;
    }
    while (read_frame(control) == TOOL_READ_DONE) {
        /* Skip to its last words, or to the end. */
    }
    return tool_fail("lost the %s", control->peer);
}
