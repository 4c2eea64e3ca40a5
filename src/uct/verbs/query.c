/* Turning adapters into devices: one for each lane on each source of each port. */
#include "address.h"
#include "survey.h"
#include "transports.h"

#include <ucs/debug/log.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const uct_transport_t *const transports[] = {
    &uct_verbs_rc_transport,
    &uct_verbs_rc_nosrq_transport,
    &uct_verbs_ud_transport,
};

static void name_port(struct ibv_device *device, unsigned number, char name[UCT_DEVICE_NAME_MAX])
{
    snprintf(name, UCT_DEVICE_NAME_MAX, "%s:%u", ibv_get_device_name(device), number);
}

/* Without opening the adapter. */
static unsigned count_ports(const struct ibv_device *device)
{
    char path[sizeof(device->ibdev_path) + 32];
    unsigned count = 0;

    do {
        count++;
        snprintf(path, sizeof(path), "%s/ports/%u", device->ibdev_path, count + 1);
    } while (count < UINT8_MAX && access(path, F_OK) == 0);
    return count;
}

static bool is_allowed(const ucs_settings_t *settings, struct ibv_device *device)
{
    char name[UCT_DEVICE_NAME_MAX];

    for (unsigned number = count_ports(device); number > 0; number--) {
        name_port(device, number, name);
        if (ucs_settings_allow_device(settings, name)) {
            return true;
        }
    }
    return false;
}

static void judge_lane(const uct_verbs_survey_t *survey, uct_verbs_link_t link,
                       uct_device_t *device)
{
    ucs_lane_t lane = device->transport->lane;
    const uct_verbs_outcome_t *outcome = lane == UCS_LANE_RC   ? &survey->srq
                                         : lane == UCS_LANE_UD ? &survey->ud
                                                               : &survey->rc;

    device->usable = outcome->works;
    device->reason = outcome->reason;
    if (device->usable && link == UCT_VERBS_IWARP && lane != UCS_LANE_RC_NOSRQ) {
        device->usable = false;
        ucs_reason_format(&device->reason, "%s",
                          lane == UCS_LANE_UD ? "iWARP has no addresses for datagrams"
                                              : "iWARP does not retry a send that finds no "
                                                "receive, as happens with a shared queue");
    }
}

static void add_traits(uct_device_t *device, const uct_verbs_source_record_t *record)
{
    static const char *const links[] = {
        [UCT_VERBS_INFINIBAND] = "infiniband",
        [UCT_VERBS_ROCE] = "roce_v2",
        [UCT_VERBS_IWARP] = "iwarp",
        [UCT_VERBS_OTHER_LINK] = "other_link",
    };
    const uct_verbs_source_t *source = &record->source;
    const uct_verbs_port_t *port = source->port;
    uct_ip_t ip;

    uct_device_add_trait(device,
                         source->gid_type == IBV_GID_TYPE_ROCE_V1 ? "roce_v1" : links[port->link],
                         record->is_last_resort ? UCT_ADDRESS_LAST_RESORT : 0);
    if (uct_verbs_link_has_ip(port->link)) {
        uct_verbs_gid_to_ip(source->gid.raw, 0, &ip);
        uct_device_add_trait(device, uct_ip_is_v4(&ip) ? "ipv4" : "ipv6", 0);
        if (uct_ip_is_link_local(&ip)) {
            uct_device_add_trait(device, "link_local", 0);
        }
    }
    if (port->adapter->bond_ports > 1) {
        uct_device_add_trait(device, "bond", 0);
    }
    if (port->adapter->is_tight) {
        uct_device_add_trait(device, "small_queues", 0);
    }
}

static void describe(uct_device_t *device, const uct_verbs_port_record_t *port,
                     const uct_verbs_source_record_t *record)
{
    uct_verbs_address_t address;

    uct_verbs_address_of(&record->source, &address);
    uct_verbs_address_pack(&address, &device->address);
    uct_verbs_address_text(&address, device->address_text);
    device->address.megabits = port->megabits;
    device->mtu = port->port.mtu;
    device->interface_index = record->interface_index;
    device->prefix_length = record->prefix_length;
    device->has_own_link = true;
    add_traits(device, record);
}

