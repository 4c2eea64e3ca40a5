/* How a client and a server find each other over TCP. */
#ifndef TOOLS_NET_H
#define TOOLS_NET_H

#include "control.h"

/** Dials each address of @a host in turn. Returns NULL if none answers. */
tool_control_t *tool_net_connect(const tool_dialect_t *dialect, const char *host, uint16_t port);

/**
 * Listens on @a address (NULL: every address) until a client sends a valid plan, and stores that
 * in @a opening. Other connections are dropped with a note. Returns NULL if listening fails.
 */
tool_control_t *tool_net_accept(const tool_dialect_t *dialect, const char *address, uint16_t port,
                                void *opening);

/** Reads the argument of -p. */
bool tool_net_parse_port(const char *text, uint16_t *port);

#endif
