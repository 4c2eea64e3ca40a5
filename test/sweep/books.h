/* Between the wrappers and faults.c. */
#ifndef TEST_SWEEP_BOOKS_H
#define TEST_SWEEP_BOOKS_H

#include "faults.h"

#include <stddef.h>

/** Whether this call is to fail. If so, errno is @a error. */
bool fault_strikes(const char *call, shortage_t shortage, int error, void *caller);

/** Notes @a block, which may be NULL, and returns it. */
void *books_add_block(void *block, const void *caller);
void books_remove_block(const void *block);

/** A negative amount gives back. */
void books_count_mapping(ptrdiff_t length);
void books_count_threads(int count);

#endif
