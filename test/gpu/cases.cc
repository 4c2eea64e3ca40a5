#include "cases.h"

#include "rows.h"

#include <csignal>
#include <cstring>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static std::vector<Lane> rows()
{
    static const Memory host_memory = {malloc, free, memcpy};
    std::vector<Lane> lanes = gpu_rows();
    const unsigned traits = PAIR | NO_DRIVER | (lanes[0].traits & DOUBLE);
    lanes.push_back(
        {"gpu_later_shm", "shm", "", traits, {}, &this_host, &host_memory, lanes[0].slowdown});
    return lanes;
}

static const bool added = add_gpu_rows(rows);

Options on_gpu(unsigned traits)
{
    return Options().on(GPU | traits);
}

Options without_driver(unsigned traits)
{
    return Options().on(NO_DRIVER | traits).from(Start::CLOSED);
}

void start_with(const Memory &memory, int ordinal)
{
    start_gpu(ordinal);
    use_memory(&memory);
}

std::string path_of_row(const Rank &rank, bool is_from_gpu, bool is_to_gpu)
{
    if (rank.lane.has(HOST_MEMORY) || (!is_from_gpu && !is_to_gpu)) {
        return "";
    }
    if (rank.lane.has(NETWORK)) {
        return "staging";
    }
    return rank.lane.has(GPU_IPC | DEVICE_MEMORY) && is_from_gpu && is_to_gpu ? "ipc"
                                                                              : "shared_staging";
}

pid_t start_child(Rank &rank, const std::function<void()> &body)
{
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        rank.finish();
        exit(0);
    }
    return child;
}

void await_child(pid_t child, Where where)
{
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS) {
        _exit(SKIP_STATUS);
    }
    check_equal(status, 0, "the child's wait status", where);
}

void in_child(Rank &rank, const std::function<void()> &body, Where where)
{
    await_child(start_child(rank, body), where);
}
