/* Two pinned processes and a socket between them. Each call ends the program if it fails. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include <stdbool.h>
#include <stddef.h>

#define CACHE_LINE ((size_t)64)
#define PAGE       4096

/* Each program defines its own. */
extern const char usage[];

double now(void);

double parse_number(const char *text, double min, double max);

/** The position of @a text among @a choices, which end with NULL. */
unsigned parse_choice(const char *text, const char *const *choices);

/** @a cpu is its number, as the command line has it. */
void pin(const char *cpu);

/**
 * Forks a child that cannot outlive this process, and whose failure ends it. Returns each side's
 * end of a packet socket, and sets *is_parent.
 */
int split(bool *is_parent);

/** Waits for all children, and returns the status to exit with. */
int reap_children(void);

/** Both ends of a TCP connection, to be shared out by split(). */
void connect_on_loopback(int ends[2]);

/* These spin. */
void send_all(int socket, const char *bytes, size_t size);
void receive_all(int socket, char *bytes, size_t size);

/** Zeroed memory that later children share. */
void *allocate_shared(size_t size);

/** Page-aligned, and written once: untouched pages are all one page of zeros, which stays cached.
 */
void *allocate_filled(size_t size, int byte);

#endif
