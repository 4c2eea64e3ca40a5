// Connecting, sending and closing, over and over, leaves nothing behind at either end.
#include "harness/case.h"
#include "harness/listening.h"
#include "harness/process.h"

#include <algorithm>
#include <fcntl.h>
#include <functional>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t TAG = 1;

// Cycles overlap, so that a busy machine's scheduler does not set the pace.
constexpr unsigned BATCH = 50;
constexpr unsigned WARM_UP = 500;
constexpr unsigned CYCLES = 10000;

// Pools may still grow by a step. The smallest leak, 16 bytes a cycle, is more than twice this.
constexpr size_t HEAP_SLACK = 64 * KIB;

size_t shared_mappings()
{
    const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0);
    const std::string maps = read_all(fd);
    close(fd);
    size_t count = 0;
    for (size_t at = 0; (at = maps.find(" rw-s ", at)) != std::string::npos; ++at) {
        ++count;
    }
    return count;
}

void check_cycles(Rank &rank, const std::function<void()> &run_batch)
{
    const size_t descriptors = open_descriptors().size();
    const size_t mappings = shared_mappings();
    const auto run = [&](unsigned cycles) {
        for (unsigned done = 0; done < cycles; done += BATCH) {
            run_batch();
            rank.barrier();
        }
        note("waiting for descriptors and mappings to be released");
        rank.progress_until([&] {
            return open_descriptors().size() <= descriptors && shared_mappings() <= mappings;
        });
        rank.barrier();
        return heap_bytes();
    };
    rank.barrier();
    const size_t warm = run(WARM_UP);
    CHECK_BELOW(run(CYCLES), warm + HEAP_SLACK);
}

// Every other one closes by force.
void send_and_close(std::deque<Endpoint> &endpoints)
{
    std::deque<Op> closes;
    for (Endpoint &endpoint : endpoints) {
        send_checked(endpoint, 100, TAG);
        closes.emplace_back().close(endpoint, closes.size() % 2 == 0 ? UCP_EP_CLOSE_FLAG_FORCE : 0);
    }
    all_succeed(closes);
}

void receive_batch(Rank &rank)
{
    for (unsigned i = 0; i < BATCH; ++i) {
        recv_checked(rank, 100, TAG);
    }
}

void cycle_by_socket_address(Rank &rank)
{
    Service service(rank);
    int closer = 0;
    check_cycles(rank, [&] {
        std::deque<Endpoint> endpoints(BATCH);
        for (Endpoint &endpoint : endpoints) {
            CHECK_OK(try_create(rank,
                                rank.is(0) ? call_params(service.address)
                                           : accept_params(service.listener->next()),
                                &endpoint));
        }
        endpoints.front().check_lane(rank.lane);
        rank.barrier();
        if (rank.is(closer)) {
            send_and_close(endpoints);
        } else {
            receive_batch(rank);
            for (Endpoint &endpoint : endpoints) {
                await_failure(endpoint, UCS_ERR_CONNECTION_RESET);
                Op().close(endpoint).succeeds();
            }
        }
        closer = 1 - closer;
    });
}

void cycle_by_worker_address(Rank &rank)
{
    check_cycles(rank, [&] {
        std::deque<Endpoint> endpoints(BATCH);
        for (Endpoint &endpoint : endpoints) {
            CHECK_OK(rank.try_connect(rank.peer_address.data(), &endpoint, Errors::UNHANDLED));
        }
        send_and_close(endpoints);
        receive_batch(rank);
    });
}

// Endpoints between two workers share a lane. Here each cycle has a worker, and so a lane, of its
// own.
void cycle_by_new_workers(Rank &rank)
{
    check_cycles(rank, [&] {
        if (rank.is(1)) {
            receive_batch(rank);
            return;
        }
        const ucp_worker_params_t params{};
        std::deque<Node> nodes(BATCH);
        for (Node &node : nodes) {
            CHECK_OK(ucp_worker_create(rank.context, &params, &node.worker));
            send_checked(node.connect(rank.peer_address), 100, TAG);
        }
        for (Node &node : nodes) {
            Op().close(node.endpoints.front()).succeeds();
        }
    });
}

void cycle_in_every_way(Rank &rank)
{
    cycle_by_socket_address(rank);
    cycle_by_worker_address(rank);
    cycle_by_new_workers(rank);
}

} // namespace

// The two shared-memory rows connect and close alike, so one will do.
CASE(cycles_over_shm_leak_nothing, Options().on(BASELINE).within(600s))
{
    cycle_in_every_way(rank);
}

CASE(cycles_over_tcp_leak_nothing, Options().on(FAULTS | NETWORK).within(600s))
{
    cycle_in_every_way(rank);
}
