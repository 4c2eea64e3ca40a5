#include "address.h"

#include "choice.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define SUBNET_PREFIX_SIZE 8
#define UNICAST_LID_MAX    0xbfff
#define FLOW_LABEL_BITS    20
#define HOP_LIMIT          64

_Static_assert(sizeof(uct_verbs_address_t) <= UCT_ADDRESS_BYTES_MAX, "an address must fit");

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

void uct_verbs_gid_to_ip(const uint8_t gid[16], unsigned interface_index, uct_ip_t *ip)
{
    memset(ip, 0, sizeof(*ip));
    if (memcmp(gid, ipv4_prefix, sizeof(ipv4_prefix)) == 0) {
        ip->v4.sin_family = AF_INET;
        memcpy(&ip->v4.sin_addr, gid + sizeof(ipv4_prefix), sizeof(ip->v4.sin_addr));
        return;
    }
    ip->v6.sin6_family = AF_INET6;
    memcpy(&ip->v6.sin6_addr, gid, sizeof(ip->v6.sin6_addr));
    ip->v6.sin6_scope_id = uct_ip_is_link_local(ip) ? interface_index : 0;
}

void uct_verbs_gid_from_ip(const uct_ip_t *ip, uint8_t gid[16])
{
    memcpy(gid, ipv4_prefix, sizeof(ipv4_prefix));
    memcpy(gid + 16 - uct_ip_size(ip), uct_ip_bytes(ip), uct_ip_size(ip));
}

void uct_verbs_sockaddr(const uint8_t gid[16], uint16_t port, const uct_device_t *device,
                        struct sockaddr_storage *to)
{
    uct_ip_t ip;

    uct_verbs_gid_to_ip(gid, device->interface_index, &ip);
    *(uct_ip_is_v4(&ip) ? &ip.v4.sin_port : &ip.v6.sin6_port) = htons(port);
    memset(to, 0, sizeof(*to));
    memcpy(to, &ip, sizeof(ip));
}

void uct_verbs_address_of(const uct_verbs_source_t *source, uct_verbs_address_t *address)
{
    const uct_verbs_port_t *port = source->port;

    *address = (uct_verbs_address_t){
        .lid = port->lid,
        .pkey = port->pkey,
        .mtu = (uint16_t)port->mtu,
        .link = (uint8_t)port->link,
        .gid_type = source->gid_type,
        .flags = port->needs_grh ? UCT_VERBS_NEEDS_GRH : 0,
    };
    memcpy(address->gid, source->gid.raw, sizeof(address->gid));
}

void uct_verbs_address_pack(const uct_verbs_address_t *from, uct_address_t *to)
{
    memcpy(to->bytes, from, sizeof(*from));
    to->length = sizeof(*from);
}

static bool is_mtu(unsigned bytes)
{
    return bytes >= 256 && bytes <= 4096 && (bytes & (bytes - 1)) == 0;
}

bool uct_verbs_address_is_valid(const uct_verbs_address_t *address)
{
    bool has_roce_type =
        address->gid_type == IBV_GID_TYPE_ROCE_V1 || address->gid_type == IBV_GID_TYPE_ROCE_V2;

    if (address->link > UCT_VERBS_OTHER_LINK || !is_mtu(address->mtu) ||
        address->ud_qpn > UCT_VERBS_QPN_MAX || !uct_verbs_gid_is_unicast(address->gid) ||
        (address->pkey & UCT_VERBS_PARTITION_MASK) == 0) {
        return false;
    }
    if (address->link == UCT_VERBS_INFINIBAND &&
        (address->lid == 0 || address->lid > UNICAST_LID_MAX)) {
        return false;
    }
    return address->link == UCT_VERBS_ROCE ? has_roce_type : address->gid_type == IBV_GID_TYPE_IB;
}

bool uct_verbs_address_unpack(const uct_address_t *from, uct_verbs_address_t *to)
{
    if (from->length != sizeof(*to)) {
        return false;
    }
    memcpy(to, from->bytes, sizeof(*to));
    return uct_verbs_address_is_valid(to);
}

void uct_verbs_address_text(const uct_verbs_address_t *address, char text[UCT_ADDRESS_TEXT_MAX])
{
    uint8_t subnet[16] = {0};
    char prefix[INET6_ADDRSTRLEN] = "";
    uct_ip_t ip;

    if (address->link == UCT_VERBS_INFINIBAND) {
        memcpy(subnet, address->gid, SUBNET_PREFIX_SIZE);
        inet_ntop(AF_INET6, subnet, prefix, sizeof(prefix));
        snprintf(text, UCT_ADDRESS_TEXT_MAX, "LID %u in %s/64", address->lid, prefix);
        return;
    }
    uct_verbs_gid_to_ip(address->gid, 0, &ip);
    inet_ntop(ip.any.sa_family, uct_ip_bytes(&ip), text, UCT_ADDRESS_TEXT_MAX);
}

