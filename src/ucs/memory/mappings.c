#include "mappings.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The kernel's PROCMAP_QUERY, which the headers that we build with may lack. */
typedef struct query {
    uint64_t size;
    uint64_t options;
    uint64_t address;
    uint64_t start;
    uint64_t end;
    uint64_t flags;
    uint64_t page_size;
    uint64_t file_offset;
    uint64_t inode;
    uint32_t device_major;
    uint32_t device_minor;
    uint64_t unwanted_names[3];
} query_t;

#define QUERY_REQUEST        _IOWR('f', 17, query_t)
#define QUERY_FLAG_READABLE  0x01
#define QUERY_FLAG_SHARED    0x08
#define QUERY_OPTION_OR_NEXT 0x10

bool ucs_mappings_open(ucs_mappings_t *walk)
{
    /* The list under "self" is empty once the main thread has exited. */
    walk->fd = ucs_fd_own(open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
    walk->by_text = false;
    walk->text_next = 0;
    walk->text_end = 0;
    return walk->fd >= 0;
}

void ucs_mappings_close(ucs_mappings_t *walk)
{
    ucs_fd_close(walk->fd);
}

static bool next_by_query(int fd, uintptr_t address, ucs_mapping_t *mapping)
{
    query_t query = {.size = sizeof(query), .options = QUERY_OPTION_OR_NEXT, .address = address};

    if (ioctl(fd, QUERY_REQUEST, &query) != 0) {
        return false;
    }
    *mapping = (ucs_mapping_t){
        .range = {query.start, query.end},
        .readable = (query.flags & QUERY_FLAG_READABLE) != 0,
        .private_anonymous = (query.flags & QUERY_FLAG_SHARED) == 0 && query.inode == 0 &&
                             query.device_major == 0 && query.device_minor == 0,
    };
    return true;
}

/* Keeps as much of the line as fits. */
static bool read_line(ucs_mappings_t *walk, char *line, size_t size)
{
    size_t length = 0;

    for (;;) {
        char letter;

        if (walk->text_next == walk->text_end) {
            ssize_t count = read(walk->fd, walk->text, sizeof(walk->text));

            if (count <= 0) {
                return false;
            }
            walk->text_next = 0;
            walk->text_end = (size_t)count;
        }
        letter = walk->text[walk->text_next++];
        if (letter == '\n') {
            line[length] = '\0';
            return true;
        }
        if (length + 1 < size) {
            line[length++] = letter;
        }
    }
}

/* A line reads "START-END rwxp OFFSET MAJOR:MINOR INODE NAME". */
static bool parse_line(const char *line, ucs_mapping_t *mapping)
{
    static const char private_without_file[] = "p 00000000 00:00 0 ";
    char *rest;

    mapping->range.start = strtoul(line, &rest, 16);
    if (*rest != '-') {
        return false;
    }
    mapping->range.end = strtoul(rest + 1, &rest, 16);
    if (strlen(rest) < strlen(" rwxp")) {
        return false;
    }
    mapping->readable = rest[1] == 'r';
    mapping->private_anonymous = ucs_starts_with(rest + strlen(" rwx"), private_without_file);
    return true;
}

bool ucs_mappings_next(ucs_mappings_t *walk, uintptr_t address, ucs_mapping_t *mapping)
{
    char line[96];

    if (!walk->by_text) {
        if (next_by_query(walk->fd, address, mapping)) {
            return true;
        }
        if (errno == ENOENT) {
            return false;
        }
        walk->by_text = true;
    }
    while (read_line(walk, line, sizeof(line)) && parse_line(line, mapping)) {
        if (mapping->range.end > address) {
            return true;
        }
    }
    return false;
}
