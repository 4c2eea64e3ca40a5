#include "net.h"

#include <tools/clock.h>
#include <tools/error.h>

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_SECONDS 10
#define PLAN_TIMEOUT_NS         (5 * TOOL_NS_PER_SECOND)
#define MAX_STRANGERS           16

/* A connection that has not sent a plan yet. */
typedef struct stranger {
    tool_control_t *control; /* NULL for a free seat */
    uint64_t deadline_ns;
} stranger_t;

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* The socket is idle during a run: keepalives notice a vanished host within 30 seconds. */
static tool_control_t *adopt(int fd, const tool_dialect_t *dialect, const char *peer)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 30 * 1000);
    return tool_control_create(fd, dialect, peer);
}

static bool dial(int fd, const struct addrinfo *address)
{
    const struct timeval timeout = {.tv_sec = CONNECT_TIMEOUT_SECONDS};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    return connect(fd, address->ai_addr, address->ai_addrlen) == 0;
}

static bool bind_and_listen(int fd, const struct addrinfo *address)
{
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6) {
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    }
    return bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, MAX_STRANGERS) == 0;
}

/* Returns a socket for the first address of @a host that works, or -1. */
static int open_socket(const char *host, uint16_t port, bool listening)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    char service[8];

    snprintf(service, sizeof(service), "%u", port);
    int error = getaddrinfo(host, service, &hints, &addresses);
    if (error != 0) {
        tool_set_error("cannot resolve '%s': %s", host, gai_strerror(error));
        return -1;
    }

    int type = SOCK_STREAM | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0);
    int fd = -1;
    for (const struct addrinfo *next = addresses; next != NULL && fd < 0; next = next->ai_next) {
        fd = socket(next->ai_family, type, 0);
        if (fd < 0) {
            error = errno;
        } else if (!(listening ? bind_and_listen(fd, next) : dial(fd, next))) {
            error = errno == EINPROGRESS ? ETIMEDOUT : errno;
            close(fd);
            fd = -1;
        }
    }
    freeaddrinfo(addresses);

    if (fd < 0) {
        tool_set_error("cannot %s %s port %u: %s", listening ? "listen on" : "connect to", host,
                       port, strerror(error));
    }
    return fd;
}

tool_control_t *tool_net_connect(const tool_dialect_t *dialect, const char *host, uint16_t port)
{
    int fd = open_socket(host, port, false);

    return fd < 0 ? NULL : adopt(fd, dialect, "server");
}

bool tool_net_parse_port(const char *text, uint16_t *port)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long number = strtoul(text, NULL, 10);

    if (digits == 0 || text[digits] != '\0' || number > UINT16_MAX) {
        return tool_fail("bad value '%s' for -p: expected a port up to 65535", text);
    }
    *port = (uint16_t)number;
    return true;
}

/* One IPv6 socket serves both families, where the kernel has IPv6. */
static const char *wildcard_address(void)
{
    int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (probe < 0) {
        return "0.0.0.0";
    }
    close(probe);
    return "::";
}

static void announce(int listener)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);
    char host[NI_MAXHOST] = "?";
    char port[NI_MAXSERV] = "?";

    if (getsockname(listener, (struct sockaddr *)&address, &length) == 0) {
        getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    }
    tool_note("waiting for a client on %s port %s", host, port);
}

/* Drops the connection, for the reason that has been recorded. */
static void drop(stranger_t *stranger)
{
    tool_note("dropped a connection: %s", tool_error());
    tool_control_destroy(stranger->control);
    tool_clear_error();
    *stranger = (stranger_t){0};
}

/* Seats a new connection, in place of the oldest if need be. False if the listener is broken. */
static bool admit(int listener, const tool_dialect_t *dialect, stranger_t strangers[MAX_STRANGERS])
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0) {
        /* Other errors concern only the connection that was being accepted. */
        bool exhausted = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
        return !exhausted || tool_fail("cannot accept a connection: %s", strerror(errno));
    }

    stranger_t *seat = strangers;
    for (size_t i = 1; i < MAX_STRANGERS; i++) {
        if (strangers[i].deadline_ns < seat->deadline_ns) {
            seat = &strangers[i];
        }
    }
    if (seat->control != NULL) {
        tool_set_error("too many connections have not sent a plan");
        drop(seat);
    }
    seat->control = adopt(fd, dialect, "client");
    seat->deadline_ns = tool_now_ns() + PLAN_TIMEOUT_NS;
    return seat->control != NULL;
}

/* Returns the stranger's connection, and frees its seat, once it has sent a valid plan. */
static tool_control_t *interview(stranger_t *stranger, void *opening)
{
    tool_control_t *control = stranger->control;

    if (control == NULL) {
        return NULL;
    }

    tool_read_result_t result = control->dialect->read_opening(control, opening);
    if (result == TOOL_READ_DONE) {
        *stranger = (stranger_t){0};
        return control;
    }
    if (result == TOOL_READ_FAILED || tool_now_ns() > stranger->deadline_ns) {
        tool_set_error("the client sent no plan in time");
        drop(stranger);
    }
    return NULL;
}

static void sleep_on(int listener, const stranger_t strangers[MAX_STRANGERS])
{
    struct pollfd watches[1 + MAX_STRANGERS] = {{.fd = listener, .events = POLLIN}};
    nfds_t count = 1;

    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        if (strangers[i].control != NULL) {
            watches[count++] = (struct pollfd){.fd = strangers[i].control->fd, .events = POLLIN};
        }
    }
    poll(watches, count, count > 1 ? 1000 : -1);
}

tool_control_t *tool_net_accept(const tool_dialect_t *dialect, const char *address, uint16_t port,
                                void *opening)
{
    int listener = open_socket(address != NULL ? address : wildcard_address(), port, true);

    if (listener < 0) {
        return NULL;
    }
    announce(listener);

    stranger_t strangers[MAX_STRANGERS] = {{0}};
    tool_control_t *client = NULL;
    while (client == NULL) {
        sleep_on(listener, strangers);
        if (!admit(listener, dialect, strangers)) {
            break;
        }
        for (size_t i = 0; i < MAX_STRANGERS && client == NULL; i++) {
            client = interview(&strangers[i], opening);
        }
    }

    for (size_t i = 0; i < MAX_STRANGERS; i++) {
        tool_control_destroy(strangers[i].control);
    }
    close(listener);
    return client;
}
