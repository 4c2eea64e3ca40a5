#include "guests.h"

#include <arpa/inet.h>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

namespace
{

// Below the range from which the kernel hands out ports.
constexpr uint16_t PORT = 7700;
constexpr auto PARTNER_PATIENCE = 120s;
constexpr const char *NETWORK_CHANGED = "/run/network-changed";

int listener = -1; // In guest 1.
int partner = -1;

bool is_readable(int fd, Clock::duration patience)
{
    pollfd waiting = {fd, POLLIN, 0};
    return poll(&waiting, 1, static_cast<int>(milliseconds(patience))) == 1;
}

sockaddr_in meeting_point()
{
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(PORT);
    CHECK(inet_pton(AF_INET, "10.77.0.1", &address.sin_addr) == 1);
    return address;
}

int new_socket()
{
    const int on = 1;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    // Accepted sockets inherit these.
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0);
    return fd;
}

int accept_other_guest()
{
    if (listener < 0) {
        const sockaddr_in address = meeting_point();
        listener = new_socket();
        CHECK(bind(listener, reinterpret_cast<const sockaddr *>(&address), sizeof(address)) == 0);
        CHECK(listen(listener, 1) == 0);
    }
    check(is_readable(listener, PARTNER_PATIENCE), "guest 2 calls");
    const int fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

int call_other_guest()
{
    const sockaddr_in address = meeting_point();
    for (const auto deadline = Clock::now() + PARTNER_PATIENCE;; sleep_for(50ms)) {
        const int fd = new_socket();
        if (connect(fd, reinterpret_cast<const sockaddr *>(&address), sizeof(address)) == 0) {
            return fd;
        }
        close(fd);
        check(Clock::now() < deadline, "guest 1 answers");
    }
}

int reach_other_guest()
{
    return guest_number() == 1 ? accept_other_guest() : call_other_guest();
}

void read_partner(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        check(is_readable(partner, PARTNER_PATIENCE), "the other guest answers");
        const ssize_t got = read(partner, static_cast<char *>(bytes) + done, size - done);
        check(got > 0, "the other guest is still there");
        done += got;
    }
}

std::string prepare()
{
    if (partner < 0) {
        check(dlsym(RTLD_DEFAULT, "interposer_observe") != nullptr, "the interposer is preloaded");
        // The ranks have it from the fork, and the commands that they run do without.
        unsetenv("LD_PRELOAD");
        partner = reach_other_guest();
    }
    return "";
}

std::array<int, 2> link_guests()
{
    std::array<int, 2> ends = {-1, -1};
    ends[guest_number() - 1] = reach_other_guest();
    return ends;
}

void enter(int /*rank*/)
{
    close(partner);
    close(listener);
}

void restore_network()
{
    if (unlink(NETWORK_CHANGED) == 0) {
        run("/boot/network.sh");
    }
}

} // namespace

const Site two_guests = {prepare, link_guests, enter, restore_network};

int guest_number()
{
    const char *node = getenv("LANEWAY_TEST_GUEST");
    return node == nullptr ? 0 : node[0] - '0';
}

void tell_partner(const std::string &text)
{
    const size_t size = text.size();
    const std::string both =
        std::string(reinterpret_cast<const char *>(&size), sizeof(size)) + text;
    check(send(partner, both.data(), both.size(), MSG_NOSIGNAL) ==
              static_cast<ssize_t>(both.size()),
          "the other guest is still there");
}

std::string hear_partner()
{
    size_t size = 0;
    read_partner(&size, sizeof(size));
    std::string text(size, '\0');
    read_partner(text.data(), size);
    return text;
}

bool partner_speaks(Clock::duration patience)
{
    return is_readable(partner, patience);
}

void change_network(const std::string &commands, Where where)
{
    check(guest_number() != 0, "only a guest's network is changed", where);
    const int mark = open(NETWORK_CHANGED, O_CREAT | O_WRONLY | O_CLOEXEC, 0644);
    CHECK(mark >= 0);
    close(mark);
    run(commands, where);
}

std::string run(const std::string &commands, Where where)
{
    // NOLINTNEXTLINE(cert-env33-c): the cases' own commands.
    FILE *stream = popen(("set -e\n" + commands).c_str(), "re");
    CHECK(stream != nullptr);
    std::string output;
    char chunk[4096];
    for (size_t got = 0; (got = fread(chunk, 1, sizeof(chunk), stream)) > 0;) {
        output.append(chunk, got);
    }
    if (pclose(stream) != 0) {
        fail("this failed: " + commands + "\n" + output, where);
    }
    return output;
}
