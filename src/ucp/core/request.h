/*
 * A request: the state of one operation. The user's handle points just past it, at the user's own
 * area. One that the caller allocated is not touched again once its status is published.
 *
 * An operation *completes* wherever the protocol ends it, on any thread that holds the token. Its
 * outcome is *delivered* (the datatype finished, the status published, the callback run) only
 * inside a user's call.
 */
#ifndef UCP_REQUEST_H
#define UCP_REQUEST_H

#include "worker.h"

#include <ucp/dt/data.h>
#include <ucp/rma/access.h>

#include <stdalign.h>

typedef enum ucp_request_kind {
    UCP_REQUEST_SEND,
    UCP_REQUEST_RECEIVE,
    UCP_REQUEST_STREAM_RECEIVE,
    UCP_REQUEST_PUT,
    UCP_REQUEST_GET,
    UCP_REQUEST_ATOMIC,
    UCP_REQUEST_FLUSH,
    UCP_REQUEST_CLOSE
} ucp_request_kind_t;

enum {
    UCP_REQUEST_EXTERNAL = 1 << 0,  /* the caller's memory */
    UCP_REQUEST_INTERNAL = 1 << 1,  /* no user knows of it: it ends as soon as it completes */
    UCP_REQUEST_IN_CALL = 1 << 2,   /* the call that started it has yet to return */
    UCP_REQUEST_COMPLETED = 1 << 3, /* `result` is final */
    UCP_REQUEST_DELIVERED = 1 << 4, /* the library is done with it */
    UCP_REQUEST_RELEASED = 1 << 5,  /* the user is done with it */
    UCP_REQUEST_POSTED = 1 << 6,    /* a receive that is not matched yet */
    UCP_REQUEST_LENT = 1 << 7,      /* the channel may be holding its buffer */
    UCP_REQUEST_SYNC = 1 << 8,
    UCP_REQUEST_STARTED = 1 << 9,      /* it has asked for the acknowledgement that it waits for */
    UCP_REQUEST_DIRECT = 1 << 10,      /* the lane's device is working on its buffer */
    UCP_REQUEST_FRAMED = 1 << 11,      /* the device cannot */
    UCP_REQUEST_ASKING = 1 << 12,      /* for its key's grant */
    UCP_REQUEST_AM = 1 << 13,          /* the send or receive of an active message */
    UCP_REQUEST_OWNS_HEADER = 1 << 14, /* that message's header is a copy */
    UCP_REQUEST_OFFERED = 1 << 15,     /* the peer may read its buffer */
    UCP_REQUEST_STRIPED = 1 << 16,     /* rails may be working on its buffer, or a GPU pull */
    UCP_REQUEST_GPU_PULLED = 1 << 17,  /* a pull of GPU memory may be working on its buffer */
    UCP_REQUEST_FROM_GPU = 1 << 18,    /* a receive whose payload is in GPU memory */
    UCP_REQUEST_FROM_FLAT = 1 << 19,   /* or in any memory, but in one piece */
    UCP_REQUEST_GPU_KEY = 1 << 20,     /* a put or get on a region of GPU memory */
    UCP_REQUEST_LEAVES_REFUSAL = 1 << 21, /* a flush that is not the one to report it */
    UCP_REQUEST_VOID = 1 << 22            /* a put that must not start */
};

/* The remote side of a put, get or atomic. An atomic's data is its size and its result's place. */
typedef struct ucp_rma_op {
    ucp_rkey_t *key; /* referenced while its request is on a roster */
    uint64_t address;
    size_t answered;       /* bytes that the target has sent, refused, or pulled */
    struct ucp_haul *haul; /* a striped get's */
    ucp_atomic_op_t operation;
    ucp_word_t operand;
    ucp_word_t swap;
} ucp_rma_op_t;

/* All of an active message but its data. */
typedef struct ucp_am_envelope {
    const void *header;
    uint16_t header_length;
    uint16_t id;
    uint32_t flags; /* the user's */
} ucp_am_envelope_t;

struct ucp_request {
    /* Where it waits for its turn. */
    alignas(16) TAILQ_ENTRY(ucp_request) queue_link;
    ucp_request_list_t *queue;
    /* Who ends it if the endpoint or the peer fails. */
    ucp_request_list_t *roster;
    TAILQ_ENTRY(ucp_request) roster_link;

    ucp_worker_t *worker;
    uint32_t flags;
    uint8_t kind;
    ucs_status_t result;
    atomic_int status; /* what the user sees, from any thread */
    union {
        ucp_send_nbx_callback_t send;
        ucp_tag_recv_nbx_callback_t receive;
        ucp_stream_recv_nbx_callback_t with_length; /* for streams and active messages */
    } callback;
    void *user_data;
    uint64_t id; /* by which the peer names it, or 0 */
    ucp_data_t data;
    void *gpu_registration; /* while it is DIRECT: that of its buffer, if that is the GPU's */

