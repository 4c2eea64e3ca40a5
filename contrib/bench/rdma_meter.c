#include "rdma_meter.h"

#include <infiniband/verbs.h>

#include <dlfcn.h>
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* An emulated step takes tens of microseconds, which this makes about half a nanosecond. */
#define SLOWDOWN 50000

#define NSEC_PER_SEC  1000000000
#define NSEC_PER_USEC 1000
#define TRAP_FLAG     0x100
#define TRACE_MAX     ((size_t)1 << 21)

/* The linker's bounds of this program's code. */
extern const char program_start[] __asm__("__executable_start");
extern const char program_end[] __asm__("etext");

static volatile meter_tally_t tally;
static volatile bool is_stepping;
static volatile bool is_in_provider;

/* The addresses of counted instructions: of the calls that were kept, and then of the last one. */
static uintptr_t trace[TRACE_MAX];
static size_t trace_kept;

static atomic_bool is_slow;
static int64_t slow_since;

static struct ibv_context_ops provider;

/* Instructions */

static bool is_system_call(const uint8_t *instruction)
{
    return instruction[0] == 0x0f && instruction[1] == 0x05;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    static uintptr_t previous;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uintptr_t next = (uintptr_t)registers[REG_RIP];

    (void)number;
    (void)info;
    if (!is_stepping) {
        registers[REG_EFL] &= ~TRAP_FLAG;
    }
    /* A string instruction traps once for each repeat. */
    if (next != previous && (next < (uintptr_t)program_start || next >= (uintptr_t)program_end)) {
        if (trace_kept + tally.of[METER_INSTRUCTIONS] < TRACE_MAX) {
            trace[trace_kept + tally.of[METER_INSTRUCTIONS]] = next;
        }
        tally.of[METER_INSTRUCTIONS]++;
        tally.of[METER_IN_PROVIDER] += is_in_provider;
        tally.of[METER_SYSTEM_CALLS] += !is_in_provider && is_system_call((const uint8_t *)next);
    }
    previous = next;
}

void meter_start(void)
{
    tally = (meter_tally_t){{0}};
    is_stepping = true;
    /* Below the red zone. */
    __asm__ volatile("sub $128, %%rsp; pushf; orq %0, (%%rsp); popf; add $128, %%rsp"
                     :
                     : "i"(TRAP_FLAG)
                     : "memory", "cc");
}

meter_tally_t meter_stop(void)
{
    is_stepping = false;
    return tally;
}

void meter_keep_trace(void)
{
    trace_kept += tally.of[METER_INSTRUCTIONS];
}

static int compare_addresses(const void *left, const void *right)
{
    const uintptr_t *a = left;
    const uintptr_t *b = right;

    return (*a > *b) - (*a < *b);
}

void meter_print_trace(const char *label, unsigned divisor)
{
    if (trace_kept > TRACE_MAX) {
        errx(EXIT_FAILURE, "too many rounds for a profile");
    }
    qsort(trace, trace_kept, sizeof(*trace), compare_addresses);
    for (size_t start = 0, end = 0; start < trace_kept; start = end) {
        Dl_info info = {.dli_fname = "unknown"};

        while (end < trace_kept && trace[end] == trace[start]) {
            end++;
        }
        dladdr((void *)trace[start], &info);
        printf("@ %s %s %#zx %f\n", label, info.dli_fname, trace[start] - (uintptr_t)info.dli_fbase,
               (double)(end - start) / divisor);
    }
}

/* Clocks and threads */

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int (*real_gettimeofday)(struct timeval *, void *);
static int (*real_epoll_wait)(int, struct epoll_event *, int, int);
static int (*real_ppoll)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *);
static _Thread_local bool is_measured_thread;

/* Libraries read the clock in their constructors, which run before this program's. */
static void find_real_calls(void)
{
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_gettimeofday = dlsym(RTLD_NEXT, "gettimeofday");
    real_epoll_wait = dlsym(RTLD_NEXT, "epoll_wait");
    real_ppoll = dlsym(RTLD_NEXT, "ppoll");
}

