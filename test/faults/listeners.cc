// What can go wrong around a listener: bad parameters, departures, strangers and crowds.
#include "harness/case.h"
#include "harness/listening.h"
#include "harness/process.h"

#include <cerrno>
#include <csignal>
#include <cstring>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

constexpr ucp_tag_t TAG = 1;

// The introduction's header, as docs/connections.md gives it.
constexpr size_t HEADER_SIZE = 32;
constexpr size_t VERSION_AT = 4;
constexpr size_t TYPE_AT = 5;
constexpr size_t SIZE_AT = 6;
constexpr size_t SECRET_IN_ADDRESS = 24;
constexpr size_t SECRET_SIZE = 16;

// The ranks have no lane yet, so their descriptors are at rest.
Options any_lane()
{
    return Options().on(BASELINE).from(Start::MET);
}

void await_descriptors(const Rank &rank, size_t count, Where where = Where())
{
    rank.progress_until([&] { return open_descriptors().size() == count; }, where);
}

int dial(const SocketAddress &address)
{
    const ucs_sock_addr_t to = address;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && connect(fd, to.addr, to.addrlen) == 0);
    return fd;
}

int dial_and_say(const SocketAddress &address, const std::string &bytes)
{
    const int fd = dial(address);
    send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    return fd;
}

// Reads `size` bytes, or fewer if the other end hangs up.
std::string hear(const Rank &rank, int fd, size_t size)
{
    std::string bytes(size, '\0');
    size_t done = 0;
    rank.progress_until([&] {
        const ssize_t got = recv(fd, &bytes[done], size - done, MSG_DONTWAIT);
        done += std::max<ssize_t>(got, 0);
        return done == size || got == 0 || (got < 0 && errno != EAGAIN);
    });
    return bytes.substr(0, done);
}

std::string hear_message(const Rank &rank, int fd)
{
    const std::string header = hear(rank, fd, HEADER_SIZE);
    CHECK_EQ(header.size(), HEADER_SIZE);
    uint16_t size = 0;
    memcpy(&size, &header[SIZE_AT], sizeof(size));
    return header + hear(rank, fd, size);
}

// A plain socket in a listener's place.
struct Impostor {
    Impostor()
    {
        const ucs_sock_addr_t at = address;
        socklen_t length = sizeof(address.storage);
        CHECK(bind(fd, at.addr, at.addrlen) == 0 && listen(fd, 8) == 0);
        CHECK(getsockname(fd, reinterpret_cast<sockaddr *>(&address.storage), &length) == 0);
    }
    ~Impostor()
    {
        close(fd);
    }

    // Has a real client call, and answers its request with `answer`.
    Endpoint &take_call(Rank &rank, const std::string &answer)
    {
        Endpoint &client = create(rank, call_params(address));
        const int caller = accept(fd, nullptr, nullptr);
        request = hear_message(rank, caller);
        CHECK_EQ(send(caller, answer.data(), answer.size(), MSG_NOSIGNAL), answer.size());
        close(caller);
        return client;
    }

    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    SocketAddress address{"127.0.0.1"};
    std::string request;
};

std::string real_request(Rank &rank)
{
    Impostor impostor;
    Endpoint &client = impostor.take_call(rank, "");
    await_failure(client, UCS_ERR_CONNECTION_RESET);
    Op().close(client).succeeds();
    return impostor.request;
}

std::string with_byte(std::string bytes, size_t at, int value)
{
    bytes.at(at) = static_cast<char>(value);
    return bytes;
}

ucs_status_t try_listen(const Rank &rank, uint64_t fields, ucs_sock_addr_t address)
{
    ucp_listener_params_t params{};
    params.field_mask = fields;
    params.sockaddr = address;
    params.conn_handler.cb = [](ucp_conn_request_h, void *) {};
    params.accept_handler.cb = [](ucp_ep_h, void *) {};
    ucp_listener_h listener = nullptr;
    const ucs_status_t status = ucp_listener_create(rank.worker, &params, &listener);
    if (status == UCS_OK) {
        ucp_listener_destroy(listener);
    }
    return status;
}

constexpr uint64_t USUAL_FIELDS =
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;

} // namespace

