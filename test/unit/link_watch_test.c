/* The link watcher, against the real kernel, in a network namespace of the case's own. */
#include "c_case.h"

#include <uct/base/devices.h>
#include <uct/base/link_watch.h>
#include <uct/tcp/tcp.h>

#include <ucs/sys/time.h>

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAKE_LINK                                                                                  \
    "ip link add name near type veth peer name far && ip address add 10.9.0.1/24 dev near && "     \
    "ip address add 10.9.0.2/24 dev near && ip link set near up && ip link set far up && "         \
    "until ip -brief link show near | grep -q ' UP '; do sleep 0.01; done"

/* Two TCP devices, and an RDMA port whose address is none of the interface's. */
enum {
    FIRST,
    SECOND,
    PORT,
    DEVICES
};

typedef struct bench {
    uct_host_t host;
    ucs_loop_t loop;
    uct_device_list_t list;
    uct_link_watch_t watch;
    const char *outages[DEVICES];
    unsigned reports;
    int home;
} bench_t;

static const uct_transport_t rdma_transport = {.lane = UCS_LANE_RC};

static void run(const char *commands)
{
    REQUIRE_EQ(system(commands), 0); /* NOLINT(cert-env33-c): fixed commands. */
}

static void device_changed(uct_host_t *host, const uct_device_t *device, const char *outage)
{
    bench_t *bench = ucs_container_of(host, bench_t, host);

    bench->outages[device - bench->list.devices] = outage;
    bench->reports++;
}

static void add_device(bench_t *bench, const uct_transport_t *transport, const char *name,
                       const char *address)
{
    uct_device_t *device = uct_device_add(&bench->list, transport, name);

    REQUIRE(device != NULL);
    ucs_text_append(device->address_text, sizeof(device->address_text), "%s", address);
    device->interface_index = if_nametoindex("near");
}

static void bench_open(bench_t *bench)
{
    ucs_reason_t why;

    bench->home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (getenv("LANEWAY_TEST_ISOLATED") == NULL || unshare(CLONE_NEWNET) != 0) {
        c_case_skip("network namespaces are not available");
    }
    run(MAKE_LINK);
    REQUIRE_EQ(ucs_loop_init(&bench->loop, &why), UCS_OK);
    bench->host = (uct_host_t){.loop = &bench->loop, .device_changed = device_changed};
    add_device(bench, &uct_tcp_transport, "near", "10.9.0.1");
    add_device(bench, &uct_tcp_transport, "near", "10.9.0.2");
    add_device(bench, &rdma_transport, "rxe0:1", "fe80::77");
}

static void start(bench_t *bench)
{
    ucs_reason_t why;

    REQUIRE_EQ(uct_link_watch_start(&bench->watch, &bench->host, &bench->list, &why), UCS_OK);
}

static void bench_close(bench_t *bench)
{
    uct_link_watch_stop(&bench->watch);
    if (bench->list.count != 0) {
        ucs_loop_cleanup(&bench->loop);
    }
    setns(bench->home, CLONE_NEWNET);
    free(bench->list.devices);
    close(bench->home);
}

#define BENCH(name)                                                                                \
    __attribute__((cleanup(bench_close))) bench_t name = {0};                                      \
    bench_open(&(name))

static bool says(const char *outage, const char *part)
{
    return part == NULL ? outage == NULL : outage != NULL && strstr(outage, part) != NULL;
}

/* NULL stands for a device in order. */
static void await(bench_t *bench, const char *first, const char *second, const char *port)
{
    uint64_t deadline = ucs_time_now() + 20 * UCS_SEC;

    do {
        REQUIRE(ucs_time_now() < deadline);
        ucs_loop_sleep(&bench->loop, 10 * UCS_MSEC);
        ucs_loop_check(&bench->loop);
    } while (!says(bench->outages[FIRST], first) || !says(bench->outages[SECOND], second) ||
             !says(bench->outages[PORT], port));
}

static void await_all(bench_t *bench, const char *part)
{
    await(bench, part, part, part);
}

CASE(link_watch, reports_each_loss_and_return)
{
    BENCH(bench);

    start(&bench);
    start(&bench);
    await_all(&bench, NULL);
    REQUIRE_EQ(bench.reports, 0);

    run("ip address delete 10.9.0.2/24 dev near");
    await(&bench, NULL, "address", NULL);
    run("ip address add 10.9.0.2/24 dev near label near:1");
    await_all(&bench, NULL);
    REQUIRE_EQ(bench.reports, 2);

    run("ip link set far down");
    await_all(&bench, "no carrier");
    run("ip link set near down");
    await_all(&bench, "is down");
    run("ip link set near name renamed && ip link set renamed up && ip link set far up");
    await_all(&bench, NULL);
}

CASE(link_watch, finds_an_interface_that_was_gone_at_the_start)
{
    BENCH(bench);

    run("ip link delete near");
    start(&bench);
    await_all(&bench, "is gone");
    run(MAKE_LINK);
    await_all(&bench, NULL);
    for (unsigned i = 0; i < DEVICES; i++) {
        REQUIRE_EQ(bench.list.devices[i].interface_index, if_nametoindex("near"));
    }
}

CASE(link_watch, looks_again_after_lost_messages)
{
    BENCH(bench);

    start(&bench);
    await_all(&bench, NULL);
    REQUIRE(setsockopt(bench.watch.socket.fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int)) == 0);
    run("for i in $(seq 50); do echo address add 10.8.0.$i/32 dev far; done | ip -batch - && "
        "ip address delete 10.9.0.2/24 dev near");
    await(&bench, NULL, "address", NULL);
}

CASE(link_watch, outlasts_a_lack_of_descriptors)
{
    BENCH(bench);
    struct rlimit plenty;
    ucs_status_t status;
    ucs_reason_t why;

    REQUIRE(getrlimit(RLIMIT_NOFILE, &plenty) == 0);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, plenty.rlim_max});
    status = uct_link_watch_start(&bench.watch, &bench.host, &bench.list, &why);
    setrlimit(RLIMIT_NOFILE, &plenty);
    REQUIRE(status != UCS_OK && strstr(why.text, "netlink") != NULL);

    start(&bench);
    await_all(&bench, NULL);
    run("ip address delete 10.9.0.2/24 dev near");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, plenty.rlim_max});
    ucs_loop_check(&bench.loop);
    setrlimit(RLIMIT_NOFILE, &plenty);
    REQUIRE_EQ(bench.reports, 0);
    await(&bench, NULL, "address", NULL);
}
