/* RDMA addresses, what a pair of them promises, and the path between them. */
#ifndef UCT_VERBS_ADDRESS_H
#define UCT_VERBS_ADDRESS_H

#include "adapter.h"

#include <uct/base/ip.h>

#define UCT_VERBS_QPN_MAX 0xffffff

enum {
    UCT_VERBS_NEEDS_GRH = 1 << 0
};

#define UCT_VERBS_SERVICE_LEVEL_SHIFT 4

/* The bytes of a uct_address_t, and of what the two ends tell each other. */
typedef struct uct_verbs_address {
    uint8_t gid[16];
    uint32_t cookie;  /* the worker's: a call without it is a stranger's, or stale */
    uint32_t ud_qpn;  /* 0 on the RC lanes; the worker fills it in */
    uint16_t cm_port; /* where rdma_cm listens, or 0; likewise */
    uint16_t lid;
    uint16_t pkey;
    uint16_t mtu;
    uint8_t link;
    uint8_t gid_type;
    uint8_t flags;         /* with the worker's IB_SL above them */
    uint8_t traffic_class; /* the worker's IB_TRAFFIC_CLASS, or 0 */
} uct_verbs_address_t;

/* How packets are marked. Which of it applies depends on the link. */
typedef struct uct_verbs_marking {
    uint8_t traffic_class;
    uint8_t service_level;
} uct_verbs_marking_t;

void uct_verbs_address_of(const uct_verbs_source_t *source, uct_verbs_address_t *address);
void uct_verbs_address_pack(const uct_verbs_address_t *from, uct_address_t *to);

/** Whether a peer's address makes sense. */
bool uct_verbs_address_is_valid(const uct_verbs_address_t *address);

/** Returns false if @a from is malformed. */
bool uct_verbs_address_unpack(const uct_address_t *from, uct_verbs_address_t *to);

/** An IP address, or a LID with its subnet. Never a port or a queue pair's number. */
void uct_verbs_address_text(const uct_verbs_address_t *address, char text[UCT_ADDRESS_TEXT_MAX]);

/** Whether GIDs on @a link, a uct_verbs_link_t, are IP addresses. */
static inline bool uct_verbs_link_has_ip(unsigned link)
{
    return link == UCT_VERBS_ROCE || link == UCT_VERBS_IWARP;
}

/** A link-local address gets the scope @a interface_index. */
void uct_verbs_gid_to_ip(const uint8_t gid[16], unsigned interface_index, uct_ip_t *ip);
void uct_verbs_gid_from_ip(const uct_ip_t *ip, uint8_t gid[16]);

/** For rdma_cm, on RoCE and iWARP. A link-local address gets the scope of @a device. */
void uct_verbs_sockaddr(const uint8_t gid[16], uint16_t port, const uct_device_t *device,
                        struct sockaddr_storage *to);

uct_route_t uct_verbs_route(const uct_device_t *device, const uct_address_t *remote,
                            uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                            ucs_reason_t *why);

/** Whether packets from @a source to @a remote have a field for a traffic class. */
bool uct_verbs_carries_class(const uct_verbs_source_t *source, const uct_verbs_address_t *remote);

/** @a flow tells a connection from others between the same two addresses, for load balancing. */
void uct_verbs_path(const uct_verbs_source_t *source, const uct_verbs_address_t *remote,
                    uct_verbs_marking_t marking, uint32_t flow, struct ibv_ah_attr *path);

#endif
