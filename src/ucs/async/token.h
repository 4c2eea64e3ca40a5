/*
 * The right to touch a worker. The application enters and leaves; the service thread borrows.
 *
 * For a single-threaded or serialised worker the token is biased: entering is a plain store and a
 * plain load. The borrower pays for both sides' ordering with membarrier, and keeps the token
 * until the application next enters. Otherwise, or without membarrier, the token is a mutex.
 * Entering nests, so callbacks may call the library.
 */
#ifndef UCS_TOKEN_H
#define UCS_TOKEN_H

#include <ucs/sys/compiler.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

typedef struct ucs_token {
    bool biased;
    bool inherited;       /* this is a forked child's copy */
    atomic_bool detour;   /* the application must take the lock to enter */
    atomic_bool lent;     /* a borrower has had it since the application last entered */
    atomic_uint depth;    /* nested entries; only the application writes it */
    atomic_uint waiters;  /* application threads waiting for the lock */
    int reclaim_event_fd; /* signalled when the application takes back a lent token */
    pthread_mutex_t lock;
    TAILQ_ENTRY(ucs_token) link;
} ucs_token_t;

/** Call it before starting a thread: with several, the kernel takes many milliseconds over it. */
void ucs_tokens_prepare(void);

void ucs_token_init(ucs_token_t *token, bool multi_threaded, int reclaim_event_fd);
void ucs_token_cleanup(ucs_token_t *token);

bool ucs_token_enter_slowly(ucs_token_t *token);

/** For a biased token. Returns whether that was enough to enter. */
static UCS_ALWAYS_INLINE bool ucs_token_raise_depth(ucs_token_t *token)
{
    unsigned depth = atomic_load_explicit(&token->depth, memory_order_relaxed);

    atomic_store_explicit(&token->depth, depth + 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the borrower's membarrier does the rest */
    return !atomic_load_explicit(&token->detour, memory_order_acquire);
}

/** Returns false, without entering, in a forked child. */
static UCS_ALWAYS_INLINE bool ucs_token_enter(ucs_token_t *token)
{
    return ucs_likely(token->biased && ucs_token_raise_depth(token)) ||
           ucs_token_enter_slowly(token);
}

/** Only for a biased token. */
static UCS_ALWAYS_INLINE void ucs_token_leave_quickly(ucs_token_t *token)
{
    unsigned depth = atomic_load_explicit(&token->depth, memory_order_relaxed);

    atomic_store_explicit(&token->depth, depth - 1, memory_order_release);
}

static UCS_ALWAYS_INLINE void ucs_token_leave(ucs_token_t *token)
{
    ucs_token_leave_quickly(token);
    if (ucs_unlikely(!token->biased)) {
        pthread_mutex_unlock(&token->lock);
    }
}

/** Enters only if that takes no call, and so only a biased token. */
static UCS_ALWAYS_INLINE bool ucs_token_enter_quickly(ucs_token_t *token)
{
    if (ucs_unlikely(!token->biased)) {
        return false;
    }
    if (ucs_likely(ucs_token_raise_depth(token))) {
        return true;
    }
    ucs_token_leave_quickly(token);
    return false;
}

/** For a thread that has entered: whether it was inside already. */
static inline bool ucs_token_is_nested(const ucs_token_t *token)
{
    return atomic_load_explicit(&token->depth, memory_order_relaxed) > 1;
}

/** Never waits: fails if the application is inside or another borrower is at work. */
bool ucs_token_try_borrow(ucs_token_t *token);

/** Ends the borrower's work. The token stays lent, so the next borrowing is cheap. */
void ucs_token_put_down(ucs_token_t *token);

static inline bool ucs_token_is_lent(const ucs_token_t *token)
{
    return atomic_load(&token->lent);
}

/** Whether the application is waiting for the borrower to finish. */
static inline bool ucs_token_is_wanted(const ucs_token_t *token)
{
    return atomic_load_explicit(&token->waiters, memory_order_relaxed) != 0;
}

#endif
