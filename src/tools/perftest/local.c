/* --local: both sides on this machine, joined by a socket pair. Neither outlives the other. */
#include "sides.h"

#include "net.h"

#include <tools/error.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The client gets the first half of the CPUs and the server the last; they share a middle one. */
static bool pin(const perf_cpus_t *cpus, bool is_server)
{
    size_t half = (cpus->count + 1) / 2;

    return perf_cpus_pin(&cpus->ids[is_server ? cpus->count - half : 0], half);
}

/* The child's errors reach the user through the client. */
static bool serve(int fd, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
        return false;
    }

    perf_control_t *control = perf_control_create(fd, "client");
    if (control == NULL) {
        return false;
    }

    perf_plan_t plan;
    perf_read_result_t result;
    while ((result = perf_net_read_plan(control, &plan)) == PERF_READ_AGAIN) {
        perf_control_sleep(control, -1);
    }
    if (result != PERF_READ_DONE) {
        perf_control_destroy(control);
        return false;
    }
    return perf_run_server(&plan, control);
}

static bool reap(pid_t server, bool client_ok)
{
    int status = 0;

    if (!client_ok) {
        kill(server, SIGKILL);
    }
    while (waitpid(server, &status, 0) < 0) {
        if (errno != EINTR) {
            return tool_fail("cannot wait for the server: %s", strerror(errno));
        }
    }

    if (WIFSIGNALED(status) && (client_ok || WTERMSIG(status) != SIGKILL)) {
        tool_note("the server ended with a signal: %s", strsignal(WTERMSIG(status)));
    }
    return client_ok && (status == 0 || tool_fail("the server did not end cleanly"));
}

bool perf_run_local(const perf_options_t *options)
{
    perf_cpus_t cpus = options->cpus;
    pid_t parent = getpid();
    int fds[2];

    if (cpus.count == 0 && options->plan.threads == 1) {
        perf_cpus_pick_pair(&cpus);
    }

    /* The child inherits the server's CPU. An ignored SIGCHLD would lose its exit status. */
    signal(SIGCHLD, SIG_DFL);
    if (!pin(&cpus, true)) {
        return false;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        return tool_fail("cannot create a socket pair: %s", strerror(errno));
    }

    pid_t server = fork();
    if (server == 0) {
        close(fds[0]);
        exit(serve(fds[1], parent) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (server < 0) {
        tool_set_error("cannot start the server: %s", strerror(errno));
        close(fds[0]);
        close(fds[1]);
        return false;
    }

    close(fds[1]);
    perf_control_t *control = perf_control_create(fds[0], "server");
    if (control == NULL || !pin(&cpus, false)) {
        perf_control_destroy(control);
        return reap(server, false);
    }
    return reap(server, perf_run_client(options, control));
}
