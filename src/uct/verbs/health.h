/*
 * Following a station's port and GIDs, and rebuilding the station once its device has gone or has
 * lost completions. The worker's address stays as it is.
 *
 * These raise no event of a connection, so they are safe anywhere.
 */
#ifndef UCT_VERBS_HEALTH_H
#define UCT_VERBS_HEALTH_H

#include "station.h"

#define UCT_VERBS_LOST_COMPLETIONS "the device has lost completions; check the kernel's log"

void uct_verbs_health_init(uct_verbs_station_t *station);

/** Looks at the device again, and tells the worker which of the station's doors are in order. */
void uct_verbs_review(uct_verbs_station_t *station);

/** Before each new connection: brings the door up to date, or says why it cannot be used. */
bool uct_verbs_door_is_ready(const uct_verbs_door_t *door, ucs_reason_t *why);

/** Fails every connection, and makes the queues anew. A lost receive cannot be had back otherwise.
 */
void uct_verbs_rebuild(uct_verbs_station_t *station, const char *why);

/** Makes what the door's lane receives on, unless that is done. */
ucs_status_t uct_verbs_open_queue(const uct_verbs_door_t *door, ucs_reason_t *why);

#endif
