#include "child.h"

#include <tools/clock.h>
#include <tools/error.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXIT_SIGNALLED 128

/* The answer of the witness takes no time, unless someone has stopped it. */
#define WITNESS_PATIENCE_MS 1000

/* A signal that the tool has not asked about within this time went to the witness alone. */
#define WITNESS_MEMORY_MS 2000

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

/* A kill by the tool's name or arguments would otherwise pass for one to the group. */
static void drop_name(char **arguments)
{
    prctl(PR_SET_NAME, "witness");
    memset(program_invocation_name, 0, strlen(program_invocation_name));
    for (; *arguments != NULL; arguments++) {
        memset(*arguments, 0, strlen(*arguments));
    }
}

typedef struct sighting {
    unsigned count;
    int64_t last_ms;
} sighting_t;

static int64_t now_ms(void)
{
    return (int64_t)(tool_now_ns() / TOOL_NS_PER_MS);
}

static sighting_t *recent(sighting_t *sighting)
{
    if (now_ms() - sighting->last_ms > WITNESS_MEMORY_MS) {
        sighting->count = 0;
    }
    return sighting;
}

static void note_signals(int signal_fd, sighting_t sightings[NSIG])
{
    struct signalfd_siginfo info;

    while (read(signal_fd, &info, sizeof(info)) == sizeof(info)) {
        sighting_t *sighting = recent(&sightings[info.ssi_signo]);

        /* Only real-time signals queue up, at the tool too. */
        sighting->count = (int)info.ssi_signo >= SIGRTMIN ? sighting->count + 1 : 1;
        sighting->last_ms = now_ms();
    }
}

static _Noreturn void testify(int fd)
{
    sighting_t sightings[NSIG] = {0};
    sigset_t all;
    int number;

    sigfillset(&all);

    struct pollfd ready[] = {{.fd = fd, .events = POLLIN},
                             {.fd = signalfd(-1, &all, SFD_NONBLOCK), .events = POLLIN}};

    while (poll(ready, 2, -1) >= 0 || errno == EINTR) {
        note_signals(ready[1].fd, sightings);
        if (ready[0].revents == 0) {
            continue;
        }
        if (recv(fd, &number, sizeof(number), 0) != sizeof(number)) {
            break;
        }
        if (recent(&sightings[number])->count != 0) {
            sightings[number].count--;
        } else {
            number = -number;
        }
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

    /* A signal between the two forks then comes twice. In the other order it would be lost. */
    pid_t child = fork_mortal();

    if (child < 0 || (child > 0 && !start_witness(arguments))) {
        tool_set_error("cannot start a process: %s", strerror(errno));
        if (child > 0) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
        }
        child = -1;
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

static bool holds_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    bool holds = terminal >= 0 && tcgetpgrp(terminal) == getpgrp();

    if (terminal >= 0) {
        close(terminal);
    }
    return holds;
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

int run_child_wait(pid_t child)
{
    bool child_is_stopped = false;
    bool has_passed_stop = false;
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
            if (child_is_stopped && stop_signal == 0 && holds_terminal()) {
                stop_signal = WSTOPSIG(status); /* it has stopped itself, as an editor does */
            }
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
        bool passes = !went_to_group(number) || getpgid(child) != getpgrp();

        /* A stop that was passed on may have come after the group's SIGCONT. */
        if (passes || (number == SIGCONT && has_passed_stop)) {
            kill(child, number);
        }
        if (is_stop(number)) {
            has_passed_stop |= passes;
            stop_signal = number;
        } else if (number == SIGCONT) {
            has_passed_stop = false;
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
