/*
 * Usage: server HOST PORT
 *
 * Answers each question of client.c in capitals, until SIGINT or SIGTERM. It rejects clients when
 * it is full, outlives those that fail, and sleeps while it is idle. Port 0 picks a free one.
 */
#include "common.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#define SEAT_COUNT 2

typedef struct seat {
    ucp_ep_h ep;         /* NULL while the seat is free */
    ucs_status_t status; /* UCS_OK until the client goes */
} seat_t;

typedef struct server {
    ucp_worker_h worker;
    ucp_listener_h listener;
    seat_t seats[SEAT_COUNT];
} server_t;

/* Callbacks run inside ucp_worker_progress(), so this one leaves the waiting to the main loop. */
static void on_failure(void *seat, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    ((seat_t *)seat)->status = status;
}

static void accept_client(server_t *server, int index, ucp_conn_request_h request)
{
    seat_t *seat = &server->seats[index];
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .conn_request = request,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_failure, seat},
    };
    ucs_status_t status = ucp_ep_create(server->worker, &params, &seat->ep);

    if (status == UCS_OK) {
        printf("seat %d: taken\n", index);
    } else {
        printf("could not accept a client: %s\n", ucs_status_string(status));
    }
}

static void on_connection(ucp_conn_request_h request, void *arg)
{
    server_t *server = arg;

    for (int i = 0; i < SEAT_COUNT; i++) {
        if (server->seats[i].ep == NULL) {
            accept_client(server, i, request);
            return;
        }
    }
    printf("rejected a client: no seat is free\n");
    ucp_listener_reject(server->listener, request);
}

/* Even a failed endpoint must be closed. Force keeps a stuck client from holding the server up. */
static void free_seat(server_t *server, int index, const char *why)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};

    wait_for(server->worker, ucp_ep_close_nbx(server->seats[index].ep, &force));
    server->seats[index] = (seat_t){NULL, UCS_OK};
    printf("seat %d: free (%s)\n", index, why);
}

static void on_answered(void *request, ucs_status_t status, void *answer)
{
    (void)status; /* on_failure() hears of a client that has gone */
    free(answer);
    ucp_request_free(request);
}

static ucs_status_t on_question(void *arg, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *param)
{
    ucp_request_param_t send = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .cb.send = on_answered,
    };
    char *answer;

    (void)arg, (void)header, (void)header_length;
    /* Do not trust a client to have sent the payload itself, or a way back. */
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) ||
        !(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)) {
        return UCS_OK;
    }
    send.user_data = answer = allocate(length);
    for (size_t i = 0; i < length; i++) {
        answer[i] = (char)toupper(((unsigned char *)data)[i]);
    }
    /* The callback runs only if the call returns a request. */
    if (!UCS_PTR_IS_PTR(
            ucp_am_send_nbx(param->reply_ep, AM_ANSWER, NULL, 0, answer, length, &send))) {
        free(answer);
    }
    return UCS_OK;
}

static void start_listening(server_t *server, const char *host, const char *port)
{
    struct sockaddr_storage storage;
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = AM_QUESTION,
        .cb = on_question,
    };
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = resolve(host, port, &storage),
        .conn_handler = {on_connection, server},
    };
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    char bound[sizeof("65535")] = "";

    check(ucp_worker_set_am_recv_handler(server->worker, &handler), "setting a handler");
    check(ucp_listener_create(server->worker, &params, &server->listener), "listening");
    check(ucp_listener_query(server->listener, &attr), "finding the port");
    getnameinfo((struct sockaddr *)&attr.sockaddr, sizeof(attr.sockaddr), NULL, 0, bound,
                sizeof(bound), NI_NUMERICSERV);
    printf("listening on port %s\n", bound);
}

static void serve(server_t *server, int signals)
{
    struct pollfd watched[] = {{.fd = signals, .events = POLLIN}, {.events = POLLIN}};

    check(ucp_worker_get_efd(server->worker, &watched[1].fd), "getting the worker's descriptor");
    while (watched[0].revents == 0) {
        /* Sleep only if there was nothing to do, and nothing has happened since. */
        bool is_idle = ucp_worker_progress(server->worker) == 0;

        for (int i = 0; i < SEAT_COUNT; i++) {
            if (server->seats[i].status != UCS_OK) {
                free_seat(server, i, ucs_status_string(server->seats[i].status));
                is_idle = false;
            }
        }
        poll(watched, 2, is_idle && ucp_worker_arm(server->worker) == UCS_OK ? -1 : 0);
    }
}

/* Makes SIGINT and SIGTERM into a descriptor, to be watched beside the worker's. */
static int catch_signals(void)
{
    sigset_t set;
    int fd;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigprocmask(SIG_BLOCK, &set, NULL) != 0 || (fd = signalfd(-1, &set, 0)) < 0) {
        die("catching signals", strerror(errno));
    }
    return fd;
}

int main(int argc, char **argv)
{
    server_t server = {0};
    node_t node;
    int signals;

    if (argc != 3) {
        die("usage", "server HOST PORT");
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signals = catch_signals();
    node = node_open(UCP_FEATURE_AM | UCP_FEATURE_WAKEUP);
    server.worker = node.worker;
    start_listening(&server, argv[1], argv[2]);
    serve(&server, signals);

    ucp_listener_destroy(server.listener);
    for (int i = 0; i < SEAT_COUNT; i++) {
        if (server.seats[i].ep != NULL) {
            free_seat(&server, i, "the server is stopping");
        }
    }
    node_close(node);
    return EXIT_SUCCESS;
}
