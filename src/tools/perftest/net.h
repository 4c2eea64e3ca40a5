/* How a client and a server find each other over TCP. */
#ifndef PERF_NET_H
#define PERF_NET_H

#include "control.h"
#include "plan.h"

/** Dials each address of @a host in turn. Returns NULL if none answers. */
perf_control_t *perf_net_connect(const char *host, uint16_t port);

/**
 * Listens on @a address (NULL: every address) until a client sends a valid plan, and stores that
 * in @a plan. Other connections are dropped with a note. Returns NULL if listening fails.
 */
perf_control_t *perf_net_accept(const char *address, uint16_t port, perf_plan_t *plan);

/** Reads the plan that a client sends first. Never blocks. */
perf_read_result_t perf_net_read_plan(perf_control_t *control, perf_plan_t *plan);

#endif
