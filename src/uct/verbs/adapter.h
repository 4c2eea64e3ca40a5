/*
 * RDMA devices as one context found them: what each claims, and what it then really did.
 * All of it is fixed once the query returns, so the context's workers share it without a lock.
 * Only an adapter's handles change, when the device goes and returns: see tenancy.h.
 */
#ifndef UCT_VERBS_ADAPTER_H
#define UCT_VERBS_ADAPTER_H

#include <uct/api/transport.h>

#include <ucs/memory/regcache.h>

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>

/* The routing header that precedes a UD payload, in every receive. */
#define UCT_VERBS_GRH_SIZE 40

/* More inline data than this makes every send queue entry larger, for little gain. */
#define UCT_VERBS_INLINE_WANTED 192

/* The MTU of a port whose buffers must be small, for want of locked memory. */
#define UCT_VERBS_TIGHT_MTU 1024

/* A path has one byte for the index of its GID. */
#define UCT_VERBS_GIDS_MAX 256

/* The values appear in worker addresses: append only. */
typedef enum uct_verbs_link {
    UCT_VERBS_INFINIBAND,
    UCT_VERBS_ROCE,
    UCT_VERBS_IWARP,
    UCT_VERBS_OTHER_LINK /* addressed by GID alone, as EFA is */
} uct_verbs_link_t;

typedef struct uct_verbs_adapter {
    struct ibv_context *context; /* its async_fd does not block */
    struct ibv_pd *pd;
    const void *domain; /* names this opening of the device, and no other */
    char name[IBV_SYSFS_NAME_MAX];
    struct ibv_device_attr attr;
    int numa_node;
    unsigned bond_ports; /* that a queue pair can be tied to; 0 or 1 if there is no choice */
    bool is_tight;       /* the memlock limit leaves room for only a few small buffers */

    /* User memory. The cache's handles are uct_verbs_pin_t, and its access masks are verbs'. */
    ucs_regcache_t *cache; /* NULL if user memory must not be registered... */
    ucs_reason_t no_cache; /* ...and why */

    pthread_mutex_t pins_lock;
    LIST_HEAD(, uct_verbs_pin) pins;

    pthread_mutex_t tenants_lock; /* taken before the other */
    LIST_HEAD(, uct_verbs_tenant) tenants;
    atomic_bool is_gone;
    unsigned references; /* one for each device that is listed */
} uct_verbs_adapter_t;

typedef struct uct_verbs_port {
    uct_verbs_adapter_t *adapter;
    uint8_t number;
    uct_verbs_link_t link;
    unsigned mtu; /* bytes: a power of two from 256 to 4096 */
    uint32_t message_max;
    uint16_t lid;
    uint16_t pkey; /* in host order */
    uint16_t pkey_index;
    bool needs_grh;     /* on InfiniBand, even within the subnet */
    unsigned rc_inline; /* bytes that a trial was granted, up to UCT_VERBS_INLINE_WANTED */
    unsigned ud_inline;
    bool signals_all; /* UD refuses unsignalled sends, or may complete them out of order */
} uct_verbs_port_t;

/* One address of a port: what a device's `state` points to. The lanes' devices share it. */
typedef struct uct_verbs_source {
    uct_verbs_port_t *port;
    union ibv_gid gid; /* on iWARP, an IP address of the interface, in the same form as on RoCE */
    uint8_t gid_index; /* at the time of the query; a worker's door follows its moves */
    uint8_t gid_type;  /* an ibv_gid_type */
} uct_verbs_source_t;

/** The rights of a buffer that an RDMA read fills. iWARP's response is a write to it. */
static inline unsigned uct_verbs_sink_access(const uct_verbs_port_t *port)
{
    return IBV_ACCESS_LOCAL_WRITE | (port->link == UCT_VERBS_IWARP ? IBV_ACCESS_REMOTE_WRITE : 0);
}

/**
 * Adds a device for each lane on each source, named "adapter:port". One is usable if its trial
 * worked; rc_nosrq is so even beside rc. Adapters that NET_DEVICES excludes are listed unopened.
 */
ucs_status_t uct_verbs_query(const ucs_settings_t *settings, uct_device_list_t *list);

/** Undoes the query for one device. The last one closes the adapter. */
void uct_verbs_release(uct_device_t *device);

/** Opens the context and the protection domain. Returns false and says why on failure. */
bool uct_verbs_adapter_attach(uct_verbs_adapter_t *adapter, struct ibv_device *device,
                              ucs_reason_t *why);

/** Closes them, as far as they are open, and voids the pins. The queues must be gone. */
void uct_verbs_adapter_detach(uct_verbs_adapter_t *adapter);

/** Returns 0, ENODATA for an empty slot, or the error. The type is as a source has it. */
int uct_verbs_read_gid(const uct_verbs_port_t *port, unsigned index, struct ibv_gid_entry *entry);

/** For an error message: the limit behind a failed registration or creation, or "". */
void uct_verbs_limit_hint(int error, char *text, size_t size);

/** Writes that @a step failed with @a error, and that hint. Yields UCS_ERR_IO_ERROR. */
ucs_status_t uct_verbs_cannot(const char *step, int error, ucs_reason_t *why);

/** Ties a new RC queue pair, once it can send, to port @a turn of a bond. Failure costs nothing. */
void uct_verbs_spread(const uct_verbs_adapter_t *adapter, struct ibv_qp *qp, unsigned turn);

#endif
