/* A worker's devices, as laneway.h shows them. */
#include <ucp/core/worker.h>

#include <uct/base/devices.h>

#include <laneway.h>

/* Trying a GPU would initialise CUDA, so its paths are proven only when a buffer takes them. */
static void visit_gpu_lanes(const ucp_context_t *context, laneway_device_visitor_t visit, void *arg)
{
    for (ucs_lane_t lane = UCS_LANE_CUDA_IPC; context->has_gpu && lane <= UCS_LANE_CUDA_COPY;
         lane++) {
        bool is_usable = ucp_context_has_gpu_lane(context, lane);
        laneway_device_t entry = {
            .lane = ucs_lane_name(lane),
            .device = "cuda",
            .address = "",
            .usable = is_usable,
            .reason = is_usable ? "this host has a CUDA driver; each buffer's path is tried on use"
                                : "excluded by TLS",
            .capabilities = "",
            .numa_node = -1,
        };

        visit(&entry, arg);
    }
}

void laneway_worker_devices(ucp_worker_h worker, laneway_device_visitor_t visit, void *arg)
{
    for (size_t i = 0; i < worker->wireup.devices.count; i++) {
        const uct_device_t *device = &worker->wireup.devices.devices[i];
        laneway_fact_t facts[UCT_FACTS_MAX];
        laneway_device_t entry = {
            .lane = ucs_lane_name(device->transport->lane),
            .device = device->name,
            .address = device->address_text,
            .usable = device->usable,
            .reason = device->reason.text,
            .capabilities = device->capabilities,
            .bandwidth = device->address.megabits * 1e6 / 8,
            .mtu = device->mtu,
            .numa_node = device->numa_node,
            .facts = facts,
            .num_facts = ucs_min(device->fact_count, UCT_FACTS_MAX),
        };

        for (unsigned j = 0; j < entry.num_facts; j++) {
            const uct_fact_t *fact = &device->facts[j];

            facts[j] = (laneway_fact_t){fact->name, fact->value, fact->evidence};
        }
        visit(&entry, arg);
    }
    visit_gpu_lanes(worker->context, visit, arg);
}
