// Listeners, and connections by socket address. Rank 1 listens and rank 0 calls; on a row with one
// process, a worker connects to its own listener.
#include "harness/case.h"
#include "harness/listening.h"

#include <thread>

namespace
{

constexpr ucp_tag_t TAG = 1;

// Nothing has connected, so the listener's socket is all that the ranks have.
Options unconnected(unsigned traits = 0)
{
    return Options().on(traits).from(Start::MET);
}

std::pair<SocketAddress, SocketAddress> socket_addresses(const Endpoint &endpoint)
{
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
    CHECK_OK(ucp_ep_query(endpoint.handle, &attr));
    std::pair<SocketAddress, SocketAddress> addresses;
    addresses.first.storage = attr.local_sockaddr;
    addresses.second.storage = attr.remote_sockaddr;
    return addresses;
}

ucp_conn_request_attr_t query(ucp_conn_request_h request)
{
    ucp_conn_request_attr_t attr{};
    attr.field_mask =
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR | UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID;
    attr.client_id = 1;
    CHECK_OK(ucp_conn_request_query(request, &attr));
    return attr;
}

void stream_send(Endpoint &endpoint, uint64_t value)
{
    const ucp_request_param_t param{};
    CHECK_OK(wait_for(*endpoint.node,
                      ucp_stream_send_nbx(endpoint.handle, &value, sizeof(value), &param)));
}

uint64_t stream_receive(Endpoint &endpoint)
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    uint64_t value = 0;
    size_t length = 0;
    CHECK_OK(wait_for(*endpoint.node, ucp_stream_recv_nbx(endpoint.handle, &value, sizeof(value),
                                                          &length, &param)));
    return value;
}

// One end sends and closes, while the other's program makes no call.
void check_close(Rank &rank, int closer, uint32_t flags)
{
    const unsigned count = rank.repeats(200);
    Service service(rank);
    Endpoint &endpoint = Ends(rank, service).mine();
    if (rank.is(closer)) {
        for (unsigned i = 0; i < count; ++i) {
            send_checked(endpoint, 1000, i);
        }
        Op().close(endpoint, flags).succeeds();
        rank.signal();
    } else {
        rank.await_signal();
        check_contains(await_failure(endpoint, UCS_ERR_CONNECTION_RESET), "closed its endpoint");
        for (unsigned i = 0; i < count; ++i) {
            CHECK(rank.has_message(i));
            recv_checked(rank, 1000, i);
        }
        Op().send(endpoint, Data(), TAG).is_refused(UCS_ERR_CONNECTION_RESET);
        Op().close(endpoint).succeeds();
    }
}

} // namespace

CASE(listener_accepts_on_the_best_lane, unconnected())
{
    Service service(rank);
    const Ends ends(rank, service);
    if (rank.is(1)) {
        CHECK(service.listener->address().ip() == wildcard_ip(rank.lane));
        CHECK(service.address.port() != 0);
        service.listener->destroy();
    }
    ends.check_traffic(rank);

    std::string client_sees;
    std::string server_sees;
    if (rank.is(0)) {
        const auto [local, remote] = socket_addresses(*ends.client);
        CHECK(remote.text() == service.address.text());
        client_sees = local.text() + " " + remote.text();
    }
    if (rank.is(1)) {
        const auto [local, remote] = socket_addresses(*ends.server);
        server_sees = remote.text() + " " + local.text();
    }
    CHECK(rank.exchange(client_sees) == server_sees);
}

CASE(listener_rejects, unconnected(BULK))
{
    Service service(rank);
    const Buffer large(LARGE, TAG);
    Endpoint *client = nullptr;
    Op send;
    if (rank.is(0)) {
        client = &create(rank, call_params(service.address));
        send.send(*client, large, TAG);
    }
    if (rank.is(1)) {
        CHECK_OK(ucp_listener_reject(service.listener->handle, service.listener->next()));
    }
    if (rank.is(0)) {
        check_contains(await_failure(*client, UCS_ERR_REJECTED), "rejected");
        send.fails(UCS_ERR_REJECTED);
        Op().close(*client, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    Ends(rank, service).check_traffic(rank);
}

CASE(listener_is_absent, unconnected(BASELINE))
{
    Service service(rank);
    service.listener.reset();
    rank.barrier();
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(service.address));
        const std::string cause = await_failure(client, UCS_ERR_NOT_CONNECTED);
        check_contains(cause, ":" + std::to_string(service.address.port()));
        check_contains(cause, "Connection refused");
        Op().close(client).succeeds();
    }
}

