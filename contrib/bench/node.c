#include "node.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

const ucp_request_param_t no_param;

ucp_context_h open_context(uint64_t features)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_context_h context;

    check(ucp_init(&params, NULL, &context), "ucp_init");
    return context;
}

ucp_worker_h open_worker(ucp_context_h context)
{
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_worker_h worker;

    check(ucp_worker_create(context, &params, &worker), "ucp_worker_create");
    return worker;
}

ucp_ep_h open_endpoint(ucp_worker_h worker, const void *address)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = address};
    ucp_ep_h ep;

    check(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");
    return ep;
}

void send_packet(int socket, const void *data, size_t size)
{
    if (send(socket, data, size, MSG_NOSIGNAL) < 0) {
        err(EXIT_FAILURE, "cannot write to the other side");
    }
}

void send_address(int socket, ucp_worker_h worker)
{
    ucp_address_t *address;
    size_t length;

    check(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    send_packet(socket, address, length);
    ucp_worker_release_address(worker, address);
}

const void *await_packet(int socket, ucp_worker_h worker)
{
    static _Alignas(uint64_t) uint8_t packet[65536];
    ssize_t received;

    while ((received = recv(socket, packet, sizeof(packet), worker ? MSG_DONTWAIT : 0)) <= 0) {
        if (received == 0 || errno != EAGAIN || worker == NULL) {
            errx(EXIT_FAILURE, "the other side has gone");
        }
        ucp_worker_progress(worker);
    }
    return packet;
}

const void *trade(int socket, ucp_worker_h worker, const void *data, size_t size)
{
    send_packet(socket, data, size);
    return await_packet(socket, worker);
}

ucp_ep_h connect_sides(int socket, ucp_worker_h worker)
{
    send_address(socket, worker);
    return open_endpoint(worker, await_packet(socket, worker));
}

void disconnect_sides(int socket, ucp_worker_h worker, ucp_ep_h ep)
{
    trade(socket, worker, "", 1);
    finish(worker, ucp_ep_close_nbx(ep, &no_param));
    trade(socket, worker, "", 1);
}

const char *loaded_library(void)
{
    Dl_info info;

    if (dladdr(dlsym(RTLD_NEXT, "ucp_tag_send_nbx"), &info) == 0) {
        errx(EXIT_FAILURE, "cannot tell which library is loaded");
    }
    return info.dli_fname;
}

static uint64_t sum_over_descriptors(uint64_t (*value_of)(int fd))
{
    DIR *folder = opendir("/proc/self/fd");
    uint64_t total = 0;

    if (folder == NULL) {
        err(EXIT_FAILURE, "/proc/self/fd");
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (entry->d_name[0] != '.') {
            total += value_of((int)strtol(entry->d_name, NULL, 10));
        }
    }
    closedir(folder);
    return total;
}

static uint64_t tcp_bytes_of(int fd)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}

uint64_t tcp_bytes_carried(void)
{
    return sum_over_descriptors(tcp_bytes_of);
}

static uint64_t one(int fd)
{
    (void)fd;
    return 1;
}

unsigned count_descriptors(void)
{
    return (unsigned)sum_over_descriptors(one);
}