CASE(listener_bad_parameters_are_refused, any_lane().logs())
{
    const size_t descriptors = open_descriptors().size();
    const SocketAddress good("127.0.0.1");
    const SocketAddress foreign("192.0.2.1");
    const SocketAddress v6("::1");
    SocketAddress local_family;
    local_family.storage.ss_family = AF_UNIX;
    const auto refused = [&](ucs_status_t status, ucs_status_t expected, const char *words) {
        check_status(status, expected, words);
        check_contains(rank.take_log(), words);
    };
    Endpoint endpoint;

    for (const ucs_sock_addr_t bad :
         {ucs_sock_addr_t{nullptr, 16}, ucs_sock_addr_t{ucs_sock_addr_t(good).addr, 15},
          ucs_sock_addr_t(local_family)}) {
        ucp_ep_params_t params = call_params(good);
        params.sockaddr = bad;
        refused(try_listen(rank, USUAL_FIELDS, bad), UCS_ERR_INVALID_PARAM, "socket address");
        refused(try_create(rank, params, &endpoint), UCS_ERR_INVALID_PARAM, "socket address");
    }
    refused(try_listen(rank, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, good), UCS_ERR_INVALID_PARAM,
            "SOCK_ADDR");
    refused(try_listen(rank, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR, good), UCS_ERR_INVALID_PARAM,
            "exactly one");
    refused(try_listen(rank, USUAL_FIELDS | UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, good),
            UCS_ERR_INVALID_PARAM, "exactly one");
    refused(try_listen(rank, USUAL_FIELDS, foreign), UCS_ERR_INVALID_ADDR, "192.0.2.1");
    refused(try_create(rank, accept_params(nullptr), &endpoint), UCS_ERR_INVALID_PARAM, "NULL");

    ucp_ep_params_t params = call_params(good);
    params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    params.local_sockaddr = v6;
    refused(try_create(rank, params, &endpoint), UCS_ERR_INVALID_PARAM, "family");
    params.local_sockaddr = foreign;
    refused(try_create(rank, params, &endpoint), UCS_ERR_INVALID_ADDR, "192.0.2.1");
    CHECK_EQ(open_descriptors().size(), descriptors);
}

CASE(listener_port_is_busy_until_it_is_destroyed, any_lane().logs())
{
    Service service(rank);
    Ends(rank, service).check_traffic(rank);
    CHECK_STATUS(try_listen(rank, USUAL_FIELDS, service.address), UCS_ERR_BUSY);
    check_contains(rank.take_log(), "Address already in use");
    rank.barrier();
    if (rank.is(1)) {
        service.listener.reset();
        CHECK_OK(try_listen(rank, USUAL_FIELDS, service.address));
    }
}

CASE(listener_on_the_ipv6_wildcard_takes_ipv4_too, Options().on(FAULTS))
{
    if (getenv("LANEWAY_TEST_ISOLATED") == nullptr) {
        skip("a wildcard needs a network namespace");
    }
    need_ipv6();
    Listener listener(rank, SocketAddress("::"));
    const SocketAddress address("127.0.0.1", rank.exchange(listener.address().port()));
    create(rank, call_params(address));
    ucp_conn_request_attr_t attr{UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR, {}, 0};
    ucp_conn_request_h request = listener.next();
    CHECK_OK(ucp_conn_request_query(request, &attr));
    CHECK_EQ(attr.client_address.ss_family, AF_INET);
    create(rank, accept_params(request));
}

// One request is in the program's hands, one has had no progress call, and one has only just come.
CASE(listener_destroyed_rejects_its_requests, any_lane().logs())
{
    for (const bool with_worker : {false, true}) {
        const size_t descriptors = open_descriptors().size();
        Node server;
        server.open();
        Listener listener(server, SocketAddress("127.0.0.1"));
        const SocketAddress address = listener.address();
        Endpoint &held = create(rank, call_params(address));
        ucp_conn_request_h request = listener.next();
        const size_t before = open_descriptors().size();
        Endpoint &unseen = create(rank, call_params(address));
        await_descriptors(rank, before + 2);
        Endpoint &latest = create(rank, call_params(address));

        if (with_worker) {
            server.destroy();
        } else {
            listener.destroy();
            Endpoint late;
            CHECK_STATUS(try_create(server, accept_params(request), &late), UCS_ERR_CANCELED);
            check_contains(rank.take_log(), "listener was destroyed");
            server.progress_for(5ms);
        }
        for (Endpoint *client : {&held, &unseen, &latest}) {
            await_failure(*client, UCS_ERR_REJECTED);
            Op().close(*client).succeeds();
        }
        CHECK(listener.requests.empty());
        server.destroy();
        await_descriptors(rank, descriptors);
    }
}

