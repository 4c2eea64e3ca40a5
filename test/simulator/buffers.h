/* The programs' memory. No buffer is used twice, so a late access always finds poison. */
#ifndef TEST_SIMULATOR_BUFFERS_H
#define TEST_SIMULATOR_BUFFERS_H

#include "simulator.h"

#define PATTERN_LENGTH_MAX (8 * UCS_MIB)

/* Neither occurs in a pattern. */
#define BLANK  ((char)0)
#define POISON ((char)0xdd)

void buffers_reset(void);

/** PATTERN_LENGTH_MAX random bytes. */
const char *pattern_choose(void);

/** Holds @a pattern, or is blank if that is NULL. */
char *buffer_new(const char *pattern, size_t length);

/** The library has given the buffer back, and must never touch it again. */
void buffer_take_back(char *buffer, size_t length, const char *what);

void buffers_check_returned(void);

bool bytes_are_all(const char *bytes, size_t length, char value);

#endif
