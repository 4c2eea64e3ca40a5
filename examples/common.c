#include "common.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        die(what, ucs_status_string(status));
    }
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size > 0 ? size : 1);

    if (memory == NULL) {
        die("allocating", "out of memory");
    }
    return memory;
}

node_t node_open(uint64_t features)
{
    /* The library reads only the fields that a structure's mask names. */
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    node_t node;

    check(ucp_init(&params, NULL, &node.context), "creating a context");
    check(ucp_worker_create(node.context, &(ucp_worker_params_t){0}, &node.worker),
          "creating a worker");
    return node;
}

void node_close(node_t node)
{
    ucp_worker_destroy(node.worker);
    ucp_cleanup(node.context);
}

ucs_status_t wait_for(ucp_worker_h worker, ucs_status_ptr_t request)
{
    ucs_status_t status;

    /* A call that is done at once, or that fails, returns a status and no request. */
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    ucp_request_free(request);
    return status;
}

ucs_sock_addr_t resolve(const char *host, const char *port, struct sockaddr_storage *storage)
{
    struct addrinfo *found;
    int error = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    ucs_sock_addr_t address = {.addr = (struct sockaddr *)storage};

    if (error != 0) {
        die(host, gai_strerror(error));
    }
    address.addrlen = found->ai_addrlen;
    memcpy(storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address;
}
