// Random cuts and restarts of peers, under checked traffic. contrib/soak.sh runs this for longer.
//
// Rank 0 is a hub with one worker and several peers. Rank 1 makes no UCP call: it changes the
// links, and forks and ends the peers, which borrow its side channel one at a time. Peer 0 lives
// through both halves of the run. After each half it is alone with the hub, on whole links, and
// neither may hold more the second time than the first.
#include "report.h"
#include "scene.h"

#include "harness/process.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <random>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

constexpr unsigned PEERS = 3;
constexpr unsigned LINKS = 3;
constexpr unsigned HALVES = 2;

enum Order : uint64_t {
    JOIN,
    FINISH,
    MOURN
};

std::chrono::milliseconds run_time()
{
    return std::chrono::seconds(number_from_environment("LANEWAY_TEST_SOAK_SECONDS", 4));
}

// Pools keep the size of the worst moment so far, which a short first half may not have seen.
size_t heap_slack()
{
    return run_time() < 60s ? 256 * KIB : 64 * KIB;
}

Load load_of(unsigned id)
{
    Load load;
    load.id = id;
    load.interval = 1ms * number_from_environment("LANEWAY_TEST_SOAK_INTERVAL", 10);
    return load;
}

void tell_hub(Rank &rank, Order order, unsigned id)
{
    rank.signal();
    rank.exchange(order);
    rank.exchange(id);
}

// What a process holds at the end of each half.
class Holdings
{
  public:
    void check(const Rank &rank, const char *who)
    {
        const Clock::time_point settled = Clock::now() + 300ms;
        size_t heap = 0;
        size_t descriptors = 0;
        doze_until(rank, [&] {
            heap = heap_bytes();
            descriptors = open_descriptors().size();
            note(std::string(who) + " holds " + std::to_string(heap) + " bytes and " +
                 std::to_string(descriptors) + " descriptors, and may hold " +
                 std::to_string(heap_limit_) + " and " + std::to_string(descriptor_limit_));
            return Clock::now() > settled && heap <= heap_limit_ &&
                   descriptors <= descriptor_limit_;
        });
        note("");
        report("%s holds %zu KiB of heap and %zu descriptors\n", who, heap / KIB, descriptors);
        heap_limit_ = heap + heap_slack();
        descriptor_limit_ = descriptors;
    }

  private:
    size_t heap_limit_ = SIZE_MAX;
    size_t descriptor_limit_ = SIZE_MAX;
};

class Hub
{
  public:
    explicit Hub(Rank &rank) : rank_(rank)
    {
        rank.open();
        laneway_worker_on_event(
            rank.worker,
            [](const laneway_event_t *event, void *hub) {
                static_cast<Hub *>(hub)->failovers_ += event->type == LANEWAY_EVENT_FAILOVER;
                static_cast<Hub *>(hub)->failbacks_ += event->type == LANEWAY_EVENT_FAILBACK;
            },
            this);
    }

    void run()
    {
        for (Patience patience; halves_ < HALVES; patience.pause(true)) {
            if (rank_.take_signal()) {
                const auto order = static_cast<Order>(rank_.exchange(0));
                obey(order, rank_.exchange(0));
            } else if (!step()) { // Not after the last order, when peer 0 is free to leave.
                sleep_for(1ms);
            }
        }
        report("hub: %lu rounds, %lu MiB checked, %u failovers, %u failbacks\n", rounds_,
               bytes_ / MIB, failovers_, failbacks_);
        CHECK(failovers_ > 0 && rounds_ > 0);
        laneway_worker_on_event(rank_.worker, nullptr, nullptr);
        rank_.barrier();
    }

  private:
    struct Guest {
        Endpoint endpoint;
        std::optional<Traffic> traffic;
        bool is_killed = false;
    };

    void obey(Order order, unsigned id)
    {
        Guest &guest = guests_[id];
        if (order == JOIN) {
            CHECK(!guest.traffic);
            const std::string address = rank_.exchange(rank_.address());
            if (guest.endpoint.handle == nullptr) {
                CHECK_OK(rank_.try_connect(address.data(), &guest.endpoint));
            }
            guest.traffic.emplace(rank_, guest.endpoint, load_of(id));
        } else if (order == MOURN) {
            guest.is_killed = true;
            guest.traffic->allow_failure();
            rank_.barrier();
        } else if (id != 0) {
            guest.traffic->finish();
            dismiss(id);
        } else {
            guest.traffic->finish();
            count(guest);
            end_half();
        }
    }

