// System calls that a container refuses.
#include "call_counts.h"
#include "harness/case.h"

#include <cerrno>
#include <cstddef>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace
{

// Makes the call fail with EPERM in every thread of this process.
void refuse(unsigned call)
{
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program = {std::size(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0) {
        skip("this kernel does not take seccomp filters");
    }
}

void refuse_cross_memory()
{
    refuse(SYS_process_vm_readv);
    refuse(SYS_process_vm_writev);
}

void check_messages_and_rma(Rank &rank)
{
    for (const Backing backing : BOTH_BACKINGS) {
        rank.check_traffic();
        const Region region(rank, backing, LARGE);
        const Remote remote = rank.share(region);
        const Buffer local(LARGE, 1);
        Op().put(remote, 0, local).succeeds();
        Op().flush(rank.peer()).succeeds();
        local.fill(BLANK);
        Op().get(remote, 0, local).succeeds();
        local.check(1);
        rank.barrier();
        region.check(1);
    }
}

Options sandboxed()
{
    return Options().on(CROSS_MEMORY).from(Start::CLOSED).logs();
}

} // namespace

// Otherwise the two shm rows might be testing the same thing.
CASE(cross_memory_follows_its_setting, Options().on(FAULTS))
{
    const unsigned long before = cross_memory_calls();
    rank.check_traffic();
    const unsigned long mine = cross_memory_calls() - before;
    const bool used = mine + rank.exchange(mine) > 0;
    if (rank.lane.has(CROSS_MEMORY) && !used && !rank.take_log().empty()) {
        skip("the library reports that cross-memory attach is not allowed here");
    }
    CHECK(used == rank.lane.has(CROSS_MEMORY));
}

CASE(cross_memory_refused, sandboxed())
{
    refuse_cross_memory();
    rank.meet();
    check_messages_and_rma(rank);
    CHECK_BELOW(count_warnings(rank.take_log()), 2);
}

CASE(cross_memory_refused_on_one_side, sandboxed().set("SHM_CMA", "auto"))
{
    if (rank.is(1)) {
        refuse_cross_memory();
    }
    rank.meet();
    check_messages_and_rma(rank);
}

CASE(cross_memory_refused_after_it_worked, sandboxed())
{
    rank.meet();
    check_messages_and_rma(rank);
    refuse_cross_memory();
    check_messages_and_rma(rank);
    CHECK_BELOW(count_warnings(rank.take_log()), 2);
}

CASE(memfd_refused, sandboxed())
{
    refuse(SYS_memfd_create);
    rank.meet();
    rank.check_traffic();
    check_contains(rank.peer().active_path().lane, "tcp");
    const std::string log = rank.take_log();
    CHECK_BELOW(count_warnings(log), 2);
    // A rank that was dialled before it had a reason to dial has tried nothing, and says nothing.
    check_contains(log + rank.exchange(log), "memfd_create");

    // Allocating memory that cannot be shared is a second downgrade.
    check_messages_and_rma(rank);
    check_messages_and_rma(rank);
    Op().close(rank.peer()).succeeds();
    rank.finish();
    CHECK_BELOW(count_warnings(rank.take_log()), 2);
}

// The other side may supply the shared memory, so either lane will do, but not tcp in silence.
CASE(memfd_refused_on_one_side, sandboxed())
{
    if (rank.is(1)) {
        refuse(SYS_memfd_create);
    }
    rank.meet();
    rank.check_traffic();
    const bool downgraded = rank.peer().active_path().lane != rank.lane.active;
    const size_t mine = count_warnings(rank.take_log());
    CHECK_BELOW(mine, 2);
    CHECK((mine + rank.exchange(mine) > 0) == downgraded);
    check_messages_and_rma(rank);
    Op().close(rank.peer()).succeeds();
}
