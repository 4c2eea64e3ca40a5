/* One direction of a connection, in memory. The case decides how much it takes and delivers. */
#ifndef TEST_UNIT_FAKE_LANE_H
#define TEST_UNIT_FAKE_LANE_H

#include <uct/api/conn.h>

typedef struct fake_lane {
    uct_conn_t conn;
    size_t room; /* bytes that it will still take; unlimited at first */
    char *bytes;
    size_t capacity;
    size_t taken;
    size_t delivered;
    const void *last_range; /* where the last write ended its list */
} fake_lane_t;

void fake_lane_init(fake_lane_t *lane, uct_caps_t caps);
void fake_lane_cleanup(fake_lane_t *lane);

static inline size_t fake_lane_in_flight(const fake_lane_t *lane)
{
    return lane->taken - lane->delivered;
}

/** Removes the next @a length bytes in flight. They last until the next write. */
char *fake_lane_deliver(fake_lane_t *lane, size_t length);

#endif
