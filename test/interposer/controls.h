/* The device to imitate: a profile, and the modifiers on top of it. */
#ifndef TEST_INTERPOSER_CONTROLS_H
#define TEST_INTERPOSER_CONTROLS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum link_kind {
    LINK_ROCE,
    LINK_INFINIBAND,
    LINK_EFA,
    LINK_IWARP
} link_kind_t;

/* A limit of UNLIMITED, or any above Soft-RoCE's own, leaves Soft-RoCE's in force. */
#define UNLIMITED UINT32_MAX

typedef struct model {
    const char *name; /* NULL without a profile */
    link_kind_t link;
    uint32_t vendor_id;
    uint32_t part_id;
    uint32_t speed; /* of one of four lanes, as in ibv_port_attr */
    uint32_t lid;   /* reported on Ethernet, where it means nothing */
    uint32_t lag_ports;
    bool is_mlx5;
    bool has_roce_v1; /* beside each v2 entry */
    bool has_dmabuf;
    bool purges_completions; /* of a queue pair that is reset or destroyed */

    uint32_t rc_inline;
    uint32_t ud_inline;
    uint32_t send_sges;
    uint32_t receive_sges;
    uint32_t read_sges;
    uint32_t read_depth;
    uint32_t queue_depth;
    uint32_t max_message; /* 0 for Soft-RoCE's */
    uint32_t max_qps;
    uint32_t mtu;
    uint32_t hidden_gids;

    bool no_atomics;
    bool no_wr_api;
    bool no_srq;
    bool srq_refused;
    bool no_rc;
    bool no_ud;
    bool no_cm;
    bool no_devx;
    bool no_traffic_class;
    bool roce_v1_only;
    bool old_kernel;
    bool has_peermem;
    bool gpu_unreachable;
} model_t;

/* Fixed once controls_load() returns, which fault_strikes() sees to. */
extern model_t model;

void controls_load(void);
bool controls_are_loaded(void);

/** In a forked child: the next call reads the environment again. */
void controls_forget(void);

/** The model for a profile's name, or plain Soft-RoCE for "". */
model_t profile_find(const char *name);

/** Hands each item between commas to @a parse, which may change it. @a list may be NULL. */
void parse_list(const char *list, void (*parse)(char *item));
uint32_t parse_number(const char *text);

static inline uint32_t lesser(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

#endif