CASE(listener_accepts_late_and_early_sends_arrive, unconnected())
{
    constexpr size_t SIZES[] = {0, 8, 8 * KIB, 300 * KIB, 8};
    Service service(rank);
    std::deque<Buffer> buffers;
    std::deque<Op> sends;
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(service.address));
        for (const size_t size : SIZES) {
            sends.emplace_back().send(client, buffers.emplace_back(size, TAG), TAG);
        }
        sends.emplace_back().flush(client);
        for (const Path &path : client.paths()) {
            CHECK(path.state != LANEWAY_LANE_ACTIVE);
        }
    }
    // Making the buffers can take any time, and the server must not accept before the check.
    rank.barrier();
    if (rank.is(1)) {
        ucp_conn_request_h request = service.listener->next();
        rank.progress_for(20ms);
        CHECK(!rank.has_message(TAG));
        create(rank, accept_params(request));
        for (const size_t size : SIZES) {
            recv_checked(rank, size, TAG);
        }
    }
    all_succeed(sends);
}

CASE(listener_connections_are_independent, unconnected())
{
    Service service(rank);
    const std::vector<Ends> all = {{rank, service}, {rank, service}, {rank, service}};
    rank.barrier();

    // The requests may have come in any order, so the streams tell which end is whose.
    std::vector<Endpoint *> servers(all.size());
    for (size_t i = 0; i < all.size() && rank.is(0); ++i) {
        stream_send(*all[i].client, i);
    }
    for (size_t i = 0; i < all.size() && rank.is(1); ++i) {
        servers.at(stream_receive(*all[i].server)) = all[i].server;
    }
    if (rank.is(0)) {
        Op().close(*all[1].client).succeeds();
    }
    if (rank.is(1)) {
        await_failure(*servers[1], UCS_ERR_CONNECTION_RESET);
        Op().close(*servers[1]).succeeds();
        stream_send(*servers[2], 102);
        stream_send(*servers[0], 100);
    }
    if (rank.is(0)) {
        CHECK_EQ(stream_receive(*all[0].client), 100);
        CHECK_EQ(stream_receive(*all[2].client), 102);
    }
    rank.check_traffic();
}

CASE(listener_connection_carries_rma, unconnected(PAIR))
{
    constexpr size_t SIZE = 300 * KIB;
    Service service(rank);
    const Region region(rank, Backing::ALLOCATED, SIZE);
    const std::string theirs = rank.exchange(region.describe());
    const Remote remote(Ends(rank, service).mine(), theirs);
    const Buffer sent(SIZE, TAG);
    const Buffer fetched(SIZE);
    Op().put(remote, 0, sent).succeeds();
    Op().flush(remote.endpoint).succeeds();
    Op().get(remote, 0, fetched).succeeds();
    fetched.check(TAG);
    void *mapped = nullptr;
    CHECK_EQ(ucp_rkey_ptr(remote.rkey, remote.address, &mapped) == UCS_OK, rank.lane.has(DIRECT));
    rank.barrier();
    region.check(TAG);
}

