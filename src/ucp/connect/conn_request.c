/* A request's way from a stranger's first byte to the program's answer. */
#include "listener.h"

#include <ucp/core/worker.h>

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>

#define ARRIVAL_TIME_MAX (10 * UCS_SEC)

/* Past these, a caller is told to call again: the oldest that is arriving, or the newest to wait.
 */
static const unsigned requests_max[] = {
    [UCP_CONN_REQUEST_ARRIVING] = 128,
    [UCP_CONN_REQUEST_WAITING] = 256,
};

static void enter_stage(ucp_conn_request_t *request, ucp_conn_request_stage_t stage)
{
    request->stage = stage;
    TAILQ_INSERT_TAIL(&request->listener->requests[stage], request, link);
    request->listener->request_counts[stage]++;
}

static void leave_stage(ucp_conn_request_t *request)
{
    TAILQ_REMOVE(&request->listener->requests[request->stage], request, link);
    request->listener->request_counts[request->stage]--;
    ucs_timer_stop(&request->worker->loop, &request->deadline);
}

static void leave_loop(ucp_conn_request_t *request)
{
    leave_stage(request);
    ucp_upcall_cancel(&request->worker->upcalls, &request->upcall);
    ucs_loop_unwatch(&request->worker->loop, &request->socket);
}

void ucp_conn_request_free(ucp_conn_request_t *request, ucp_intro_type_t answer)
{
    if (request->socket.fd >= 0) {
        ucp_intro_turn_away(request->socket.fd, answer);
    }
    free(request);
}

static void turn_away(ucp_conn_request_t *request, ucp_intro_type_t answer, const char *why)
{
    char client[UCT_ADDRESS_TEXT_MAX];

    uct_socket_text(&request->client_address, client);
    ucs_info("a listener dropped a caller from %s: %s", client, why);
    leave_loop(request);
    ucp_conn_request_free(request, answer);
}

static void accept_for_program(ucp_conn_request_t *request)
{
    ucp_listener_accept_handler_t handler = request->listener->accept_handler;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = request};
    ucp_ep_h ep;

    if (ucp_ep_create(request->worker, &params, &ep) == UCS_OK) {
        handler.cb(ep, handler.arg);
    }
}

static void hand_out(ucp_upcall_t *upcall)
{
    ucp_conn_request_t *request = ucs_container_of(upcall, ucp_conn_request_t, upcall);
    ucp_listener_conn_handler_t handler = request->listener->conn_handler;
    ucp_listeners_t *listeners = &request->worker->wireup.listeners;

    leave_loop(request);
    pthread_mutex_lock(&listeners->lock);
    TAILQ_INSERT_TAIL(&listeners->handed_out, request, link);
    pthread_mutex_unlock(&listeners->lock);

    if (handler.cb != NULL) {
        handler.cb(request, handler.arg);
    } else {
        accept_for_program(request);
    }
}

static void take_whole(ucp_conn_request_t *request)
{
    ucp_peer_address_t address;
    ucs_reason_t why;

    if (request->intro.header.type != UCP_INTRO_REQUEST) {
        turn_away(request, UCP_INTRO_REJECT, "its message is not a request");
    } else if (ucp_intro_address(&request->intro, &address, &why) != UCS_OK) {
        turn_away(request, UCP_INTRO_REJECT, why.text);
    } else if (request->listener->request_counts[UCP_CONN_REQUEST_WAITING] ==
               requests_max[UCP_CONN_REQUEST_WAITING]) {
        turn_away(request, UCP_INTRO_BUSY, "too many requests await a progress call");
    } else {
        leave_stage(request);
        enter_stage(request, UCP_CONN_REQUEST_WAITING);
        ucp_upcall_schedule(&request->worker->upcalls, &request->upcall);
    }
}

/* A whole request stays watched, so that the program never hears of a client that has left. */
static void socket_ready(ucs_watch_t *watch, UCS_UNUSED uint32_t events)
{
    ucp_conn_request_t *request = ucs_container_of(watch, ucp_conn_request_t, socket);
    char bytes[sizeof(ucp_intro_t)];
    ssize_t received = recv(watch->fd, bytes, sizeof(bytes), 0);
    const char *rest = bytes;
    ucs_status_t status;
    ucs_reason_t why;
    size_t length;

    if (received <= 0) {
        if (received == 0 || (errno != EAGAIN && errno != EINTR)) {
            turn_away(request, UCP_INTRO_REJECT, "it hung up");
        }
        return;
    }
    length = (size_t)received;
    status = ucp_intro_receive(&request->intro, &rest, &length, &why);
    if (UCS_STATUS_IS_ERR(status)) {
        turn_away(request, UCP_INTRO_REJECT, why.text);
    } else if (length != 0) {
        turn_away(request, UCP_INTRO_REJECT, "it sent more than a request");
    } else if (status == UCS_OK) {
        take_whole(request);
    }
}

