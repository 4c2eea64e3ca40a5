/* A listening socket, for transports that are reached through one. */
#ifndef UCT_LISTENER_H
#define UCT_LISTENER_H

#include <uct/api/transport.h>

typedef struct uct_listener uct_listener_t;
struct uct_listener {
    uct_iface_t *iface;
    const uct_device_t *device; /* NULL for a socket at an address that the user named */
    /** Takes over a non-blocking socket. */
    void (*accepted)(uct_listener_t *listener, int fd);

    ucs_watch_t watch;
    ucs_timer_t resume;
    bool warned;
};

/** Listens on the bound socket @a fd, and owns it even on failure. Set the first three fields. */
ucs_status_t uct_listener_start(uct_listener_t *listener, int fd, ucs_reason_t *why);
void uct_listener_stop(uct_listener_t *listener);

/** Takes up to @a limit callers from the kernel's backlog now. */
void uct_listener_accept(uct_listener_t *listener, unsigned limit);

/** Makes an owned, non-blocking socket. Returns -1 and says why on failure. */
int uct_socket_create(int family, int type, ucs_reason_t *why);

#endif