CASE(listener_connection_carries_replies_and_a_last_stream, unconnected(PAIR))
{
    Service service(rank);
    ucp_ep_h reply_endpoint = nullptr;
    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.arg = static_cast<void *>(&reply_endpoint);
    handler.cb = [](void *seen, const void *, size_t, void *, size_t,
                    const ucp_am_recv_param_t *param) {
        *static_cast<ucp_ep_h *>(seen) = param->reply_ep;
        return UCS_OK;
    };
    CHECK_OK(ucp_worker_set_am_recv_handler(rank.worker, &handler));

    Endpoint &endpoint = Ends(rank, service).mine();
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_AM_SEND_FLAG_REPLY;
    CHECK_OK(wait_for(rank, ucp_am_send_nbx(endpoint.handle, 0, nullptr, 0, "?", 1, &param)));
    rank.progress_until([&] { return reply_endpoint != nullptr; });
    CHECK(reply_endpoint == endpoint.handle);
    rank.barrier();

    if (rank.is(0)) {
        stream_send(endpoint, 7);
    } else {
        await_failure(endpoint, UCS_ERR_CONNECTION_RESET);
        CHECK_EQ(stream_receive(endpoint), 7);
    }
    Op().close(endpoint).succeeds();
}

CASE(listener_either_end_closes, unconnected(PAIR))
{
    check_close(rank, 0, 0);
    check_close(rank, 1, 0);
}

CASE(listener_either_end_closes_by_force, unconnected(PAIR))
{
    check_close(rank, 0, UCP_EP_CLOSE_FLAG_FORCE);
    check_close(rank, 1, UCP_EP_CLOSE_FLAG_FORCE);
}

CASE(listener_large_send_outlives_a_close, unconnected(PAIR))
{
    Service service(rank);
    Endpoint &endpoint = Ends(rank, service).mine();
    const Buffer buffer(LARGE, rank.is(0) ? TAG : BLANK);
    Op transfer;
    if (rank.is(0)) {
        transfer.send(endpoint, buffer, TAG);
        Op().close(endpoint).succeeds();
    } else {
        await_failure(endpoint, UCS_ERR_CONNECTION_RESET);
        transfer.recv(rank, buffer, TAG);
        Op().close(endpoint).succeeds();
    }
    transfer.succeeds();
    buffer.check(TAG);
}

CASE(listener_unmatched_send_ends_when_both_close, unconnected(PAIR).logs())
{
    Service service(rank);
    Endpoint &endpoint = Ends(rank, service).mine();
    const Buffer large(LARGE, TAG);
    Op send;
    send.send(endpoint, large, TAG);
    rank.await_message(TAG);
    rank.barrier();
    Op().close(endpoint).wait();
    send.fails(UCS_ERR_CONNECTION_RESET);
}

CASE(listener_request_goes_to_another_worker, unconnected(PAIR))
{
    Service service(rank);
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(service.address));
        send_checked(client, 300 * KIB, TAG);
        client.check_lane(rank.lane);
        Op().close(client).succeeds();
        return;
    }
    Node other;
    other.open();
    std::atomic<bool> is_over{false};
    std::thread thread([&, request = service.listener->next()] {
        mark_user_thread();
        Endpoint &server = create(other, accept_params(request));
        recv_checked(other, 300 * KIB, TAG);
        await_failure(server, UCS_ERR_CONNECTION_RESET);
        is_over = true;
    });
    rank.progress_until([&] { return is_over.load(); });
    thread.join();
    CHECK(!rank.has_message(TAG));
}

CASE(listener_legacy_handler_gets_an_endpoint, unconnected(BASELINE))
{
    const SocketAddress any(wildcard_ip(rank.lane));
    ucp_listener_h listener = nullptr;
    ucp_listener_attr_t attr{UCP_LISTENER_ATTR_FIELD_SOCKADDR, {}};
    Endpoint server;
    server.node = &rank;
    if (rank.is(1)) {
        ucp_listener_params_t params{};
        params.field_mask =
            UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER;
        params.sockaddr = any;
        params.accept_handler.arg = &server;
        params.accept_handler.cb = [](ucp_ep_h handle, void *endpoint) {
            check_user_thread();
            static_cast<Endpoint *>(endpoint)->handle = handle;
        };
        CHECK_OK(ucp_listener_create(rank.worker, &params, &listener));
        CHECK_OK(ucp_listener_query(listener, &attr));
    }
    SocketAddress bound;
    bound.storage = attr.sockaddr;
    const SocketAddress address(server_ip(rank.lane), rank.exchange(bound.port()));

    if (rank.is(0)) {
        create(rank, call_params(address));
        recv_checked(rank, 8, TAG);
    } else {
        rank.progress_until([&] { return server.handle != nullptr; });
        ucp_listener_destroy(listener);
        send_checked(server, 8, TAG);
        rank.endpoints.push_back(server);
    }
}

