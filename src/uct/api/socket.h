/*
 * Sockets at addresses that the user names. They begin as plain descriptors, which no worker owns,
 * and become connections of one transport whatever the settings allow.
 */
#ifndef UCT_SOCKET_H
#define UCT_SOCKET_H

#include <uct/base/ip.h>

extern const uct_transport_t *const uct_socket_transport;

/** Checks and copies a user's address. */
ucs_status_t uct_socket_parse(const ucs_sock_addr_t *given, uct_ip_t *address, ucs_reason_t *why);

void uct_socket_text(const uct_ip_t *address, char text[UCT_ADDRESS_TEXT_MAX]);
void uct_socket_export(const uct_ip_t *address, struct sockaddr_storage *to);

/** Makes a listening socket, and fills in its port. UCS_ERR_BUSY means that the port is in use. */
ucs_status_t uct_socket_listen(uct_ip_t *address, int *fd, ucs_reason_t *why);

/** Starts to connect. @a from may be NULL. UCS_ERR_NOT_CONNECTED means that nothing listens. */
ucs_status_t uct_socket_connect(const uct_ip_t *to, const uct_ip_t *from, int *fd,
                                ucs_reason_t *why);

/** These give an IPv4 address as such, even on an IPv6 socket. They return false on failure. */
bool uct_socket_local_address(int fd, uct_ip_t *address);
bool uct_socket_remote_address(int fd, uct_ip_t *address);

/**
 * Wraps @a fd, and owns it even on failure, when it returns NULL. The connection's device is the
 * one among @a devices that has the socket's address, or else one that is not usable.
 */
uct_conn_t *uct_socket_adopt(uct_iface_t *iface, const uct_device_list_t *devices, int fd,
                             const uct_ip_t *remote, bool connected, ucs_reason_t *why);

#endif
