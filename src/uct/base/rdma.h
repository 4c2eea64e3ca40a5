/* The library's side of RDMA: whether to load the verbs module, and what to say without it. */
#ifndef UCT_RDMA_H
#define UCT_RDMA_H

#include <uct/api/transport.h>

typedef struct uct_rdma {
    char (*ports)[UCT_DEVICE_NAME_MAX]; /* that the kernel shows, as "adapter:port"; free it */
    size_t port_count;
    bool is_shown;        /* the kernel has a device, even if sysfs hides its name */
    ucs_reason_t absence; /* why no device is listed though TLS allows one; else empty */
} uct_rdma_t;

/** Fills a zeroed @a rdma, and lists the module's devices. Fails only when out of memory. */
ucs_status_t uct_rdma_query(uct_rdma_t *rdma, const ucs_settings_t *settings,
                            uct_device_list_t *list);

/** Where the user would miss RDMA devices, adds an unusable one that says why there are none. */
ucs_status_t uct_rdma_explain_absence(const uct_rdma_t *rdma, const ucs_settings_t *settings,
                                      uct_device_list_t *list);

#endif
