/* What the two ends of a connection have in common. */
#include "connection.h"

#include <ucp/wireup/sideline.h>

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/host.h>
#include <ucs/sys/time.h>

#include <inttypes.h>

#define LOOK_INTERVAL (100 * UCS_MSEC)

void ucp_connection_fail(ucp_connection_t *connection, ucs_status_t status, const char *cause)
{
    char remote[UCT_ADDRESS_TEXT_MAX];

    uct_socket_text(&connection->remote, remote);
    ucp_peer_break(connection->peer, status, "connection %s %s: %s",
                   connection->is_client ? "to" : "from", remote, cause);
}

/* A listener's program may take any time to answer, for as long as its kernel does. */
static void check_silence(ucp_connection_t *connection, uint64_t now)
{
    uint64_t timeout = connection->peer->worker->context->settings.peer_timeout_ns;
    uct_conn_t *socket = connection->call != NULL ? ucp_connection_call_socket(connection)
                                                  : ucp_sideline_socket(connection->peer);
    ucs_reason_t why;

    if (socket != NULL && socket->reached && socket->ops->silence(socket, now) >= timeout) {
        ucs_reason_format(&why, "nothing has answered for %.1f s (PEER_TIMEOUT)",
                          ucs_time_to_seconds(timeout));
        ucp_connection_fail(connection, UCS_ERR_ENDPOINT_TIMEOUT, why.text);
    }
}

/* The program has no handle left, so the other end must not be able to hold the connection. */
static void check_linger(ucp_connection_t *connection, uint64_t now)
{
    ucp_peer_t *peer = connection->peer;
    uint64_t limit = peer->worker->context->settings.linger_ns;
    bool is_established = ucp_connection_is_established(connection);

    if (!connection->ep_closed || now - connection->closed_at < limit ||
        (is_established && !ucp_connection_only_awaits_other(connection))) {
        return;
    }
    if (!is_established && peer->messages_sent + peer->rma_operations != 0) {
        ucs_warn("peer %016" PRIx64 ": the connection has not come up within %.1f s (LINGER) of "
                 "the close, so what was sent on it is lost",
                 peer->key.worker_id, ucs_time_to_seconds(limit));
    }
    ucp_connection_fail(connection, UCS_ERR_CANCELED, "the endpoint is closed");
}

static void look(ucs_timer_t *timer)
{
    ucp_connection_t *connection = ucs_container_of(timer, ucp_connection_t, watch);
    uint64_t now = ucs_loop_now(&connection->peer->worker->loop);

    if (!ucp_connection_is_established(connection)) {
        check_silence(connection, now);
    } else if (!connection->ep_closed) {
        return;
    }
    check_linger(connection, now);
    ucp_connection_watch(connection);
}

void ucp_connection_watch(ucp_connection_t *connection)
{
    ucs_timer_start(&connection->peer->worker->loop, &connection->watch, LOOK_INTERVAL);
}

ucs_status_t ucp_connection_create(ucp_worker_t *worker, bool is_client, ucp_peer_t **peer_p,
                                   ucs_reason_t *why)
{
    ucp_connection_t *connection;
    ucs_status_t status;
    ucp_peer_t *peer;
    uint64_t alias;

    status = ucs_random_bytes(&alias, sizeof(alias), why);
    if (status != UCS_OK) {
        return status;
    }
    connection = malloc(sizeof(*connection));
    peer = connection != NULL ? ucp_peer_get(worker, (ucp_peer_key_t){alias, false}) : NULL;
    if (peer == NULL) {
        free(connection);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }

    *connection = (ucp_connection_t){.peer = peer, .is_client = is_client, .watch.expired = look};
    peer->connection = connection;
    peer->wireup.own_id = alias;
    ucp_peer_start_queueing(peer);
    ucp_connection_watch(connection);
    *peer_p = peer;
    return UCS_OK;
}

uct_conn_t *ucp_connection_adopt(ucp_connection_t *connection, int fd, bool connected,
                                 ucs_reason_t *why)
{
    ucp_worker_wireup_t *wireup = &connection->peer->worker->wireup;
    uct_iface_t *iface = ucp_wireup_open_iface(wireup, uct_socket_transport);

    if (iface == NULL) {
        ucs_fd_close(fd);
        ucs_reason_format(why, "out of memory");
        return NULL;
    }
    uct_socket_local_address(fd, &connection->local);
    ucs_loop_request_check(wireup->host.loop);
    return uct_socket_adopt(iface, &wireup->devices, fd, &connection->remote, connected, why);
}

void ucp_connection_stop(ucp_connection_t *connection)
{
    ucs_timer_stop(&connection->peer->worker->loop, &connection->watch);
    ucp_connection_end_call(connection);
}
