#include "striping.h"

#include "mailbox.h"

#include <cstring>

namespace
{

constexpr unsigned AM_ID = 3;
constexpr uint64_t SCRIBBLE = 0x5c;

// Long enough for any piece that is still on its way to arrive.
constexpr auto AFTERMATH = 150ms;

// The ranks count alike.
uint64_t next_seed()
{
    static uint64_t seed = 1000;
    return ++seed;
}

// One payload, from its start. Rank 0's memory holds it, and rank 1's is written.
struct Passage {
    Passage(Rank &rank, Endpoint &endpoint, Carrier carrier, size_t size)
        : seed(next_seed()), memory(rank, Backing::REGISTERED, size), mailbox(rank, AM_ID)
    {
        const Data data{memory.bytes, size};

        if (rank.is(0)) {
            fill_pattern(memory.bytes, size, seed);
        }
        remote.emplace(endpoint, rank.exchange(memory.describe()));
        if (rank.is(0) ? carrier == Carrier::GET : carrier == Carrier::PUT) {
            return;
        }
        op.emplace();
        if (carrier == Carrier::PUT) {
            op->put(*remote, 0, data);
        } else if (carrier == Carrier::GET) {
            op->get(*remote, 0, data);
        } else if (carrier == Carrier::TAGGED) {
            rank.is(0) ? op->send(endpoint, data, seed) : op->recv(rank, data, seed);
        } else if (rank.is(0)) {
            op->am_send(endpoint, AM_ID, "", data, UCP_AM_SEND_FLAG_RNDV);
        } else {
            op->am_recv(rank, mailbox.next().data, data);
        }
    }

    uint64_t seed;
    Region memory;
    Mailbox mailbox;
    std::optional<Remote> remote;
    std::optional<Op> op; // The target of a put or get has none.
};

// The memory is its owner's again: it must keep what the owner writes.
void check_left_alone(const Rank &rank, char *bytes, size_t size)
{
    fill_pattern(bytes, size, SCRIBBLE);
    rank.progress_for(AFTERMATH * rank.lane.slowdown);
    check_pattern(bytes, size, SCRIBBLE);
}

// What the initiator has written to its buffer since must not have come along.
void check_blank_or_put(const Region &memory, uint64_t seed)
{
    const Buffer blank(memory.size);
    const Buffer put(memory.size, seed);

    for (size_t at = 0; at < memory.size; at += KIB) {
        CHECK(memory.bytes[at] == blank.bytes()[at] || memory.bytes[at] == put.bytes()[at]);
    }
}

void signal_first_bytes(Rank &rank, const Region &memory)
{
    if (rank.is(1)) {
        await_first_bytes(rank, memory.bytes, memory.size);
        rank.signal();
    } else {
        rank.progress_until([&] { return rank.take_signal(); });
    }
}

} // namespace

void await_first_bytes(const Node &node, const char *bytes, size_t size)
{
    // No single rail is sure to deliver the very first piece.
    constexpr size_t STRIDE = 4 * KIB;
    const Buffer blank(std::min(size, 256 * KIB));

    node.progress_until([&] {
        for (size_t at = 0; at + sizeof(uint64_t) <= blank.size(); at += STRIDE) {
            if (std::memcmp(bytes + at, blank.bytes() + at, sizeof(uint64_t)) != 0) {
                return true;
            }
        }
        return false;
    });
}

void carry(Rank &rank, Carrier carrier, size_t size, const std::function<void()> &meanwhile)
{
    note("carrier " + std::to_string(static_cast<int>(carrier)) + ", " + std::to_string(size));
    Passage passage(rank, rank.peer(), carrier, size);

    if (meanwhile && rank.is(1)) {
        await_first_bytes(rank, passage.memory.bytes, size);
        meanwhile();
    }
    if (passage.op) {
        passage.op->succeeds();
        if (carrier == Carrier::PUT) {
            Op().flush(rank.peer()).succeeds();
        }
    }
    rank.barrier();
    passage.memory.check(passage.seed);
}

void carry_until(Rank &rank, const std::function<bool()> &holds, Carrier carrier)
{
    for (bool is_done = false; !is_done;) {
        carry(rank, carrier, (rank.lane.slowdown > 1 ? MIB / 2 : MIB) + 3);
        const bool here = rank.is(1) && holds();
        is_done = rank.exchange(uint64_t{here}) != 0 || here;
    }
}

