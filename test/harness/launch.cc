#include "launch.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

struct Process {
    int rank;
    pid_t pid;
    int out;
    int err;
    bool is_victim;
    bool running;
    bool cut_short; // Ended by the harness.
    int status;

    bool exited_with(int code) const
    {
        return !running && WIFEXITED(status) && WEXITSTATUS(status) == code;
    }
    bool ended_as_planned() const
    {
        return is_victim ? !cut_short && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                         : exited_with(0);
    }
};

void apply(const std::vector<Setting> &settings)
{
    for (const Setting &setting : settings) {
        CHECK(setenv((std::string("LANEWAY_") + setting.name).c_str(), setting.value, 1) == 0);
    }
}

void run_rank(const Case &test, const Options &options, const Lane &lane, int index, int link)
{
    set_deadline(Clock::now() + options.time_limit);
    mark_user_thread();
    use_memory(lane.memory);
    lane.site->enter(index);
    // Loopback unless the row says otherwise, so that the program is safe outside a namespace too.
    apply({{"NET_DEVICES", "lo"}});
    apply(lane.settings);
    apply(options.settings);

    Rank rank(lane, index, link);
    if (options.start != Start::CLOSED) {
        rank.meet(options.thread_mode);
    }
    if (options.start == Start::CONNECTED) {
        rank.peer().check_lane(lane);
        rank.barrier();
    }
    test.body(rank);
    rank.finish();
}

Process start_rank(const Case &test, const Options &options, const Lane &lane, int index,
                   const std::array<int, 2> &ends)
{
    Process process{};
    process.rank = index;
    process.out = memfd_create("stdout", MFD_CLOEXEC);
    process.err = memfd_create("stderr", MFD_CLOEXEC);
    process.is_victim = options.has_victim && index == 1;
    process.running = true;
    CHECK(process.out >= 0 && process.err >= 0);

    fflush(nullptr);
    process.pid = fork();
    CHECK(process.pid >= 0);
    if (process.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(process.out, STDOUT_FILENO);
        dup2(process.err, STDERR_FILENO);
        close(ends[1 - index]);
        run_rank(test, options, lane, index, ends[index]);
        exit(0); // Not _exit(): the leak checker runs at exit.
    }
    return process;
}

// Reaps every process. Those that outlive the deadline, or a failure of another, are killed.
void reap(std::vector<Process> &processes, Clock::time_point deadline)
{
    for (size_t left = processes.size(); left > 0; sleep_for(1ms)) {
        for (Process &process : processes) {
            if (!process.running) {
                continue;
            }
            if (waitpid(process.pid, &process.status, WNOHANG) == process.pid) {
                process.running = false;
                --left;
                if (!process.ended_as_planned()) {
                    deadline = std::min(deadline, Clock::now() + 2s);
                }
            } else if (Clock::now() > deadline) {
                process.cut_short = true;
                kill(process.pid, SIGKILL);
            }
        }
    }
}

bool is_only_library_log(const std::string &text)
{
    for (size_t line = 0; line < text.size();) {
        const size_t end = text.find('\n', line);
        if (end == std::string::npos || text.compare(line, strlen("laneway["), "laneway[") != 0) {
            return false;
        }
        line = end + 1;
    }
    return true;
}

std::string describe_end(const Process &process)
{
    if (process.cut_short) {
        return "did not end and was killed";
    }
    if (WIFSIGNALED(process.status)) {
        return std::string("died of: ") + strsignal(WTERMSIG(process.status));
    }
    return "exited with " + std::to_string(WEXITSTATUS(process.status));
}

Outcome judge(const std::vector<Process> &processes, const Options &options)
{
    std::string report;
    bool failed = false;
    for (const Process &process : processes) {
        const std::string out = read_all(process.out);
        const std::string err = read_all(process.err);
        if (process.exited_with(SKIP_STATUS)) {
            return {"", err};
        }
        const bool quiet =
            out.empty() && (options.may_log ? is_only_library_log(err) : err.empty());
        failed = failed || !process.ended_as_planned() || !quiet;
        report += "rank " + std::to_string(process.rank) + " " + describe_end(process);
        report += quiet ? "\n" : ", and wrote:\n";
        report += err;
        report += out.empty() ? "" : "on stdout:\n" + out;
    }
    return {failed ? report : "", ""};
}

} // namespace

Outcome launch(const Case &test, const Lane &lane)
{
    const std::string obstacle = lane.site->prepare();
    if (!obstacle.empty()) {
        return {"", obstacle};
    }
    const Options options = test.options();
    const std::array<int, 2> ends = lane.site->link();
    std::vector<Process> processes;
    for (int index = 0; index < (lane.has(PAIR) ? 2 : 1); ++index) {
        if (ends[index] >= 0) {
            processes.push_back(start_rank(test, options, lane, index, ends));
        }
    }
    close(ends[0]);
    close(ends[1]);

    // The ranks watch the time limit themselves, and can say where they were waiting.
    reap(processes, Clock::now() + options.time_limit + 5s);
    Outcome outcome = judge(processes, options);
    for (const Process &process : processes) {
        close(process.out);
        close(process.err);
    }
    return outcome;
}
