/* The client's end, from its call until the listener's answer starts the race for a lane. */
#include "connection.h"

#include <ucp/core/ep.h>
#include <ucp/wireup/sideline.h>

#include <ucs/sys/time.h>

/* After a BUSY. Each one doubles it. */
#define REDIAL_DELAY_MIN (4 * UCS_MSEC)
#define REDIAL_DELAY_MAX (500 * UCS_MSEC)

typedef struct ucp_call {
    ucp_connection_t *connection;
    uct_conn_t *socket; /* NULL between two tries */
    ucs_timer_t timer;  /* the next try, or the deadline for this one to connect */
    uint64_t redial_delay;
    bool has_source;
    uct_ip_t source;
    size_t request_written;
    ucp_intro_t request;
    ucp_intro_t answer;
} ucp_call_t;

static ucs_loop_t *loop_of(const ucp_call_t *call)
{
    return &call->connection->peer->worker->loop;
}

static void hang_up(ucp_call_t *call)
{
    ucs_timer_stop(loop_of(call), &call->timer);
    if (call->socket != NULL) {
        uct_conn_close(call->socket);
        call->socket = NULL;
    }
}

uct_conn_t *ucp_connection_call_socket(const ucp_connection_t *connection)
{
    return connection->call->socket;
}

void ucp_connection_end_call(ucp_connection_t *connection)
{
    if (connection->call != NULL) {
        hang_up(connection->call);
        free(connection->call);
        connection->call = NULL;
    }
}

static void fail(ucp_call_t *call, ucs_status_t status, const char *cause)
{
    hang_up(call);
    ucp_connection_fail(call->connection, status, cause);
}

static void write_request(uct_conn_t *socket)
{
    ucp_call_t *call = socket->owner;
    struct iovec rest = {(char *)&call->request + call->request_written,
                         ucp_intro_size(&call->request) - call->request_written};

    if (rest.iov_len != 0) {
        call->request_written += socket->ops->write(socket, &rest, 1);
    }
}

static void take_acceptance(ucp_call_t *call)
{
    ucp_connection_t *connection = call->connection;
    ucp_peer_t *peer = connection->peer;
    ucp_peer_address_t address;
    ucs_status_t status;
    ucs_reason_t why;

    status = ucp_intro_address(&call->answer, &address, &why);
    if (status != UCS_OK) {
        fail(call, status, why.text);
        return;
    }
    if (ucp_wireup_learn_address(peer, &address) != UCS_OK ||
        !ucp_sideline_take_socket(peer, call->socket)) {
        fail(call, UCS_ERR_NO_MEMORY, "out of memory");
        return;
    }
    peer->wireup.remote_id = call->answer.header.alias;
    connection->socket_megabits = call->answer.header.socket_megabits;
    call->socket = NULL;
    ucp_connection_end_call(connection);
    ucp_wireup_dial(peer);
}

static void answer_received(uct_conn_t *socket, const void *data, size_t length)
{
    ucp_call_t *call = socket->owner;
    const char *rest = data;
    ucs_status_t status;
    ucs_reason_t why;
    unsigned type;

    status = ucp_intro_receive(&call->answer, &rest, &length, &why);
    if (status == UCS_INPROGRESS) {
        return;
    }
    type = call->answer.header.type;

    if (status != UCS_OK) {
        fail(call, UCS_ERR_UNREACHABLE, why.text);
    } else if (type == UCP_INTRO_ACCEPT && length == 0) {
        take_acceptance(call);
    } else if (type == UCP_INTRO_ACCEPT) {
        /* The server says nothing unasked, except its goodbye. */
        fail(call, UCS_ERR_CONNECTION_RESET, UCT_PEER_CLOSED);
    } else if (type == UCP_INTRO_REJECT) {
        fail(call, UCS_ERR_REJECTED, "the listener rejected it");
    } else if (type == UCP_INTRO_UNREACHABLE) {
        fail(call, UCS_ERR_UNREACHABLE,
             "the server has no lane in common with this worker (see TLS and NET_DEVICES)");
    } else if (type == UCP_INTRO_BUSY) {
        hang_up(call);
        ucs_timer_start(loop_of(call), &call->timer, call->redial_delay);
        call->redial_delay = ucs_min(2 * call->redial_delay, REDIAL_DELAY_MAX);
    } else {
        fail(call, UCS_ERR_UNREACHABLE, "the other end is not a Laneway listener");
    }
}

