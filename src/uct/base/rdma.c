#include "rdma.h"

#include "devices.h"
#include "module.h"

#include <ucs/debug/log.h>

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ADAPTERS_FOLDER "/sys/class/infiniband/"

#ifdef HAVE_VERBS
#define MODULE_IS_BUILT true
#else
#define MODULE_IS_BUILT false
#endif

/* For a device that is never usable, of which only the lane is ever read. */
static const uct_transport_t absent_transports[] = {
    {.lane = UCS_LANE_RC},
    {.lane = UCS_LANE_RC_NOSRQ},
    {.lane = UCS_LANE_UD},
};

static ucs_status_t list_kernel_ports(uct_rdma_t *rdma)
{
    ucs_status_t status = UCS_OK;
    glob_t found = {0};

    if (glob(ADAPTERS_FOLDER "*/ports/*", 0, NULL, &found) == 0) {
        rdma->ports = calloc(found.gl_pathc, sizeof(*rdma->ports));
        status = rdma->ports != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
    }
    for (size_t i = 0; rdma->ports != NULL && i < found.gl_pathc; i++) {
        const char *adapter = found.gl_pathv[i] + strlen(ADAPTERS_FOLDER);

        snprintf(rdma->ports[rdma->port_count++], sizeof(*rdma->ports), "%.*s:%s",
                 (int)strcspn(adapter, "/"), adapter, strrchr(adapter, '/') + 1);
    }
    globfree(&found);
    return status;
}

/* A container may have the device's file without its folder in sysfs. */
static bool has_device_file(void)
{
    glob_t found = {0};
    bool exists = glob("/dev/infiniband/uverbs*", GLOB_NOSORT, NULL, &found) == 0;

    globfree(&found);
    return exists;
}

ucs_status_t uct_rdma_query(uct_rdma_t *rdma, const ucs_settings_t *settings,
                            uct_device_list_t *list)
{
    ucs_status_t status = list_kernel_ports(rdma);
    size_t count = list->count;
    const uct_module_t *module;
    ucs_reason_t why;

    if (status != UCS_OK || !(settings->lanes & UCT_RDMA_LANES)) {
        return status;
    }
    rdma->is_shown = rdma->port_count > 0 || has_device_file();
    if (!MODULE_IS_BUILT) {
        return ucs_reason_set(&rdma->absence, UCS_OK, "Laneway was built without verbs%s",
                              rdma->is_shown ? "" : ", and this host has no RDMA device");
    }
    if (!rdma->is_shown) {
        return ucs_reason_set(&rdma->absence, UCS_OK, "this host has no RDMA device");
    }

    module = uct_module_load("verbs", &why);
    if (module == NULL) {
        return ucs_reason_set(&rdma->absence, UCS_OK, "cannot load the verbs module: %s", why.text);
    }
    status = module->query(settings, list);
    if (list->count == count) {
        ucs_reason_format(&rdma->absence, "the kernel has an RDMA device, but libibverbs finds "
                                          "none; check /dev/infiniband, and that the device's "
                                          "provider library is installed");
    }
    return status;
}

static const char *first_allowed_port(const uct_rdma_t *rdma, const ucs_settings_t *settings)
{
    for (size_t i = 0; i < rdma->port_count; i++) {
        if (ucs_settings_allow_device(settings, rdma->ports[i])) {
            return rdma->ports[i];
        }
    }
    if (rdma->is_shown && rdma->port_count == 0 && ucs_settings_allow_device(settings, "unknown")) {
        return "unknown";
    }
    return NULL;
}

ucs_status_t uct_rdma_explain_absence(const uct_rdma_t *rdma, const ucs_settings_t *settings,
                                      uct_device_list_t *list)
{
    const char *port = first_allowed_port(rdma, settings);
    const uct_transport_t *transport = absent_transports;
    uct_device_t *device;

    /* Whoever has no device and allows TCP has not asked for RDMA. */
    if (rdma->absence.text[0] == '\0' || (port == NULL && (settings->lanes & 1U << UCS_LANE_TCP))) {
        return UCS_OK;
    }
    if (port != NULL) {
        ucs_warn("RDMA cannot be used: %s", rdma->absence.text);
    }
    while (!(settings->lanes & 1U << transport->lane)) {
        transport++;
    }
    device = uct_device_add(list, transport, port != NULL ? port : "none");
    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    device->usable = false;
    device->reason = rdma->absence;
    return UCS_OK;
}
