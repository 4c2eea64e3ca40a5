#include "listening.h"

#include "guests.h"

#include <arpa/inet.h>

SocketAddress::SocketAddress(const std::string &ip, uint16_t port)
{
    auto &v4 = reinterpret_cast<sockaddr_in &>(storage);
    auto &v6 = reinterpret_cast<sockaddr_in6 &>(storage);
    if (inet_pton(AF_INET, ip.c_str(), &v4.sin_addr) == 1) {
        v4.sin_family = AF_INET;
        v4.sin_port = htons(port);
    } else {
        CHECK(inet_pton(AF_INET6, ip.c_str(), &v6.sin6_addr) == 1);
        v6.sin6_family = AF_INET6;
        v6.sin6_port = htons(port);
    }
}

std::string SocketAddress::ip() const
{
    const void *bytes = &reinterpret_cast<const sockaddr_in6 &>(storage).sin6_addr;
    if (storage.ss_family == AF_INET) {
        bytes = &reinterpret_cast<const sockaddr_in &>(storage).sin_addr;
    }
    char text[INET6_ADDRSTRLEN];
    CHECK(inet_ntop(storage.ss_family, bytes, text, sizeof(text)) != nullptr);
    return text;
}

// Both families have it in the same place.
uint16_t SocketAddress::port() const
{
    return ntohs(reinterpret_cast<const sockaddr_in &>(storage).sin_port);
}

std::string SocketAddress::text() const
{
    return ip() + "/" + std::to_string(port());
}

SocketAddress::operator ucs_sock_addr_t() const
{
    const socklen_t length =
        storage.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    return {reinterpret_cast<const sockaddr *>(&storage), length};
}

static bool is_ipv6(const Lane &lane)
{
    return std::string(lane.remote) == "::1";
}

std::string server_ip(const Lane &lane)
{
    if (guest_number() != 0) {
        return "10.77.0.2";
    }
    return is_ipv6(lane) ? "::1" : "127.0.0.1";
}

// Only a namespace or a guest keeps the wildcard from the machine's own network.
std::string wildcard_ip(const Lane &lane)
{
    if (guest_number() == 0 && getenv("LANEWAY_TEST_ISOLATED") == nullptr) {
        return server_ip(lane);
    }
    return is_ipv6(lane) ? "::" : "0.0.0.0";
}

Listener::Listener(Node &node, const SocketAddress &address, Where where) : node_(node)
{
    ucp_listener_params_t params{};
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr = address;
    params.conn_handler.arg = this;
    params.conn_handler.cb = [](ucp_conn_request_h request, void *listener) {
        check_user_thread();
        static_cast<Listener *>(listener)->requests.push_back(request);
    };
    check_status(ucp_listener_create(node.worker, &params, &handle), UCS_OK, "ucp_listener_create",
                 where);
}

Listener::~Listener()
{
    destroy();
}

void Listener::destroy()
{
    if (handle != nullptr && node_.worker != nullptr) {
        ucp_listener_destroy(handle);
    }
    handle = nullptr;
}

SocketAddress Listener::address() const
{
    ucp_listener_attr_t attr{};
    attr.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    CHECK_OK(ucp_listener_query(handle, &attr));
    SocketAddress address;
    address.storage = attr.sockaddr;
    return address;
}

ucp_conn_request_h Listener::next(Where where)
{
    node_.progress_until([this] { return !requests.empty(); }, where);
    ucp_conn_request_h request = requests.front();
    requests.pop_front();
    return request;
}

Endpoint &Listener::accept(Where where)
{
    return create(node_, accept_params(next(where)), where);
}

ucp_ep_params_t call_params(const SocketAddress &address)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    params.sockaddr = address;
    return params;
}

ucp_ep_params_t accept_params(ucp_conn_request_h request)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params.conn_request = request;
    return params;
}

ucs_status_t try_create(Node &node, ucp_ep_params_t params, Endpoint *endpoint)
{
    add_error_handler(&params, endpoint);
    endpoint->node = &node;
    return ucp_ep_create(node.worker, &params, &endpoint->handle);
}

Endpoint &create(Node &node, const ucp_ep_params_t &params, Where where)
{
    Endpoint &endpoint = node.endpoints.emplace_back();
    check_status(try_create(node, params, &endpoint), UCS_OK, "ucp_ep_create", where);
    return endpoint;
}

std::string await_failure(Endpoint &endpoint, ucs_status_t status, Where where)
{
    char cause[4096];
    endpoint.node->progress_until([&] { return endpoint.failures != 0; }, where);
    const ucs_status_t reported = laneway_ep_error(endpoint.handle, cause, sizeof(cause));
    check_status(endpoint.failure, status, cause, where);
    check_status(reported, status, "laneway_ep_error", where);
    return cause;
}

Service::Service(Rank &rank)
{
    uint64_t port = 0;
    if (rank.is(1)) {
        port = listener.emplace(rank, SocketAddress(wildcard_ip(rank.lane))).address().port();
    }
    port |= rank.exchange(port);
    address = SocketAddress(server_ip(rank.lane), port);
}

Ends::Ends(Rank &rank, Service &service)
{
    if (rank.is(0)) {
        client = &create(rank, call_params(service.address));
    }
    if (service.listener) {
        server = &service.listener->accept();
    }
}

void Ends::check_traffic(Rank &rank, Where where) const
{
    constexpr ucp_tag_t TAG = 0x50c7e7;
    for (Endpoint *end : {client, server}) {
        if (end == nullptr) {
            continue;
        }
        for (const size_t size : {size_t{8}, 300 * KIB}) {
            const Buffer sent(size, TAG);
            Op send(0, where);
            send.send(*end, sent, TAG);
            recv_checked(rank, size, TAG, where);
            send.succeeds(where);
        }
        end->check_lane(rank.lane, where);
    }
    rank.barrier(where);
}
