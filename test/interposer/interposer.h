/*
 * An LD_PRELOAD library that makes a Soft-RoCE device behave like RDMA hardware. It is built as
 * test/interposer/.libs/libinterposer.so, and sits over libibverbs, librdmacm and libmlx5.
 *
 * It reads these variables at a process's first verbs call, and again after a fork. With none of
 * them, it only enforces the rules in rules.h. A broken rule prints one line that starts with
 * "interposer:" on stderr, and then does what hardware would. A malformed control aborts.
 *
 * LANEWAY_TEST_PROFILE names the device to imitate. The device keeps its own name.
 *
 *   mlx5_ib         InfiniBand: LIDs, one GID, no rdma_cm addresses, no traffic class
 *   mlx5_roce_bond  RoCE v1 and v2, IPv4 v2 at GID index 3, two bonded ports
 *   e810            RoCE v2, IPv4 at index 1, no SRQ, no atomics, no ibv_wr API, LID 1
 *   efa             UD only, addressed by GID, every send signalled and completed out of order
 *   iwarp           RC only and only through rdma_cm, no RNR retry, the dialler sends first
 *
 * LANEWAY_TEST_DEVICE lists modifiers, with commas between them.
 *
 *   no_srq              SRQs are neither advertised nor created
 *   srq_refused         they are advertised, and then refused
 *   no_rc, no_ud        queue pairs of that type are refused
 *   no_cm               rdma_create_event_channel fails, as without the rdma_ucm module
 *   no_devx             mlx5 opens with DevX, and then refuses its commands with EREMOTEIO
 *   no_traffic_class    a path with a nonzero traffic class is refused
 *   roce_v1_only        the GID table has no v2 entries
 *   old_kernel          no copy-on-fork: a fork with registered memory needs ibv_fork_init
 *   dmabuf              descriptors of the CUDA driver's double are registered, as on mlx5 and efa
 *   peermem             ibv_reg_mr takes that double's device addresses
 *   gpu_unreachable     its memory is registered, and transfers then fail on it
 *   max_qps=N           one more live queue pair than N is refused with ENOMEM
 *   hidden_gids=N       the GID table moves up by N, and the indexes below cannot be read
 *   rc_inline=N, ud_inline=N   the inline limit for that type
 *   mtu=N               the port's MTU in bytes, if that is below the real one
 *   max_message=N       the port's max_msg_sz
 *
 * LANEWAY_TEST_FAULTS lists faults, likewise. N counts from 1; "N+" means from then on.
 *
 *   CALL:N[+][:ERRNO]   fails that call, as in "ibv_create_qp:3+:ENOMEM". ERRNO is a name or a
 *                       number, EIO if left out. The names are in calls.h.
 *   any:N[+][:ERRNO]    fails the Nth set-up call, whichever it is. `setup_calls` gives the range
 *                       for a sweep. Calls that post, poll, read events or release are left out.
 *   bad_rkey:N[+]       corrupts the remote key of the Nth nonempty RDMA write or read
 *   swallow:N[+]        hides the Nth completion
 */
#ifndef TEST_INTERPOSER_INTERPOSER_H
#define TEST_INTERPOSER_INTERPOSER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each counts what succeeded, in this process. */
#define INTERPOSER_COUNTERS(X)                                                                     \
    X(violations)                                                                                  \
    X(faults_fired)                                                                                \
    X(setup_calls) /* failed ones too */                                                           \
    X(doorbells)   /* calls of ibv_post_send */                                                    \
    X(posted)      /* the work requests in them, of any opcode */                                  \
    X(inlined)                                                                                     \
    X(signalled)                                                                                   \
    X(rc_sends)                                                                                    \
    X(ud_sends)                                                                                    \
    X(writes)                                                                                      \
    X(write_bytes)                                                                                 \
    X(reads)                                                                                       \
    X(read_bytes)                                                                                  \
    X(receives_posted)                                                                             \
    X(registrations)                                                                               \
    X(deregistrations)                                                                             \
    X(rc_created) /* trials included */                                                            \
    X(rc_alive)                                                                                    \
    X(rc_connected)        /* reached RTR */                                                       \
    X(rc_connected_on_srq) /* those of them with an SRQ */                                         \
    X(ud_created)                                                                                  \
    X(ud_resets)                                                                                   \
    X(ud_alive)                                                                                    \
    X(srq_alive)                                                                                   \
    X(cm_connects)                                                                                 \
    X(cm_accepts)                                                                                  \
    X(cm_wildcard_listeners)                                                                       \
    X(cm_explicit_listeners)                                                                       \
    X(devx_commands)

/* How many paths were given each value. */
typedef struct interposer_paths {
    uint32_t total;
    uint32_t traffic_class[256]; /* a path without a GRH counts under neither of these two */
    uint32_t gid_index[256];
    uint32_t service_level[16];
} interposer_paths_t;

typedef struct interposer_report {
#define INTERPOSER_FIELD(name) uint64_t name;
    INTERPOSER_COUNTERS(INTERPOSER_FIELD)
#undef INTERPOSER_FIELD
    interposer_paths_t qp_paths; /* of RC queue pairs */
    interposer_paths_t ah_paths; /* of address handles */
    uint32_t path_mtu[6];        /* by enum ibv_mtu: 1 is 256 bytes, 5 is 4096 */
    uint32_t lag_port[3];        /* by port, from 1 */
} interposer_report_t;

/* Find these two with dlsym(RTLD_DEFAULT, ...). Any thread may call them. */

void interposer_observe(interposer_report_t *copy);

/** Replaces the faults with a list like LANEWAY_TEST_FAULTS, counted from now. "" ends them. */
void interposer_inject(const char *list);

#ifdef __cplusplus
}
#endif

#endif
