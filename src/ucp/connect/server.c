/* The server's end: it answers the request, and then waits for the client to dial a lane. */
#include "connection.h"
#include "listener.h"

#include <ucp/wireup/sideline.h>

#include <ucs/sys/host.h>

/* A client that has gone fails the endpoint, like one that goes a moment later. */
static void send_acceptance(ucp_peer_t *peer, uct_conn_t *socket)
{
    ucp_intro_header_t fields = {
        .type = UCP_INTRO_ACCEPT,
        .alias = peer->wireup.own_id,
        .socket_megabits = socket->device->usable ? socket->device->address.megabits : 0,
    };
    ucp_peer_address_t address;
    ucp_intro_t answer;
    struct iovec iov;

    ucp_wireup_own_address(peer->worker, false, &address);
    memcpy(address.identity.secret, peer->wireup.secret, sizeof(address.identity.secret));
    ucp_intro_compose(&answer, fields, &address);

    /* Nothing has been written to the socket, so only a dying one lacks the room. */
    iov = (struct iovec){&answer, ucp_intro_size(&answer)};
    if (socket->ops->write(socket, &iov, 1) != iov.iov_len) {
        ucp_connection_fail(peer->connection, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    }
}

/* Takes the request's socket, unless it fails before it comes to that. */
static ucs_status_t open_connection(ucp_peer_t *peer, ucp_conn_request_t *request,
                                    ucp_peer_address_t *client, ucs_reason_t *why)
{
    ucs_status_t status = ucs_random_bytes(client->identity.secret, UCP_SECRET_SIZE, why);
    uct_conn_t *socket;

    if (status != UCS_OK) {
        return status;
    }
    if (ucp_wireup_learn_address(peer, client) != UCS_OK) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    peer->wireup.remote_id = request->intro.header.alias;
    peer->connection->remote = request->client_address;

    socket = ucp_connection_adopt(peer->connection, request->socket.fd, true, why);
    request->socket.fd = -1;
    if (socket == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    if (!ucp_sideline_take_socket(peer, socket)) {
        uct_conn_close(socket);
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    send_acceptance(peer, socket);
    return UCS_OK;
}

static ucs_status_t accept_request(ucp_worker_t *worker, ucp_conn_request_t *request,
                                   ucp_peer_t **peer_p, ucs_reason_t *why)
{
    ucp_peer_address_t client;
    ucs_status_t status;

    if (request->socket.fd < 0) {
        return ucs_reason_set(why, UCS_ERR_CANCELED,
                              "the request was rejected when its listener was destroyed");
    }
    status = ucp_intro_address(&request->intro, &client, why);
    if (status == UCS_OK) {
        status = ucp_wireup_check_common_lane(worker, &client, why);
    }
    if (status == UCS_OK) {
        status = ucp_connection_create(worker, false, peer_p, why);
    }
    if (status == UCS_OK && (status = open_connection(*peer_p, request, &client, why)) != UCS_OK) {
        ucp_peer_discard(*peer_p);
    }
    return status;
}

ucs_status_t ucp_connection_accept(ucp_worker_t *worker, ucp_conn_request_h request,
                                   ucp_peer_t **peer_p, ucs_reason_t *why)
{
    ucs_status_t status;

    if (request == NULL) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "the connection request is NULL");
    }
    ucp_conn_request_claim(request);
    status = accept_request(worker, request, peer_p, why);
    ucp_conn_request_free(request,
                          status == UCS_ERR_UNREACHABLE ? UCP_INTRO_UNREACHABLE : UCP_INTRO_REJECT);
    return status;
}