    void end_half()
    {
        doze_until(rank_, [this] {
            step();
            return guests_.size() == 1;
        });
        holdings_.check(rank_, "the hub");
        rank_.barrier();
        ++halves_;
    }

    void count(Guest &guest)
    {
        rounds_ += guest.traffic->rounds;
        bytes_ += guest.traffic->bytes;
        guest.traffic.reset();
    }

    void dismiss(unsigned id)
    {
        count(guests_[id]);
        Op().close(guests_[id].endpoint).wait();
        guests_.erase(id);
    }

    bool step()
    {
        bool is_busy = rank_.progress();
        for (auto &[id, guest] : guests_) {
            if (guest.endpoint.failures != 0) {
                check(guest.is_killed, ("a live peer, not: " + error_of(guest.endpoint)).c_str());
                guest.traffic->await_failure();
                dismiss(id);
                return true;
            }
            is_busy |= guest.traffic && guest.traffic->step();
        }
        return is_busy;
    }

    Rank &rank_;
    std::map<unsigned, Guest> guests_;
    Holdings holdings_;
    unsigned halves_ = 0;
    unsigned failovers_ = 0;
    unsigned failbacks_ = 0;
    uint64_t rounds_ = 0;
    uint64_t bytes_ = 0;
};

// A peer's process. It uses the side channel only between SIGUSR1, or its start, and the SIGUSR2
// that it answers with.
[[noreturn]] void be_peer(Rank &rank, const Links &links, unsigned id)
{
    static volatile sig_atomic_t has_turn;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGUSR1, [](int) { has_turn = 1; });
    const auto end_turn = [] {
        has_turn = 0;
        CHECK(kill(getppid(), SIGUSR2) == 0);
    };

    Holdings holdings;
    rank.open();
    for (unsigned half = 0; half < (id == 0 ? HALVES : 1); ++half) {
        tell_hub(rank, JOIN, id);
        const std::string address = rank.exchange(rank.address());
        Endpoint &hub = half == 0 ? rank.connect(address, Errors::UNHANDLED) : rank.peer();
        {
            Traffic traffic(rank, hub, load_of(id));
            end_turn();
            traffic.run_until([] { return has_turn != 0; });
            if (id == 0) {
                traffic.await_lane("tcp", links.subnet(0));
            }
            tell_hub(rank, FINISH, id);
            traffic.finish();
        }
        if (id == 0) {
            holdings.check(rank, "peer 0");
            rank.barrier();
        }
    }
    end_turn();
    rank.destroy();
    exit(0);
}

class Chaos
{
  public:
    Chaos(Rank &rank, Links &links)
        : rank_(rank), links_(links),
          seed_(number_from_environment("LANEWAY_TEST_SEED", std::random_device()())),
          random_(seed_)
    {
        sigemptyset(&turn_over_);
        sigaddset(&turn_over_, SIGUSR2);
        CHECK(sigprocmask(SIG_BLOCK, &turn_over_, nullptr) == 0);
        note("LANEWAY_TEST_SEED=" + std::to_string(seed_));
    }

    void run()
    {
        report("LANEWAY_TEST_SEED=%lu\n", seed_);
        start(0);
        for (unsigned half = 0; half < HALVES; ++half) {
            run_half();
            report("after half %u: %u cuts, %u peers killed, %u peers left in order\n", half + 1,
                   cuts_, kills_, departures_);
            give_turn(0);
        }
        reap(0);
        rank_.barrier();
    }

  private:
    struct Peer {
        pid_t pid;
        unsigned id;
    };

    void run_half()
    {
        const Clock::time_point end = Clock::now() + run_time() / HALVES;
        for (unsigned peer = 1; peer < PEERS; ++peer) {
            start(peer);
        }
        // However short the run, it has an outage that all notice, and a restart.
        sleep_for(200ms);
        cut(0, Cut::RESET);
        restart(1);
        while (Clock::now() < end) {
            sleep_for(1ms * (random_() % 900));
            for (const Peer &peer : peers_) {
                check(waitpid(peer.pid, nullptr, WNOHANG) == 0, "every peer is running");
            }
            if (random_() % 5 == 0) {
                restart(1 + random_() % (PEERS - 1));
            } else {
                change_link();
            }
        }
        for (unsigned link = 0; link < LINKS; ++link) {
            restore(link);
        }
        for (unsigned peer = 1; peer < PEERS; ++peer) {
            dismiss(peer);
        }
    }

