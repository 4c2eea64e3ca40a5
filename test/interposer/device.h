/* Opening a device, and what it says of itself. */
#ifndef TEST_INTERPOSER_DEVICE_H
#define TEST_INTERPOSER_DEVICE_H

#include "objects.h"

/** Opens the real device, and points the context's tables at the interposer. */
struct ibv_context *device_open(struct ibv_device *device);

/** The presented limits of a context's device. */
const struct ibv_device_attr *device_limits(const struct ibv_context *context);

/** The presented attributes. Returns an errno. */
int port_query(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size);

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/** A real MTU, lowered to what the modifier allows. */
enum ibv_mtu mtu_limited(enum ibv_mtu mtu);

#endif
