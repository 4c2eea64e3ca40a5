/* RDMA addresses: which are well formed, what a pair promises, and the path between them. */
#include "c_case.h"

#include <uct/verbs/address.h>

#include <arpa/inet.h>
#include <string.h>

#define INTERFACE 7
#define GID_INDEX 3

typedef struct end {
    uct_verbs_port_t port;
    uct_verbs_source_t source;
    uct_device_t device;
} end_t;

static end_t ours;
static end_t theirs;
static char remote_text[UCT_ADDRESS_TEXT_MAX];
static ucs_reason_t why;

static void make_end(end_t *end, uct_verbs_link_t link, const char *gid)
{
    *end = (end_t){
        .port = {.number = 2, .link = link, .mtu = 1024, .pkey = 0xffff},
        .source = {.port = &end->port, .gid_index = GID_INDEX},
        .device = {.state = &end->source, .interface_index = INTERFACE, .prefix_length = 24},
    };
    if (link == UCT_VERBS_INFINIBAND) {
        end->port.lid = end == &ours ? 11 : 12;
    } else if (link == UCT_VERBS_ROCE) {
        end->source.gid_type = IBV_GID_TYPE_ROCE_V2;
    }
    REQUIRE(inet_pton(AF_INET6, gid, end->source.gid.raw) == 1);
}

static void make_pair(uct_verbs_link_t link, const char *our_gid, const char *their_gid)
{
    make_end(&ours, link, our_gid);
    make_end(&theirs, link, their_gid);
}

static uct_verbs_address_t their_address(void)
{
    uct_verbs_address_t address;

    uct_verbs_address_of(&theirs.source, &address);
    return address;
}

static uct_route_t route(uct_proximity_t proximity)
{
    uct_verbs_address_t address = their_address();
    uct_address_t packed = {0};

    uct_verbs_address_pack(&address, &packed);
    return uct_verbs_route(&ours.device, &packed, proximity, remote_text, &why);
}

static struct ibv_ah_attr path(void)
{
    uct_verbs_marking_t marking = {.traffic_class = 100, .service_level = 13};
    uct_verbs_address_t address = their_address();
    struct ibv_ah_attr attr;

    memset(&attr, 0xa5, sizeof(attr));
    uct_verbs_path(&ours.source, &address, marking, 0x12345, &attr);
    REQUIRE_EQ(attr.port_num, 2);
    REQUIRE_EQ(attr.src_path_bits | attr.static_rate, 0);
    REQUIRE_EQ(uct_verbs_carries_class(&ours.source, &address), attr.grh.traffic_class == 100);
    if (attr.is_global) {
        REQUIRE(memcmp(attr.grh.dgid.raw, theirs.source.gid.raw, 16) == 0);
        REQUIRE_EQ(attr.grh.sgid_index, GID_INDEX);
        REQUIRE(attr.grh.hop_limit > 1);
    }
    return attr;
}

CASE(verbs_route, ip_subnets)
{
    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "::ffff:198.51.100.2");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_DIRECT);
    REQUIRE(strcmp(remote_text, "198.51.100.2") == 0);

    /* No route starts from an address that this host does not have. */
    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "::ffff:203.0.113.2");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNLIKELY);

    make_pair(UCT_VERBS_IWARP, "::ffff:169.254.1.1", "::ffff:169.254.9.2");
    ours.device.prefix_length = 16;
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_DIRECT);
}

CASE(verbs_route, unlike_ends_are_unrelated)
{
    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "2001:db8::2");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNRELATED);
    make_pair(UCT_VERBS_ROCE, "fe80::1", "2001:db8::2");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNRELATED);

    make_pair(UCT_VERBS_ROCE, "fe80::1", "fe80::2");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_DIRECT);
    theirs.source.gid_type = IBV_GID_TYPE_ROCE_V1;
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNRELATED);

    for (unsigned a = UCT_VERBS_INFINIBAND; a <= UCT_VERBS_OTHER_LINK; a++) {
        for (unsigned b = UCT_VERBS_INFINIBAND; b <= UCT_VERBS_OTHER_LINK; b++) {
            make_end(&ours, a, "fe80::1");
            make_end(&theirs, b, "fe80::2");
            REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), a == b ? UCT_ROUTE_DIRECT : UCT_ROUTE_UNRELATED);
        }
    }
}

CASE(verbs_route, a_shared_gid_is_never_ruled_out)
{
    make_pair(UCT_VERBS_INFINIBAND, "fe80::1", "fe80::1");
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_DIRECT);
    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "::ffff:198.51.100.1");
    REQUIRE_EQ(route(UCT_PEER_ON_THIS_STACK), UCT_ROUTE_DIRECT);
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNLIKELY);
}

CASE(verbs_route, partitions)
{
    make_pair(UCT_VERBS_INFINIBAND, "fe80::1", "fe80::2");
    theirs.port.pkey = 0x7fff;
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_DIRECT);
    REQUIRE(strcmp(remote_text, "LID 12 in fe80::/64") == 0);

    ours.port.pkey = 0x7fff;
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_RULED_OUT);
    REQUIRE(strstr(why.text, "limited members") != NULL);

    ours.port.pkey = 0x8001;
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_RULED_OUT);
    REQUIRE(strstr(why.text, "0x8001") != NULL && strstr(why.text, "0x7fff") != NULL);
}

