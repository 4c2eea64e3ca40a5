// A driver that fails. An operation then ends with an error or with the right bytes, and it ends.
#include "cases.h"

#include <climits>
#include <sys/mman.h>

namespace
{

// Each returns whether the payload is said to have arrived at rank 1.

bool try_tag(Rank &rank, const Buffers &ends)
{
    Op op;
    if (rank.is(0)) {
        rank.exchange(op.send(rank.peer(), *ends.source, TAG).wait() == UCS_OK);
        return false;
    }
    op.recv(rank, *ends.target, TAG);
    // A refused receive has matched nothing, and the sender still needs one.
    std::vector<char> on_host(ends.size);
    Op instead;
    const bool is_refused = !op.has_request() && op.wait() != UCS_OK;
    Op &pending = is_refused ? instead.recv(rank, {on_host.data(), ends.size}, TAG) : op;
    const bool was_sent = rank.exchange(0) != 0;
    rank.progress_until([&] { return pending.done() || !was_sent || rank.peer().failures > 0; });
    if (!pending.done()) {
        pending.cancel();
    }
    return pending.wait() == UCS_OK && !is_refused;
}

bool try_put(Rank &rank, const Buffers &ends, const Remote &remote)
{
    const bool is_done = rank.is(0) && Op().put(remote, 0, *ends.source).wait() == UCS_OK &&
                         Op().flush(rank.peer()).wait() == UCS_OK;
    return rank.exchange(is_done) != 0;
}

bool try_get(Rank &rank, const Buffers &ends, const Remote &remote)
{
    return rank.is(1) && Op().get(remote, 0, *ends.target).wait() == UCS_OK;
}

// One payload, and what its transfer needs. Making and checking it take driver calls of our own.
class Attempt
{
  public:
    Attempt(Rank &rank, Way way, size_t size)
        : rank_(rank), way_(way), ends_(rank, size, memory_in_use(), memory_in_use()),
          own_(rank.is(0) ? *ends_.source : *ends_.target)
    {
        own_.fill(rank.is(0) ? size : BLANK);
        if (way != Way::TAG) {
            region_.emplace(rank, own_.bytes(), size, 0);
            remote_.emplace(rank.peer(), rank.exchange(region_->describe()));
        }
    }

    void run()
    {
        if (way_ == Way::TAG) {
            has_arrived_ = try_tag(rank_, ends_);
        } else {
            has_arrived_ = (way_ == Way::PUT ? try_put : try_get)(rank_, ends_, *remote_);
        }
        rank_.barrier();
    }

    // Both ranks learn whether it arrived.
    bool check() const
    {
        own_.check_guards();
        if (rank_.is(1) && has_arrived_) {
            own_.check(own_.size());
        }
        const bool is_said_by_other = rank_.exchange(has_arrived_) != 0;
        return rank_.is(1) ? has_arrived_ : is_said_by_other;
    }

  private:
    Rank &rank_;
    Way way_;
    Buffers ends_;
    const Buffer &own_;
    std::optional<Region> region_;
    std::optional<Remote> remote_;
    bool has_arrived_ = false;
};

constexpr size_t SIZES[] = {600 * KIB + 1, 101};
constexpr Way WAYS[] = {Way::TAG, Way::PUT, Way::GET};

// Returns whether a call failed.
bool run_with_fault(Rank &rank, int side, unsigned turn, unsigned count)
{
    std::deque<Attempt> attempts;
    for (const size_t size : SIZES) {
        // The first meets a fault that strikes once, so the ways take turns at being it.
        for (size_t i = 0; i < std::size(WAYS); ++i) {
            attempts.emplace_back(rank, WAYS[(turn + i) % std::size(WAYS)], size);
        }
    }
    if (rank.is(side)) {
        DRIVER(cuda_double_fail_in_turn)(turn, count);
    }
    rank.barrier();
    for (Attempt &attempt : attempts) {
        attempt.run();
    }
    DRIVER(cuda_double_fail)(nullptr, 0, 0);

    const char *own = driver_counts().last_fault;
    std::string call = own != nullptr ? own : "";
    call += rank.exchange(call);
    note(call + " failed " + std::to_string(count) + " times at rank " + std::to_string(side));
    for (const Attempt &attempt : attempts) {
        CHECK(attempt.check() || !call.empty());
    }
    rank.barrier();
    rank.part();
    return !call.empty();
}

// Some calls are made once in a process, so each fault gets new ones.
void sweep(Rank &rank, const Memory &memory)
{
    auto *has_failed = static_cast<bool *>(
        mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    CHECK(has_failed != MAP_FAILED);
    for (const int side : {0, 1}) {
        for (const unsigned count : {1U, UINT_MAX}) {
            unsigned turn = 0;
            for (*has_failed = true; *has_failed; ++turn) {
                note("turn " + std::to_string(turn) + " of rank " + std::to_string(side));
                in_child(rank, [&] {
                    start_with(memory);
                    rank.meet();
                    *has_failed = run_with_fault(rank, side, turn, count);
                });
            }
            CHECK(turn > 5);
        }
    }
}

Options sweeping()
{
    return without_driver(DOUBLE).set("GPU_IPC_THRESH", "0").within(120s).logs();
}

void check_failing_copies(Rank &rank, Way way, size_t size, int side)
{
    Attempt attempt(rank, way, size);
    if (rank.is(side)) {
        DRIVER(cuda_double_fail)("copy", 0, UINT_MAX);
    }
    rank.barrier();
    attempt.run();
    DRIVER(cuda_double_fail)(nullptr, 0, 0);
    const uint64_t faults = driver_counts().faults_fired;
    const bool has_failed = faults + rank.exchange(faults) != 0;
    // Under IPC, the sender copies nothing.
    CHECK(has_failed || side == 0);
    CHECK_EQ(attempt.check(), !has_failed);

    const std::string log = rank.take_log();
    std::string words(1000, '\0');
    laneway_ep_error(rank.peer().handle, words.data(), words.size());
    words += log;
    check_contains(words + rank.exchange(words), has_failed ? "CUDA_ERROR_UNKNOWN" : "");
    rank.part();
}

} // namespace

CASE(failing_copy_gives_an_error, sweeping())
{
    for (const char *transports : {"all", "shm", "tcp"}) {
        set_setting("TLS", transports);
        for (const Way way : WAYS) {
            for (const size_t size : SIZES) {
                for (const int side : {0, 1}) {
                    note(std::to_string(size) + " bytes by " + name_of(way) + " over " +
                         transports + ", failing at rank " + std::to_string(side));
                    rank.take_log();
                    in_child(rank, [&] {
                        start_with(plain_memory);
                        rank.meet();
                        check_failing_copies(rank, way, size, side);
                    });
                }
            }
        }
    }
}

CASE(each_call_fails_under_ipc, sweeping())
{
    for (const Memory *memory : {&plain_memory, &pool_memory, &vmm_memory}) {
        sweep(rank, *memory);
    }
}

CASE(each_call_fails_under_shared_staging, sweeping().set("TLS", "shm"))
{
    sweep(rank, plain_memory);
}

CASE(each_call_fails_under_staging, sweeping().set("TLS", "tcp"))
{
    sweep(rank, plain_memory);
}
