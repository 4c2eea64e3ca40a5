/*
 * The bridge between Google Test and the internal headers, which only a C compiler accepts. A case
 * that is all about internal types is written in C, and is registered and run like any other.
 */
#ifndef TEST_UNIT_C_CASE_H
#define TEST_UNIT_C_CASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Runs @a body once for each of @a seeds seeds, or only for LANEWAY_TEST_SEED if that is set. */
void c_case_register(const char *suite, const char *name, const char *file, int line,
                     void (*body)(void), unsigned seeds);

/** Fails the case, naming the seed, and unwinds out of it. Only on the case's own thread. */
__attribute__((noreturn)) void c_case_fail(const char *file, int line, const char *condition);
__attribute__((noreturn)) void c_case_skip(const char *reason);
void c_case_check_equal(const char *file, int line, const char *text, uint64_t actual,
                        uint64_t expected);

/* Random numbers that follow from the seed alone. */
uint64_t random_word(void);
uint64_t random_below(uint64_t bound);
void random_fill(void *bytes, size_t length);

/** From 1 to 2^bits, with each order of magnitude as likely as any other. */
size_t random_size(unsigned bits);

#ifdef __cplusplus
}
#endif

#define ONE_IN(n) (random_below(n) == 0)

#define SEEDED_CASE(suite, name, seeds)                                                            \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void register_##suite##_##name(void)                       \
    {                                                                                              \
        c_case_register(#suite, #name, __FILE__, __LINE__, suite##_##name, seeds);                 \
    }                                                                                              \
    static void suite##_##name(void)

#define CASE(suite, name) SEEDED_CASE(suite, name, 1)

#define REQUIRE(condition) ((condition) ? (void)0 : c_case_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_EQ(actual, expected)                                                               \
    c_case_check_equal(__FILE__, __LINE__, #actual, (uint64_t)(actual), (uint64_t)(expected))

#endif
