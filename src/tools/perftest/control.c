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

#define MAGIC            "LWPT"
#define PROTOCOL_VERSION 1

perf_control_t *perf_control_create(int fd, const char *peer)
{
    perf_control_t *control = calloc(1, sizeof(*control));

    if (control == NULL) {
        tool_set_error("out of memory");
        close(fd);
        return NULL;
    }
    control->fd = fd;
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

static bool send_frame(int fd, perf_frame_type_t type, const void *body, size_t length)
{
    const perf_frame_header_t header = {.magic = MAGIC,
                                        .version = htobe16(PROTOCOL_VERSION),
                                        .type = htobe16((uint16_t)type),
                                        .length = htobe32((uint32_t)length)};

    return send_all(fd, &header, sizeof(header), length > 0 ? MSG_MORE : 0) &&
           send_all(fd, body, length, 0);
}

void perf_control_destroy(perf_control_t *control)
{
    if (control == NULL) {
        return;
    }
    if (tool_error()[0] != '\0') {
        /* Best effort: the peer may be the one that has gone. */
        send_frame(control->fd, PERF_FRAME_ERROR, tool_error(), strlen(tool_error()));
    }
    close(control->fd);
    free(control);
}

bool perf_control_send(perf_control_t *control, perf_frame_type_t type, const void *body,
                       size_t length)
{
    if (length > PERF_CONTROL_MAX_BODY) {
        return tool_fail("cannot send %zu bytes of set-up data", length);
    }
    if (send_frame(control->fd, type, body, length)) {
        return true;
    }

    int error = errno;
    return perf_control_check_peer(control) &&
           tool_fail("cannot write to the %s: %s", control->peer, strerror(error));
}

/* Reads until the frame has @a goal bytes; @a target is where its next byte belongs. */
static perf_read_result_t read_until(perf_control_t *control, uint8_t *target, size_t goal)
{
    while (control->received < goal) {
        ssize_t result = recv(control->fd, target, goal - control->received, MSG_DONTWAIT);
        if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
            return PERF_READ_AGAIN;
        }
        if (result <= 0) {
            tool_set_error("lost the %s: %s", control->peer,
                           result == 0 ? "it closed the connection" : strerror(errno));
            return PERF_READ_FAILED;
        }
        control->received += (size_t)result;
        target += result;
    }
    return PERF_READ_DONE;
}

static bool check_header(const perf_control_t *control)
{
    const perf_frame_header_t *header = &control->header;

    if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0) {
        return tool_fail("the %s is not a laneway perftest", control->peer);
    }
    if (be16toh(header->version) != PROTOCOL_VERSION && be16toh(header->type) != PERF_FRAME_ERROR) {
        return tool_fail("the %s speaks version %u of the perftest protocol, not %u", control->peer,
                         be16toh(header->version), PROTOCOL_VERSION);
    }
    return be32toh(header->length) <= PERF_CONTROL_MAX_BODY ||
           tool_fail("the %s sent an oversized frame", control->peer);
}

static void record_peer_error(perf_control_t *control)
{
    for (size_t i = 0; i < control->length; i++) {
        if (!isprint(control->body[i])) {
            control->body[i] = '?';
        }
    }
    tool_set_error("the %s failed: %s", control->peer, (const char *)control->body);
}

/* Reads a frame of any type; an error frame counts as failure. */
static perf_read_result_t read_frame(perf_control_t *control)
{
    const size_t header_size = sizeof(control->header);
    perf_read_result_t result;

    if (control->received < header_size) {
        result = read_until(control, (uint8_t *)&control->header + control->received, header_size);
        if (result != PERF_READ_DONE) {
            return result;
        }
        memset(control->body, 0, control->length);
    }
    if (!check_header(control)) {
        return PERF_READ_FAILED;
    }

    size_t length = be32toh(control->header.length);
    result = read_until(control, control->body + (control->received - header_size),
                        header_size + length);
    if (result != PERF_READ_DONE) {
        return result;
    }

    control->received = 0;
    control->length = length;
    if (be16toh(control->header.type) == PERF_FRAME_ERROR) {
        record_peer_error(control);
        return PERF_READ_FAILED;
    }
    return PERF_READ_DONE;
}

perf_read_result_t perf_control_read(perf_control_t *control, perf_frame_type_t type)
{
    perf_read_result_t result = read_frame(control);

    if (result == PERF_READ_DONE && be16toh(control->header.type) != type) {
        tool_set_error("the %s sent an unexpected frame", control->peer);
        return PERF_READ_FAILED;
    }
    return result;
}

void perf_control_sleep(const perf_control_t *control, int timeout_ms)
{
    struct pollfd watch = {.fd = control->fd, .events = POLLIN};

    poll(&watch, 1, timeout_ms);
}

bool perf_control_check_length(const perf_control_t *control, size_t length)
{
    return control->length == length || tool_fail("the %s sent a frame of %zu bytes, not %zu",
                                                  control->peer, control->length, length);
}

bool perf_control_check_peer(perf_control_t *control)
{
    struct pollfd watch = {.fd = control->fd, .events = POLLRDHUP};

    if (poll(&watch, 1, 0) <= 0) {
        return true;
    }
    while (read_frame(control) == PERF_READ_DONE) {
        /* Skip to its last words, or to the end. */
    }
    return tool_fail("lost the %s", control->peer);
}
