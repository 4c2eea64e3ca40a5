/* Invented frames about rails and pieces, for a real worker. */
#ifndef TEST_UNIT_RAIL_SHIM_H
#define TEST_UNIT_RAIL_SHIM_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Real things at the target. */
typedef struct rail_aim {
    ucp_ep_h ep;    /* the target's own endpoint to the forger */
    ucp_rkey_h key; /* to a region of the target's that can only be written */
    void *send;     /* announced on that endpoint, and not matched */
} rail_aim_t;

/**
 * Gives the target a rail, and has it take invented frames number @a index, there or on its
 * channel. Checks that it answers, refuses or ends the peer, as it should. Returns false past the
 * last one.
 */
bool rail_shim_forge(const rail_aim_t *aim, unsigned index, const char **name);

#ifdef __cplusplus
}
#endif

#endif
