#include "pair.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double parse_number(const char *text, double min, double max)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end != '\0' || !(value >= min && value <= max)) {
        errx(2, "'%s' is not a number from %g to %g\n%s", text, min, max, usage);
    }
    return value;
}

unsigned parse_choice(const char *text, const char *const *choices)
{
    for (unsigned i = 0; choices[i] != NULL; i++) {
        if (strcmp(text, choices[i]) == 0) {
            return i;
        }
    }
    errx(2, "'%s' is not one of the choices\n%s", text, usage);
}

void pin(const char *cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET((size_t)parse_number(cpu, 0, CPU_SETSIZE - 1), &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0) {
        err(EXIT_FAILURE, "cannot run on CPU %s", cpu);
    }
}

/* The loops spin without looking at the socket, so a failed child has to interrupt them. */
static void on_child_exit(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    if (info->si_code != CLD_EXITED || info->si_status != 0) {
        _exit(EXIT_FAILURE);
    }
}

int split(bool *is_parent)
{
    const struct sigaction action = {.sa_sigaction = on_child_exit,
                                     .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART};
    pid_t parent = getpid();
    int sockets[2];

    if (sigaction(SIGCHLD, &action, NULL) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0) {
        err(EXIT_FAILURE, "cannot prepare another process");
    }

    pid_t child = fork();
    if (child < 0) {
        err(EXIT_FAILURE, "fork");
    }
    *is_parent = child > 0;
    if (!*is_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
        exit(EXIT_FAILURE);
    }
    close(sockets[!*is_parent]);
    return sockets[*is_parent];
}

int reap_children(void)
{
    int status;

    while (wait(&status) > 0) {
        if (status != 0) {
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}

void connect_on_loopback(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, any, length) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, any, &length) != 0 || connect(ends[0], any, length) != 0 ||
        (ends[1] = accept(listener, NULL, NULL)) < 0) {
        err(EXIT_FAILURE, "cannot connect on loopback");
    }
    for (int i = 0; i < 2; i++) {
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    close(listener);
}

static size_t count_moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN)) {
        err(EXIT_FAILURE, "the socket failed");
    }
    return result < 0 ? 0 : (size_t)result;
}

void send_all(int socket, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        done += count_moved(send(socket, bytes + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL));
    }
}

void receive_all(int socket, char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        done += count_moved(recv(socket, bytes + done, size - done, MSG_DONTWAIT));
    }
}

void *allocate_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        err(EXIT_FAILURE, "mmap");
    }
    return memory;
}

void *allocate_filled(size_t size, int byte)
{
    void *memory;

    if (posix_memalign(&memory, PAGE, size) != 0) {
        errx(EXIT_FAILURE, "cannot allocate %zu bytes", size);
    }
    return memset(memory, byte, size);
}
