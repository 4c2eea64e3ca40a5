// Memory that changes under a registration: new pages at the same address, and fork.
#include "scenario.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

constexpr size_t SIZE = 512 * KIB;
constexpr int READ_WRITE = PROT_READ | PROT_WRITE;
constexpr int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS;

// A buffer between reserved ranges, so that nothing larger can take its place while it is unmapped.
void *map_buffer()
{
    auto *reserved = static_cast<char *>(mmap(nullptr, 3 * SIZE, PROT_NONE, ANONYMOUS, -1, 0));
    CHECK(reserved != MAP_FAILED && mprotect(reserved + SIZE, SIZE, READ_WRITE) == 0);
    return reserved + SIZE;
}

// Each rank's buffer is the source once and the destination once.
void trade(Rank &rank, void *source, void *destination, uint64_t seed, Where where = Where())
{
    Op send;
    fill_pattern(source, SIZE, seed);
    send.send(rank.peer(), {source, SIZE}, TAG);
    Op().recv(rank, {destination, SIZE}, TAG).receives(TAG, SIZE, where);
    check_pattern(destination, SIZE, seed, 0, where);
    send.succeeds(where);
    rank.barrier(where);
}

// A staged copy could not be stale, and would prove nothing.
void check_all_was_rdma(Rank &rank, uint64_t trades, Where where = Where())
{
    const uint64_t mine = rdma_bytes();
    check(mine + rank.exchange(mine) >= trades * 2 * SIZE, "the payloads went by RDMA", where);
}

void check_new_pages(Rank &rank, void (*replace_pages)(void *buffer))
{
    void *source = map_buffer();
    void *destination = map_buffer();
    trade(rank, source, destination, 1);
    replace_pages(source);
    trade(rank, source, destination, 2);
    replace_pages(destination);
    trade(rank, source, destination, 3);
    check_all_was_rdma(rank, 3);
}

// The parent rewrites its buffers while a child still shares their pages.
void check_fork(Rank &rank)
{
    void *source = map_buffer();
    void *destination = map_buffer();
    trade(rank, source, destination, 1);

    int release[2];
    CHECK(pipe(release) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        char unused = 0;
        close(release[1]);
        CHECK(read(release[0], &unused, 1) == 0);
        check_pattern(source, SIZE, 1);
        check_pattern(destination, SIZE, 1);
        _exit(0);
    }
    fill_pattern(destination, SIZE, BLANK);
    trade(rank, source, destination, 2);
    // The library's own buffers were there at the fork too.
    send_checked(rank.peer(), 3000, TAG);
    recv_checked(rank, 3000, TAG);

    int status = 0;
    close(release[0]);
    close(release[1]);
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQ(status, 0);
    trade(rank, source, destination, 3);
}

} // namespace

CASE(remapped_buffer_delivers_new_bytes, Options().on(RC))
{
    check_new_pages(rank, [](void *buffer) {
        CHECK(munmap(buffer, SIZE) == 0);
        CHECK(mmap(buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == buffer);
    });
}

CASE(remapped_by_raw_system_calls, Options().on(RC))
{
    check_new_pages(rank, [](void *buffer) {
        CHECK(syscall(SYS_munmap, buffer, SIZE) == 0);
        CHECK(syscall(SYS_mmap, buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                      0L) == reinterpret_cast<long>(buffer));
    });
}

CASE(remapped_in_part_without_munmap, Options().on(RC))
{
    check_new_pages(rank, [](void *buffer) {
        void *middle = static_cast<char *>(buffer) + SIZE / 2;
        CHECK(mmap(middle, 4 * KIB, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == middle);
    });
}

CASE(remapped_by_discarding_the_pages, Options().on(RC))
{
    check_new_pages(rank, [](void *buffer) { CHECK(madvise(buffer, SIZE, MADV_DONTNEED) == 0); });
}

CASE(fork_then_send_delivers_new_bytes, Options().on(RC))
{
    check_fork(rank);
    check_all_was_rdma(rank, 3);
}

CASE(fork_on_an_old_kernel_is_staged, scenario(RC).logs())
{
    imitate("", "old_kernel");
    dial_and_check(rank, rank.lane.active);
    check_fork(rank);
    CHECK_EQ(rdma_bytes(), 0);
    rank.finish();
    check_one_line(rank.take_log(), "warning", {"fork"});
}
