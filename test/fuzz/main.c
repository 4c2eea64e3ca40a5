/*
 * Usage: fuzzer --target=NAME [LIBFUZZER_ARGUMENT...]
 *        fuzzer --target=NAME --seeds=FOLDER
 *
 * The second form writes the target's first inputs. With no target, it lists them.
 */
#include "fuzz.h"

#include <ucs/sys/host.h>

#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define EDGE_ROOM (64 * UCS_KIB)

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
const char *__asan_default_options(void);

static const target_t *const targets[] = {
    &address_target, &introduction_target, &key_target,      &handshake_target,
    &frame_target,   &datagram_target,     &settings_target,
};

static const target_t *target;
static const char *seed_folder;
static FILE *seed;

/* An active message of any size may be announced, and is refused if malloc() fails. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32";
}

/* This gets through even when libFuzzer has silenced the library's log. */
void give_up(const char *file, int line, const char *condition)
{
    char text[512];

    snprintf(text, sizeof(text), "%s:%d: not so: %s", file, line, condition);
    __sanitizer_report_error_summary(text);
    abort();
}

size_t take_bytes(input_t *input, void *to, size_t length)
{
    length = ucs_min(length, input->length);
    if (length != 0) {
        memcpy(to, input->bytes, length);
        input->bytes += length;
        input->length -= length;
    }
    return length;
}

uint64_t take_number(input_t *input, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    uint64_t number = 0;

    take_bytes(input, bytes, size);
    for (size_t i = 0; i < size; i++) {
        number |= (uint64_t)bytes[i] << 8 * i;
    }
    return number;
}

size_t take_size(input_t *input)
{
    size_t code = take_byte(input);

    return code < 16 ? code : (16 + code % 16) << (code / 16 - 1);
}

const void *copy_to_edge(const void *bytes, size_t length)
{
    static char *room;

    if (room == NULL) {
        room = mmap(NULL, 2 * EDGE_ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(room != MAP_FAILED && mprotect(room, EDGE_ROOM, PROT_READ | PROT_WRITE) == 0);
    }
    REQUIRE(length <= EDGE_ROOM);
    return memcpy(room + EDGE_ROOM - length, bytes, length);
}

void fix_checksum(void *bytes, size_t length)
{
    uint64_t checksum;

    if (length >= sizeof(checksum)) {
        checksum = ucs_checksum(bytes, length - sizeof(checksum));
        memcpy((char *)bytes + length - sizeof(checksum), &checksum, sizeof(checksum));
    }
}

bool checksum_holds(const void *bytes, size_t length)
{
    uint64_t checksum = ucs_checksum(bytes, length - sizeof(checksum));

    return memcmp((const char *)bytes + length - sizeof(checksum), &checksum, sizeof(checksum)) ==
           0;
}

void seed_add(const void *bytes, size_t length)
{
    static unsigned count;
    char path[PATH_MAX];

    if (seed == NULL) {
        snprintf(path, sizeof(path), "%s/seed-%04u", seed_folder, count++);
        seed = fopen(path, "wb");
    }
    REQUIRE(seed != NULL && fwrite(bytes, 1, length, seed) == length);
}

void seed_end(void)
{
    REQUIRE(fclose(seed) == 0);
    seed = NULL;
}

/* libFuzzer leaves alone the arguments that begin with two dashes. */
static const char *option(char **argv, const char *prefix)
{
    for (; *argv != NULL; argv++) {
        if (strncmp(*argv, prefix, strlen(prefix)) == 0) {
            return *argv + strlen(prefix);
        }
    }
    return NULL;
}

int LLVMFuzzerInitialize(UCS_UNUSED int *argc, char ***argv)
{
    const char *name = option(*argv, "--target=");

    for (size_t i = 0; i < ucs_array_size(targets); i++) {
        if (name == NULL) {
            puts(targets[i]->name);
        } else if (strcmp(name, targets[i]->name) == 0) {
            target = targets[i];
        }
    }
    if (name == NULL) {
        exit(EXIT_SUCCESS);
    }
    if (target == NULL) {
        fprintf(stderr, "there is no target called '%s'\n", name);
        exit(EXIT_FAILURE);
    }
    seed_folder = option(*argv, "--seeds=");
    if (seed_folder != NULL) {
        target->make_seeds();
        exit(EXIT_SUCCESS);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    target->run(&(input_t){bytes, length});
    return 0;
}
