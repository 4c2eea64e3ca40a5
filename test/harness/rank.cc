#include "rank.h"

#include "op.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>
#include <sys/socket.h>
#include <unistd.h>

Rank::Rank(Lane row, int index, int link) : lane(std::move(row)), index_(index), link_(link)
{
}

void Rank::meet(ucs_thread_mode_t thread_mode)
{
    open(thread_mode);
    peer_address = exchange(address());
    connect(peer_address);
}

void Rank::write_link(const void *bytes, size_t size) const
{
    check(send(link_, bytes, size, MSG_NOSIGNAL) == static_cast<ssize_t>(size),
          "the other rank is still there");
}

void Rank::read_link(void *bytes, size_t size, bool with_progress, Where where) const
{
    Patience patience(where);
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            recv(link_, static_cast<char *>(bytes) + done, size - done, MSG_DONTWAIT);
        if (got > 0) {
            done += got;
        } else {
            check(got < 0 && errno == EAGAIN, "the other rank is still there", where);
            patience.pause(with_progress && progress());
        }
    }
}

uint64_t Rank::exchange(uint64_t mine, Where where)
{
    uint64_t theirs = mine;
    if (lane.has(PAIR)) {
        write_link(&mine, sizeof(mine));
        read_link(&theirs, sizeof(theirs), true, where);
    }
    return theirs;
}

std::string Rank::exchange(const std::string &mine, Where where)
{
    if (!lane.has(PAIR)) {
        return mine;
    }
    std::string theirs(exchange(mine.size(), where), '\0');
    if (!mine.empty()) {
        write_link(mine.data(), mine.size());
    }
    read_link(theirs.data(), theirs.size(), true, where);
    return theirs;
}

void Rank::barrier(Where where)
{
    constexpr uint64_t MARK = 0xba221e2;
    check(exchange(MARK, where) == MARK, "the other rank is in a barrier too", where);
}

Remote Rank::share(const Region &mine, Where where)
{
    return {peer(), exchange(mine.describe(), where), where};
}

std::vector<size_t> Rank::sizes()
{
    const std::vector<size_t> mine = peer().active_path().thresholds;
    CHECK(std::is_sorted(mine.begin(), mine.end()));

    // The two ends may have different thresholds, and both need the same list.
    const std::string both = [&] {
        std::string packed;
        for (const size_t threshold : mine) {
            packed.append(reinterpret_cast<const char *>(&threshold), sizeof(threshold));
        }
        return packed + exchange(packed);
    }();
    std::set<size_t> sizes = {0, 1, LARGE};
    for (size_t at = 0; at < both.size(); at += sizeof(size_t)) {
        size_t threshold = 0;
        memcpy(&threshold, &both[at], sizeof(threshold));
        CHECK_BELOW(threshold, 64 * MIB);
        sizes.insert({threshold == 0 ? 0 : threshold - 1, threshold, threshold + 1});
    }
    return {sizes.begin(), sizes.end()};
}

void Rank::check_traffic(Where where)
{
    constexpr ucp_tag_t TAG = 0x7aff1c;
    for (const size_t size : {size_t{8}, LARGE}) {
        const Buffer sent(size, TAG);
        Op send(0, where);
        send.send(peer(), sent, TAG);
        recv_checked(*this, size, TAG, where);
        send.succeeds(where);
    }
}

void Rank::signal() const
{
    write_link("!", 1);
}

void Rank::await_signal(Where where) const
{
    char mark = 0;
    read_link(&mark, 1, false, where);
    check(mark == '!', "the other rank sent a signal", where);
}

bool Rank::take_signal() const
{
    char mark = 0;
    return recv(link_, &mark, 1, MSG_DONTWAIT) == 1;
}

void Rank::await_other_exit(Where where) const
{
    char unused = 0;
    for (Patience patience(where); recv(link_, &unused, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;) {
        patience.pause(false);
    }
}

std::string Rank::take_log()
{
    std::string fresh = read_all(STDERR_FILENO).substr(log_taken_);
    log_taken_ += fresh.size();
    return fresh;
}

void Rank::finish()
{
    note("shutting down");
    if (worker != nullptr && !parted_) {
        barrier();
        for (Endpoint &endpoint : endpoints) {
            if (endpoint.handle != nullptr) {
                CHECK_OK(endpoint.failure);
                endpoint.check_lane(lane);
            }
        }
        barrier();
        for (Endpoint &endpoint : endpoints) {
            if (endpoint.handle != nullptr) {
                Op().close(endpoint).succeeds();
            }
        }
        barrier();
    }
    destroy();
}

std::string read_all(int fd)
{
    std::string text;
    char chunk[4096];
    for (;;) {
        const ssize_t got = pread(fd, chunk, sizeof(chunk), static_cast<off_t>(text.size()));
        if (got <= 0) {
            return text;
        }
        text.append(chunk, got);
    }
}

size_t count_warnings(const std::string &log)
{
    size_t count = 0;
    for (size_t at = 0; (at = log.find("] warning: ", at)) != std::string::npos; ++at) {
        ++count;
    }
    return count;
}
