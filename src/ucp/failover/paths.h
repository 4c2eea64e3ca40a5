/* The paths that have carried a peer's traffic, and their counters. */
#ifndef UCP_PATHS_H
#define UCP_PATHS_H

#include <ucp/core/types.h>

#include <uct/api/transport.h>

#include <laneway.h>

#define UCP_PATH_TEXT_MAX (16 + UCT_DEVICE_NAME_MAX + UCT_ADDRESS_TEXT_MAX)

/* Names a lane, even after its connection has closed. */
typedef struct ucp_path_name {
    const uct_device_t *device; /* NULL for none */
    char remote[UCT_ADDRESS_TEXT_MAX];
} ucp_path_name_t;

/* It lasts as long as the peer's struct. */
typedef struct ucp_path {
    struct ucp_path *next;
    ucp_path_name_t name;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t bytes_replayed;
    unsigned uses;
    unsigned failures;
    unsigned rails; /* that are open on it */
} ucp_path_t;

/* The peer's totals when they were last added to the counters of the channel's path. */
typedef struct ucp_path_marks {
    uint64_t written;
    uint64_t unframed_out;
    uint64_t received;
} ucp_path_marks_t;

ucp_path_name_t ucp_path_name_of(const uct_conn_t *conn);

/** Writes "lane/device to remote", and returns @a text. */
const char *ucp_path_text(const ucp_path_name_t *name, char text[UCP_PATH_TEXT_MAX]);

/** Whether two remote addresses of @a device differ in no more than a caller's port. */
bool ucp_is_same_remote(const uct_device_t *device, const char *a, const char *b);

ucp_path_t *ucp_path_find(const ucp_peer_t *peer, const uct_device_t *device, const char *remote);

/** Finds or makes the path of @a conn, and counts a use. NULL if there is no room to count it. */
ucp_path_t *ucp_path_use(ucp_peer_t *peer, const uct_conn_t *conn);

/** Copies the counters of @a path, which may be NULL. */
void ucp_path_count(const ucp_path_t *path, laneway_lane_t *lane);

/** Brings the counters of the channel's path up to date. */
void ucp_paths_update(ucp_peer_t *peer);

/** Has them go to the path of the lane that the channel has just moved to. */
void ucp_paths_follow_channel(ucp_peer_t *peer);

void ucp_paths_free(ucp_peer_t *peer);

#endif
