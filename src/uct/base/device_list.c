/* Filling a list of devices, for the transports of the library and of its modules. */
#include "devices.h"

#include <ucs/sys/numa.h>

#include <stdio.h>
#include <stdlib.h>

uct_device_t *uct_device_add(uct_device_list_t *list, const uct_transport_t *transport,
                             const char *name)
{
    uct_device_t *devices = realloc(list->devices, (list->count + 1) * sizeof(*devices));
    uct_device_t *device;

    if (devices == NULL) {
        return NULL;
    }
    list->devices = devices;
    device = &devices[list->count++];
    *device = (uct_device_t){
        .transport = transport,
        .numa_node = UCS_NUMA_UNKNOWN,
        .address.lane = (uint8_t)transport->lane,
        .usable = true,
    };
    snprintf(device->name, sizeof(device->name), "%s", name);
    return device;
}

void uct_device_add_trait(uct_device_t *device, const char *word, uint8_t flags)
{
    ucs_text_append(device->capabilities, sizeof(device->capabilities), "%s%s",
                    device->capabilities[0] == '\0' ? "" : ",", word);
    device->address.flags |= flags;
}
