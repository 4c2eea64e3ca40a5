#include "traffic.h"

#include <algorithm>
#include <poll.h>
#include <utility>

namespace
{

constexpr uint64_t DEPTH = 3;
constexpr ucp_tag_t TAG = 0x7aff1c2;
constexpr unsigned AM_ID = 29;

// A rank starts round N only after the other has started N - DEPTH, and so has checked the put of
// round N - 2 * DEPTH.
constexpr uint64_t SLOTS = 2 * DEPTH;

// The region holds two counters, a flag for each slot, the slots' blocks, and one block for gets.
constexpr size_t COUNT_OFFSET = 0;
constexpr size_t SUM_OFFSET = 8;
constexpr size_t FLAGS_OFFSET = 16;
constexpr size_t BLOCKS_OFFSET = FLAGS_OFFSET + SLOTS * sizeof(uint64_t);
constexpr uint64_t SOURCE_BLOCK = SLOTS;

enum Kind : unsigned {
    FIRST_TAG,
    SECOND_TAG,
    ACTIVE_MESSAGE,
    STREAM,
    PUT,
    GET,
    KINDS
};

size_t flag_offset(uint64_t round)
{
    return FLAGS_OFFSET + round % SLOTS * sizeof(uint64_t);
}

} // namespace

struct Traffic::Transfer {
    enum Role {
        SENDS,    // The buffer is overwritten as soon as it is ours again.
        RECEIVES, // The operation reports a length.
        GETS
    };

    Transfer(Role its_role, size_t size, uint64_t its_seed)
        : role(its_role), seed(its_seed), buffer(size, role == SENDS ? seed : BLANK)
    {
    }

    Role role;
    uint64_t seed;
    Buffer buffer;
    Op op;
    bool is_tag_receive = false;
    bool is_settled = false;
};

struct Traffic::Round {
    Transfer &add(Transfer::Role role, size_t size, uint64_t seed)
    {
        return transfers.emplace_back(role, size, seed);
    }
    Op &add_bare()
    {
        return add(Transfer::SENDS, 0, BLANK).op;
    }
    bool are_transfers_over() const
    {
        return std::all_of(transfers.begin(), transfers.end(),
                           [](const Transfer &transfer) { return transfer.is_settled; });
    }

    uint64_t number = 0;
    uint64_t ordinal = 0; // number + 1: the flag, and what is added to the sum.
    uint64_t one = 1;
    uint64_t fetched = UINT64_MAX;
    bool has_letter = false;
    bool has_put = false;
    std::deque<Transfer> transfers;
};

Traffic::Traffic(Rank &rank, Endpoint &endpoint, Load load)
    : rank_(rank), endpoint_(endpoint), load_(load),
      region_(rank, Backing::REGISTERED, block_offset(SOURCE_BLOCK + 1)),
      mailbox_(rank, AM_ID + load.id)
{
    for (size_t offset = 0; offset < BLOCKS_OFFSET; offset += sizeof(uint64_t)) {
        region_.store<uint64_t>(offset, 0);
    }
    fill_pattern(region_.bytes + block_offset(SOURCE_BLOCK), load_.largest, seed_of(0, GET, true));
    remote_.emplace(endpoint, rank.exchange(region_.describe()));
    last_completion_ = Clock::now();
}

Traffic::~Traffic()
{
    check(under_way_.empty(), "the case finishes its traffic");
}

size_t Traffic::block_offset(uint64_t block) const
{
    return BLOCKS_OFFSET + block * ((load_.largest + 7) / 8 * 8);
}

size_t Traffic::size_of(uint64_t round, unsigned kind) const
{
    const size_t sizes[] = {1, 8000, 200, load_.largest, 8, 9001, 1500, 40003};
    return std::min(sizes[(round + size_t{3} * kind) % std::size(sizes)], load_.largest);
}

uint64_t Traffic::seed_of(uint64_t round, unsigned kind, bool is_mine) const
{
    return (round * KINDS + kind) * 2 + (rank_.is(0) == is_mine ? 0 : 1);
}

void Traffic::start_rma(Round &round)
{
    const uint64_t number = round.number;
    Transfer &put = round.add(Transfer::SENDS, size_of(number, PUT), seed_of(number, PUT, true));
    put.op.put(*remote_, block_offset(number % SLOTS), put.buffer);
    CHECK_OK(ucp_worker_fence(rank_.worker));
    round.add_bare().put(*remote_, flag_offset(number), Data::of(round.ordinal));

    Transfer &get = round.add(Transfer::GETS, size_of(number, GET), seed_of(0, GET, false));
    get.op.get(*remote_, block_offset(SOURCE_BLOCK), get.buffer);
    round.add_bare().atomic(*remote_, COUNT_OFFSET, UCP_ATOMIC_OP_ADD, Data::of(round.one),
                            &round.fetched);
    round.add_bare().atomic(*remote_, SUM_OFFSET, UCP_ATOMIC_OP_ADD, Data::of(round.ordinal));
}

