/*
 * Copying into the byte ring. Its lines were last in the reader's cache, so what costs is taking
 * them from there. No copy reads or writes outside its @a length.
 */
#ifndef UCT_SHM_FILL_H
#define UCT_SHM_FILL_H

#include <ucs/sys/copy.h>

/* Below this, the lines are too few for their misses to be worth overlapping. */
#define UCT_SHM_FILL_LONG_MIN ((size_t)512)

/* On other processors, each of these copies is libc's. */
#ifdef __x86_64__
#define UCT_SHM_FILLS_DIFFER true
#else
#define UCT_SHM_FILLS_DIFFER false
#endif

/** For at least UCT_SHM_FILL_LONG_MIN bytes. */
void uct_shm_fill_claiming_long(void *to, const void *from, size_t length);

/** Leaves the bytes in our cache. A long copy claims its lines ahead of its stores. */
static UCS_ALWAYS_INLINE void uct_shm_fill_claiming(void *to, const void *from, size_t length)
{
    if (length < UCT_SHM_FILL_LONG_MIN) {
        ucs_copy(to, from, length);
    } else {
        uct_shm_fill_claiming_long(to, from, length);
    }
}

/**
 * Writes past the caches, which takes no line from a distant reader. The bytes are ordered like
 * any others by the time it returns, and that wait takes most of a microsecond.
 */
void uct_shm_fill_memory(void *destination, const void *source, size_t length);

#endif