CASE(listener_client_leaves_before_the_answer, Options().on(FAULTS).from(Start::MET))
{
    Service service(rank);
    const size_t descriptors = open_descriptors().size();
    rank.barrier();
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(service.address));
        rank.barrier();
        Op().close(client).succeeds();
        await_descriptors(rank, descriptors);
        rank.barrier();
        return;
    }
    ucp_conn_request_h request = service.listener->next();
    rank.barrier();
    rank.barrier();
    Endpoint &server = create(rank, accept_params(request));
    await_failure(server, UCS_ERR_CONNECTION_RESET);
    CHECK_EQ(open_descriptors().size(), descriptors);
    Op().close(server).succeeds();
}

CASE(listener_forced_close_before_the_answer_lingers, any_lane().set("LINGER", "1s").logs())
{
    Listener listener(rank, SocketAddress("127.0.0.1"));
    const size_t descriptors = open_descriptors().size();
    const auto call_and_close = [&] {
        Endpoint &client = create(rank, call_params(listener.address()));
        ucp_conn_request_h request = listener.next();
        send_checked(client, 8, TAG);
        Op().close(client, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
        return request;
    };

    Endpoint &server = create(rank, accept_params(call_and_close()));
    recv_checked(rank, 8, TAG);
    await_failure(server, UCS_ERR_CONNECTION_RESET);
    await_descriptors(rank, descriptors);
    Op().close(server).succeeds();
    CHECK(rank.take_log().empty());

    call_and_close();
    await_descriptors(rank, descriptors + 1);
    check_contains(rank.take_log(), "LINGER");
}

CASE(listener_close_is_rid_of_a_client_that_never_dials, any_lane().set("LINGER", "300ms").logs())
{
    const std::string request = real_request(rank);
    Listener listener(rank, SocketAddress("127.0.0.1"));
    const size_t descriptors = open_descriptors().size();
    const int caller = dial_and_say(listener.address(), request);
    rank.take_log();
    Op().close(listener.accept(), UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    await_descriptors(rank, descriptors + 1);
    CHECK(rank.take_log().empty());
    close(caller);
}

CASE(listener_close_is_rid_of_a_client_that_holds_on,
     Options().on(FAULTS).from(Start::MET).set("LINGER", "300ms").logs())
{
    const pid_t other = other_pid(rank);
    Service service(rank);
    const size_t descriptors = open_descriptors().size();
    rank.barrier();
    Endpoint &endpoint = Ends(rank, service).mine();
    const Buffer large(LARGE);
    if (rank.is(0)) {
        // It is stopped with its send unmatched, so it never says that it is done.
        Op send;
        send.send(endpoint, large, TAG);
        Op().flush(endpoint).succeeds();
        raise(SIGSTOP);
        send.fails(UCS_ERR_CONNECTION_RESET);
    } else {
        rank.progress_until([&] { return is_stopped(other); });
    }
    Op().close(endpoint, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    await_descriptors(rank, descriptors);
    CHECK(rank.is(0) || kill(other, SIGCONT) == 0);
}

// The acknowledgement and the close wait in the stopped client's lane, and come in one read.
CASE(listener_close_leaves_an_acknowledged_flush_alone, Options().on(FAULTS).from(Start::MET))
{
    const pid_t other = other_pid(rank);
    Service service(rank);
    const Region region(rank, Backing::REGISTERED, 8);
    const std::string theirs = rank.exchange(region.describe());
    const Ends ends(rank, service);
    ends.check_traffic(rank);
    if (rank.is(1)) {
        recv_checked(rank, 8, TAG);
        rank.progress_until([&] { return is_stopped(other); });
        rank.progress_for(30ms);
        Op().close(*ends.server).succeeds();
        rank.progress_for(30ms);
        CHECK(kill(other, SIGCONT) == 0);
        return;
    }

    const Remote remote(*ends.client, theirs);
    uint64_t word = 1;
    Op flush;
    Op().put(remote, 0, Data::of(word)).succeeds();
    send_checked(*ends.client, 8, TAG);
    flush.flush(*ends.client);
    raise(SIGSTOP);
    flush.succeeds();
    await_failure(*ends.client, UCS_ERR_CONNECTION_RESET);
    Op().close(*ends.client).succeeds();
}

// Past the receiver's budget, completed sends are still at the sender when it closes.
CASE(listener_close_hands_over_parked_sends,
     Options().on(FAULTS).from(Start::MET).set("UNEXPECTED_BUDGET", "1M"))
{
    constexpr unsigned COUNT = 800;
    Service service(rank);
    for (const uint32_t flags : {0U, unsigned{UCP_EP_CLOSE_FLAG_FORCE}}) {
        Endpoint &endpoint = Ends(rank, service).mine();
        for (unsigned i = 0; i < COUNT && rank.is(0); ++i) {
            send_checked(endpoint, 4 * KIB, i);
        }
        if (rank.is(1)) {
            await_failure(endpoint, UCS_ERR_CONNECTION_RESET);
        }
        Op().close(endpoint, flags).succeeds();
        rank.barrier();
        for (unsigned i = 0; i < COUNT && rank.is(1); ++i) {
            recv_checked(rank, 4 * KIB, i);
        }
        rank.barrier();
    }
}

CASE(listener_close_frees_both_ends_by_itself, Options().on(FAULTS).from(Start::MET))
{
    Service service(rank);
    const size_t descriptors = open_descriptors().size();
    rank.barrier();
    const Ends ends(rank, service);
    ends.check_traffic(rank);
    if (rank.is(0)) {
        Op().close(*ends.client).succeeds();
    }
    // Neither program makes a call, and the server's endpoint stays open.
    for (Patience patience; open_descriptors().size() != descriptors;) {
        patience.pause(false);
    }
    if (rank.is(1)) {
        await_failure(*ends.server, UCS_ERR_CONNECTION_RESET);
        Op().close(*ends.server).succeeds();
    }
}

CASE(listener_process_is_killed, Options().on(FAULTS).with_victim())
{
    Service service(rank);
    const Ends ends(rank, service);
    ends.check_traffic(rank);
    rank.part();
    if (rank.is(1)) {
        service.listener->next();
        CHECK(raise(SIGKILL) == 0);
    }
    await_failure(create(rank, call_params(service.address)), UCS_ERR_CONNECTION_RESET);
    await_failure(*ends.client, UCS_ERR_CONNECTION_RESET);
}

CASE(listener_may_take_longer_than_the_peer_timeout, any_lane().set("PEER_TIMEOUT", "500ms"))
{
    Service service(rank);
    if (rank.is(0)) {
        create(rank, call_params(service.address)).check_lane(rank.lane);
    } else {
        ucp_conn_request_h request = service.listener->next();
        rank.progress_for(1s);
        create(rank, accept_params(request));
    }
}

CASE(listener_has_no_lane_in_common, any_lane().from(Start::CLOSED).logs())
{
    set_setting("TLS", rank.is(0) ? "tcp" : "shm");
    rank.open();
    Service service(rank);
    if (rank.is(0)) {
        Endpoint &client = create(rank, call_params(service.address));
        check_contains(await_failure(client, UCS_ERR_UNREACHABLE), "no lane in common");
        Op().close(client).succeeds();
    } else {
        Endpoint server;
        CHECK_STATUS(try_create(rank, accept_params(service.listener->next()), &server),
                     UCS_ERR_UNREACHABLE);
        check_contains(rank.take_log(), "no lane in common");
    }
}

CASE(listener_strangers_never_reach_the_program, any_lane().set("PEER_TIMEOUT", "1s"))
{
    Listener listener(rank, SocketAddress("127.0.0.1"));
    const SocketAddress address = listener.address();
    const std::string request = real_request(rank);
    const size_t descriptors = open_descriptors().size();

    std::vector<std::string> sayings = {
        "",
        "GET / HTTP/1.0\r\n\r\n",
        std::string(20 * KIB, '\xff'),
        request + "?",
        with_byte(request, VERSION_AT, 2),
        with_byte(request, TYPE_AT, 2),
        with_byte(request, SIZE_AT + 1, 0xff) + std::string(8 * KIB, '\0'),
    };
    for (size_t at = 1; at < request.size(); at += 3) {
        sayings.push_back(request.substr(0, at));
        if (at >= HEADER_SIZE) {
            sayings.push_back(with_byte(request, at, ~request[at]));
        }
    }
    std::vector<int> fds;
    fds.reserve(sayings.size());
    for (const std::string &saying : sayings) {
        fds.push_back(dial_and_say(address, saying));
    }
    for (const int fd : fds) {
        // A refusal, and nothing of the worker's.
        CHECK_EQ(hear(rank, fd, KIB).size(), HEADER_SIZE);
        close(fd);
    }
    CHECK(listener.requests.empty());
    await_descriptors(rank, descriptors);
}

CASE(listener_keeps_few_silent_callers, any_lane())
{
    constexpr unsigned SILENT = 400;
    Service service(rank);
    const size_t descriptors = open_descriptors().size();
    rank.barrier();
    std::vector<int> fds;
    for (unsigned i = 0; i < SILENT && rank.is(0); ++i) {
        fds.push_back(dial(service.address));
    }
    Ends(rank, service).check_traffic(rank);
    if (rank.is(1)) {
        CHECK_BELOW(open_descriptors().size(), descriptors + 128 + 8);
    }
    rank.barrier();
    for (const int fd : fds) {
        close(fd);
    }
}

CASE(listener_crowd_waits_for_a_busy_program, any_lane())
{
    constexpr unsigned CROWD = 450;
    Service service(rank);
    const size_t descriptors = open_descriptors().size();
    rank.barrier();
    if (rank.is(0)) {
        std::deque<Endpoint> clients(CROWD);
        for (Endpoint &client : clients) {
            CHECK_OK(try_create(rank, call_params(service.address), &client));
        }
        // Some have been told to call again.
        rank.progress_until([&] { return open_descriptors().size() < descriptors + 300; });
        rank.signal();
        for (Endpoint &client : clients) {
            await_failure(client, UCS_ERR_REJECTED);
            Op().close(client).succeeds();
        }
        return;
    }
    rank.await_signal();
    for (unsigned i = 0; i < CROWD; ++i) {
        CHECK_OK(ucp_listener_reject(service.listener->handle, service.listener->next()));
    }
}

CASE(listener_never_tells_a_workers_secret, any_lane())
{
    const std::string secret = rank.address().substr(SECRET_IN_ADDRESS, SECRET_SIZE);
    const std::string request = real_request(rank);
    CHECK(request.find(rank.address().substr(8, SECRET_IN_ADDRESS - 8)) != std::string::npos);
    CHECK(request.find(secret) == std::string::npos);

    Listener listener(rank, SocketAddress("127.0.0.1"));
    std::string last;
    for (int i = 0; i < 2; ++i) {
        const int fd = dial_and_say(listener.address(), request);
        Endpoint &server = listener.accept();
        const std::string answer = hear_message(rank, fd);
        const std::string given = answer.substr(HEADER_SIZE + SECRET_IN_ADDRESS, SECRET_SIZE);
        CHECK(answer.find(secret) == std::string::npos);
        CHECK(given != last && given != std::string(SECRET_SIZE, '\0'));
        last = given;

        // What follows must be notes.
        CHECK_EQ(send(fd, std::string(KIB, '\xff').data(), KIB, MSG_NOSIGNAL), KIB);
        await_failure(server, UCS_ERR_CONNECTION_RESET);
        Op().close(server).succeeds();
        close(fd);
    }
}

CASE(listener_impostor_gets_a_clear_error, any_lane().logs())
{
    const std::string acceptance = with_byte(real_request(rank), TYPE_AT, 2);
    const std::pair<std::string, const char *> answers[] = {
        {"SSH-2.0-OpenSSH_9.2\r\n", "not Laneway"},
        {with_byte(acceptance, VERSION_AT, 7), "wire version 7"},
        {with_byte(acceptance, TYPE_AT, 99), "not a Laneway listener"},
        {with_byte(acceptance, SIZE_AT + 1, 0xff), "too long"},
        {with_byte(acceptance, HEADER_SIZE + 9, ~acceptance[HEADER_SIZE + 9]), "damaged"},
    };
    for (const auto &[answer, words] : answers) {
        Endpoint &client = Impostor().take_call(rank, answer);
        check_contains(await_failure(client, UCS_ERR_UNREACHABLE), words);
        Op().close(client).succeeds();
    }
}

CASE(listener_is_of_no_use_to_a_forked_child, any_lane())
{
    Listener listener(rank, SocketAddress("127.0.0.1"));
    Endpoint &client = create(rank, call_params(listener.address()));
    ucp_conn_request_h request = listener.next();
    const pid_t child = fork();
    if (child == 0) {
        const ucs_status_t status = ucp_listener_reject(listener.handle, request);
        listener.destroy();
        _exit(status == UCS_ERR_UNSUPPORTED ? 0 : 1);
    }
    int outcome = -1;
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    Endpoint &server = create(rank, accept_params(request));
    send_checked(client, 8, TAG);
    recv_checked(rank, 8, TAG);
    Op().close(client).succeeds();
    Op().close(server).succeeds();
}