static bool partitions_can_talk(uint16_t ours, uint16_t theirs, ucs_reason_t *why)
{
    if ((ours ^ theirs) & UCT_VERBS_PARTITION_MASK) {
        ucs_reason_format(why,
                          "the ports are in different partitions: P_Key 0x%04x here and "
                          "0x%04x at the peer",
                          ours, theirs);
        return false;
    }
    if (!((ours | theirs) & UCT_VERBS_FULL_MEMBER)) {
        ucs_reason_format(why,
                          "both ports are limited members of their partition (P_Key 0x%04x), "
                          "and one must be a full member",
                          ours);
        return false;
    }
    return true;
}

static bool share_subnet(const uct_verbs_source_t *source, const uct_verbs_address_t *remote)
{
    return memcmp(source->gid.raw, remote->gid, SUBNET_PREFIX_SIZE) == 0;
}

static uct_route_t route_by_ip(const uct_device_t *device, const uct_ip_t *from, const uct_ip_t *to,
                               uct_proximity_t proximity, ucs_reason_t *why)
{
    const uct_verbs_source_t *source = device->state;
    uct_route_t route;

    /* Unlike a socket's address, a GID may be shared by network namespaces of one host. */
    if (uct_ip_equal(from, to)) {
        return proximity == UCT_PEER_ELSEWHERE ? UCT_ROUTE_UNLIKELY : UCT_ROUTE_DIRECT;
    }
    route = uct_ip_route(from, device->prefix_length, to, proximity, why);

    /* RoCE v1 has no IP header, so no router passes it on. */
    if (route == UCT_ROUTE_ROUTED && source->gid_type == IBV_GID_TYPE_ROCE_V1) {
        return UCT_ROUTE_UNLIKELY;
    }
    return route;
}

uct_route_t uct_verbs_route(const uct_device_t *device, const uct_address_t *remote,
                            uct_proximity_t proximity, char remote_text[UCT_ADDRESS_TEXT_MAX],
                            ucs_reason_t *why)
{
    const uct_verbs_source_t *source = device->state;
    uct_verbs_link_t link = source->port->link;
    uct_verbs_address_t theirs;
    uct_ip_t from;
    uct_ip_t to;

    if (!uct_verbs_address_unpack(remote, &theirs) || theirs.link != link ||
        theirs.gid_type != source->gid_type) {
        return UCT_ROUTE_UNRELATED;
    }
    uct_verbs_gid_to_ip(source->gid.raw, device->interface_index, &from);
    uct_verbs_gid_to_ip(theirs.gid, device->interface_index, &to);
    if (uct_verbs_link_has_ip(link) && !uct_ip_are_related(&from, &to)) {
        return UCT_ROUTE_UNRELATED;
    }
    uct_verbs_address_text(&theirs, remote_text);

    if (!partitions_can_talk(source->port->pkey, theirs.pkey, why)) {
        return UCT_ROUTE_RULED_OUT;
    }
    if (uct_verbs_link_has_ip(link)) {
        return route_by_ip(device, &from, &to, proximity, why);
    }
    if (link == UCT_VERBS_INFINIBAND && !share_subnet(source, &theirs)) {
        return UCT_ROUTE_UNLIKELY;
    }
    return UCT_ROUTE_DIRECT;
}

static bool needs_grh(const uct_verbs_source_t *source, const uct_verbs_address_t *remote)
{
    return source->port->link != UCT_VERBS_INFINIBAND || source->port->needs_grh ||
           (remote->flags & UCT_VERBS_NEEDS_GRH) || !share_subnet(source, remote);
}

bool uct_verbs_carries_class(const uct_verbs_source_t *source, const uct_verbs_address_t *remote)
{
    return source->port->link != UCT_VERBS_OTHER_LINK && needs_grh(source, remote);
}

void uct_verbs_path(const uct_verbs_source_t *source, const uct_verbs_address_t *remote,
                    uct_verbs_marking_t marking, uint32_t flow, struct ibv_ah_attr *path)
{
    *path = (struct ibv_ah_attr){.port_num = source->port->number};

    if (source->port->link == UCT_VERBS_INFINIBAND) {
        path->dlid = remote->lid;
        path->sl = marking.service_level & 0xf;
    } else if (source->port->link == UCT_VERBS_ROCE) {
        path->sl = marking.service_level & 0x7; /* the Ethernet priority */
    }
    if (!needs_grh(source, remote)) {
        return;
    }

    path->is_global = 1;
    memcpy(path->grh.dgid.raw, remote->gid, sizeof(remote->gid));
    path->grh.sgid_index = source->gid_index;
    path->grh.hop_limit = HOP_LIMIT;
    if (uct_verbs_carries_class(source, remote)) {
        path->grh.traffic_class = marking.traffic_class;
    }
    /* The label picks the UDP source port, by which switches and bonds spread flows. */
    if (source->gid_type == IBV_GID_TYPE_ROCE_V2) {
        path->grh.flow_label = (flow ^ flow >> FLOW_LABEL_BITS) & ((1U << FLOW_LABEL_BITS) - 1);
    }
}
