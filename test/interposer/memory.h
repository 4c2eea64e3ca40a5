/* Registered memory, and the memory that hardware locks for its queues. */
#ifndef TEST_INTERPOSER_MEMORY_H
#define TEST_INTERPOSER_MEMORY_H

#include <infiniband/verbs.h>

#include <stdbool.h>

/** Whether every SGE lies in a region of @a pd that has @a access. A violation if not. */
bool memory_covers(struct ibv_pd *pd, const struct ibv_sge *sges, int count, unsigned access);

/**
 * Under a profile and a memlock limit, has the kernel count @a size bytes against that limit until
 * memory_refund(). Otherwise sets *charge to NULL. Returns false with errno set.
 */
bool memory_charge(struct ibv_context *context, size_t size, struct ibv_mr **charge);

/** Keeps errno. */
void memory_refund(struct ibv_mr *charge);

/** In a child just forked. */
void memory_check_child(void);

#endif
