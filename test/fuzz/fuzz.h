/* What the fuzz targets have in common: reading an input, writing a seed, and checks. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#include <ucs/sys/compiler.h>

#include <stdbool.h>
#include <stdint.h>

/* Past its end, an input reads as zeroes. */
typedef struct input {
    const uint8_t *bytes;
    size_t length;
} input_t;

typedef struct target {
    const char *name;
    void (*run)(input_t *input);
    void (*make_seeds)(void);
} target_t;

extern const target_t address_target, introduction_target, key_target, handshake_target,
    frame_target, datagram_target, settings_target;

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

/** Takes up to @a length bytes into @a to, and returns how many there were. */
size_t take_bytes(input_t *input, void *to, size_t length);

/** A little-endian number of @a size bytes. */
uint64_t take_number(input_t *input, size_t size);

static inline unsigned take_byte(input_t *input)
{
    return (unsigned)take_number(input, 1);
}

/** One byte, as a size: 0 to 15 as they are, then in steps of a 16th, up to 496 KiB. */
size_t take_size(input_t *input);

/** A copy, so close before an unreadable page that reading past it faults. Lasts until the next. */
const void *copy_to_edge(const void *bytes, size_t length);

/** Rewrites the last 8 of @a length bytes, as addresses and keys have them. */
void fix_checksum(void *bytes, size_t length);
bool checksum_holds(const void *bytes, size_t length);

/* A seed is what was added since the last one ended. */
void seed_add(const void *bytes, size_t length);
void seed_end(void);
#define SEED_ADD(...) seed_add((const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* doubles.c: what stands in for the system, so that an input always takes the same course. */

/** Restarts the clock and the random bytes. MACs and checksums count unless @a is_gullible. */
void doubles_begin(bool is_gullible);

/** Checks that every buffer has been put back. */
void doubles_end(void);

void doubles_pass_time(uint64_t time);

#endif
