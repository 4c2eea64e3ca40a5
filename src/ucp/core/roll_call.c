#include "roll_call.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <link.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define VARIABLE "LANEWAY_RUN_ROLL_CALL"

/* On another host nothing listens, and a full queue has had this answer already. */
static void answer(const char *word)
{
    const char *id = secure_getenv(VARIABLE);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int saved_errno = errno;
    int fd = id != NULL ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

    if (fd >= 0) {
        size_t length = (size_t)snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
                                         "laneway-run-%.16s-%s", id, word);

        sendto(fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length));
        close(fd);
    }
    errno = saved_errno;
}

void ucp_roll_call_answer_as_reporter(void)
{
    answer("reporter");
}

static bool is_launcher(void)
{
    static const char *const launchers[] = {"mpirun",  "mpiexec", "oshrun", "shmemrun",
                                            "orterun", "prterun", "prun",   "srun"};

    for (size_t i = 0; i < ucs_array_size(launchers); i++) {
        if (ucs_starts_with(program_invocation_short_name, launchers[i])) {
            return true;
        }
    }
    return false;
}

static bool was_launched(void)
{
    return getenv("PMIX_RANK") != NULL || getenv("PMI_RANK") != NULL || getenv("PMI_ID") != NULL;
}

static int is_mpi_library(struct dl_phdr_info *object, UCS_UNUSED size_t size, UCS_UNUSED void *arg)
{
    const char *slash = strrchr(object->dlpi_name, '/');

    return slash != NULL && ucs_starts_with(slash + 1, "libmpi");
}

bool ucp_process_is_mpi_rank(void)
{
    return was_launched() && dl_iterate_phdr(is_mpi_library, NULL) != 0;
}

/* At the start, because shells end without running destructors. */
static __attribute__((constructor)) void answer_with_role(void)
{
    if (secure_getenv(VARIABLE) == NULL) {
        return;
    }
    if (is_launcher()) {
        answer("launcher");
    } else if (was_launched()) {
        answer("rank");
    }
}
