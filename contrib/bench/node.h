/* The UCP calls that every measurement needs. Each ends the program if it fails. */
#ifndef BENCH_NODE_H
#define BENCH_NODE_H

#include <ucp/api/ucp.h>

#include <err.h>
#include <stdlib.h>

extern const ucp_request_param_t no_param;

static inline void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
    }
}

static inline void finish(ucp_worker_h worker, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "an operation did not start");
        return;
    }

    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    ucp_request_free(request);
    check(status, "an operation failed");
}

static inline ucs_status_ptr_t start_send(ucp_ep_h ep, const void *data, size_t size, ucp_tag_t tag)
{
    return ucp_tag_send_nbx(ep, data, size, tag, &no_param);
}

static inline ucs_status_ptr_t start_receive(ucp_worker_h worker, void *data, size_t size,
                                             ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(worker, data, size, tag, UINT64_MAX, &no_param);
}

ucp_context_h open_context(uint64_t features);
ucp_worker_h open_worker(ucp_context_h context);
ucp_ep_h open_endpoint(ucp_worker_h worker, const void *address);

void send_packet(int socket, const void *data, size_t size);
void send_address(int socket, ucp_worker_h worker);

/** Makes progress until a packet comes, or sleeps if @a worker is NULL. It lasts until the next. */
const void *await_packet(int socket, ucp_worker_h worker);

/** Sends a packet, and returns the other side's. */
const void *trade(int socket, ucp_worker_h worker, const void *data, size_t size);

/** Both sides call this, and each gets an endpoint to the other. */
ucp_ep_h connect_sides(int socket, ucp_worker_h worker);
void disconnect_sides(int socket, ucp_worker_h worker, ucp_ep_h ep);

/** The file that answers the UCP calls. */
const char *loaded_library(void);

/** Evidence of the lane that does not depend on the library: the kernel's count, both ways. */
uint64_t tcp_bytes_carried(void);

unsigned count_descriptors(void);

#endif