static void timed_out(ucs_timer_t *timer)
{
    turn_away(ucs_container_of(timer, ucp_conn_request_t, deadline), UCP_INTRO_BUSY,
              "it did not finish its request in time");
}

void ucp_conn_request_begin(uct_listener_t *socket, int fd)
{
    ucp_listener_t *listener = ucs_container_of(socket, ucp_listener_t, socket);
    ucp_conn_request_t *request = malloc(sizeof(*request));
    ucp_worker_t *worker = listener->worker;
    ucs_reason_t why;

    if (request == NULL) {
        ucp_intro_turn_away(fd, UCP_INTRO_BUSY);
        return;
    }
    *request = (ucp_conn_request_t){
        .worker = worker,
        .listener = listener,
        .socket = {.fd = fd, .ready = socket_ready},
        .deadline.expired = timed_out,
        .upcall.run = hand_out,
    };
    if (!uct_socket_remote_address(fd, &request->client_address) ||
        ucs_loop_watch(&worker->loop, &request->socket, EPOLLIN, &why) != UCS_OK) {
        ucp_conn_request_free(request, UCP_INTRO_BUSY);
        return;
    }

    if (listener->request_counts[UCP_CONN_REQUEST_ARRIVING] ==
        requests_max[UCP_CONN_REQUEST_ARRIVING]) {
        turn_away(TAILQ_FIRST(&listener->requests[UCP_CONN_REQUEST_ARRIVING]), UCP_INTRO_BUSY,
                  "too many requests are arriving");
    }
    enter_stage(request, UCP_CONN_REQUEST_ARRIVING);
    ucs_timer_start(&worker->loop, &request->deadline,
                    ucs_min(worker->context->settings.peer_timeout_ns, ARRIVAL_TIME_MAX));
    ucs_loop_request_check(&worker->loop); /* its request is most likely waiting already */
}

/* One that the program holds stays valid, so that a late answer is an error and not a crash. */
void ucp_conn_requests_reject(ucp_listener_t *listener)
{
    ucp_listeners_t *listeners = &listener->worker->wireup.listeners;
    ucp_conn_request_t *request;
    ucp_conn_request_t *next;

    for (unsigned stage = 0; stage < UCP_CONN_REQUEST_STAGE_COUNT; stage++) {
        for (request = TAILQ_FIRST(&listener->requests[stage]); request != NULL; request = next) {
            next = TAILQ_NEXT(request, link);
            turn_away(request, UCP_INTRO_REJECT, "the listener is destroyed");
        }
    }

    pthread_mutex_lock(&listeners->lock);
    TAILQ_FOREACH (request, &listeners->handed_out, link) {
        if (request->listener == listener) {
            ucp_intro_turn_away(request->socket.fd, UCP_INTRO_REJECT);
            request->socket.fd = -1;
            request->listener = NULL;
        }
    }
    pthread_mutex_unlock(&listeners->lock);
}

void ucp_conn_request_claim(ucp_conn_request_t *request)
{
    ucp_listeners_t *listeners = &request->worker->wireup.listeners;

    pthread_mutex_lock(&listeners->lock);
    TAILQ_REMOVE(&listeners->handed_out, request, link);
    pthread_mutex_unlock(&listeners->lock);
}

ucs_status_t ucp_listener_reject(UCS_UNUSED ucp_listener_h listener,
                                 ucp_conn_request_h conn_request)
{
    if (conn_request == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_listener_reject: the request is NULL");
    }
    if (ucp_context_is_inherited(conn_request->worker->context)) {
        return UCP_ERR_FORKED;
    }
    ucp_conn_request_claim(conn_request);
    ucp_conn_request_free(conn_request, UCP_INTRO_REJECT);
    return UCS_OK;
}

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr)
{
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR) {
        uct_socket_export(&conn_request->client_address, &attr->client_address);
    }
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID) {
        attr->client_id = conn_request->intro.header.client_id;
    }
    return UCS_OK;
}
