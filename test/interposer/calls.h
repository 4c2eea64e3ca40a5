/* The calls that are interposed, the way to the real ones, and the faults that replace them. */
#ifndef TEST_INTERPOSER_CALLS_H
#define TEST_INTERPOSER_CALLS_H

#include <infiniband/verbs.h>

#include <errno.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

/* The second column says whether the fault "any" counts the call. */
#define INTERPOSED_CALLS(X)                                                                        \
    X(ibv_get_device_list, true)                                                                   \
    X(ibv_open_device, true)                                                                       \
    X(ibv_query_device, true)                                                                      \
    X(ibv_query_device_ex, true)                                                                   \
    X(ibv_query_port, true)                                                                        \
    X(ibv_query_gid, true)                                                                         \
    X(ibv_query_gid_ex, true)                                                                      \
    X(ibv_query_gid_table, true)                                                                   \
    X(ibv_query_pkey, true)                                                                        \
    X(ibv_fork_init, true)                                                                         \
    X(ibv_alloc_pd, true)                                                                          \
    X(ibv_reg_mr, true) /* and ibv_reg_mr_iova2 */                                                 \
    X(ibv_reg_dmabuf_mr, true)                                                                     \
    X(ibv_create_comp_channel, true)                                                               \
    X(ibv_create_cq, true)                                                                         \
    X(ibv_create_srq, true)                                                                        \
    X(ibv_create_qp, true)                                                                         \
    X(ibv_create_qp_ex, true)                                                                      \
    X(ibv_modify_qp, true) /* "any" spares a move to the error state */                            \
    X(ibv_query_qp, true)                                                                          \
    X(ibv_create_ah, true)                                                                         \
    X(mlx5dv_open_device, true)                                                                    \
    X(mlx5dv_query_device, true)                                                                   \
    X(mlx5dv_devx_general_cmd, true)                                                               \
    X(mlx5dv_modify_qp_lag_port, true)                                                             \
    X(rdma_create_event_channel, true)                                                             \
    X(rdma_create_id, true)                                                                        \
    X(rdma_set_option, true)                                                                       \
    X(rdma_bind_addr, true)                                                                        \
    X(rdma_listen, true)                                                                           \
    X(rdma_resolve_addr, true)                                                                     \
    X(rdma_resolve_route, true)                                                                    \
    X(rdma_init_qp_attr, true)                                                                     \
    X(rdma_connect, true)                                                                          \
    X(rdma_accept, true)                                                                           \
    X(rdma_establish, true)                                                                        \
    X(ibv_post_send, false)                                                                        \
    X(ibv_post_recv, false)                                                                        \
    X(ibv_post_srq_recv, false)                                                                    \
    X(ibv_poll_cq, false)                                                                          \
    X(ibv_req_notify_cq, false)                                                                    \
    X(ibv_get_cq_event, false)                                                                     \
    X(ibv_get_async_event, false)                                                                  \
    X(rdma_get_cm_event, false)                                                                    \
    X(rdma_reject, false)                                                                          \
    X(rdma_disconnect, false)                                                                      \
    X(rdma_destroy_id, false)                                                                      \
    X(ibv_destroy_ah, false)                                                                       \
    X(ibv_destroy_qp, false)                                                                       \
    X(ibv_destroy_srq, false)                                                                      \
    X(ibv_destroy_cq, false)                                                                       \
    X(ibv_destroy_comp_channel, false)                                                             \
    X(ibv_dereg_mr, false)                                                                         \
    X(ibv_dealloc_pd, false)                                                                       \
    X(ibv_close_device, false)

/* What a fault can strike: a call, or one of the last three. */
typedef enum target {
#define CALL_ENUMERATOR(name, is_setup) CALL_##name,
    INTERPOSED_CALLS(CALL_ENUMERATOR)
#undef CALL_ENUMERATOR
    TARGET_ANY,
    TARGET_BAD_RKEY,
    TARGET_SWALLOW,
    TARGET_COUNT
} target_t;

/* The libraries call each other, and themselves, through the symbols that are interposed. */
extern _Thread_local unsigned real_depth __attribute__((tls_model("initial-exec")));

void *real_symbol(void **cache, const char *name);

#define NESTED(call)                                                                               \
    ({                                                                                             \
        real_depth++;                                                                              \
        __auto_type nested_result = (call);                                                        \
        real_depth--;                                                                              \
        nested_result;                                                                             \
    })

#define REAL(function, ...)                                                                        \
    ({                                                                                             \
        static void *real_address;                                                                 \
        NESTED(((__typeof__(&(function)))real_symbol(&real_address, #function))(__VA_ARGS__));     \
    })

/* Opens an interposed function: only the application's own calls go further. */
#define PASS_IF_NESTED(function, ...)                                                              \
    do {                                                                                           \
        if (real_depth > 0) {                                                                      \
            return REAL(function, __VA_ARGS__);                                                    \
        }                                                                                          \
    } while (0)

/* Soft-RoCE's entries in a context's tables, which inline functions of verbs.h call. */
extern struct verbs_context provider;

/** Counts one use of @a target. If a fault strikes it, sets errno and returns true. */
bool fault_strikes(target_t target);

/** The same, for a use that "any" leaves out. */
bool named_fault_strikes(target_t target);

void faults_set(const char *list);

/** Sets errno to @a error and returns it. */
static inline int refuse(int error)
{
    errno = error;
    return error;
}

/* One recursive lock guards all state. It is never held across a call that waits for others. */
void lock(void);
void unlock(void);

#endif
