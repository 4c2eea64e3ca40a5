// The three ways to set RC up: over TCP, over UD, and through rdma_cm.
#include "scenario.h"

namespace
{

// This leaves no interface for TCP.
Options on_the_adapter_alone()
{
    return scenario().set("NET_DEVICES", "rxe0:1");
}

enum class Listener {
    WILDCARD,
    EXPLICIT
};

void check_through_cm(Rank &rank, const char *lane, Listener listener)
{
    dial_and_check(rank, lane);
    const interposer_report_t seen = observe();
    CHECK((rank.is(0) ? seen.cm_connects : seen.cm_accepts) > 0);
    CHECK((seen.cm_wildcard_listeners > 0) == (listener == Listener::WILDCARD));
    CHECK((seen.cm_explicit_listeners > 0) == (listener == Listener::EXPLICIT));
}

// As between two machines that have only a cable, and nobody to hand out addresses.
void keep_only_link_local(Rank &rank)
{
    change_network("echo 1 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6; "
                   "ip address flush dev eth1; ip address add 169.254.7.$NODE/16 dev eth1");
    count_arriving("ip saddr 169.254.0.0/16");
    rank.barrier();
}

void check_link_local(Rank &rank, const char *lane, Listener listener)
{
    keep_only_link_local(rank);
    check_through_cm(rank, lane, listener);
    CHECK(arrived_bytes() > LARGE);
}

} // namespace

CASE(set_up_over_tcp, scenario())
{
    imitate("", "no_ud,no_cm");
    dial_and_check(rank, "rc");
}

// rdma_cm rightly steps in if UD takes long, as it may on a busy machine. A library that preferred
// rdma_cm would use it in every attempt.
CASE(set_up_over_ud, on_the_adapter_alone())
{
    constexpr int ATTEMPTS = 8;
    for (int attempt = 0;; ++attempt) {
        CHECK_BELOW(attempt, ATTEMPTS);
        const interposer_report_t before = observe();
        dial_and_check(rank, "rc");
        const interposer_report_t seen = observe();
        const uint64_t through_cm =
            seen.cm_connects + seen.cm_accepts - before.cm_connects - before.cm_accepts;
        if (through_cm + rank.exchange(through_cm) == 0) {
            CHECK(seen.ud_sends > before.ud_sends);
            return;
        }
        rank.finish();
        rank.endpoints.clear();
    }
}

CASE(set_up_through_rdma_cm, on_the_adapter_alone())
{
    imitate("", "no_ud");
    check_through_cm(rank, "rc", Listener::EXPLICIT);
}

CASE(link_local_iwarp_on_the_wildcard, scenario())
{
    imitate("iwarp");
    check_link_local(rank, "rc_nosrq", Listener::WILDCARD);
}

CASE(link_local_iwarp_on_an_explicit_address, on_the_adapter_alone())
{
    imitate("iwarp");
    check_link_local(rank, "rc_nosrq", Listener::EXPLICIT);
}

CASE(link_local_roce_on_an_explicit_address, on_the_adapter_alone())
{
    imitate("", "no_ud");
    check_link_local(rank, "rc", Listener::EXPLICIT);
}