    ucp_ep_t *ep;
    ucp_peer_t *peer;
    uint64_t fence; /* the worker's fence count when it started */

    union {
        struct {
            union {
                struct {
                    ucp_tag_t tag;
                    ucp_tag_t mask;
                    uint64_t sequence; /* orders indexed receives */
                };
                ucp_am_envelope_t am;
            };
            ucp_tag_recv_info_t info;
            /* Rendezvous. */
            uint64_t remote_id;
            union {
                uint64_t remote_address; /* a receive's */
                struct ucp_haul *haul;   /* a striped receive's */
                struct ucp_loan *loan;   /* a send's, or NULL */
            };
            size_t wanted; /* bytes to move */
            uint32_t stamp;
            uint32_t key;
        } message;
        struct {
            size_t element_size;
            bool waits_for_all;
        } stream;
        ucp_rma_op_t rma;
        struct {
            uint64_t sent_position;
            uint64_t applied_position;
            size_t children;
        } flush;
        uint32_t aborted_endpoint; /* a close's, once its endpoint has gone */
    };
};

static inline bool ucp_request_is_rma(const ucp_request_t *request)
{
    return request->kind == UCP_REQUEST_PUT || request->kind == UCP_REQUEST_GET ||
           request->kind == UCP_REQUEST_ATOMIC;
}

/** Whether the peer may ask for pieces of it: an offer that is unanswered, or a striped put. */
static inline bool ucp_request_may_be_pulled(const ucp_request_t *request)
{
    if (request->kind == UCP_REQUEST_SEND) {
        return request->message.remote_id == 0;
    }
    return request->kind == UCP_REQUEST_PUT && (request->flags & UCP_REQUEST_STRIPED) &&
           !(request->flags & UCP_REQUEST_VOID);
}

/** Whether its payload is in one run of GPU memory, at either end. */
static inline bool ucp_request_involves_gpu(const ucp_request_t *request)
{
    return ucp_data_is_gpu(&request->data) ||
           (request->flags & (UCP_REQUEST_FROM_GPU | UCP_REQUEST_GPU_KEY));
}

static inline ucp_request_t *ucp_request_of(void *handle)
{
    return (ucp_request_t *)handle - 1;
}

/** Returns a request, marked as in its call, with no data; or NULL when out of memory. */
static UCS_ALWAYS_INLINE ucp_request_t *
ucp_request_create(ucp_worker_t *worker, ucp_request_kind_t kind, const ucp_request_param_t *param)
{
    uint32_t fields = param->op_attr_mask;
    ucp_request_t *request;

    if (fields & UCP_OP_ATTR_FIELD_REQUEST) {
        request = ucp_request_of(param->request);
        request->flags = UCP_REQUEST_IN_CALL | UCP_REQUEST_EXTERNAL;
    } else {
        request = ucs_pool_get(&worker->requests);
        if (ucs_unlikely(request == NULL)) {
            return NULL;
        }
        request->flags = UCP_REQUEST_IN_CALL;
    }
    request->queue = NULL;
    request->roster = NULL;
    request->worker = worker;
    request->kind = (uint8_t)kind;
    request->result = UCS_OK;
    atomic_store_explicit(&request->status, UCS_INPROGRESS, memory_order_relaxed);
    request->callback.send = (fields & UCP_OP_ATTR_FIELD_CALLBACK) ? param->cb.send : NULL;
    request->user_data = (fields & UCP_OP_ATTR_FIELD_USER_DATA) ? param->user_data : NULL;
    request->id = 0;
    request->data.type = UCP_DATA_CONTIGUOUS;
    request->ep = NULL;
    request->peer = NULL;
    return request;
}

static inline uint32_t ucp_param_flags(const ucp_request_param_t *param)
{
    return (param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS) ? param->flags : 0;
}

/** A request of the library's own. Its callback, if any, runs when it completes. */
ucp_request_t *ucp_request_create_internal(ucp_worker_t *worker, ucp_request_kind_t kind,
                                           ucp_send_nbx_callback_t callback, void *arg);

/**
 * The same in the caller's memory, which the callback may free. Unlike the pool, which runs the
 * user's code when it grows, it is safe outside a user's call.
 */
void ucp_request_init_internal(ucp_request_t *request, ucp_worker_t *worker,
                               ucp_request_kind_t kind, ucp_send_nbx_callback_t callback,
                               void *arg);

static inline void ucp_request_dequeue(ucp_request_t *request)
{
    if (request->queue != NULL) {
        TAILQ_REMOVE(request->queue, request, queue_link);
        request->queue = NULL;
    }
}

static inline void ucp_request_enqueue(ucp_request_t *request, ucp_request_list_t *queue)
{
    request->queue = queue;
    TAILQ_INSERT_TAIL(queue, request, queue_link);
}

