#include "paths.h"

#include <ucp/core/peer.h>

/* A peer behind NAT may come from ever new addresses. */
#define PATHS_MAX 128

ucp_path_name_t ucp_path_name_of(const uct_conn_t *conn)
{
    ucp_path_name_t name = {.device = conn->device};

    memcpy(name.remote, conn->remote, sizeof(name.remote));
    return name;
}

const char *ucp_path_text(const ucp_path_name_t *name, char text[UCP_PATH_TEXT_MAX])
{
    snprintf(text, UCP_PATH_TEXT_MAX, "%s/%s%s%s", ucs_lane_name(name->device->transport->lane),
             name->device->name, name->remote[0] != '\0' ? " to " : "", name->remote);
    return text;
}

/* Only sockets have ports. What follows the last colon of a GID is part of it. */
bool ucp_is_same_remote(const uct_device_t *device, const char *a, const char *b)
{
    const char *port = device->transport->needs_sideline ? NULL : strrchr(a, ':');

    return port != NULL ? strncmp(a, b, (size_t)(port - a) + 1) == 0 : strcmp(a, b) == 0;
}

ucp_path_t *ucp_path_find(const ucp_peer_t *peer, const uct_device_t *device, const char *remote)
{
    for (ucp_path_t *path = peer->failover.paths; path != NULL; path = path->next) {
        if (path->name.device == device && ucp_is_same_remote(device, path->name.remote, remote)) {
            return path;
        }
    }
    return NULL;
}

static ucp_path_t *add_path(ucp_peer_t *peer, const uct_conn_t *conn)
{
    ucp_path_t **end = &peer->failover.paths;
    unsigned count = 0;

    for (; *end != NULL; end = &(*end)->next) {
        count++;
    }
    if (count < PATHS_MAX && (*end = malloc(sizeof(**end))) != NULL) {
        **end = (ucp_path_t){.name = ucp_path_name_of(conn)};
    }
    return *end;
}

ucp_path_t *ucp_path_use(ucp_peer_t *peer, const uct_conn_t *conn)
{
    ucp_path_t *path = ucp_path_find(peer, conn->device, conn->remote);

    if (path != NULL || (path = add_path(peer, conn)) != NULL) {
        path->uses++;
    }
    return path;
}

void ucp_path_count(const ucp_path_t *path, laneway_lane_t *lane)
{
    if (path != NULL) {
        lane->bytes_sent = path->bytes_sent;
        lane->bytes_received = path->bytes_received;
        lane->bytes_replayed = path->bytes_replayed;
        lane->uses = path->uses;
        lane->failures = path->failures;
    }
}

static ucp_path_marks_t marks_of(const ucp_peer_t *peer)
{
    const ucp_channel_t *channel = &peer->channel;

    return (ucp_path_marks_t){channel->written, peer->unframed_out,
                              channel->received - channel->duplicates + peer->unframed_in};
}

void ucp_paths_update(ucp_peer_t *peer)
{
    uint64_t replay_end = peer->channel.replay_end;
    ucp_path_marks_t then = peer->failover.marks;
    ucp_path_marks_t now = marks_of(peer);
    ucp_path_t *path = peer->failover.path;

    if (path != NULL) {
        path->bytes_sent += now.written - then.written + now.unframed_out - then.unframed_out;
        path->bytes_received += now.received - then.received;
        path->bytes_replayed +=
            ucs_min(now.written, replay_end) - ucs_min(then.written, replay_end);
    }
    peer->failover.marks = now;
}

void ucp_paths_follow_channel(ucp_peer_t *peer)
{
    peer->failover.lane = ucp_path_name_of(peer->conn);
    peer->failover.path = ucp_path_use(peer, peer->conn);
    peer->failover.marks = marks_of(peer);
}

void ucp_paths_free(ucp_peer_t *peer)
{
    while (peer->failover.paths != NULL) {
        ucp_path_t *path = peer->failover.paths;

        peer->failover.paths = path->next;
        free(path);
    }
}
