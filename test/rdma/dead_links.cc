// An RDMA link that loses every packet, or every large one, in one direction.
#include "scenario.h"

#include <algorithm>

namespace
{

enum class Lost {
    ALL,
    LARGE_ONES
};

// Loses packets on their way to rank `deaf`, and returns the words that `rank` must use for that.
std::string break_link(Rank &rank, int deaf, Lost lost)
{
    if (rank.is(deaf)) {
        drop_arriving(lost == Lost::ALL ? "" : "meta length > 1500");
    }
    return std::string(lost == Lost::ALL ? "" : "full-size ") + "packets from " +
           (rank.is(deaf) ? "the peer to here" : "here to the peer") + " are lost";
}

void check_words(const std::string &text, const std::string &words, Where where = Where())
{
    check_contains(text, words, where);
    check((text.find("full-size") == std::string::npos) ==
              (words.find("full-size") == std::string::npos),
          "size is blamed only when small packets pass", where);
}

// The first attempt also pays for the emulator's translation of the code, and any attempt may lose
// the processor to another program. Neither can make the library look faster than it is.
// `finish` ends the node and checks its log.
template <typename Finish> void check_soonest_dial(Rank &rank, Clock::duration limit, Finish finish)
{
    constexpr int ATTEMPTS = 4;
    for (int attempt = 1;; ++attempt) {
        const uint64_t mine = milliseconds(dial(rank));
        const uint64_t took = std::max(mine, rank.exchange(mine));
        check_lanes(rank, "tcp", "tcp");
        finish();
        rank.endpoints.clear();
        if (took < promised(limit) || attempt == ATTEMPTS) {
            CHECK_BELOW(took, promised(limit));
            return;
        }
    }
}

void check_tcp_takes_over(Rank &rank, int deaf, Lost lost)
{
    const std::string words = break_link(rank, deaf, lost);
    check_soonest_dial(rank, 1s, [&] {
        rank.finish();
        if (rank.is(0)) {
            const std::string log = rank.take_log();
            check_one_line(log, "warning", {"using tcp/", " because a better path failed: "});
            check_words(log, words);
        }
        check_silent(rank);
    });
}

// Each wait is long, so both ranks dial at once, with an error callback and without. That takes
// workers of their own, which dial a third one that only listens.
void check_unreachable(Rank &rank, Lost lost)
{
    const std::string words = break_link(rank, 1, lost);
    rank.open();
    const std::string address = rank.exchange(rank.address());
    const Buffer sent(LARGE, TAG);
    const Errors modes[] = {Errors::HANDLED, Errors::UNHANDLED};
    Node diallers[2];
    Op sends[2];
    Op flushes[2];
    for (Node &dialler : diallers) {
        dialler.open();
    }
    const Clock::time_point start = Clock::now();
    for (size_t i = 0; i < 2; ++i) {
        Endpoint &endpoint = diallers[i].connect(address, modes[i]);
        sends[i].send(endpoint, sent, TAG);
        flushes[i].flush(endpoint);
    }

    for (size_t i = 0; i < 2; ++i) {
        Endpoint &endpoint = diallers[i].endpoints.front();
        sends[i].fails(UCS_ERR_UNREACHABLE);
        flushes[i].fails(UCS_ERR_UNREACHABLE);
        if (modes[i] == Errors::HANDLED) {
            diallers[i].progress_until([&] { return endpoint.failures > 0; });
            CHECK_STATUS(endpoint.failure, UCS_ERR_UNREACHABLE);
        }
        char cause[4096];
        CHECK_STATUS(laneway_ep_error(endpoint.handle, cause, sizeof(cause)), UCS_ERR_UNREACHABLE);
        check_words(cause, words);
        check_contains(cause, std::string(rank.lane.active) + "/rxe0:1");
    }
    CHECK_BELOW(milliseconds(Clock::now() - start), promised(13s));

    const std::string log = rank.take_log();
    const size_t second_line = log.find('\n') + 1;
    check_one_line(log.substr(0, second_line), "error", {words});
    check_one_line(log.substr(second_line), "error", {words});
    rank.barrier();
    CHECK(!rank.has_message(0, ANY));
}

} // namespace

CASE(tcp_takes_over_when_outgoing_packets_are_lost, scenario().logs())
{
    check_tcp_takes_over(rank, 1, Lost::ALL);
}

CASE(tcp_takes_over_when_incoming_packets_are_lost, scenario().logs())
{
    check_tcp_takes_over(rank, 0, Lost::ALL);
}

CASE(tcp_takes_over_when_large_outgoing_packets_are_lost, scenario().logs())
{
    check_tcp_takes_over(rank, 1, Lost::LARGE_ONES);
}

CASE(tcp_takes_over_when_large_incoming_packets_are_lost, scenario().logs())
{
    check_tcp_takes_over(rank, 0, Lost::LARGE_ONES);
}

CASE(tcp_takes_over_when_even_arp_is_lost, scenario().logs())
{
    change_network(
        "tc qdisc add dev eth1 root netem loss 100% && ip neighbour flush dev eth1 nud all");
    // A verb that waited for the neighbour itself would take a second for each of four paths.
    check_soonest_dial(rank, 2s, [&] { check_dialler_warned(rank, {"using tcp/eth0", "ARP"}); });
}

CASE(unreachable_when_packets_are_lost, scenario(RDMA).logs())
{
    check_unreachable(rank, Lost::ALL);
}

CASE(unreachable_when_large_packets_are_lost, scenario(RDMA).logs())
{
    check_unreachable(rank, Lost::LARGE_ONES);
}
