// Listeners, and endpoints that are made from socket addresses.
#ifndef TEST_HARNESS_LISTENING_H
#define TEST_HARNESS_LISTENING_H

#include "op.h"
#include "rank.h"

#include <optional>

struct SocketAddress {
    SocketAddress() = default;
    explicit SocketAddress(const std::string &ip, uint16_t port = 0);

    std::string ip() const;
    uint16_t port() const;
    // As "IP/PORT".
    std::string text() const;
    operator ucs_sock_addr_t() const;

    sockaddr_storage storage{};
};

// Where rank 1 is reached on this row, and that family's wildcard.
std::string server_ip(const Lane &lane);
std::string wildcard_ip(const Lane &lane);

// A listener that keeps its requests for the case to answer.
class Listener
{
  public:
    Listener(Node &node, const SocketAddress &address, Where where = Where());
    Listener(const Listener &) = delete;
    Listener &operator=(const Listener &) = delete;
    ~Listener();

    SocketAddress address() const;
    // These progress the worker until there is a request.
    ucp_conn_request_h next(Where where = Where());
    Endpoint &accept(Where where = Where());
    void destroy();

    ucp_listener_h handle = nullptr;
    std::deque<ucp_conn_request_h> requests;

  private:
    Node &node_;
};

ucp_ep_params_t call_params(const SocketAddress &address);
ucp_ep_params_t accept_params(ucp_conn_request_h request);

ucs_status_t try_create(Node &node, ucp_ep_params_t params, Endpoint *endpoint);
Endpoint &create(Node &node, const ucp_ep_params_t &params, Where where = Where());

// Waits for the error callback, checks its status, and returns the cause in words.
std::string await_failure(Endpoint &endpoint, ucs_status_t status, Where where = Where());

// Rank 1 listens on the wildcard, and both ranks learn how to reach it.
struct Service {
    explicit Service(Rank &rank);

    std::optional<Listener> listener;
    SocketAddress address;
};

// The ends of one connection that this process has. Rank 0 is the client.
struct Ends {
    Ends(Rank &rank, Service &service);

    // On a row with two processes.
    Endpoint &mine() const
    {
        return client != nullptr ? *client : *server;
    }
    // A small and a large message cross each way, on the row's lane.
    void check_traffic(Rank &rank, Where where = Where()) const;

    Endpoint *client = nullptr;
    Endpoint *server = nullptr;
};

#endif
