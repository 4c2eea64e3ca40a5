/* State shared by the files of the TCP lane. */
#ifndef UCT_TCP_INTERNAL_H
#define UCT_TCP_INTERNAL_H

#include "tcp.h"

#include <uct/base/ip.h>
#include <uct/base/listener.h>

/* Each costs a descriptor in every worker, and room in its address. */
#define UCT_TCP_DEVICES_MAX 32

/*
 * Holds hundreds of small frames, yet little of a large payload that could land in place. The odd
 * bytes are for headers, or a payload of a round size would take a second read for its last few.
 */
#define UCT_TCP_STAGING_SIZE (16 * UCS_KIB + 256)

typedef struct uct_tcp_conn {
    uct_conn_t conn;
    struct uct_tcp_iface *iface;
    ucs_watch_t socket;
    bool blocked;     /* waiting for EPOLLOUT: after a short write, or while connecting */
    bool awaits_bulk; /* as of the last read */
    bool aside;
    int write_error;
    uint64_t unanswered_since;
    uint64_t stalled_since; /* 0 unless the peer owed headway at the last look... */
    uint64_t acked_bytes;   /* ...when it had acknowledged this much */
} uct_tcp_conn_t;

typedef struct uct_tcp_iface {
    uct_iface_t iface;
    ucs_poller_t poller;
    uct_tcp_conn_t *busy; /* the last to receive; it may be read on every turn, without epoll */
    uint64_t streak;      /* its reads since another's */
    unsigned conn_count;  /* without those that are set aside */
    unsigned blocked_count;
    unsigned listener_count;
    uct_listener_t listeners[UCT_TCP_DEVICES_MAX];
    char staging[UCT_TCP_STAGING_SIZE];
} uct_tcp_iface_t;

/* address.c. An address is a port in network order, then 4 or 16 bytes of IP address. */

void uct_tcp_address_pack(const uct_ip_t *from, uct_address_t *address);

/** Link-local addresses get the scope of @a device. Returns the length, or 0 if it is malformed. */
socklen_t uct_tcp_address_unpack(const uct_address_t *address, const uct_device_t *device,
                                 uct_ip_t *to);

void uct_tcp_set_port(uct_ip_t *address, uint16_t port);

/** Leaves out a port of 0. */
void uct_tcp_address_text(const uct_ip_t *address, char text[UCT_ADDRESS_TEXT_MAX]);

uct_route_t uct_tcp_route(const uct_device_t *device, const uct_address_t *remote,
                          uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                          ucs_reason_t *why);

/* devices.c */

ucs_status_t uct_tcp_query(uct_device_list_t *list);

/* conn.c */

void uct_tcp_polling_init(uct_tcp_iface_t *iface);

/** Wraps a socket, and owns it even on failure. Returns NULL and says why on failure. */
uct_conn_t *uct_tcp_conn_create(uct_tcp_iface_t *iface, const uct_device_t *device, int fd,
                                const uct_ip_t *remote, bool connected, ucs_reason_t *why);

/* liveness.c */

/** Has the kernel probe an idle connection, and end it after about @a timeout of silence. */
void uct_tcp_keep_alive(int fd, uint64_t timeout);

uint64_t uct_tcp_limit_idle_silence(uct_conn_t *conn, uint64_t limit);
bool uct_tcp_delivered(uct_conn_t *conn);
uint64_t uct_tcp_silence(uct_conn_t *conn, uint64_t now);
uint64_t uct_tcp_stall(uct_conn_t *conn, uint64_t now);

#endif