    // In the library's own form, which the harness shows among its lines if the case fails.
    static void log(const std::string &deed, unsigned subject)
    {
        fprintf(stderr, "laneway[soak] at %lu ms: %s %u\n",
                milliseconds(Clock::now().time_since_epoch()), deed.c_str(), subject);
    }

    void restore(unsigned link)
    {
        log("restoring link", link);
        links_.restore(link);
        cut_[link].reset();
    }

    void cut(unsigned link, Cut kind)
    {
        log("cut of kind " + std::to_string(static_cast<int>(kind)) + " to link", link);
        links_.cut(link, kind);
        cut_[link] = kind;
        ++cuts_;
    }

    // One link always works.
    void change_link()
    {
        const unsigned link = random_() % LINKS;
        if (cut_[link]) {
            restore(link);
        } else if (std::count(cut_.begin(), cut_.end(), std::nullopt) > 1) {
            cut(link, static_cast<Cut>(random_() % (static_cast<unsigned>(Cut::DELETED) + 1)));
        }
    }

    void restart(unsigned peer)
    {
        log("restarting peer", peer);
        if (random_() % 2 == 0) {
            dismiss(peer);
        } else {
            tell_hub(rank_, MOURN, peers_[peer].id);
            rank_.barrier();
            CHECK(kill(peers_[peer].pid, SIGKILL) == 0);
            CHECK(waitpid(peers_[peer].pid, nullptr, 0) == peers_[peer].pid);
            ++kills_;
        }
        start(peer);
    }

    void start(unsigned peer)
    {
        // A worker uses only the addresses that are up when it is made.
        for (unsigned link = 0; link < LINKS; ++link) {
            if (cut_[link] == Cut::DOWN || cut_[link] == Cut::NO_ADDRESS ||
                cut_[link] == Cut::DELETED) {
                restore(link);
            }
        }

        // An id comes round again long after the hub has given its last owner up.
        constexpr unsigned IDS = 100;
        const auto has_last_id = [this](const Peer &other) { return other.id == last_id_; };
        while (peer != 0 && std::any_of(peers_.begin(), peers_.end(), has_last_id)) {
            last_id_ = (last_id_ + 1) % IDS;
        }
        peers_[peer] = {fork(), last_id_};
        CHECK(peers_[peer].pid >= 0);
        if (peers_[peer].pid == 0) {
            be_peer(rank_, links_, last_id_);
        }
        await_turn_over();
    }

    void dismiss(unsigned peer)
    {
        give_turn(peer);
        reap(peer);
        ++departures_;
    }

    void give_turn(unsigned peer)
    {
        CHECK(kill(peers_[peer].pid, SIGUSR1) == 0);
        await_turn_over();
    }

    void await_turn_over() const
    {
        const timespec limit = {90, 0};
        check(sigtimedwait(&turn_over_, nullptr, &limit) == SIGUSR2, "the peer ends its turn");
    }

    void reap(unsigned peer) const
    {
        int status = 0;
        CHECK(waitpid(peers_[peer].pid, &status, 0) == peers_[peer].pid);
        CHECK_EQ(status, 0);
    }

    Rank &rank_;
    Links &links_;
    uint64_t seed_;
    std::mt19937 random_;
    sigset_t turn_over_{};
    std::array<Peer, PEERS> peers_{};
    std::array<std::optional<Cut>, LINKS> cut_{};
    unsigned last_id_ = 0;
    unsigned cuts_ = 0;
    unsigned kills_ = 0;
    unsigned departures_ = 0;
};

} // namespace

CASE(soak, over_tcp().set("PEER_TIMEOUT", "15s").within(run_time() + 180s))
{
    Links links(rank, LINKS, Ranking::FIRST_IS_BEST);
    rank.part();
    if (rank.is(0)) {
        Hub(rank).run();
    } else {
        Chaos(rank, links).run();
    }
}
