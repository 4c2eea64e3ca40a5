#include "child.h"

#include <tools/error.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SIGNALLED 128

/* The answer of the witness takes no time, unless someone has stopped it. */
#define WITNESS_PATIENCE_MS 1000

/*
 * A signal to the process group, as terminals and launchers send, reaches the command by itself,
 * and must not reach it twice. Nothing in a signal says whom it was for. So a second child, the
 * witness, waits in the group with all signals blocked, and says whether it got that one too.
 */
static pid_t witness;
static int witness_socket = -1;

static pid_t fork_mortal(void)
{
    pid_t parent = getpid();
    pid_t child = fork();

    /* SIGKILL cannot be passed on in any other way. */
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
        raise(SIGKILL);
    }
    return child;
}

static bool take_pending(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    return sigtimedwait(&one, NULL, &(struct timespec){0}) == number;
}

/* A kill by the tool's name or arguments would otherwise pass for one to the group. */
static void drop_name(char **arguments)
{
    prctl(PR_SET_NAME, "witness");
    memset(program_invocation_name, 0, strlen(program_invocation_name));
    for (; *arguments != NULL; arguments++) {
        memset(*arguments, 0, strlen(*arguments));
    }
}

static _Noreturn void testify(int fd)
{
    int number;

    while (recv(fd, &number, sizeof(number), 0) == sizeof(number)) {
        number = take_pending(number) ? number : -number;
        send(fd, &number, sizeof(number), MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

static bool start_witness(char **arguments)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    witness = fork_mortal();
    if (witness == 0) {
        close(ends[0]);
        drop_name(arguments);
        testify(ends[1]);
    }
    close(ends[1]);
    witness_socket = ends[0];
    return witness > 0;
}

/* The kernel signals a group's newest members first, so the witness has had it by now. */
static bool went_to_group(int number)
{
    struct pollfd ready = {.fd = witness_socket, .events = POLLIN};
    int answer = 0;

    send(witness_socket, &number, sizeof(number), MSG_NOSIGNAL | MSG_DONTWAIT);
    while (abs(answer) != number && poll(&ready, 1, WITNESS_PATIENCE_MS) == 1 &&
           recv(witness_socket, &answer, sizeof(answer), 0) == sizeof(answer)) {
    }
    return answer == number;
}

pid_t run_child_fork(char **arguments)
{
    struct sigaction old_action;
    sigset_t old_mask;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    /* An ignored SIGCHLD would lose the exit status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &old_action);

    pid_t child = start_witness(arguments) ? fork_mortal() : -1;

    if (child < 0) {
        tool_set_error("cannot start a process: %s", strerror(errno));
    }
    if (child <= 0) {
        sigaction(SIGCHLD, &old_action, NULL);
        sigprocmask(SIG_SETMASK, &old_mask, NULL);
    }
    return child;
}

/* Has the signal's default effect on this process. */
static void suffer(int number)
{
    sigset_t one;

    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

int run_child_wait(pid_t child)
{
    bool child_is_stopped = false;
    int stop_signal = 0;
    int status = 0;
    sigset_t all;

    sigfillset(&all);
    for (;;) {
        if (waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == child) {
            if (WIFEXITED(status) || WIFSIGNALED(status)) {
                break;
            }
            child_is_stopped = WIFSTOPPED(status);
            continue;
        }
        /* The shell must see the job stop, once the command has. */
        if (child_is_stopped && stop_signal != 0) {
            suffer(stop_signal);
            stop_signal = 0;
        }

        int number = sigwaitinfo(&all, NULL);

        if (number < 0 || number == SIGCHLD) {
            continue;
        }
        /* A command that has left the group missed the group's signal, and was meant to get it. */
        if (!went_to_group(number) || getpgid(child) != getpgrp()) {
            kill(child, number);
        }
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
            stop_signal = number;
        } else if (number == SIGCONT) {
            stop_signal = 0;
        }
    }
    kill(witness, SIGKILL);
    waitpid(witness, NULL, 0);
    return status;
}

int run_child_imitate(int wait_status)
{
    if (!WIFSIGNALED(wait_status)) {
        return WEXITSTATUS(wait_status);
    }
    /* A second core dump would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    suffer(WTERMSIG(wait_status));
    return EXIT_SIGNALLED + WTERMSIG(wait_status);
}