CASE(verbs_path, roce_is_global_with_three_bits_of_level)
{
    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "::ffff:198.51.100.2");
    REQUIRE(path().is_global);
    REQUIRE_EQ(path().dlid, 0);
    REQUIRE_EQ(path().sl, 5);
    REQUIRE_EQ(path().grh.traffic_class, 100);
    REQUIRE_EQ(path().grh.flow_label, 0x12345);

    ours.source.gid_type = theirs.source.gid_type = IBV_GID_TYPE_ROCE_V1;
    REQUIRE_EQ(path().grh.flow_label, 0);
}

CASE(verbs_path, infiniband_has_a_class_only_with_a_routing_header)
{
    make_pair(UCT_VERBS_INFINIBAND, "fe80::1", "fe80::2");
    REQUIRE(!path().is_global);
    REQUIRE_EQ(path().dlid, 12);
    REQUIRE_EQ(path().sl, 13);
    REQUIRE_EQ(path().grh.traffic_class, 0);

    ours.port.needs_grh = true;
    REQUIRE(path().is_global && path().grh.traffic_class == 100);
    ours.port.needs_grh = false;
    theirs.port.needs_grh = true;
    REQUIRE(path().is_global && path().grh.traffic_class == 100);

    make_pair(UCT_VERBS_INFINIBAND, "fec0:0:0:1::1", "fec0:0:0:2::2");
    REQUIRE(path().is_global && path().dlid == 12);
    REQUIRE_EQ(route(UCT_PEER_ELSEWHERE), UCT_ROUTE_UNLIKELY);
}

CASE(verbs_path, another_link_goes_by_gid_alone)
{
    make_pair(UCT_VERBS_OTHER_LINK, "fe80::1", "fe80::2");
    REQUIRE(path().is_global);
    REQUIRE_EQ(path().dlid | path().sl | path().grh.traffic_class | path().grh.flow_label, 0);
}

CASE(verbs_address, socket_addresses)
{
    struct sockaddr_storage storage;
    uct_ip_t ip;

    make_pair(UCT_VERBS_ROCE, "::ffff:169.254.0.1", "fe80::2");
    uct_verbs_sockaddr(ours.source.gid.raw, 4000, &ours.device, &storage);
    memcpy(&ip, &storage, sizeof(ip));
    REQUIRE(ip.v4.sin_family == AF_INET && ntohs(ip.v4.sin_port) == 4000);
    REQUIRE_EQ(ntohl(ip.v4.sin_addr.s_addr), 0xa9fe0001);

    uct_verbs_sockaddr(theirs.source.gid.raw, 4000, &ours.device, &storage);
    memcpy(&ip, &storage, sizeof(ip));
    REQUIRE(ip.v6.sin6_family == AF_INET6 && ntohs(ip.v6.sin6_port) == 4000);
    REQUIRE_EQ(ip.v6.sin6_scope_id, INTERFACE);
}

static bool survives(const uct_verbs_address_t *address)
{
    uct_verbs_address_t unpacked;
    uct_address_t packed = {0};

    uct_verbs_address_pack(address, &packed);
    return uct_verbs_address_unpack(&packed, &unpacked) &&
           memcmp(address, &unpacked, sizeof(unpacked)) == 0;
}

#define REQUIRE_REFUSED(field, value)                                                              \
    do {                                                                                           \
        uct_verbs_address_t changed = their_address();                                             \
        REQUIRE(survives(&changed));                                                               \
        changed.field = (value);                                                                   \
        REQUIRE(!survives(&changed));                                                              \
    } while (0)

CASE(verbs_address, bad_fields_are_refused)
{
    make_pair(UCT_VERBS_INFINIBAND, "fe80::1", "fe80::2");
    REQUIRE_REFUSED(link, UCT_VERBS_OTHER_LINK + 1);
    REQUIRE_REFUSED(mtu, 128);
    REQUIRE_REFUSED(mtu, 1500);
    REQUIRE_REFUSED(mtu, 8192);
    REQUIRE_REFUSED(ud_qpn, 1 << 24);
    REQUIRE_REFUSED(lid, 0);
    REQUIRE_REFUSED(lid, 0xc000);
    REQUIRE_REFUSED(pkey, 0x8000);
    REQUIRE_REFUSED(gid_type, IBV_GID_TYPE_ROCE_V2);
    REQUIRE_REFUSED(gid[0], 0xff);

    make_pair(UCT_VERBS_ROCE, "::ffff:198.51.100.1", "::ffff:198.51.100.2");
    REQUIRE_REFUSED(gid_type, IBV_GID_TYPE_IB);
    REQUIRE_REFUSED(gid_type, IBV_GID_TYPE_ROCE_V2 + 1);
    REQUIRE_REFUSED(gid[12], 224);
}

SEEDED_CASE(verbs_address, a_damaged_one_is_valid_or_unrelated, 2000)
{
    uct_verbs_address_t address;
    uct_address_t packed = {0};
    uct_route_t judged;

    make_pair(random_below(UCT_VERBS_OTHER_LINK + 1), "fe80::1", "fe80::2");
    address = their_address();
    uct_verbs_address_pack(&address, &packed);
    if (ONE_IN(4)) {
        packed.length = (uint8_t)random_word();
    }
    packed.bytes[random_below(sizeof(address))] = (uint8_t)random_word();

    judged = uct_verbs_route(&ours.device, &packed, UCT_PEER_ELSEWHERE, remote_text, &why);
    if (uct_verbs_address_unpack(&packed, &address)) {
        REQUIRE_EQ(packed.length, sizeof(address));
    } else {
        REQUIRE_EQ(judged, UCT_ROUTE_UNRELATED);
    }
}