__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = find_real_calls;

static int64_t nanoseconds(const struct timespec *time)
{
    return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

static int64_t real_time(clockid_t clock)
{
    struct timespec time;

    real_clock_gettime(clock, &time);
    return nanoseconds(&time);
}

/* How far the time of day is ahead of the monotonic clock. */
static int64_t epoch;

static int64_t slowed(int64_t monotonic)
{
    return is_slow ? slow_since + (monotonic - slow_since) / SLOWDOWN : monotonic;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

/* The real call is made, and so its instructions count. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = real_clock_gettime(clock, time);
    int64_t base = clock == CLOCK_REALTIME ? epoch : 0;

    if (result == 0 && (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME)) {
        int64_t now = base + slowed(nanoseconds(time) - base);

        *time = (struct timespec){now / NSEC_PER_SEC, now % NSEC_PER_SEC};
    }
    tally.of[METER_CLOCK_READS]++;
    return result;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    int result = real_gettimeofday(time, zone);
    int64_t now =
        epoch + slowed(time->tv_sec * NSEC_PER_SEC + time->tv_usec * NSEC_PER_USEC - epoch);

    *time = (struct timeval){now / NSEC_PER_SEC, now % NSEC_PER_SEC / NSEC_PER_USEC};
    tally.of[METER_CLOCK_READS]++;
    return result;
}

static int after_wait(int result)
{
    while (is_slow && !is_measured_thread) {
        pause();
    }
    return result;
}

int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    return after_wait(real_epoll_wait(fd, events, count, timeout));
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    return after_wait(real_ppoll(fds, count, timeout, mask));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void meter_enter_slow_motion(void)
{
    const struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};

    if (sigaction(SIGTRAP, &action, NULL) != 0) {
        err(EXIT_FAILURE, "sigaction");
    }
    is_measured_thread = true;
    slow_since = real_time(CLOCK_MONOTONIC);
    epoch = real_time(CLOCK_REALTIME) - slow_since;
    is_slow = true;
}

/* Verbs */

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *requests, struct ibv_send_wr **refused)
{
    meter_count_t bytes = qp->qp_type == IBV_QPT_UD ? METER_BYTES_UD
                          : qp->srq != NULL         ? METER_BYTES_RC
                                                    : METER_BYTES_RC_NOSRQ;

    for (const struct ibv_send_wr *request = requests; request != NULL; request = request->next) {
        for (int i = 0; i < request->num_sge; i++) {
            tally.of[bytes] += request->sg_list[i].length;
        }
    }
    tally.of[METER_DOORBELLS]++;

    is_in_provider = true;
    int error = provider.post_send(qp, requests, refused);
    is_in_provider = false;
    return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
    tally.of[METER_RECEIVE_POSTS]++;

    is_in_provider = true;
    int error = provider.post_recv(qp, requests, refused);
    is_in_provider = false;
    return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *requests,
                         struct ibv_recv_wr **refused)
{
    tally.of[METER_RECEIVE_POSTS]++;

    is_in_provider = true;
    int error = provider.post_srq_recv(srq, requests, refused);
    is_in_provider = false;
    return error;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
    is_in_provider = true;
    int count = provider.poll_cq(cq, room, completions);
    is_in_provider = false;

    for (int i = 0; i < count; i++) {
        tally.of[(completions[i].opcode & IBV_WC_RECV) ? METER_RECEIVE_COMPLETIONS
                                                       : METER_SEND_COMPLETIONS]++;
    }
    return count;
}

/* The data path's calls are inline, through this table. All devices must have one provider. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *(*real_open)(struct ibv_device *) = dlsym(RTLD_NEXT, "ibv_open_device");
    struct ibv_context *context = real_open(device);

    if (context != NULL) {
        provider = context->ops;
        context->ops.post_send = post_send;
        context->ops.post_recv = post_recv;
        context->ops.post_srq_recv = post_srq_recv;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}
