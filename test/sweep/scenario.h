/* One life of two workers in one process, from ucp_init() to ucp_cleanup(). */
#ifndef TEST_SWEEP_SCENARIO_H
#define TEST_SWEEP_SCENARIO_H

#include <stdbool.h>

/* A row leaves out of its sweep the parts that are just as in another row. */
enum {
    SWEEPS_SET_UP = 1 << 0,
    SWEEPS_CONNECTION = 1 << 1, /* and its closing */
    SWEEPS_TRAFFIC = 1 << 2,    /* else there is next to none */
    SWEEPS_FAILOVER = 1 << 3,   /* else the lane is never reset */
    SWEEPS_RAILS = 1 << 4       /* from the links a1 and a2 to b1 and b2, which must exist */
};

typedef struct row {
    const char *name;
    const char *lanes; /* TLS */
    const char *lane;  /* the one that is used when all goes well */
    bool by_listener;
    bool to_itself;
    unsigned parts;
} row_t;

/**
 * Runs as far as the first error, and then cleans up. Returns whether there was none. Exits with
 * a message if a byte is wrong, or if an operation never ends.
 */
bool scenario_run(const row_t *row, bool is_undisturbed);

#endif
