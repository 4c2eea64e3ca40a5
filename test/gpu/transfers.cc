#include "transfers.h"

#include "harness/mailbox.h"

namespace
{

constexpr ucp_tag_t TAG = 0x6b0;
constexpr unsigned AM_ID = 17;

void by_tag(Rank &rank, const Buffers &ends, bool is_expected, Where where)
{
    Op send;
    Op receive;
    if (rank.is(1) && is_expected) {
        receive.recv(rank, *ends.target, TAG);
    }
    rank.barrier(where);
    if (rank.is(0)) {
        send.send(rank.peer(), *ends.source, TAG);
    }
    if (rank.is(1) && !is_expected) {
        rank.await_message(TAG, where);
        receive.recv(rank, *ends.target, TAG);
    }
    if (rank.is(0)) {
        send.succeeds(where);
        ends.source->fill(BLANK);
    }
    if (rank.is(1)) {
        receive.receives(TAG, ends.size, where);
    }
}

void by_active_message(Rank &rank, const Buffers &ends, bool is_rendezvous, Where where)
{
    Mailbox mailbox(rank, AM_ID);
    Op send;
    rank.barrier(where);
    if (rank.is(0)) {
        send.am_send(rank.peer(), AM_ID, "header", *ends.source,
                     is_rendezvous ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER);
    }
    if (rank.is(1)) {
        const Letter letter = mailbox.next(where);
        check_equal(letter.length, ends.size, "the message's length", where);
        Op().am_recv(rank, letter.data, *ends.target).succeeds(where);
    }
    if (rank.is(0)) {
        send.succeeds(where);
    }
}

void by_stream(Rank &rank, const Buffers &ends, Where where)
{
    Op send;
    if (rank.is(0)) {
        send.stream_send(rank.peer(), *ends.source);
    }
    if (rank.is(1)) {
        Op().stream_recv(rank.peer(), *ends.target).succeeds(where);
    }
    if (rank.is(0)) {
        send.succeeds(where);
    }
}

void by_rma(Rank &rank, const Buffers &ends, bool is_put, Where where)
{
    const int owner = is_put ? 1 : 0;
    std::optional<Region> region;
    if (rank.is(owner)) {
        region.emplace(rank, (is_put ? ends.target : ends.source)->bytes(), ends.size, 0);
    }
    const std::string description = rank.exchange(region ? region->describe() : "", where);
    if (rank.is(1 - owner) && is_put) {
        const Remote remote(rank.peer(), description);
        Op().put(remote, 0, *ends.source).succeeds(where);
        ends.source->fill(BLANK);
        Op().flush(rank.peer()).succeeds(where);
    } else if (rank.is(1 - owner)) {
        Op().get(Remote(rank.peer(), description), 0, *ends.target).succeeds(where);
    }
    rank.barrier(where);
}

// For each path, the larger of the two ranks' counts.
std::map<std::string, uint64_t> bytes_moved_by(Rank &rank, Way way, const Buffers &ends,
                                               Where where)
{
    auto before = gpu_paths(rank.peer());
    transfer(rank, way, ends, where);
    std::map<std::string, uint64_t> moved;
    for (const auto &[name, now] : gpu_paths(rank.peer())) {
        const uint64_t mine = now.bytes - before[name].bytes;
        moved[name] = std::max(mine, rank.exchange(mine, where));
    }
    return moved;
}

} // namespace

const char *name_of(Way way)
{
    const char *const names[] = {
        "tag", "unexpected tag", "active message", "eager active message", "stream", "put", "get"};
    return names[static_cast<int>(way)];
}

Buffers::Buffers(const Rank &rank, size_t length, const Memory &from, const Memory &to)
    : size(length)
{
    if (rank.is(0)) {
        source.emplace(size, BLANK, from);
    }
    if (rank.is(1)) {
        target.emplace(size, BLANK, to);
    }
}

void transfer(Rank &rank, Way way, const Buffers &ends, Where where)
{
    static uint64_t seed;
    ++seed;
    if (rank.is(0)) {
        ends.source->fill(seed);
    }
    if (way == Way::TAG || way == Way::TAG_UNEXPECTED) {
        by_tag(rank, ends, way == Way::TAG, where);
    } else if (way == Way::ACTIVE_MESSAGE || way == Way::EAGER_MESSAGE) {
        by_active_message(rank, ends, way == Way::ACTIVE_MESSAGE, where);
    } else if (way == Way::STREAM) {
        by_stream(rank, ends, where);
    } else {
        by_rma(rank, ends, way == Way::PUT, where);
    }
    if (rank.is(1)) {
        ends.target->check(seed, where);
    }
    rank.barrier(where);
}

void transfer_by(Rank &rank, Way way, const Buffers &ends, const std::string &path, Where where)
{
    auto moved = bytes_moved_by(rank, way, ends, where);
    // Only a progress call closes the mapping of a freed buffer, which may be in the way till then.
    if (path == "ipc" && moved[path] == 0) {
        const std::string reason = gpu_paths(rank.peer())[path].reason;
        check_contains(reason + rank.exchange(reason, where), "ALREADY_MAPPED", where);
        rank.progress_for(10ms);
        moved = bytes_moved_by(rank, way, ends, where);
    }
    check(path.empty() || moved.count(path) == 1, "the path is listed", where);
    for (const auto &[name, bytes] : moved) {
        check_equal(bytes, name == path ? ends.size : 0, ("the bytes of " + name).c_str(), where);
    }
}

std::map<std::string, GpuPath> gpu_paths(const Endpoint &endpoint)
{
    using Paths = std::map<std::string, GpuPath>;
    Paths found;
    laneway_ep_gpu_paths(
        endpoint.handle,
        [](const laneway_gpu_path_t *path, void *paths) {
            (*static_cast<Paths *>(paths))[path->name] = {path->bytes, path->reason};
        },
        &found);
    return found;
}
