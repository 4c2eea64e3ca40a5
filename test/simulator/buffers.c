#include "buffers.h"

#include <ucs/datastruct/free_list.h>

#include <string.h>

#define PATTERN_STARTS (64 * UCS_KIB)
#define ARENA_SIZE     (128 * UCS_MIB)
#define GUARD_SIZE     64

typedef struct returned {
    struct returned *next;
    const char *bytes;
    size_t length;
    const char *what;
} returned_t;

static char patterns[PATTERN_STARTS + PATTERN_LENGTH_MAX];
static _Alignas(GUARD_SIZE) char arena[ARENA_SIZE];
static size_t arena_used;
static returned_t *returned;

/* Before the first fork, and without the schedule's random numbers. */
static __attribute__((constructor)) void make_patterns(void)
{
    uint64_t state = 1;

    for (size_t i = 0; i < sizeof(patterns); i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        patterns[i] = (char)(1 + (state >> 33) % 127);
    }
}

void buffers_reset(void)
{
    arena_used = 0;
    returned = NULL;
}

const char *pattern_choose(void)
{
    return patterns + random_below(PATTERN_STARTS);
}

char *buffer_new(const char *pattern, size_t length)
{
    char *buffer = arena + arena_used;

    arena_used += ucs_align_up(length + GUARD_SIZE, GUARD_SIZE);
    require(arena_used <= ARENA_SIZE, "the programs need too much memory");
    memset(buffer + length, POISON, GUARD_SIZE);
    ucs_mark_free(buffer + length, GUARD_SIZE);
    return pattern != NULL ? memcpy(buffer, pattern, length) : memset(buffer, BLANK, length);
}

void buffer_take_back(char *buffer, size_t length, const char *what)
{
    returned_t *entry = scratch_take(sizeof(*entry));

    *entry = (returned_t){returned, buffer, length + GUARD_SIZE, what};
    returned = entry;
    memset(buffer, POISON, length);
    ucs_mark_free(buffer, length);
}

bool bytes_are_all(const char *bytes, size_t length, char value)
{
    return length == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void buffers_check_returned(void)
{
    ucs_mark_used(arena, arena_used);
    for (const returned_t *entry = returned; entry != NULL; entry = entry->next) {
        require(bytes_are_all(entry->bytes, entry->length, POISON),
                "the buffer of a %s of %zu bytes was written past its end, or after its return",
                entry->what, entry->length - GUARD_SIZE);
    }
}