// All tagged messages have one tag, so only their order pairs them with their receives.
void Traffic::start_messages(Round &round)
{
    const uint64_t number = round.number;
    for (const Kind kind : {FIRST_TAG, SECOND_TAG, STREAM}) {
        const size_t size = size_of(number, kind);
        Transfer &in = round.add(Transfer::RECEIVES, size, seed_of(number, kind, false));
        Transfer &out = round.add(Transfer::SENDS, size, seed_of(number, kind, true));
        if (kind == STREAM) {
            in.op.stream_recv(endpoint_, in.buffer);
            out.op.stream_send(endpoint_, out.buffer);
            continue;
        }
        in.is_tag_receive = true;
        in.op.recv(rank_, in.buffer, TAG + load_.id);
        if (kind == SECOND_TAG && number % 3 == 0) {
            out.op.send_sync(endpoint_, out.buffer, TAG + load_.id);
        } else {
            out.op.send(endpoint_, out.buffer, TAG + load_.id);
        }
    }
    Transfer &letter = round.add(Transfer::SENDS, size_of(number, ACTIVE_MESSAGE),
                                 seed_of(number, ACTIVE_MESSAGE, true));
    letter.op.am_send(endpoint_, AM_ID + load_.id, std::to_string(number), letter.buffer);
}

void Traffic::start_round()
{
    Round &round = *under_way_.emplace_back(std::make_unique<Round>());
    round.number = started_++;
    round.ordinal = started_;
    start_rma(round);
    start_messages(round);
    round.add_bare().flush(endpoint_);
    next_start_ = Clock::now() + load_.interval;
}

void Traffic::take_letter(Round &round)
{
    if (round.number != letters_taken_ || mailbox_.calls == letters_taken_) {
        return;
    }
    const Letter letter = mailbox_.next();
    const uint64_t seed = seed_of(round.number, ACTIVE_MESSAGE, false);
    ++letters_taken_;
    round.has_letter = true;
    CHECK_EQ(std::stoull(letter.header), round.number);
    CHECK_EQ(letter.length, size_of(round.number, ACTIVE_MESSAGE));
    if (letter.is_rendezvous) {
        Transfer &in = round.add(Transfer::RECEIVES, letter.length, seed);
        in.op.am_recv(rank_, letter.data, in.buffer);
    } else {
        check_pattern(letter.data, letter.length, seed);
        ucp_am_data_release(rank_.worker, letter.data);
        bytes += letter.length;
    }
}

// The flag is cleared once seen, so a put that is applied twice shows too.
void Traffic::take_put(Round &round)
{
    const auto flag = region_.load<uint64_t>(flag_offset(round.number));
    if (round.has_put || flag == 0) {
        return;
    }
    const size_t size = size_of(round.number, PUT);
    CHECK_EQ(flag, round.ordinal);
    check_pattern(region_.bytes + block_offset(round.number % SLOTS), size,
                  seed_of(round.number, PUT, false));
    region_.store<uint64_t>(flag_offset(round.number), 0);
    round.has_put = true;
    bytes += size;
}

// Returns whether the operation has just ended.
bool Traffic::settle(Transfer &transfer)
{
    if (transfer.is_settled || !transfer.op.done()) {
        return false;
    }
    transfer.is_settled = true;
    const ucs_status_t status = transfer.op.wait();
    if (status != UCS_OK && !may_fail_) {
        char cause[2000];
        laneway_ep_error(endpoint_.handle, cause, sizeof(cause));
        fail(std::string("an operation gave '") + ucs_status_string(status) + "': " + cause);
    }
    if (status != UCS_OK || transfer.role == Transfer::SENDS) {
        transfer.buffer.check_guards();
        transfer.buffer.fill(BLANK);
        return true;
    }
    if (transfer.role == Transfer::RECEIVES) {
        CHECK_EQ(transfer.op.info.length, transfer.buffer.size());
    }
    transfer.buffer.check(transfer.seed);
    bytes += transfer.buffer.size();
    return true;
}

