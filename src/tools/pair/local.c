#include "local.h"

#include <tools/error.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's errors reach the user through the client. */
static bool serve(int fd, pid_t parent, const tool_dialect_t *dialect,
                  const tool_local_sides_t *sides)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) {
        return false;
    }

    tool_control_t *control = tool_control_create(fd, dialect, "client");
    if (control == NULL) {
        return false;
    }

    tool_read_result_t result;
    while ((result = dialect->read_opening(control, sides->opening)) == TOOL_READ_AGAIN) {
        tool_control_sleep(control, -1);
    }
    if (result != TOOL_READ_DONE) {
        tool_control_destroy(control);
        return false;
    }
    return sides->server(control, sides->opening);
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

bool tool_run_local(const tool_dialect_t *dialect, const tool_local_sides_t *sides)
{
    pid_t parent = getpid();
    int fds[2];

    /* An ignored SIGCHLD would lose the child's exit status. */
    signal(SIGCHLD, SIG_DFL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        return tool_fail("cannot create a socket pair: %s", strerror(errno));
    }

    pid_t server = fork();
    if (server == 0) {
        close(fds[0]);
        exit(serve(fds[1], parent, dialect, sides) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (server < 0) {
        tool_set_error("cannot start the server: %s", strerror(errno));
        close(fds[0]);
        close(fds[1]);
        return false;
    }

    close(fds[1]);
    tool_control_t *control = tool_control_create(fds[0], dialect, "server");
    return reap(server, control != NULL && sides->client(control, sides->arg));
}
