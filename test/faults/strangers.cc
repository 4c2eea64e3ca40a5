// Connections that are not from a peer. Rank 1 finds the listening sockets among its own
// descriptors, and rank 0 connects to those.
#include "harness/case.h"
#include "harness/process.h"

#include <cerrno>
#include <cstring>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace
{

struct Listener {
    sockaddr_storage address;
    socklen_t length;
    int type;
};

int socket_option(int fd, int name)
{
    int value = 0;
    socklen_t size = sizeof(value);
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
}

std::vector<Listener> own_listeners()
{
    std::vector<Listener> listeners;
    for (const int fd : open_descriptors()) {
        if (socket_option(fd, SO_ACCEPTCONN) == 0) {
            continue;
        }
        Listener listener = {{}, sizeof(sockaddr_storage), socket_option(fd, SO_TYPE)};
        CHECK(getsockname(fd, reinterpret_cast<sockaddr *>(&listener.address), &listener.length) ==
              0);
        // Whatever the socket is bound to, it is reached only over loopback.
        if (listener.address.ss_family == AF_INET) {
            reinterpret_cast<sockaddr_in &>(listener.address).sin_addr.s_addr =
                htonl(INADDR_LOOPBACK);
        } else if (listener.address.ss_family == AF_INET6) {
            reinterpret_cast<sockaddr_in6 &>(listener.address).sin6_addr = in6addr_loopback;
        }
        listeners.push_back(listener);
    }
    return listeners;
}

int dial(const Listener &listener)
{
    const int fd = socket(listener.address.ss_family, listener.type | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    CHECK(connect(fd, reinterpret_cast<const sockaddr *>(&listener.address), listener.length) == 0);
    return fd;
}

// The listener may hang up at any point, so the result does not matter.
void say(int fd, const std::string &bytes)
{
    send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void say_with_descriptors(int fd, std::string bytes)
{
    const int passed[] = {STDERR_FILENO, STDERR_FILENO, STDERR_FILENO};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(passed))] = {};
    iovec piece = {bytes.data(), bytes.size()};
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
    auto *header = reinterpret_cast<cmsghdr *>(control);
    header->cmsg_len = CMSG_LEN(sizeof(passed));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), passed, sizeof(passed));
    sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void await_hangup(const std::vector<int> &fds)
{
    for (const int fd : fds) {
        char ignored[256];
        for (Patience patience;; patience.pause(false)) {
            const ssize_t got = recv(fd, ignored, sizeof(ignored), MSG_DONTWAIT);
            if (got == 0 || (got < 0 && errno != EAGAIN)) {
                break;
            }
        }
        close(fd);
    }
}

std::string random_bytes(size_t size)
{
    std::string bytes(size, '\0');
    fill_pattern(bytes.data(), size, size);
    return bytes;
}

// `pester` returns the connections that it leaves open. While they are, the peer's traffic must
// flow and a newcomer must get in. Then the listener must drop them all, and keep nothing.
void check_strangers(Rank &rank, std::vector<int> (*pester)(Rank &, const Listener &))
{
    const std::vector<Listener> mine = own_listeners();
    CHECK(!mine.empty());
    rank.check_traffic();
    const size_t descriptors = open_descriptors().size();
    const std::string theirs = rank.exchange(
        {reinterpret_cast<const char *>(mine.data()), mine.size() * sizeof(Listener)});

    std::vector<int> held;
    for (size_t at = 0; rank.is(0) && at < theirs.size(); at += sizeof(Listener)) {
        Listener listener{};
        memcpy(&listener, &theirs[at], sizeof(listener));
        const std::vector<int> more = pester(rank, listener);
        held.insert(held.end(), more.begin(), more.end());
    }
    if (rank.is(0)) {
        Node newcomer;
        newcomer.open();
        Endpoint &endpoint = newcomer.connect(rank.peer_address);
        endpoint.check_lane(rank.lane);
        Op().close(endpoint).succeeds();
    }
    rank.check_traffic();
    await_hangup(held);
    rank.barrier();

    note("waiting for the strangers' descriptors to close");
    rank.progress_until([&] { return open_descriptors().size() <= descriptors; });
    CHECK(!rank.has_message(0, ANY));
    rank.barrier();
    rank.check_traffic();
}

Options pestered()
{
    return Options().on(FAULTS).set("PEER_TIMEOUT", "500ms").within(20s).logs();
}

} // namespace

CASE(strangers_send_junk, pestered())
{
    check_strangers(rank, [](Rank &sender, const Listener &listener) {
        std::vector<int> fds;
        for (const std::string &junk :
             {std::string("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), std::string(4096, '\0'),
              std::string(4096, '\xff'), random_bytes(1), random_bytes(64), random_bytes(100 * KIB),
              sender.peer_address}) {
            fds.push_back(dial(listener));
            say(fds.back(), junk);
            if (listener.address.ss_family == AF_UNIX) {
                fds.push_back(dial(listener));
                say_with_descriptors(fds.back(), junk);
            }
        }
        return fds;
    });
}

CASE(strangers_stay_silent, pestered())
{
    check_strangers(rank, [](Rank &, const Listener &listener) {
        return std::vector<int>{dial(listener), dial(listener)};
    });
}

CASE(strangers_come_in_hundreds, pestered())
{
    check_strangers(rank, [](Rank &, const Listener &listener) {
        std::vector<int> fds(300);
        for (int &fd : fds) {
            fd = dial(listener);
        }
        return fds;
    });
}

CASE(strangers_hang_up_at_once, pestered())
{
    check_strangers(rank, [](Rank &, const Listener &listener) {
        for (size_t i = 0; i < 200; ++i) {
            const int fd = dial(listener);
            // Every other one ends in a reset, and some say half a word first.
            const linger abort = {static_cast<int>(i % 2), 0};
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof(abort));
            say(fd, random_bytes(i % 3));
            close(fd);
        }
        return std::vector<int>();
    });
}
