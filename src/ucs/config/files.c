/* Which settings files are read, and loading them. */
#include "sources.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_CAPACITY (4 * UCS_KIB)
#define FILE_SIZE_MAX  UCS_MIB

/* Strongest first. Laneway's own stand beside those that UCX reads. */
static const struct {
    const char *folder_variable;
    const char *path;
} usual_files[] = {
    {NULL, "./ucx.conf"},  {"UCX_CONFIG_DIR", "/ucx.conf"}, {"HOME", "/.laneway.conf"},
    {"HOME", "/ucx.conf"}, {NULL, "/etc/laneway.conf"},     {NULL, "/etc/ucx/ucx.conf"},
};

/* Leaves room for a terminator. Free @a text also after a failure, which sets errno. */
static bool read_whole(int fd, char **text, size_t *length)
{
    size_t capacity = 0;

    while (*length <= FILE_SIZE_MAX) {
        if (*length == capacity) {
            capacity = capacity == 0 ? FIRST_CAPACITY : 2 * capacity;

            char *larger = realloc(*text, capacity);

            if (larger == NULL) {
                return false;
            }
            *text = larger;
        }

        ssize_t count = read(fd, *text + *length, capacity - *length);

        if (count == 0 || (count < 0 && errno != EINTR)) {
            return count == 0;
        }
        *length += count > 0 ? (size_t)count : 0;
    }
    errno = EFBIG;
    return false;
}

/* Returns UCS_ERR_IO_ERROR if the file cannot be loaded. */
static ucs_status_t read_file(ucs_reading_t *reading, const char *path, ucs_reason_t *why)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t length = 0;
    char *text = NULL;
    ucs_status_t status;

    if (fd >= 0 && read_whole(fd, &text, &length)) {
        status = ucs_read_file_text(reading, path, text, length, why);
    } else {
        status = ucs_reason_set(why, errno == ENOMEM ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR,
                                "cannot read the settings file %.150s: %m%s", path,
                                ucs_fd_limit_hint(errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    free(text);
    return status;
}

/* Nobody asked for this file, so one that is out of reach must not stop the program. */
static ucs_status_t read_usual_file(ucs_reading_t *reading, const char *path, ucs_reason_t *why)
{
    struct stat about;
    ucs_status_t status;

    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode)) {
        return UCS_OK;
    }
    /* In a shared folder such as /tmp, a stranger could have left it. */
    if (path[0] == '.' && about.st_uid != geteuid() && about.st_uid != 0) {
        ucs_text_append(reading->warnings, sizeof(reading->warnings),
                        "ignoring %s, which belongs to another user; name it in %s to use it\n",
                        path, UCS_FILE_VARIABLE);
        return UCS_OK;
    }
    status = read_file(reading, path, why);
    if (status == UCS_ERR_IO_ERROR) {
        ucs_text_append(reading->warnings, sizeof(reading->warnings), "%s\n", why->text);
        return UCS_OK;
    }
    return status;
}

static ucs_status_t read_usual_files(ucs_reading_t *reading, ucs_reason_t *why)
{
    bool is_privileged = getauxval(AT_SECURE) != 0;
    ucs_status_t status = UCS_OK;
    char path[PATH_MAX];

    for (size_t i = 0; i < ucs_array_size(usual_files) && status == UCS_OK; i++) {
        const char *variable = usual_files[i].folder_variable;
        const char *folder = variable != NULL ? secure_getenv(variable) : "";

        if (folder == NULL || (variable != NULL && folder[0] == '\0') ||
            (is_privileged && usual_files[i].path[0] == '.')) {
            continue;
        }
        if ((size_t)snprintf(path, sizeof(path), "%s%s", folder, usual_files[i].path) <
            sizeof(path)) {
            status = read_usual_file(reading, path, why);
        }
    }
    return status;
}

ucs_status_t ucs_read_files(ucs_reading_t *reading, const char *filename, ucs_reason_t *why)
{
    const char *named = secure_getenv(UCS_FILE_VARIABLE);
    bool is_named = named != NULL && named[0] != '\0';
    ucs_status_t status = is_named ? read_file(reading, named, why) : UCS_OK;

    /* The API lets a program name a file that does not exist. */
    if (status == UCS_OK && filename != NULL && access(filename, F_OK) == 0) {
        status = read_file(reading, filename, why);
    }
    return status == UCS_OK && !is_named ? read_usual_files(reading, why) : status;
}