/* With a @a failure, the source stands for its port and has no address. */
static ucs_status_t add_devices(const uct_verbs_survey_t *survey, uct_verbs_port_record_t *port,
                                uct_verbs_source_record_t *record, const ucs_reason_t *failure,
                                uct_device_list_t *list)
{
    record->source.port = &port->port;
    for (size_t i = 0; i < ucs_array_size(transports); i++) {
        uct_device_t *device = uct_device_add(list, transports[i], port->name);

        if (device == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        survey->adapter->references++;
        device->state = &record->source;
        device->facts = port->facts.entries;
        device->fact_count = port->facts.count;
        device->numa_node = survey->adapter->numa_node;
        if (failure != NULL) {
            device->usable = false;
            device->reason = *failure;
        } else {
            describe(device, port, record);
            judge_lane(survey, port->port.link, device);
        }
    }
    return UCS_OK;
}

/* @a failure is the adapter's, or NULL. */
static ucs_status_t add_port(const uct_verbs_survey_t *survey, unsigned number,
                             const ucs_reason_t *failure, uct_device_list_t *list)
{
    uct_verbs_port_record_t *port = uct_verbs_adapter_add_port(survey->adapter);
    ucs_status_t status = UCS_OK;
    ucs_reason_t why;

    if (port == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    port->port.adapter = survey->adapter;
    port->port.number = (uint8_t)number;
    name_port(survey->device, number, port->name);

    if (!ucs_settings_allow_device(survey->process->settings, port->name)) {
        ucs_reason_format(&why, "excluded by NET_DEVICES");
        return add_devices(survey, port, &port->sources[0], &why, list);
    }
    if (failure == NULL && !uct_verbs_read_port(survey, port, &why)) {
        failure = &why;
    }
    for (unsigned i = 0; i < survey->facts.count && port->facts.count < UCT_FACTS_MAX; i++) {
        port->facts.entries[port->facts.count++] = survey->facts.entries[i];
    }
    if (failure != NULL) {
        return add_devices(survey, port, &port->sources[0], failure, list);
    }
    for (unsigned i = 0; i < port->source_count && status == UCS_OK; i++) {
        status = add_devices(survey, port, &port->sources[i], NULL, list);
    }
    return status;
}

/* A port that cannot be queried counts, and reports that itself. */
static bool has_live_port(const uct_verbs_survey_t *survey)
{
    for (unsigned number = 1; number <= survey->adapter->attr.phys_port_cnt; number++) {
        struct ibv_port_attr attr = {0};

        if (ibv_query_port(survey->adapter->context, (uint8_t)number, &attr) != 0 ||
            attr.state >= IBV_PORT_ACTIVE) {
            return true;
        }
    }
    return false;
}

static bool try_adapter(uct_verbs_survey_t *survey, ucs_reason_t *why)
{
    uct_verbs_check_fork(survey->process);
    if (!uct_verbs_adapter_open(survey, why)) {
        return false;
    }
    if (!has_live_port(survey)) {
        ucs_reason_format(&survey->rc.reason, "not tried, as the port was down");
        survey->srq = survey->ud = survey->rc;
        return true;
    }
    if (!uct_verbs_try_memory(survey, why) || !uct_verbs_try_queues(survey, why)) {
        return false;
    }
    uct_verbs_try_mlx5(survey);
    return true;
}

static bool has_usable_device(const uct_device_list_t *list, size_t first)
{
    for (size_t i = first; i < list->count; i++) {
        if (list->devices[i].usable) {
            return true;
        }
    }
    return false;
}

static ucs_status_t add_adapter(uct_verbs_process_t *process, struct ibv_device *device,
                                uct_device_list_t *list)
{
    uct_verbs_survey_t survey = {
        .process = process,
        .adapter = uct_verbs_adapter_create(),
        .device = device,
        .name = ibv_get_device_name(device),
    };
    const ucs_reason_t *failure = NULL;
    ucs_status_t status = UCS_OK;
    size_t first = list->count;
    unsigned port_count;
    ucs_reason_t why;

    if (survey.adapter == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    if (is_allowed(process->settings, device) && !try_adapter(&survey, &why)) {
        uct_verbs_report_loss(process, survey.name, &why);
        failure = &why;
    }

    port_count = survey.adapter->attr.phys_port_cnt;
    port_count = port_count != 0 ? port_count : count_ports(device);
    for (unsigned number = 1; number <= port_count && status == UCS_OK; number++) {
        status = add_port(&survey, number, failure, list);
    }
    if (!has_usable_device(list, first)) {
        uct_verbs_adapter_close(survey.adapter);
    }
    uct_verbs_adapter_put(survey.adapter);
    return status;
}

ucs_status_t uct_verbs_query(const ucs_settings_t *settings, uct_device_list_t *list)
{
    uct_verbs_process_t process = {.settings = settings};
    struct ibv_device **devices = ibv_get_device_list(NULL);
    ucs_status_t status = UCS_OK;

    /* The library explains an empty list. */
    if (devices == NULL) {
        ucs_info("ibv_get_device_list failed: %m");
        return UCS_OK;
    }
    for (size_t i = 0; devices[i] != NULL; i++) {
        process.adapter_count += is_allowed(settings, devices[i]);
    }
    for (size_t i = 0; devices[i] != NULL && status == UCS_OK; i++) {
        status = add_adapter(&process, devices[i], list);
    }
    ibv_free_device_list(devices);
    return status;
}
