/* Reading a port: its state, link, speed, MTU and partition. */
#include "survey.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ASSUMED_MEGABITS    1000 /* low, so that a link of unknown speed never beats a known one */
#define ASSUMED_MESSAGE_MAX (1024 * UCS_MIB)

static uct_verbs_link_t link_of(enum ibv_transport_type transport, uint8_t link_layer)
{
    if (transport == IBV_TRANSPORT_IWARP) {
        return UCT_VERBS_IWARP;
    }
    if (transport != IBV_TRANSPORT_IB) {
        return UCT_VERBS_OTHER_LINK;
    }
    return link_layer == IBV_LINK_LAYER_ETHERNET ? UCT_VERBS_ROCE : UCT_VERBS_INFINIBAND;
}

static void read_link(uct_verbs_port_record_t *record, const struct ibv_port_attr *attr)
{
    static const char *const words[][2] = {
        [UCT_VERBS_INFINIBAND] = {"infiniband", "InfiniBand's transport on its own link layer"},
        [UCT_VERBS_ROCE] = {"roce", "InfiniBand's transport on Ethernet"},
        [UCT_VERBS_IWARP] = {"iwarp", "iWARP's transport, which connects through rdma_cm"},
        [UCT_VERBS_OTHER_LINK] = {"other", "a transport of its own, so every send is signalled"},
    };
    uct_verbs_port_t *port = &record->port;

    port->link = link_of(port->adapter->context->device->transport_type, attr->link_layer);
    port->signals_all = port->link == UCT_VERBS_OTHER_LINK;
    port->message_max = attr->max_msg_sz != 0 ? attr->max_msg_sz : ASSUMED_MESSAGE_MAX;

    /* Some devices report a LID on Ethernet too, where it means nothing. */
    if (port->link == UCT_VERBS_INFINIBAND) {
        port->lid = attr->lid;
        port->needs_grh = attr->flags & IBV_QPF_GRH_REQUIRED;
    }
    uct_verbs_note(&record->facts, "link", words[port->link][0], "the port reports %s%s",
                   words[port->link][1], port->needs_grh ? ", and needs routing headers" : "");
}

static void read_speed(uct_verbs_port_record_t *record, const struct ibv_port_attr *attr)
{
    uint32_t megabits = uct_verbs_megabits(attr->active_width, attr->active_speed);
    char text[32];

    record->megabits = megabits != 0 ? megabits : ASSUMED_MEGABITS;
    snprintf(text, sizeof(text), "%g Gbit/s", record->megabits / 1000.0);
    uct_verbs_note(&record->facts, "speed", text, "%s width code %u and speed code %u",
                   megabits != 0 ? "from" : "assumed, for want of a meaning of", attr->active_width,
                   attr->active_speed);
}

static void read_mtu(uct_verbs_port_record_t *record, const struct ibv_port_attr *attr)
{
    unsigned active = 128U << ucs_min(ucs_max(attr->active_mtu, IBV_MTU_256), IBV_MTU_4096);
    uct_verbs_port_t *port = &record->port;

    port->mtu = port->adapter->is_tight ? ucs_min(active, UCT_VERBS_TIGHT_MTU) : active;
    uct_verbs_note_number(&record->facts, "mtu", port->mtu, "the port's active MTU is %u%s", active,
                          port->mtu < active ? "; lowered for want of locked memory" : "");
}

static bool choose_pkey(uct_verbs_port_record_t *record, unsigned table_length, ucs_reason_t *why)
{
    uct_verbs_port_t *port = &record->port;
    char text[16];

    for (unsigned i = 0; i < table_length && port->pkey != UCT_VERBS_DEFAULT_PKEY; i++) {
        __be16 pkey;

        if (ibv_query_pkey(port->adapter->context, port->number, (int)i, &pkey) == 0 &&
            uct_verbs_pkey_worth(ntohs(pkey)) > uct_verbs_pkey_worth(port->pkey)) {
            port->pkey = ntohs(pkey);
            port->pkey_index = (uint16_t)i;
        }
    }
    if (port->pkey != 0) {
        snprintf(text, sizeof(text), "0x%04x", port->pkey);
        uct_verbs_note(&record->facts, "pkey", text, "at index %u of %u; a %s member",
                       port->pkey_index, table_length,
                       port->pkey & UCT_VERBS_FULL_MEMBER ? "full" : "limited");
        return true;
    }
    if (port->link == UCT_VERBS_INFINIBAND) {
        ucs_reason_format(why, "the port is in no partition: its P_Key table is empty");
        return false;
    }
    port->pkey = UCT_VERBS_DEFAULT_PKEY;
    uct_verbs_note(&record->facts, "pkey", "none", "the port lists no partition, and needs none");
    return true;
}

bool uct_verbs_read_port(const uct_verbs_survey_t *survey, uct_verbs_port_record_t *record,
                         ucs_reason_t *why)
{
    uct_verbs_port_t *port = &record->port;
    struct ibv_port_attr attr = {0};
    int error = ibv_query_port(port->adapter->context, port->number, &attr);

    if (error != 0) {
        ucs_reason_format(why, "cannot query the port: %s", strerror(error > 0 ? error : errno));
        uct_verbs_report_loss(survey->process, record->name, why);
        return false;
    }
    read_link(record, &attr);
    if (attr.state != IBV_PORT_ACTIVE && attr.state != IBV_PORT_ACTIVE_DEFER) {
        ucs_reason_format(why, "the port is %s",
                          attr.state == IBV_PORT_INIT || attr.state == IBV_PORT_ARMED
                              ? "up, but not active; is a subnet manager running?"
                              : "down");
        return false;
    }
    if (port->link == UCT_VERBS_INFINIBAND && port->lid == 0) {
        ucs_reason_format(why, "the port has no LID; is a subnet manager running?");
        return false;
    }
    port->rc_inline = survey->rc_inline;
    port->ud_inline = survey->ud_inline;
    read_speed(record, &attr);
    read_mtu(record, &attr);
    return choose_pkey(record, attr.pkey_tbl_len, why) &&
           uct_verbs_find_sources(survey, record, attr.gid_tbl_len, why);
}
