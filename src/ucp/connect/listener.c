/* A listener's life. conn_request.c has what arrives on it. */
#include "listener.h"

#include <ucp/core/worker.h>

#include <ucs/debug/log.h>

#include <stdlib.h>

static ucs_status_t take_params(ucp_listener_t *listener, const ucp_listener_params_t *params,
                                ucs_reason_t *why)
{
    if (params->field_mask & UCP_LISTENER_PARAM_FIELD_CONN_HANDLER) {
        listener->conn_handler = params->conn_handler;
    }
    if (params->field_mask & UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER) {
        listener->accept_handler = params->accept_handler;
    }
    if ((listener->conn_handler.cb != NULL) == (listener->accept_handler.cb != NULL)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "exactly one of conn_handler and accept_handler must be set");
    }
    if (!(params->field_mask & UCP_LISTENER_PARAM_FIELD_SOCK_ADDR)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "UCP_LISTENER_PARAM_FIELD_SOCK_ADDR is not set");
    }
    return uct_socket_parse(&params->sockaddr, &listener->address, why);
}

static ucs_status_t start(ucp_listener_t *listener, ucs_reason_t *why)
{
    ucp_worker_wireup_t *wireup = &listener->worker->wireup;
    ucs_status_t status;
    int fd;

    for (unsigned stage = 0; stage < UCP_CONN_REQUEST_STAGE_COUNT; stage++) {
        TAILQ_INIT(&listener->requests[stage]);
    }
    listener->socket.accepted = ucp_conn_request_begin;
    listener->socket.iface = ucp_wireup_open_iface(wireup, uct_socket_transport);
    if (listener->socket.iface == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }

    status = uct_socket_listen(&listener->address, &fd, why);
    if (status == UCS_OK) {
        status = uct_listener_start(&listener->socket, fd, why);
    }
    if (status == UCS_OK) {
        TAILQ_INSERT_TAIL(&wireup->listeners.open, listener, link);
    }
    return status;
}

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p)
{
    ucs_reason_t why = {"out of memory"};
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    ucp_listener_t *listener;

    if (!ucp_worker_enter(worker)) {
        return UCP_ERR_FORKED;
    }
    listener = calloc(1, sizeof(*listener));
    if (listener != NULL) {
        listener->worker = worker;
        status = take_params(listener, params, &why);
    }
    if (status == UCS_OK) {
        status = start(listener, &why);
    }
    ucp_worker_leave(worker);

    if (status != UCS_OK) {
        free(listener);
        return ucs_refuse(status, "ucp_listener_create: %s", why.text);
    }
    *listener_p = listener;
    return UCS_OK;
}

static void reject_caller(UCS_UNUSED uct_listener_t *socket, int fd)
{
    ucp_intro_turn_away(fd, UCP_INTRO_REJECT);
}

static void destroy(ucp_listener_t *listener)
{
    /* The kernel would only reset the callers in its backlog. */
    listener->socket.accepted = reject_caller;
    uct_listener_accept(&listener->socket, SOMAXCONN);
    uct_listener_stop(&listener->socket);
    ucp_conn_requests_reject(listener);
    TAILQ_REMOVE(&listener->worker->wireup.listeners.open, listener, link);
    free(listener);
}

void ucp_listener_destroy(ucp_listener_h listener)
{
    ucp_worker_t *worker = listener->worker;

    if (ucp_worker_enter(worker)) {
        destroy(listener);
        ucp_worker_leave(worker);
    }
}

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr)
{
    if (attr->field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR) {
        uct_socket_export(&listener->address, &attr->sockaddr);
    }
    return UCS_OK;
}

void ucp_listeners_init(ucp_listeners_t *listeners)
{
    TAILQ_INIT(&listeners->open);
    TAILQ_INIT(&listeners->handed_out);
    pthread_mutex_init(&listeners->lock, NULL);
}

void ucp_listeners_close(ucp_listeners_t *listeners)
{
    ucp_listener_t *next;

    for (ucp_listener_t *listener = TAILQ_FIRST(&listeners->open); listener != NULL;
         listener = next) {
        next = TAILQ_NEXT(listener, link);
        destroy(listener);
    }
}

void ucp_listeners_cleanup(ucp_listeners_t *listeners)
{
    ucp_conn_request_t *next;

    for (ucp_conn_request_t *request = TAILQ_FIRST(&listeners->handed_out); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        ucp_conn_request_free(request, UCP_INTRO_REJECT);
    }
    pthread_mutex_destroy(&listeners->lock);
}
