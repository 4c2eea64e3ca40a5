/* Opening GPU memory to an adapter: by a dmabuf descriptor, or through a peer-memory module. */
#include "pins.h"
#include "rc.h"

#include <errno.h>
#include <unistd.h>

/* Without such a module the kernel would only say "bad address". */
static bool has_peer_memory(void)
{
    static const char *const files[] = {
        "/sys/module/nvidia_peermem/version",
        "/sys/module/nv_peer_mem/version",
        "/sys/kernel/mm/memory_peers/nv_mem/version",
    };

    for (size_t i = 0; i < ucs_array_size(files); i++) {
        if (access(files[i], F_OK) == 0) {
            return true;
        }
    }
    return false;
}

ucs_status_t uct_rc_open_gpu(uct_conn_t *conn, const uct_gpu_range_t *range, uct_memory_t *memory,
                             ucs_reason_t *why)
{
    const uct_verbs_port_t *port = ((uct_rc_conn_t *)conn)->base.station->port;
    unsigned rights =
        ((range->uses & UCT_USE_PEER_READS) ? IBV_ACCESS_REMOTE_READ : 0) |
        ((range->uses & UCT_USE_PEER_WRITES) ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
                                             : 0) |
        ((range->uses & UCT_USE_SINK) ? uct_verbs_sink_access(port) : 0);
    uct_verbs_pin_t *pin;

    if (range->dmabuf >= 0) {
        pin = uct_verbs_pin_dmabuf(port->adapter, range, rights);
    } else if (has_peer_memory()) {
        pin = uct_verbs_pin(port->adapter, range->address, range->length, rights);
    } else {
        return ucs_reason_set(why, UCS_ERR_UNSUPPORTED, "nvidia_peermem is not loaded");
    }
    if (pin == NULL) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR, "%s refused it: %m", port->adapter->name);
    }
    *memory = (uct_memory_t){pin->mr->rkey, pin->mr->lkey, pin, uct_verbs_unpin};
    return UCS_OK;
}
