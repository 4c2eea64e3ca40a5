/* What the linker puts in place of the system, the service thread and the real transports. */
#include "node.h"

#include <uct/base/link_watch.h>

#include <ucs/datastruct/buffers.h>
#include <ucs/debug/log.h>
#include <ucs/sys/host.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

REPLACES(clock_gettime);
REPLACES(getrandom);
REPLACES(epoll_wait);
REPLACES(ucs_network_stack_id);
REPLACES(ucs_loop_sleep);
REPLACES(ucs_service_start);
REPLACES(ucs_service_stop);
REPLACES(ucs_service_add);
REPLACES(ucs_service_remove);
REPLACES(ucs_buffer_get);
REPLACES(ucs_buffer_put);
REPLACES(ucs_log);
REPLACES(uct_query_devices);
REPLACES(uct_link_watch_start);

int __wrap_clock_gettime(UCS_UNUSED clockid_t clock, struct timespec *time)
{
    *time = ucs_time_to_timespec(world.now);
    return 0;
}

ssize_t __wrap_getrandom(void *buffer, size_t length, UCS_UNUSED unsigned flags)
{
    for (size_t i = 0; i < length; i++) {
        ((uint8_t *)buffer)[i] = (uint8_t)random_word();
    }
    return (ssize_t)length;
}

int __wrap_epoll_wait(UCS_UNUSED int fd, UCS_UNUSED struct epoll_event *events,
                      UCS_UNUSED int count, UCS_UNUSED int timeout)
{
    return 0;
}

uint64_t __wrap_ucs_network_stack_id(void)
{
    return 1 + world.running_side;
}

void __wrap_ucs_loop_sleep(UCS_UNUSED ucs_loop_t *loop, uint64_t limit)
{
    node_sleep(&nodes[world.running_side], limit);
}

ucs_status_t __wrap_ucs_service_start(ucs_service_t *service, UCS_UNUSED ucs_reason_t *why)
{
    *service = (ucs_service_t){.wake_fd = -1};
    return UCS_OK;
}

void __wrap_ucs_service_stop(UCS_UNUSED ucs_service_t *service)
{
}

void __wrap_ucs_service_add(UCS_UNUSED ucs_service_t *service, ucs_service_client_t *client)
{
    nodes[world.running_side].client = client;
}

void __wrap_ucs_service_remove(UCS_UNUSED ucs_service_t *service,
                               UCS_UNUSED ucs_service_client_t *client)
{
}

/* Mapping fresh slabs would take longer than the rest of a schedule. */
void *__wrap_ucs_buffer_get(ucs_buffers_t *buffers, size_t size)
{
    require(size <= UCS_BUFFER_MAX, "the library asked for a buffer of %zu bytes", size);
    buffers->used_bytes += ucs_buffer_footprint(size);
    return malloc(ucs_buffer_footprint(size));
}

void __wrap_ucs_buffer_put(ucs_buffers_t *buffers, void *buffer, size_t size)
{
    buffers->used_bytes -= ucs_buffer_footprint(size);
    free(buffer);
}

void __wrap_ucs_log(ucs_log_level_t level, const char *format, ...)
{
    char line[2048];
    va_list args;

    if (level > UCS_LOG_LEVEL_WARN && trace_level == 0) {
        return;
    }
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    trace(world.running_side, "%s: %s", level <= UCS_LOG_LEVEL_WARN ? "warns" : "logs", line);
    require(strstr(line, "internal error") == NULL, "%s", line);
    nodes[world.running_side].has_abandoned_sends |= strstr(line, "(LINGER)") != NULL;
}

ucs_status_t __wrap_uct_query_devices(UCS_UNUSED const ucs_settings_t *settings,
                                      uct_device_list_t *list, UCS_UNUSED ucs_reason_t *why)
{
    transports_list_devices(list);
    return UCS_OK;
}

ucs_status_t __wrap_uct_link_watch_start(UCS_UNUSED uct_link_watch_t *watch,
                                         UCS_UNUSED uct_host_t *host,
                                         UCS_UNUSED uct_device_list_t *devices,
                                         UCS_UNUSED ucs_reason_t *why)
{
    return UCS_OK; /* the simulated transports tell of their own links */
}