size_t rails_up(const Events &events)
{
    return events.count(LANEWAY_EVENT_RAIL_UP) - events.count(LANEWAY_EVENT_RAIL_DOWN);
}

uint64_t received_by(const Endpoint &endpoint, const std::string &device)
{
    uint64_t total = 0;
    for (const Path &path : endpoint.paths()) {
        total += path.device == device ? path.bytes_received : 0;
    }
    return total;
}

void force_close_under(Rank &rank, Carrier carrier, size_t size)
{
    Endpoint &endpoint = rank.connect(rank.peer_address);
    Passage passage(rank, endpoint, carrier, size);
    const bool closes = rank.is(carrier == Carrier::GET ? 1 : 0);

    signal_first_bytes(rank, passage.memory);
    // On a loaded machine the transfer may win the race, and must then be whole.
    if (closes) {
        Op().close(endpoint, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    } else {
        rank.progress_until([&] { return endpoint.failures != 0; });
    }
    if (passage.op && passage.op->wait() != UCS_OK) {
        passage.op->fails(closes ? UCS_ERR_CANCELED : UCS_ERR_CONNECTION_RESET);
    } else if (passage.op) {
        passage.memory.check(passage.seed);
    }
    if (!passage.op && carrier == Carrier::PUT) {
        check_blank_or_put(passage.memory, passage.seed);
    }
    check_left_alone(rank, passage.memory.bytes, size);
    if (!closes) {
        Op().close(endpoint, UCP_EP_CLOSE_FLAG_FORCE).succeeds();
    }
    rank.barrier();
}

void unmap_under(Rank &rank, Carrier carrier, size_t size)
{
    Passage passage(rank, rank.peer(), carrier, size);
    char *bytes = passage.memory.bytes;

    signal_first_bytes(rank, passage.memory);
    if (!passage.op) {
        passage.memory.unmap();
    }
    if (rank.is(1) && carrier == Carrier::PUT) {
        std::string whole(size, '\0');
        fill_pattern(whole.data(), size, passage.seed);
        const bool is_whole = std::memcmp(bytes, whole.data(), size) == 0;
        check_left_alone(rank, bytes, size);
        rank.exchange(uint64_t{is_whole});
    } else if (carrier == Carrier::PUT) {
        passage.op->succeeds();
        const ucs_status_t flushed = Op().flush(rank.peer()).wait();
        if (rank.exchange(0) == 0) {
            CHECK_STATUS(flushed, UCS_ERR_INVALID_ADDR);
        }
    } else if (passage.op && passage.op->wait() == UCS_OK) {
        passage.memory.check(passage.seed);
    } else {
        if (passage.op) {
            passage.op->fails(UCS_ERR_INVALID_ADDR);
        }
        check_left_alone(rank, bytes, size);
    }
    rank.barrier();
}

void check_fences(Rank &rank, size_t size)
{
    const Region region(rank, Backing::REGISTERED, size);
    const Remote remote = rank.share(region);
    const uint64_t seed = next_seed();
    const size_t last = size - sizeof(uint64_t);
    const Buffer first(size, seed + SCRIBBLE);
    const Buffer second(size, seed);
    const Buffer seen(size);
    uint64_t marks[] = {1, 2, 3};
    uint64_t word = 0;

    // Both ranks do this at once, each to the other's region.
    std::deque<Op> ops;
    const auto next = [&]() -> Op & {
        CHECK_OK(ucp_worker_fence(rank.worker));
        return ops.emplace_back();
    };
    next().put(remote, 0, first);
    next().put(remote, 0, Data::of(marks[0]));
    next().put(remote, 0, second);
    next().get(remote, last, Data::of(word));
    next().put(remote, last, Data::of(marks[1]));
    next().get(remote, 0, seen);
    next().put(remote, last, Data::of(marks[2]));
    next().flush(rank.peer());
    all_succeed(ops);
    rank.barrier();

    check_pattern(&word, sizeof(word), seed, last);
    check_pattern(seen.bytes(), last, seed);
    CHECK(std::memcmp(seen.bytes() + last, &marks[1], sizeof(uint64_t)) == 0);
    check_pattern(region.bytes, last, seed);
    CHECK(std::memcmp(region.bytes + last, &marks[2], sizeof(uint64_t)) == 0);
}
