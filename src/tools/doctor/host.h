/* What one host has and allows. Each side surveys its own, and the client judges both. */
#ifndef DOCTOR_HOST_H
#define DOCTOR_HOST_H

#include "record.h"

/* Keeps a packed host within one control frame. */
#define DOCTOR_PORTS_MAX 64

typedef enum doctor_side {
    DOCTOR_CLIENT,
    DOCTOR_SERVER,
    DOCTOR_SIDES
} doctor_side_t;

/* One lane on one device, whatever the number of its addresses. */
typedef struct doctor_port {
    char lane[16];
    char device[72];
    char address[64]; /* The best one */
    char network[64]; /* Its subnet, as in "10.0.0.0/24"; empty if that says nothing */
    char reason[256];
    bool usable;
    bool loopback;
    bool last_resort; /* A bridge, or an interface with only a link-local address */
    unsigned mtu;
    char link[16];    /* RDMA only, as in laneway_fact_t */
    char no_srq[128]; /* The evidence, if the device has RC but no shared receive queue */
} doctor_port_t;

typedef struct doctor_host {
    char name[72];
    char version[32];
    char boot_id[40];
    char network_namespace[32];
    char pid_namespace[32];
    char traffic_class[16]; /* These three are settings. */
    char gid_index[16];
    char shm_cma[16];
    char cma_refusal[128]; /* Empty if one process may read another */
    char low_memlock[128]; /* The evidence, if the limit makes RDMA copy payloads */
    char gpu_refusal[256]; /* Why a CUDA driver that is there does not work */
    bool gpu;
    bool cuda_ipc;
    unsigned ports_left_out;
    unsigned port_count;
    doctor_port_t ports[DOCTOR_PORTS_MAX];

    /* These stay on the host itself. */
    char interfaces[768]; /* Those that NET_DEVICES lets set RDMA up, each after a comma */
    bool chose_log_level;
} doctor_host_t;

/** Fails if the library cannot start. Call it once in a process. */
bool doctor_survey(doctor_host_t *host);

/** Fills in the subnets of the ports that have an IP address. */
void doctor_find_networks(doctor_host_t *host);

json_t *doctor_host_pack(const doctor_host_t *host);
void doctor_host_unpack(const json_t *object, doctor_host_t *host);

bool doctor_host_has_lane(const doctor_host_t *host);
bool doctor_port_is_rdma(const doctor_port_t *port);
bool doctor_hosts_share_network(const doctor_host_t hosts[DOCTOR_SIDES]);

/** "client" or "server". */
const char *doctor_side_name(doctor_side_t side);

static inline doctor_side_t doctor_other(doctor_side_t side)
{
    return side == DOCTOR_CLIENT ? DOCTOR_SERVER : DOCTOR_CLIENT;
}

#endif
