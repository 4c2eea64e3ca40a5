/* What the files of the sideline share. */
#ifndef UCP_SIDELINE_STATE_H
#define UCP_SIDELINE_STATE_H

#include "sideline.h"

/* When both sides dial, there are two lines for a moment. */
enum {
    UCP_LINE_DIALLED,
    UCP_LINE_ACCEPTED,
    UCP_LINE_COUNT
};

typedef struct ucp_sideline {
    ucp_dialler_t dialler;
    uint64_t dialled_at; /* 0 until then */
    unsigned redials;
    ucp_line_t *lines[UCP_LINE_COUNT];
    ucp_line_t *socket; /* the one of them that is a connection's own socket, or NULL */
    bool counted;       /* among the process's tethers */
    uint32_t tickets;
    LIST_HEAD(, ucp_attempt) asking;
    bool is_later;          /* it was last dialled when the channel had had a lane */
    ucs_timer_t sent_timer; /* runs while a tether may hold bytes that are not acknowledged */
    ucs_timer_t idle_timer; /* settles it once such dials have no more use for it */

    bool ping_open;
    uint64_t pinged_at;
    uint64_t excused_at;
} ucp_sideline_t;

/* sideline.c */

extern const ucp_line_events_t ucp_sideline_events;

/** The peer's sideline, made on first need. NULL when out of memory. */
ucp_sideline_t *ucp_sideline_for(ucp_peer_t *peer);

ucp_line_t *ucp_sideline_any_line(const ucp_sideline_t *sideline);
void ucp_sideline_keep_for_dials(ucp_sideline_t *sideline);
void ucp_sideline_settle_new(ucp_sideline_t *sideline, bool is_later);

/** Closes @a line, which may be NULL, with a goodbye. */
void ucp_sideline_dismiss(ucp_sideline_t *sideline, ucp_line_t *line);
void ucp_sideline_lose(ucp_line_t *line, ucs_status_t status);

/* sideline_dial.c */

extern const ucp_dial_goal_t ucp_sideline_goal;

uint64_t ucp_sideline_taken_call_time(const ucp_sideline_t *sideline, uint64_t now);

/* tether.c */

/** After a line has gone: frees its place among the process's tethers, if it was the last. */
void ucp_tether_uncount(ucp_sideline_t *sideline);

void ucp_tether_watch_sent(ucp_sideline_t *sideline);
void ucp_tether_sent_timer_expired(ucs_timer_t *timer);

#endif
