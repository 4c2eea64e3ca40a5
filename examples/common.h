/* What the examples share. Each of these ends the program with a message if it fails. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

/* The handlers of client.c and server.c. */
enum {
    AM_QUESTION,
    AM_ANSWER
};

typedef struct node {
    ucp_context_h context;
    ucp_worker_h worker;
} node_t;

__attribute__((noreturn)) void die(const char *what, const char *why);
void check(ucs_status_t status, const char *what);
void *allocate(size_t size);

node_t node_open(uint64_t features);
void node_close(node_t node);

/** Progresses until what a *_nbx call started is done, and returns how it ended. */
ucs_status_t wait_for(ucp_worker_h worker, ucs_status_ptr_t request);

/** Looks up a socket address, and keeps it in @a storage. */
ucs_sock_addr_t resolve(const char *host, const char *port, struct sockaddr_storage *storage);

#endif
