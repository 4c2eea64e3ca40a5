/* Which threads may call a worker. */
#ifndef UCS_TYPE_THREAD_MODE_H
#define UCS_TYPE_THREAD_MODE_H

typedef enum {
    UCS_THREAD_MODE_SINGLE,     /**< Only the thread that created it. */
    UCS_THREAD_MODE_SERIALIZED, /**< Any, but the caller keeps them from overlapping. */
    UCS_THREAD_MODE_MULTI,      /**< Any, at any time. */
    UCS_THREAD_MODE_LAST
} ucs_thread_mode_t;

#endif
