#include "roll_call.h"

#include "variables.h"

#include <tools/error.h>

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#define VARIABLE "LANEWAY_RUN_ROLL_CALL"

static const char *const answer_names[] = {
    [RUN_ANSWER_REPORTER] = "reporter",
    [RUN_ANSWER_LAUNCHER] = "launcher",
    [RUN_ANSWER_RANK] = "rank",
};

bool run_roll_call_is_held(void)
{
    return getenv(VARIABLE) != NULL;
}

/* One socket for each answer: nothing needs reading meanwhile, and a full queue loses nothing. */
bool run_roll_call_open(run_roll_call_t *call)
{
    uint64_t id;

    if (getrandom(&id, sizeof(id), 0) != sizeof(id)) {
        return tool_fail("cannot get a random number: %s", strerror(errno));
    }
    for (int i = 0; i < RUN_ANSWER_COUNT; i++) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
                              "laneway-run-%016" PRIx64 "-%s", id, answer_names[i]);

        call->sockets[i] = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (call->sockets[i] < 0 ||
            bind(call->sockets[i], (struct sockaddr *)&address,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) != 0) {
            return tool_fail("cannot open a socket for --report: %s", strerror(errno));
        }
    }
    return run_set(VARIABLE, "%016" PRIx64, id);
}

static bool heard(const run_roll_call_t *call, run_answer_t answer)
{
    return recv(call->sockets[answer], NULL, 0, 0) == 0;
}

void run_roll_call_conclude(const run_roll_call_t *call, const char *command)
{
    /* Ranks on other hosts cannot answer, and speak for themselves. */
    bool ran_elsewhere = heard(call, RUN_ANSWER_LAUNCHER) && !heard(call, RUN_ANSWER_RANK);

    if (!heard(call, RUN_ANSWER_REPORTER) && !ran_elsewhere) {
        tool_note(
            "warning: nothing went through Laneway: neither '%s' nor a process that it started "
            "on this host used UCP",
            command);
    }
}
