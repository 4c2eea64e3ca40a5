// A receiver that is flooded and does not receive.
#include "harness/case.h"
#include "harness/process.h"

namespace
{

// AddressSanitizer's own share: a shadow byte for every eight, and its run-time library.
#ifdef SANITIZED
constexpr size_t MEMORY_LIMIT = 128 * MIB / 8 * 9 + 16 * MIB;
#else
constexpr size_t MEMORY_LIMIT = 128 * MIB;
#endif

constexpr ucp_tag_t NEWCOMER_TAG = EXACT;

// Message n has tag n, and is the piece of one pattern that starts at n % SHIFTS.
constexpr size_t SHIFTS = 4099;
constexpr uint64_t SEED = 1;

struct Flood {
    size_t size;
    size_t count;
};

// Each would take several times the limit to store.
constexpr Flood TINY = {8, 2000000};
constexpr Flood MEDIUM = {6000, 80000};
constexpr Flood BIG = {200 * KIB, 2500};

// Starts every send, however many have to wait.
void start_sends(Rank &rank, Flood flood, const Buffer &source, size_t *pending)
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = pending;
    param.cb.send = [](void *request, ucs_status_t status, void *count) {
        CHECK_OK(status);
        --*static_cast<size_t *>(count);
        ucp_request_free(request);
    };
    for (size_t i = 0; i < flood.count; ++i) {
        void *result = ucp_tag_send_nbx(rank.peer().handle, source.bytes() + i % SHIFTS, flood.size,
                                        i, &param);
        CHECK(!UCS_PTR_IS_ERR(result));
        *pending += result != nullptr ? 1 : 0;
        if (i % 64 == 0) {
            rank.progress();
        }
    }
}

void send_flood(Rank &rank, Flood flood)
{
    const Buffer source(flood.size + SHIFTS, SEED);
    size_t pending = 0;
    rank.await_signal();
    start_sends(rank, flood, source, &pending);

    // The flood is at its height once nothing more completes.
    for (size_t before = 0; pending != before;) {
        before = pending;
        rank.progress_for(100ms);
    }

    Node newcomer;
    newcomer.open();
    Endpoint &endpoint = newcomer.connect(rank.peer_address);
    endpoint.check_lane(rank.lane);
    const Buffer greeting(100, NEWCOMER_TAG);
    Op send;
    send.send_sync(endpoint, greeting, NEWCOMER_TAG);
    rank.signal();
    send.succeeds();
    Op().close(endpoint).succeeds();

    rank.progress_until([&] { return pending == 0; });
}

void receive_in_order(Rank &rank, Flood flood)
{
    constexpr size_t WINDOW = 64;
    std::deque<Buffer> buffers;
    std::optional<Op> recvs[WINDOW];
    for (size_t i = 0; i < flood.count + WINDOW; ++i) {
        const size_t slot = i % WINDOW;
        if (i < WINDOW) {
            buffers.emplace_back(flood.size);
        } else {
            recvs[slot]->receives(i - WINDOW, flood.size);
            check_pattern(buffers[slot].bytes(), flood.size, SEED, (i - WINDOW) % SHIFTS);
        }
        if (i < flood.count) {
            recvs[slot].emplace().recv(rank, buffers[slot], 0, ANY);
        }
    }
}

void check_flood(Rank &rank, Flood flood, bool receiver_progresses)
{
    if (rank.is(0)) {
        send_flood(rank, flood);
        return;
    }
    rank.signal();
    if (receiver_progresses) {
        rank.progress_until([&] { return rank.take_signal(); });
    } else {
        rank.await_signal();
    }
    CHECK_BELOW(peak_resident_bytes(), MEMORY_LIMIT);
    recv_checked(rank, 100, NEWCOMER_TAG);
    receive_in_order(rank, flood);
    CHECK_BELOW(peak_resident_bytes(), MEMORY_LIMIT);
}

Options flooding()
{
    return Options().on(FAULTS).within(120s);
}

} // namespace

CASE(flood_of_tiny_messages_without_progress, flooding())
{
    check_flood(rank, TINY, false);
}

CASE(flood_of_tiny_messages_with_progress, flooding())
{
    check_flood(rank, TINY, true);
}

CASE(flood_of_medium_messages_without_progress, flooding())
{
    check_flood(rank, MEDIUM, false);
}

CASE(flood_of_medium_messages_with_progress, flooding())
{
    check_flood(rank, MEDIUM, true);
}

CASE(flood_of_big_messages_without_rendezvous, flooding().set("RNDV_THRESH", "inf"))
{
    check_flood(rank, BIG, true);
}

// Small sends complete as copies up to 8 MiB past the budget, and then wait.
CASE(flood_past_a_small_budget, Options().on(FAULTS).set("UNEXPECTED_BUDGET", "1M"))
{
    constexpr size_t SIZE = 8 * KIB;
    constexpr size_t COPIED = 8 * MIB / (SIZE + 512);
    constexpr size_t COUNT = 3 * COPIED;
    if (rank.is(1)) {
        rank.barrier();
        for (size_t i = 0; i < COUNT; ++i) {
            const Buffer received(SIZE);
            Op().recv(rank, received, 0, ANY).receives(i, SIZE);
            received.check(i);
        }
        return;
    }
    for (size_t i = 0; i < COPIED; ++i) {
        send_checked(rank.peer(), SIZE, i);
    }
    std::deque<Buffer> sent;
    std::deque<Op> sends;
    for (size_t i = COPIED; i < COUNT; ++i) {
        sends.emplace_back().send(rank.peer(), sent.emplace_back(SIZE, i), i);
    }
    rank.progress_for(50ms);
    CHECK(!sends.back().done());
    rank.barrier();
    all_succeed(sends);
}
