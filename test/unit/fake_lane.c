#include "fake_lane.h"

#include "c_case.h"

#include <ucs/sys/compiler.h>

#include <stdlib.h>
#include <string.h>

static void append(fake_lane_t *lane, const void *bytes, size_t length)
{
    if (lane->taken + length > lane->capacity) {
        char *larger = realloc(lane->bytes, 2 * (lane->taken + length));

        REQUIRE(larger != NULL);
        lane->bytes = larger;
        lane->capacity = 2 * (lane->taken + length);
    }
    memcpy(lane->bytes + lane->taken, bytes, length);
    lane->taken += length;
}

static size_t take(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    fake_lane_t *lane = ucs_container_of(conn, fake_lane_t, conn);
    size_t total = 0;

    REQUIRE(count <= UCT_IOV_MAX);
    if (fake_lane_in_flight(lane) == 0) {
        lane->taken = lane->delivered = 0;
    }
    for (unsigned i = 0; i < count; i++) {
        size_t part = ucs_min(iov[i].iov_len, lane->room);

        if (part != 0) {
            append(lane, iov[i].iov_base, part);
        }
        lane->last_range = iov[i].iov_base;
        lane->room -= part;
        total += part;
    }
    return total;
}

void fake_lane_init(fake_lane_t *lane, uct_caps_t caps)
{
    static const uct_conn_ops_t ops = {.write = take};

    *lane = (fake_lane_t){.conn = {.ops = &ops, .caps = caps}, .room = SIZE_MAX};
}

void fake_lane_cleanup(fake_lane_t *lane)
{
    free(lane->bytes);
    lane->bytes = NULL;
}

char *fake_lane_deliver(fake_lane_t *lane, size_t length)
{
    REQUIRE(length <= fake_lane_in_flight(lane));
    lane->delivered += length;
    return lane->bytes + (lane->delivered - length);
}
