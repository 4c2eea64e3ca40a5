#include "token.h"

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t all_tokens_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, ucs_token) all_tokens = TAILQ_HEAD_INITIALIZER(all_tokens);

static bool run_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static void lock_all_tokens(void)
{
    pthread_mutex_lock(&all_tokens_lock);
}

static void unlock_all_tokens(void)
{
    pthread_mutex_unlock(&all_tokens_lock);
}

static void bar_tokens_in_child(void)
{
    ucs_token_t *token;

    TAILQ_FOREACH (token, &all_tokens, link) {
        token->inherited = true;
        atomic_store(&token->detour, true);
    }
    unlock_all_tokens();
}

static void install_fork_handlers(void)
{
    pthread_atfork(lock_all_tokens, unlock_all_tokens, bar_tokens_in_child);
}

void ucs_tokens_prepare(void)
{
    run_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void ucs_token_init(ucs_token_t *token, bool multi_threaded, int reclaim_event_fd)
{
    pthread_mutexattr_t recursive;

    *token = (ucs_token_t){
        .biased = !multi_threaded && run_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED),
        .reclaim_event_fd = reclaim_event_fd,
    };
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&token->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);

    pthread_once(&fork_handlers_once, install_fork_handlers);
    lock_all_tokens();
    TAILQ_INSERT_TAIL(&all_tokens, token, link);
    unlock_all_tokens();
}

void ucs_token_cleanup(ucs_token_t *token)
{
    lock_all_tokens();
    TAILQ_REMOVE(&all_tokens, token, link);
    unlock_all_tokens();
    pthread_mutex_destroy(&token->lock);
}

bool ucs_token_enter_slowly(ucs_token_t *token)
{
    if (token->inherited) {
        return false;
    }

    if (pthread_mutex_trylock(&token->lock) != 0) {
        atomic_fetch_add(&token->waiters, 1);
        pthread_mutex_lock(&token->lock);
        atomic_fetch_sub(&token->waiters, 1);
    }
    if (ucs_token_is_lent(token)) {
        atomic_store(&token->detour, false);
        atomic_store(&token->lent, false);
        eventfd_write(token->reclaim_event_fd, 1);
    }

    if (token->biased) {
        /* The fast path has raised the depth, and that keeps borrowers out from here on. */
        pthread_mutex_unlock(&token->lock);
    } else {
        unsigned depth = atomic_load_explicit(&token->depth, memory_order_relaxed);

        atomic_store_explicit(&token->depth, depth + 1, memory_order_relaxed);
    }
    return true;
}

/* After the barrier, either we see the application's raised depth or it sees our detour. */
static bool revoke_bias(ucs_token_t *token)
{
    atomic_store(&token->detour, true);
    if (run_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && atomic_load(&token->depth) == 0) {
        return true;
    }
    atomic_store(&token->detour, false);
    return false;
}

bool ucs_token_try_borrow(ucs_token_t *token)
{
    if (ucs_token_is_wanted(token) || pthread_mutex_trylock(&token->lock) != 0) {
        return false;
    }
    if (atomic_load(&token->depth) != 0 ||
        (token->biased && !ucs_token_is_lent(token) && !revoke_bias(token))) {
        pthread_mutex_unlock(&token->lock);
        return false;
    }
    atomic_store(&token->lent, true);
    return true;
}

void ucs_token_put_down(ucs_token_t *token)
{
    pthread_mutex_unlock(&token->lock);
}
