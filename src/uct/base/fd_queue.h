/* Descriptors that a peer has passed, in order, until the frames that speak of them are read. */
#ifndef UCT_FD_QUEUE_H
#define UCT_FD_QUEUE_H

#include <ucs/sys/fd.h>

/* An honest peer has at most three on their way: a region, staging slots and a GPU buffer. */
#define UCT_FD_QUEUE_SIZE 4

typedef struct uct_fd_queue {
    int fds[UCT_FD_QUEUE_SIZE];
    unsigned char first;
    unsigned char count;
} uct_fd_queue_t;

/** Returns -1 if there is none. */
static inline int uct_fd_queue_take(uct_fd_queue_t *queue)
{
    int fd = queue->fds[queue->first];

    if (queue->count == 0) {
        return -1;
    }
    queue->first = (queue->first + 1) % UCT_FD_QUEUE_SIZE;
    queue->count--;
    return fd;
}

/** Takes over @a fd. A -1 holds the place of one that was lost. */
static inline void uct_fd_queue_add(uct_fd_queue_t *queue, int fd)
{
    if (queue->count == UCT_FD_QUEUE_SIZE) {
        ucs_fd_close(uct_fd_queue_take(queue));
    }
    queue->fds[(queue->first + queue->count++) % UCT_FD_QUEUE_SIZE] = fd;
}

static inline void uct_fd_queue_clear(uct_fd_queue_t *queue)
{
    while (queue->count != 0) {
        ucs_fd_close(uct_fd_queue_take(queue));
    }
}

#endif
