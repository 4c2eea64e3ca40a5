#ifndef UCS_THREAD_H
#define UCS_THREAD_H

#include <pthread.h>
#include <signal.h>

/** As pthread_create(), with every signal blocked: the program's handlers are not for our threads.
 */
static inline int ucs_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all_signals;
    sigset_t callers_mask;
    int error;

    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &callers_mask);
    error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
    return error;
}

#endif