CASE(listener_sees_the_clients_address_and_id, unconnected(BASELINE))
{
    constexpr uint64_t ID = 0x1122334455667788;
    Service service(rank);
    const SocketAddress source("127.0.0.7", 4321);
    Node caller;
    ucp_worker_params_t worker_params{};
    worker_params.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID;
    worker_params.client_id = ID;
    CHECK_OK(ucp_worker_create(rank.context, &worker_params, &caller.worker));

    for (const bool tells : {false, true}) {
        if (rank.is(0)) {
            ucp_ep_params_t params = call_params(service.address);
            if (tells) {
                params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
                params.local_sockaddr = source;
                params.flags |= UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID;
            }
            await_failure(create(caller, params), UCS_ERR_REJECTED);
        } else {
            ucp_conn_request_h request = service.listener->next();
            SocketAddress seen;
            seen.storage = query(request).client_address;
            check_contains(seen.text(), tells ? source.text() : "127.0.0.1/");
            CHECK_EQ(query(request).client_id, tells ? ID : 0);
            CHECK_OK(ucp_listener_reject(service.listener->handle, request));
        }
    }
}

static ucp_ep_params_t without_loopback(const std::string &address)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_FLAGS;
    params.address = reinterpret_cast<const ucp_address_t *>(address.data());
    params.flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK;
    return params;
}

CASE(endpoint_without_loopback_fails_its_partner_by_force, Options().on(BULK))
{
    const std::string own = rank.address();
    Endpoint &first = create(rank, without_loopback(own));
    Endpoint &second = create(rank, without_loopback(own));
    stream_send(first, 1);
    CHECK_EQ(stream_receive(second), 1);

    Op().close(first, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    rank.progress_until([&] { return second.failures > 0; });
    CHECK_STATUS(second.failure, UCS_ERR_CONNECTION_RESET);
    Op().close(second).succeeds();
}

CASE(endpoint_without_loopback_pairs_with_the_next, Options().on(BULK))
{
    const std::string own = rank.address();
    const ucp_ep_params_t params = without_loopback(own);

    Endpoint &first = create(rank, params);
    stream_send(first, 1);
    Endpoint &looped = rank.connect(own);
    stream_send(looped, 3);
    Endpoint &second = create(rank, params);
    stream_send(second, 2);
    CHECK_EQ(stream_receive(first), 2);
    CHECK_EQ(stream_receive(second), 1);
    CHECK_EQ(stream_receive(looped), 3);
    for (Endpoint *endpoint : {&first, &second, &looped}) {
        Op().close(*endpoint).succeeds();
    }
}

CASE(endpoint_estimates_its_speed, unconnected())
{
    const auto estimate = [](const Endpoint &endpoint, size_t size) {
        const ucp_ep_evaluate_perf_param_t param{UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
        ucp_ep_evaluate_perf_attr_t attr{UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, -1};
        CHECK_OK(ucp_ep_evaluate_perf(endpoint.handle, &param, &attr));
        return attr.estimated_time;
    };
    const auto check_plausible = [&](const Endpoint &endpoint) {
        CHECK(estimate(endpoint, 0) > 0 && estimate(endpoint, 0) < 1e-3);
        // Between 100 Mbit/s and 1 Tbit/s.
        CHECK(estimate(endpoint, GIB) < 100 && estimate(endpoint, GIB) > 0.008);
    };
    check_plausible(rank.peer());
    rank.peer().check_lane(rank.lane);
    check_plausible(rank.peer());

    Service service(rank);
    const Ends ends(rank, service);
    check_plausible(ends.mine());
}
