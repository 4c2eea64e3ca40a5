#include "host.h"

#include <string.h>

#define PORT(member, kind) DOCTOR_FIELD(doctor_port_t, member, kind)
#define HOST(member, kind) DOCTOR_FIELD(doctor_host_t, member, kind)

static const doctor_field_t port_fields[] = {
    PORT(lane, DOCTOR_NAME),        PORT(device, DOCTOR_NAME),  PORT(address, DOCTOR_TEXT),
    PORT(reason, DOCTOR_TEXT),      PORT(usable, DOCTOR_FLAG),  PORT(loopback, DOCTOR_FLAG),
    PORT(last_resort, DOCTOR_FLAG), PORT(mtu, DOCTOR_COUNT),    PORT(link, DOCTOR_NAME),
    PORT(no_srq, DOCTOR_TEXT),      PORT(network, DOCTOR_TEXT), {0},
};

static const doctor_field_t host_fields[] = {
    HOST(name, DOCTOR_NAME),
    HOST(version, DOCTOR_NAME),
    HOST(boot_id, DOCTOR_TEXT),
    HOST(network_namespace, DOCTOR_TEXT),
    HOST(pid_namespace, DOCTOR_TEXT),
    HOST(traffic_class, DOCTOR_NAME),
    HOST(gid_index, DOCTOR_NAME),
    HOST(shm_cma, DOCTOR_NAME),
    HOST(cma_refusal, DOCTOR_TEXT),
    HOST(low_memlock, DOCTOR_TEXT),
    HOST(gpu_refusal, DOCTOR_TEXT),
    HOST(gpu, DOCTOR_FLAG),
    HOST(cuda_ipc, DOCTOR_FLAG),
    HOST(ports_left_out, DOCTOR_COUNT),
    {0},
};

json_t *doctor_host_pack(const doctor_host_t *host)
{
    json_t *object = doctor_record_pack(host_fields, host);
    json_t *ports = json_array();

    for (unsigned i = 0; i < host->port_count; i++) {
        json_array_append_new(ports, doctor_record_pack(port_fields, &host->ports[i]));
    }
    json_object_set_new(object, "ports", ports);
    return object;
}

void doctor_host_unpack(const json_t *object, doctor_host_t *host)
{
    const json_t *ports = json_object_get(object, "ports");

    memset(host, 0, sizeof(*host));
    doctor_record_unpack(host_fields, object, host);
    for (; host->port_count < json_array_size(ports) && host->port_count < DOCTOR_PORTS_MAX;
         host->port_count++) {
        doctor_record_unpack(port_fields, json_array_get(ports, host->port_count),
                             &host->ports[host->port_count]);
    }
}

bool doctor_host_has_lane(const doctor_host_t *host)
{
    for (unsigned i = 0; i < host->port_count; i++) {
        if (host->ports[i].usable) {
            return true;
        }
    }
    return false;
}

bool doctor_port_is_rdma(const doctor_port_t *port)
{
    return strcmp(port->lane, "rc") == 0 || strcmp(port->lane, "rc_nosrq") == 0 ||
           strcmp(port->lane, "ud") == 0;
}

/* Without /proc both are blank, and a path that may exist is worth a trial. */
bool doctor_hosts_share_network(const doctor_host_t hosts[DOCTOR_SIDES])
{
    return strcmp(hosts[0].boot_id, hosts[1].boot_id) == 0 &&
           strcmp(hosts[0].network_namespace, hosts[1].network_namespace) == 0;
}

const char *doctor_side_name(doctor_side_t side)
{
    return side == DOCTOR_CLIENT ? "client" : "server";
}