bool Traffic::step()
{
    const bool has_progressed = rank_.progress();
    bool has_completed = false;
    for (const auto &round : under_way_) {
        take_put(*round);
        take_letter(*round);
        for (Transfer &transfer : round->transfers) {
            has_completed |= settle(transfer);
        }
    }
    const Clock::time_point now = Clock::now();
    if (has_completed) {
        longest_gap_ = std::max(longest_gap_, now - last_completion_);
        last_completion_ = now;
    }

    if (!under_way_.empty()) {
        const Round &oldest = *under_way_.front();
        if (oldest.has_put && oldest.has_letter && oldest.are_transfers_over()) {
            check(oldest.fetched == oldest.number || (may_fail_ && oldest.fetched == UINT64_MAX),
                  "each atomic is applied once");
            under_way_.pop_front();
            ++rounds;
            return true;
        }
    }
    if (under_way_.size() < DEPTH && started_ < limit_ && now >= next_start_) {
        start_round();
        return true;
    }
    return has_progressed || has_completed;
}

// Briefly, because the caller's condition need not wake the worker.
void Traffic::rest() const
{
    pollfd descriptor{-1, POLLIN, 0};
    CHECK_OK(ucp_worker_get_efd(rank_.worker, &descriptor.fd));
    if (ucp_worker_arm(rank_.worker) == UCS_OK) {
        poll(&descriptor, 1, static_cast<int>(2 * rank_.lane.slowdown));
    }
}

void Traffic::run_until(const std::function<bool()> &holds, Where where)
{
    for (Patience patience(where); !holds();) {
        const bool is_busy = step();
        if (!is_busy && load_.sleeps) {
            rest();
        }
        patience.pause(is_busy || load_.sleeps);
    }
}

void Traffic::run_for(Clock::duration duration, Where where)
{
    const Clock::time_point end = Clock::now() + duration;
    run_until([end] { return Clock::now() >= end; }, where);
}

void Traffic::run_rounds(uint64_t count, Where where)
{
    const uint64_t goal = started_ + count;
    run_until([&] { return rounds >= goal; }, where);
}

void Traffic::await_lane(const std::string &lane, const std::string &remote, Where where)
{
    Clock::time_point next_look{};
    run_until(
        [&] {
            if (Clock::now() < next_look) {
                return false;
            }
            next_look = Clock::now() + 5ms * rank_.lane.slowdown;
            note("waiting for " + lane + " " + remote + ", with:\n" + describe_lanes(endpoint_));
            return is_active(endpoint_, lane, remote);
        },
        where);
    note("traffic on " + lane + " " + remote);
    run_rounds(1, where);
}

void Traffic::barrier(Where where)
{
    rank_.signal();
    run_until([this] { return rank_.take_signal(); }, where);
}

void Traffic::finish(Where where)
{
    barrier(where);
    limit_ = std::max(started_, rank_.exchange(started_, where));
    run_until([this] { return rounds == limit_; }, where);
    barrier(where);

    check_equal(region_.load<uint64_t>(COUNT_OFFSET), rounds, "the atomics' count", where);
    check_equal(region_.load<uint64_t>(SUM_OFFSET), rounds * (rounds + 1) / 2, "their sum", where);
    for (uint64_t slot = 0; slot < SLOTS; ++slot) {
        check_equal(region_.load<uint64_t>(flag_offset(slot)), 0, "a flag that was seen", where);
    }
    check_equal(mailbox_.calls, rounds, "the number of active messages", where);
    check(!rank_.has_message(TAG + load_.id), "no tagged message is left over", where);
    remote_.reset();
}

void Traffic::await_failure(Where where)
{
    char cause[1];
    allow_failure();
    run_until([&] { return laneway_ep_error(endpoint_.handle, cause, sizeof(cause)) != UCS_OK; },
              where);
    limit_ = started_;

    // A tag receive that no message has matched belongs to no endpoint.
    for (const auto &round : under_way_) {
        for (Transfer &transfer : round->transfers) {
            if (transfer.is_tag_receive && !transfer.op.done()) {
                transfer.op.cancel();
            }
        }
    }
    run_until(
        [this] {
            return std::all_of(under_way_.begin(), under_way_.end(),
                               [](const auto &round) { return round->are_transfers_over(); });
        },
        where);
    under_way_.clear();
    for (; letters_taken_ < mailbox_.calls; ++letters_taken_) {
        ucp_am_data_release(rank_.worker, mailbox_.next().data);
    }
    for (const Buffer unread(load_.largest); rank_.has_message(TAG + load_.id);) {
        Op().recv(rank_, unread, TAG + load_.id).wait(where);
    }
    remote_.reset();
}

Clock::duration Traffic::take_longest_gap()
{
    return std::exchange(longest_gap_, {});
}
