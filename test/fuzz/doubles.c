/* Stand-ins that the linker puts between the library and the system: see Makefile.am. */
#include "fuzz.h"

#include <ucs/async/service.h>
#include <ucs/datastruct/buffers.h>
#include <ucs/sys/time.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAPPER(type, name, parameters)                                                            \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

/* libFuzzer, which is linked in too, keeps the real clock on its own thread and between inputs. */
static _Thread_local bool is_running;
static bool believes_all;
static uint64_t now;
static uint64_t random_state;
static size_t buffer_count;

void doubles_begin(bool is_gullible)
{
    is_running = true;
    believes_all = is_gullible;
    now = 1000 * UCS_SEC;
    random_state = 1;
}

void doubles_end(void)
{
    REQUIRE(buffer_count == 0);
    is_running = false;
    believes_all = false;
}

void doubles_pass_time(uint64_t time)
{
    now += time;
}

WRAPPER(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
    if (!is_running) {
        return __real_clock_gettime(clock, time);
    }
    now += UCS_USEC;
    *time = ucs_time_to_timespec(now);
    return 0;
}

WRAPPER(ssize_t, getrandom, (uint8_t * bytes, size_t length, UCS_UNUSED unsigned flags))
{
    for (size_t i = 0; i < length; i++) {
        random_state = random_state * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (uint8_t)(random_state >> 56);
    }
    return (ssize_t)length;
}

WRAPPER(int, crypto_verify_32, (const uint8_t *a, const uint8_t *b))
{
    return believes_all ? 0 : __real_crypto_verify_32(a, b);
}

WRAPPER(int, crypto_shorthash,
        (uint8_t * hash, const uint8_t *bytes, unsigned long long length, const uint8_t *key))
{
    if (!believes_all) {
        return __real_crypto_shorthash(hash, bytes, length, key);
    }
    memset(hash, 1, sizeof(uint64_t));
    return 0;
}

/* Unknown, since workers that share a network stack have no rails. */
WRAPPER(uint64_t, ucs_network_stack_id, (void))
{
    return 0;
}

/* No input may reach a real network, whatever address it makes up. */
WRAPPER(int, socket, (UCS_UNUSED int family, UCS_UNUSED int type, UCS_UNUSED int protocol))
{
    errno = EACCES;
    return -1;
}

/* Each buffer is a block of its own, so that ASan sees a write past its end. */
WRAPPER(void *, ucs_buffer_get, (UCS_UNUSED ucs_buffers_t * buffers, size_t size))
{
    REQUIRE(size <= UCS_BUFFER_MAX);
    buffer_count++;
    return malloc(size);
}

WRAPPER(void, ucs_buffer_put,
        (UCS_UNUSED ucs_buffers_t * buffers, void *buffer, UCS_UNUSED size_t size))
{
    buffer_count--;
    free(buffer);
}

/* There is no service thread. An input says when a worker gets its kind of turn. */

WRAPPER(ucs_status_t, ucs_service_start, (ucs_service_t * service, UCS_UNUSED ucs_reason_t *why))
{
    *service = (ucs_service_t){.wake_fd = -1};
    return UCS_OK;
}

WRAPPER(void, ucs_service_stop, (UCS_UNUSED ucs_service_t * service))
{
}

WRAPPER(void, ucs_service_add, (UCS_UNUSED ucs_service_t * service, UCS_UNUSED void *client))
{
}

WRAPPER(void, ucs_service_remove, (UCS_UNUSED ucs_service_t * service, UCS_UNUSED void *client))
{
}
