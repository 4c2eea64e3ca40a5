/*
 * Usage: client HOST PORT
 *
 * Sends each line of its input to server.c, and sleeps until it can print the answer. If the server
 * is absent, rejects it or goes away, it says so and exits with 1.
 */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct client {
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucs_status_t status; /* UCS_OK until the endpoint fails */
    bool is_answered;
} client_t;

static void on_failure(void *client, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    ((client_t *)client)->status = status;
}

static ucs_status_t on_answer(void *client, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    (void)header, (void)header_length;
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        fwrite(data, 1, length, stdout);
        fflush(stdout);
    }
    ((client_t *)client)->is_answered = true;
    return UCS_OK;
}

/* This does not wait for the server. A refusal comes later, like any other failure. */
static void start_connecting(client_t *client, const char *host, const char *port)
{
    struct sockaddr_storage storage;
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_ANSWER,
        .cb = on_answer,
        .arg = client,
    };
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS |
                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .sockaddr = resolve(host, port, &storage),
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_failure, client},
    };

    check(ucp_worker_set_am_recv_handler(client->worker, &handler), "setting a handler");
    check(ucp_ep_create(client->worker, &params, &client->ep), "connecting");
}

static ucs_status_t ask(client_t *client, const char *question, size_t length)
{
    /* EAGER hands the server the payload itself, and REPLY an endpoint to answer on. */
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY,
    };
    ucs_status_ptr_t send;

    client->is_answered = false;
    send = ucp_am_send_nbx(client->ep, AM_QUESTION, NULL, 0, question, length, &param);
    if (UCS_PTR_IS_ERR(send)) {
        return UCS_PTR_STATUS(send);
    }
    while (!client->is_answered && client->status == UCS_OK) {
        if (ucp_worker_progress(client->worker) == 0) {
            check(ucp_worker_wait(client->worker), "sleeping");
        }
    }
    /* The answer or the failure has already told how the send ended. */
    wait_for(client->worker, send);
    return client->is_answered ? UCS_OK : client->status;
}

int main(int argc, char **argv)
{
    ucp_request_param_t closing = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS};
    ucs_status_t status = UCS_OK;
    client_t client = {0};
    size_t capacity = 0;
    char *line = NULL;
    ssize_t length;
    node_t node;

    if (argc != 3) {
        die("usage", "client HOST PORT");
    }
    node = node_open(UCP_FEATURE_AM | UCP_FEATURE_WAKEUP);
    client.worker = node.worker;
    start_connecting(&client, argv[1], argv[2]);
    while (status == UCS_OK && (length = getline(&line, &capacity, stdin)) > 0) {
        status = ask(&client, line, (size_t)length);
    }
    free(line);

    /* A failed endpoint has nothing to flush, but must still be closed. */
    closing.flags = status != UCS_OK ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    wait_for(client.worker, ucp_ep_close_nbx(client.ep, &closing));
    node_close(node);
    check(status, "no answer");
    return EXIT_SUCCESS;
}
