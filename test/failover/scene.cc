#include "scene.h"

namespace
{

Endpoint &make_endpoint(Rank &rank, const Links &links, Joining joining)
{
    constexpr uint16_t PORT = 7000;
    rank.open();
    if (joining == Joining::BY_ADDRESS) {
        rank.peer_address = rank.exchange(rank.address());
        return rank.connect(rank.peer_address, rank.is(0) ? Errors::HANDLED : Errors::UNHANDLED);
    }

    const SocketAddress address(links.address(0, 1), PORT);
    if (rank.is(0)) {
        rank.barrier();
        return create(rank, call_params(address));
    }
    Listener listener(rank, address);
    rank.barrier();
    const ucp_ep_params_t params = accept_params(listener.next());
    Endpoint &endpoint = rank.endpoints.emplace_back();
    endpoint.node = &rank;
    CHECK_OK(ucp_ep_create(rank.worker, &params, &endpoint.handle));
    return endpoint;
}

Endpoint &join(Rank &rank, Links &links, Joining joining)
{
    Endpoint *endpoint = nullptr;
    connect_on_first_link(rank, links, [&] {
        endpoint = &make_endpoint(rank, links, joining);
        Op().flush(*endpoint).succeeds();
    });
    return *endpoint;
}

} // namespace

Options over_tcp()
{
    return on_links().set("TLS", "tcp");
}

Scene::Scene(Rank &rank, Links &links, Joining joining)
    : rank_(rank), links_(links), endpoint(join(rank, links, joining)), events(rank)
{
    expect(is_on(0), "the first link");
    rank.progress();
    events.seen.clear();
    rank.take_log();
    rank.barrier();
}

bool Scene::is_on(unsigned link) const
{
    return is_active(endpoint, "tcp", links_.subnet(link));
}

void Scene::await_link(unsigned link, Where where)
{
    doze_until(
        rank_,
        [&] {
            note("waiting for " + Links::name(link) + ", after:\n" + events.text() +
                 describe_lanes(endpoint));
            return is_on(link);
        },
        where);
}

void Scene::await_link(unsigned link, Traffic &traffic, Where where)
{
    traffic.await_lane("tcp", links_.subnet(link), where);
    traffic.run_rounds(8, where);
    traffic.barrier(where);
}

void Scene::send_word()
{
    uint64_t word = 0;
    Op().send(endpoint, Data::of(word), 0).wait();
}

Path Scene::totals(unsigned link) const
{
    Path sum{};
    for (const Path &path : endpoint.paths()) {
        if (path.device == Links::name(link)) {
            sum.bytes_sent += path.bytes_sent;
            sum.bytes_received += path.bytes_received;
            sum.bytes_replayed += path.bytes_replayed;
            sum.uses += path.uses;
            sum.failures += path.failures;
        }
    }
    return sum;
}

void Scene::expect(bool holds, const std::string &text, Where where) const
{
    if (!holds) {
        note("");
        fail("expected: " + text + ", after:\n" + events.text() +
                 (endpoint.handle != nullptr ? describe_lanes(endpoint) : ""),
             where);
    }
}

void Scene::expect_events(laneway_event_type_t type, size_t count, Where where) const
{
    expect(events.count(type) == count,
           std::to_string(count) + " of " + laneway_event_type_name(type), where);
}

void Scene::expect_warnings(size_t count, Where where)
{
    const std::string log = rank_.take_log();
    expect(count_warnings(log) == count && log.find("] error: ") == std::string::npos,
           std::to_string(count) + " warnings and no error", where);
}

void connect_on_first_link(Rank &rank, Links &links, const std::function<void()> &connect)
{
    for (unsigned link = 1; link < links.count(); ++link) {
        links.cut(link, Cut::FIREWALL);
    }
    connect();
    rank.barrier();
    for (unsigned link = 1; link < links.count(); ++link) {
        links.restore(link);
    }
    rank.barrier();
}

Load light_load()
{
    Load load;
    load.interval = 2ms;
    return load;
}

void doze_until(const Node &node, const std::function<bool()> &holds, Where where)
{
    for (Patience patience(where); !holds(); patience.pause(true)) {
        if (!node.progress()) {
            sleep_for(1ms);
        }
    }
}

std::string error_of(const Endpoint &endpoint)
{
    char cause[4096];
    laneway_ep_error(endpoint.handle, cause, sizeof(cause));
    return cause;
}
