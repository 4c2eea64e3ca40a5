/*
 * Two processes with a socket between them. UCP leaves it to the program to carry addresses and
 * keys to a peer: a launcher does that in a real job, and this socket does it here.
 */
#ifndef EXAMPLES_PAIR_H
#define EXAMPLES_PAIR_H

#include "common.h"

/** Forks, so call it before any UCP call. Returns true in the child. */
bool pair_start(void);

void pair_send(const void *bytes, size_t size);

/** Waits for the other process's next pair_send(). Free the result. */
void *pair_receive(void);

/** Swaps worker addresses, and returns an endpoint to the other process. */
ucp_ep_h pair_connect(ucp_worker_h worker);

/** Closes @a ep and @a node, and returns the exit status: in the parent, that of both. */
int pair_finish(node_t node, ucp_ep_h ep);

#endif
