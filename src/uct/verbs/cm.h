/*
 * rdma_cm. It connects RC where nothing else can, and on iWARP always. The queue pairs are our
 * own, on our own context, so that no other user of librdmacm in the process sees their events.
 *
 * It also resolves the next hop for every dial over Ethernet. The verbs would do that themselves,
 * but block for a second where nothing answers.
 *
 * A device whose driver cannot cut its users off, such as Soft-RoCE, waits for them instead, and
 * announces its removal only to the ids that are bound to it. A station's lookout is such an id.
 */
#ifndef UCT_VERBS_CM_H
#define UCT_VERBS_CM_H

#include "meeting.h"

/** Returns the port at which an RC door can be called, or 0 with a reason. */
uint16_t uct_verbs_cm_listen(uct_verbs_iface_t *iface, uct_verbs_door_t *door, ucs_reason_t *why);

/** Starts whichever is missing: the door's own listener, and its station's lookout. */
void uct_verbs_cm_resume(uct_verbs_door_t *door);

/** Ends those, for all of the station's doors. */
void uct_verbs_cm_suspend(uct_verbs_station_t *station);
void uct_verbs_cm_drop_lookout(uct_verbs_station_t *station);

/** Has librdmacm close its own context on a device that has gone, and find one that has come. */
void uct_verbs_cm_refresh(const uct_verbs_station_t *station);

/** Only once the connections are gone. */
void uct_verbs_cm_close(uct_verbs_iface_t *iface);

/** Leads to the dial's step UCT_VERBS_RESOLVED, or to its failure. */
void uct_verbs_cm_resolve(uct_verbs_conn_t *conn);

/** Starts to connect a resolved dial that has a `cm_id`. */
void uct_verbs_cm_connect(uct_verbs_conn_t *conn);

/** Fills in what rdma_cm has settled for the state that @a attr names. Returns 0 or an errno. */
int uct_verbs_cm_attributes(const uct_verbs_conn_t *conn, struct ibv_qp_attr *attr, int *mask);

void uct_verbs_cm_release(uct_verbs_conn_t *conn);

#endif
