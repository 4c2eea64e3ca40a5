#include "pair.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTE_MAX 16384

static int side_socket;
static pid_t child;

bool pair_start(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 || (child = fork()) < 0) {
        die("starting a second process", strerror(errno));
    }
    side_socket = ends[child == 0];
    close(ends[child != 0]);
    return child == 0;
}

void pair_send(const void *bytes, size_t size)
{
    if (send(side_socket, bytes, size, MSG_NOSIGNAL) < 0) {
        die("writing to the other process", strerror(errno));
    }
}

void *pair_receive(void)
{
    void *bytes = allocate(NOTE_MAX);

    if (recv(side_socket, bytes, NOTE_MAX, 0) <= 0) {
        die("reading from the other process", "it has gone");
    }
    return bytes;
}

ucp_ep_h pair_connect(ucp_worker_h worker)
{
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *other;
    ucp_ep_h ep;

    check(ucp_worker_query(worker, &own), "getting the worker's address");
    pair_send(own.address, own.address_length);
    ucp_worker_release_address(worker, own.address);

    params.address = other = pair_receive();
    check(ucp_ep_create(worker, &params, &ep), "creating an endpoint");
    free(other);
    return ep;
}

int pair_finish(node_t node, ucp_ep_h ep)
{
    int status = 0;

    check(wait_for(node.worker, ucp_ep_close_nbx(ep, &(ucp_request_param_t){0})), "closing");

    /* Each worker stays until the other process has no more use for it. */
    pair_send("", 1);
    free(pair_receive());
    node_close(node);
    return child != 0 && (waitpid(child, &status, 0) < 0 || status != 0) ? EXIT_FAILURE
                                                                         : EXIT_SUCCESS;
}
