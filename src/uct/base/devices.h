/* What goes with uct_query_devices() and uct_device_add(). */
#ifndef UCT_DEVICES_H
#define UCT_DEVICES_H

#include <uct/api/transport.h>

#define UCT_FACTS_MAX 32

#define UCT_RC_LANES   (1U << UCS_LANE_RC | 1U << UCS_LANE_RC_NOSRQ)
#define UCT_RDMA_LANES (UCT_RC_LANES | 1U << UCS_LANE_UD)

/** Undoes uct_query_devices(), even one that failed. No worker may be left. */
void uct_release_devices(uct_device_list_t *list);

/** Appends @a word to the device's capabilities, and @a flags to those of its address. */
void uct_device_add_trait(uct_device_t *device, const char *word, uint8_t flags);

#endif