static void socket_failed(uct_conn_t *socket, ucs_status_t status, const ucs_reason_t *why)
{
    fail(socket->owner, socket->refused ? UCS_ERR_NOT_CONNECTED : status, why->text);
}

static const uct_conn_events_t socket_events = {
    .received = answer_received,
    .writable = write_request,
    .failed = socket_failed,
};

static ucs_status_t dial(ucp_call_t *call, ucs_reason_t *why)
{
    ucp_connection_t *connection = call->connection;
    ucs_status_t status;
    int fd;

    status =
        uct_socket_connect(&connection->remote, call->has_source ? &call->source : NULL, &fd, why);
    if (status != UCS_OK) {
        return status;
    }
    call->socket = ucp_connection_adopt(connection, fd, false, why);
    if (call->socket == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    call->socket->owner = call;
    call->socket->events = &socket_events;
    call->request_written = 0;
    call->answer.received = 0;
    ucs_timer_start(loop_of(call), &call->timer,
                    connection->peer->worker->context->settings.peer_timeout_ns);
    return UCS_OK;
}

static void timer_expired(ucs_timer_t *timer)
{
    ucp_call_t *call = ucs_container_of(timer, ucp_call_t, timer);
    const ucs_settings_t *settings = &call->connection->peer->worker->context->settings;
    ucs_status_t status = UCS_OK;
    ucs_reason_t why;

    if (call->socket == NULL) {
        status = dial(call, &why);
    } else if (!call->socket->reached) {
        status = ucs_reason_set(&why, UCS_ERR_UNREACHABLE,
                                "nothing answered within %.1f s (PEER_TIMEOUT)",
                                ucs_time_to_seconds(settings->peer_timeout_ns));
    }
    if (status != UCS_OK) {
        fail(call, status, why.text);
    }
}

static ucs_status_t take_addresses(ucp_call_t *call, const ucp_ep_params_t *params,
                                   ucs_reason_t *why)
{
    uct_ip_t *remote = &call->connection->remote;
    ucs_status_t status = uct_socket_parse(&params->sockaddr, remote, why);

    call->has_source = params->field_mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    if (status != UCS_OK || !call->has_source) {
        return status;
    }
    status = uct_socket_parse(&params->local_sockaddr, &call->source, why);
    if (status == UCS_OK && call->source.any.sa_family != remote->any.sa_family) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the local and the remote socket address differ in family");
    }
    return status;
}

static void compose_request(ucp_call_t *call, const ucp_ep_params_t *params)
{
    const ucp_peer_t *peer = call->connection->peer;
    ucp_intro_header_t fields = {.type = UCP_INTRO_REQUEST, .alias = peer->wireup.own_id};
    ucp_peer_address_t address;

    if (ucp_ep_has_flag(params, UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID)) {
        fields.client_id = peer->worker->client_id;
    }
    ucp_wireup_own_address(peer->worker, false, &address);
    memset(address.identity.secret, 0, sizeof(address.identity.secret));
    ucp_intro_compose(&call->request, fields, &address);
}

static ucs_status_t start_call(ucp_connection_t *connection, const ucp_ep_params_t *params,
                               ucs_reason_t *why)
{
    ucp_call_t *call = calloc(1, sizeof(*call));
    ucs_status_t status;

    if (call == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    connection->call = call;
    call->connection = connection;
    call->timer.expired = timer_expired;
    call->redial_delay = REDIAL_DELAY_MIN;
    status = take_addresses(call, params, why);
    if (status != UCS_OK) {
        return status;
    }
    compose_request(call, params);

    /* The network's refusals take one way to the program, however soon they come. */
    status = dial(call, why);
    if (status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_UNREACHABLE) {
        fail(call, status, why->text);
        return UCS_OK;
    }
    return status;
}

ucs_status_t ucp_connection_call(ucp_worker_t *worker, const ucp_ep_params_t *params,
                                 ucp_peer_t **peer_p, ucs_reason_t *why)
{
    ucs_status_t status = ucp_connection_create(worker, true, peer_p, why);

    if (status == UCS_OK && (status = start_call((*peer_p)->connection, params, why)) != UCS_OK) {
        ucp_peer_discard(*peer_p);
    }
    return status;
}