/** Moves @a request to the end of @a roster; NULL takes it off. */
static inline void ucp_request_enrol(ucp_request_t *request, ucp_request_list_t *roster)
{
    if (request->roster != NULL) {
        TAILQ_REMOVE(request->roster, request, roster_link);
    }
    request->roster = roster;
    if (roster != NULL) {
        TAILQ_INSERT_TAIL(roster, request, roster_link);
    }
}

/** Tells @a receive which message it gets, and whether that fits. */
static UCS_ALWAYS_INLINE void ucp_request_note_match(ucp_request_t *receive, ucp_tag_t tag,
                                                     size_t length)
{
    receive->message.info = (ucp_tag_recv_info_t){tag, length};
    if (ucs_unlikely(length > receive->data.length)) {
        receive->result = UCS_ERR_MESSAGE_TRUNCATED;
        /* The cut may fall inside an element, which a generic datatype cannot take. */
        if (ucp_data_is_generic(&receive->data)) {
            receive->data.length = 0;
        }
    }
}

/** Writes the next bytes of what @a request receives. */
static UCS_ALWAYS_INLINE void ucp_request_unpack(ucp_request_t *request, const void *bytes,
                                                 size_t length)
{
    ucp_data_unpack(&request->data, bytes, length, request->worker->in_user_call,
                    &request->worker->buffers);
}

/** Gives @a request an id. If there is no memory for it, completes it and returns false. */
bool ucp_request_assign_id(ucp_request_t *request);

/** The request that @a peer means by @a id; NULL if it has ended or was never that peer's. */
ucp_request_t *ucp_request_find(const ucp_peer_t *peer, uint64_t id);

/**
 * Ends the operation, wherever it stands. An earlier error in `result` takes precedence. One whose
 * buffer the device is using leaves its roster now, and completes when the device is done.
 */
void ucp_request_complete(ucp_request_t *request, ucs_status_t status);

static inline void ucp_request_defer_delivery(ucp_worker_t *worker, ucp_request_t *request)
{
    TAILQ_INSERT_TAIL(&worker->completed, request, queue_link);
    worker->completed_count++;
}

/**
 * The same for a success with contiguous data, of a request that is on no list, is not released,
 * and whose call has returned. With no callback to run, no earlier outcome to follow and no sleeper
 * to tell, it is delivered at once.
 */
static UCS_ALWAYS_INLINE void ucp_request_complete_plain(ucp_worker_t *worker,
                                                         ucp_request_t *request)
{
    if (request->callback.send != NULL || !worker->in_user_call || worker->completed_count != 0 ||
        (worker->features & UCP_FEATURE_WAKEUP)) {
        request->flags |= UCP_REQUEST_COMPLETED;
        ucp_request_defer_delivery(worker, request);
        return;
    }
    worker->has_delivered = true;
    request->flags |= UCP_REQUEST_COMPLETED |
                      ((request->flags & UCP_REQUEST_EXTERNAL) ? 0 : UCP_REQUEST_DELIVERED);
    atomic_store_explicit(&request->status, UCS_OK, memory_order_release);
}

/** Completes every request on @a roster. */
void ucp_requests_complete(ucp_request_list_t *roster, ucs_status_t status);

/** For the channel: the buffer that @a request lent is back, so it is complete. */
void ucp_request_returned(void *request);

void ucp_request_deliver_next(ucp_worker_t *worker);

/** Ends a request whose handle the user will not get. Returns @a status, for their call. */
ucs_status_ptr_t ucp_request_abandon(ucp_request_t *request, ucs_status_t status);

ucs_status_ptr_t ucp_request_return_completed(ucp_request_t *request,
                                              const ucp_request_param_t *param);

/** Ends the user's call that started @a request: yields its handle, or its outcome. */
static UCS_ALWAYS_INLINE ucs_status_ptr_t ucp_request_return(ucp_request_t *request,
                                                             const ucp_request_param_t *param)
{
    request->flags &= ~UCP_REQUEST_IN_CALL;
    if (request->flags & UCP_REQUEST_COMPLETED) {
        return ucp_request_return_completed(request, param);
    }
    return request + 1;
}

/** The same, for an operation that needed no request. @a status is its channel's. */
static UCS_ALWAYS_INLINE ucs_status_ptr_t ucp_return_done(const ucp_request_param_t *param,
                                                          ucs_status_t status)
{
    if (param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) {
        atomic_store_explicit(&ucp_request_of(param->request)->status, status,
                              memory_order_relaxed);
    }
    return UCS_STATUS_PTR(status);
}

/** Logs that @a call needs a feature that ucp_init() was not asked for. */
ucs_status_ptr_t ucp_refuse_feature(const char *call, const char *feature);

#endif
