/*
 * What an application sleeps on: a loop's descriptor, and a bell for all that this cannot show.
 *
 * Any thread may call ucs_bell_signal() and ucs_bell_wait(). The rest needs the worker's token.
 */
#ifndef UCS_BELL_H
#define UCS_BELL_H

#include <ucs/debug/reason.h>

#include <stdbool.h>

typedef struct ucs_bell {
    int loop_fd;
    int event_fd;   /* -1 until it is opened */
    int joint_fd;   /* an epoll of those two; -1 until needed, as it slows each packet's arrival */
    int foreign_fd; /* the application's epoll that watches joint_fd, or -1 */
    bool is_edge_triggered;
    void *user_data; /* what epoll_wait() reports */
} ucs_bell_t;

void ucs_bell_init(ucs_bell_t *bell, int loop_fd);
void ucs_bell_cleanup(ucs_bell_t *bell);

ucs_status_t ucs_bell_open(ucs_bell_t *bell, bool is_edge_triggered, void *user_data,
                           ucs_reason_t *why);

/** Makes joint_fd, unless it exists. */
ucs_status_t ucs_bell_join(ucs_bell_t *bell, ucs_reason_t *why);

/** Reports to the application's @a epoll_fd from now on. */
ucs_status_t ucs_bell_report_to(ucs_bell_t *bell, int epoll_fd, ucs_reason_t *why);

/** The library's ring. Call it at most once between two calls of ucs_bell_silence(). */
void ucs_bell_ring(const ucs_bell_t *bell);

/** The application's ring. Safe in a signal handler. */
void ucs_bell_signal(const ucs_bell_t *bell);

/** Returns true if the application had signalled, or if the loop's descriptor is ready. */
bool ucs_bell_silence(const ucs_bell_t *bell);

/** Sleeps until the bell rings or the loop's descriptor is ready. Returns whether it rang. */
bool ucs_bell_wait(const ucs_bell_t *bell);

#endif
