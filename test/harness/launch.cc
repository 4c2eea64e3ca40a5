#include "launch.h"

#include "guests.h"

#include <algorithm>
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
    int rank = 0;
    pid_t pid = 0; // 0 if the rank runs in the other guest.
    int out_file = -1;
    int err_file = -1;
    bool is_victim = false;
    bool running = true;

    // How it ended.
    bool cut_short = false; // By the harness.
    int status = 0;
    std::string out;
    std::string err;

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
        set_setting(setting.name, setting.value);
    }
}

// Someone who is hunting a hang does not want to wait for the real limit.
Clock::duration time_limit(const Options &options, const Lane &lane)
{
    const char *seconds = getenv("LANEWAY_TEST_CASE_TIMEOUT");
    return seconds != nullptr ? std::chrono::seconds(std::stoi(seconds))
                              : options.time_limit * lane.slowdown;
}

void run_rank(const Case &test, const Options &options, const Lane &lane, int index, int link)
{
    set_deadline(Clock::now() + time_limit(options, lane));
    mark_user_thread();
    use_memory(lane.memory);
    lane.site->enter(index);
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
    Process process;
    process.rank = index;
    process.is_victim = options.has_victim && index == 1;
    if (ends[index] < 0) {
        return process;
    }
    process.out_file = memfd_create("stdout", MFD_CLOEXEC);
    process.err_file = memfd_create("stderr", MFD_CLOEXEC);
    CHECK(process.out_file >= 0 && process.err_file >= 0);

    fflush(nullptr);
    process.pid = fork();
    CHECK(process.pid >= 0);
    if (process.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(process.out_file, STDOUT_FILENO);
        dup2(process.err_file, STDERR_FILENO);
        close(ends[1 - index]);
        run_rank(test, options, lane, index, ends[index]);
        exit(0); // Not _exit(): the leak checker runs at exit.
    }
    return process;
}

// Whether the process has ended by now. Past the deadline, it is killed.
bool collect_local(Process &process, Clock::time_point deadline)
{
    if (waitpid(process.pid, &process.status, WNOHANG) != process.pid) {
        if (Clock::now() > deadline) {
            process.cut_short = true;
            kill(process.pid, SIGKILL);
        }
        return false;
    }
    process.out = read_all(process.out_file);
    process.err = read_all(process.err_file);
    close(process.out_file);
    close(process.err_file);
    if (guest_number() != 0) {
        tell_partner(std::to_string(process.status));
        tell_partner(process.cut_short ? "cut short" : "");
        tell_partner(process.out);
        tell_partner(process.err);
    }
    return true;
}

bool collect_remote(Process &process)
{
    if (!partner_speaks(0s)) {
        return false;
    }
    process.status = std::stoi(hear_partner());
    process.cut_short = !hear_partner().empty();
    process.out = hear_partner();
    process.err = hear_partner();
    return true;
}

// Reaps every process. Those that outlive the deadline, or a failure of another, are killed.
void reap(std::vector<Process> &processes, const Lane &lane, Clock::time_point deadline)
{
    // In a guest, each look takes the only processor from the rank.
    const Clock::duration interval = guest_number() != 0 ? 20ms : 1ms;
    for (size_t left = processes.size(); left > 0;) {
        const bool awaits_partner =
            std::any_of(processes.begin(), processes.end(),
                        [](const Process &process) { return process.running && process.pid == 0; });
        if (awaits_partner) {
            partner_speaks(interval);
        } else {
            sleep_for(interval);
        }
        for (Process &process : processes) {
            if (process.running &&
                (process.pid != 0 ? collect_local(process, deadline) : collect_remote(process))) {
                process.running = false;
                --left;
                if (!process.ended_as_planned()) {
                    deadline = std::min(deadline, Clock::now() + 2s * lane.slowdown);
                }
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
    // A skip leaves the other rank without its partner, which may fail it but not crash it.
    const bool crashed = std::any_of(processes.begin(), processes.end(), [](const Process &ended) {
        return WIFSIGNALED(ended.status) && !ended.cut_short && !ended.ended_as_planned();
    });
    std::string report;
    bool failed = false;
    for (const Process &process : processes) {
        const std::string &out = process.out;
        const std::string &err = process.err;
        if (process.exited_with(SKIP_STATUS) && !crashed) {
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
    if (guest_number() != 0) {
        const std::string name = std::string(lane.name) + "." + test.name;
        tell_partner(name);
        check(hear_partner() == name, "both guests run the same case");
    }
    const Options options = test.options();
    const std::array<int, 2> ends = lane.site->link();
    std::vector<Process> processes(lane.has(PAIR) ? 2 : 1);
    for (size_t index = 0; index < processes.size(); ++index) {
        processes[index] = start_rank(test, options, lane, static_cast<int>(index), ends);
    }
    close(ends[0]);
    close(ends[1]);

    // The ranks watch the time limit themselves, and can say where they were waiting.
    reap(processes, lane, Clock::now() + time_limit(options, lane) + 5s * lane.slowdown);
    lane.site->restore();
    return judge(processes, options);
}
