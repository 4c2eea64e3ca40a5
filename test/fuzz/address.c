/* The address and introduction targets. An input is a byte of options, and then the message. */
#include "scene.h"

#include <ucp/connect/intro.h>

#include <uct/tcp/internal.h>
#ifdef HAVE_VERBS
#include <uct/verbs/address.h>
#endif

#include <arpa/inet.h>
#include <string.h>

#define SIZE_OFFSET 6

enum {
    MENDS = 1 << 0,   /* the size and the checksum are made to fit */
    CONNECTS = 1 << 1 /* the rest of the options is the kind of pipes */
};

static void mend(char *packed, size_t length)
{
    uint16_t size = (uint16_t)length;

    if (length >= SIZE_OFFSET + sizeof(size)) {
        memcpy(packed + SIZE_OFFSET, &size, sizeof(size));
        fix_checksum(packed, length);
    }
}

static void check_same(const ucp_peer_address_t *a, const ucp_peer_address_t *b)
{
    REQUIRE(memcmp(&a->identity, &b->identity, sizeof(a->identity)) == 0 && a->count == b->count);
    for (unsigned i = 0; i < a->count; i++) {
        const uct_address_t *x = &a->entries[i];
        const uct_address_t *y = &b->entries[i];

        REQUIRE(x->lane == y->lane && x->flags == y->flags && x->megabits == y->megabits);
        REQUIRE(x->length == y->length && memcmp(x->bytes, y->bytes, x->length) == 0);
    }
}

static uct_address_t tcp_entry(int family, const char *ip)
{
    uct_ip_t socket = {.any.sa_family = (sa_family_t)family};
    uct_address_t entry = {.lane = UCS_LANE_TCP, .megabits = 1000};

    REQUIRE(inet_pton(family, ip,
                      family == AF_INET ? (void *)&socket.v4.sin_addr : &socket.v6.sin6_addr) == 1);
    uct_tcp_set_port(&socket, 1000);
    uct_tcp_address_pack(&socket, &entry);
    return entry;
}

/* The transports' own parsers, which only compute. */
static void judge_entry(const uct_address_t *entry, uct_proximity_t proximity)
{
    const uct_device_t devices[] = {
        {.address = tcp_entry(AF_INET, "192.0.2.1"), .prefix_length = 24},
        {.address = tcp_entry(AF_INET6, "2001:db8::1"), .prefix_length = 64},
    };
    char text[UCT_ADDRESS_TEXT_MAX];
    ucs_reason_t why;

    for (size_t i = 0; i < ucs_array_size(devices); i++) {
        uct_route_t route;

        text[0] = why.text[0] = '\0';
        route = uct_tcp_route(&devices[i], entry, proximity, text, &why);
        REQUIRE(route == UCT_ROUTE_UNRELATED ||
                (entry->length == devices[i].address.length && text[0] != '\0'));
        REQUIRE(route != UCT_ROUTE_RULED_OUT || why.text[0] != '\0');
    }
#ifdef HAVE_VERBS
    uct_verbs_address_t port;

    if (uct_verbs_address_unpack(entry, &port)) {
        uct_verbs_address_text(&port, text);
        REQUIRE(text[0] != '\0' && port.mtu >= 256 && port.mtu <= 4096);
    }
#endif
}

static void connect_to(const void *packed, unsigned kind)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = packed};
    side_t *side = &scene.sides[0];
    ucs_status_t status;

    scene_begin(kind & SCENE_KIND);
    status = ucp_ep_create(side->worker, &params, &side->ep);
    REQUIRE(status == UCS_OK || status == UCS_ERR_UNREACHABLE);
    if (status == UCS_OK) {
        scene.is_gullible = true; /* it may be the worker's own address, which makes two peers */
        operation_start(side, OPERATION_TAG_SEND_SYNC, 1);
        scene_wait(2, true);
    }
    scene_end();
}

static void run_address(input_t *input)
{
    unsigned options = take_byte(input);
    char packed[UCP_ADDRESS_SIZE_MAX + 64];
    size_t length = take_bytes(input, packed, sizeof(packed));
    ucp_peer_address_t address;
    ucp_peer_address_t again;
    ucs_reason_t why = {""};
    const void *at_edge;
    ucs_status_t status;

    if (options & MENDS) {
        mend(packed, length);
    }
    at_edge = copy_to_edge(packed, length);
    status = ucp_address_unpack(at_edge, &again, &why);
    REQUIRE(status == UCS_OK || (status == UCS_ERR_INVALID_ADDR && why.text[0] != '\0'));
    if (!ucp_address_read(at_edge, length, &address)) {
        /* Only where it has no length can an address be followed by more. */
        REQUIRE(status != UCS_OK || ucp_address_write(&again, packed) < length);
        return;
    }
    REQUIRE(status == UCS_OK && checksum_holds(packed, length));
    check_same(&address, &again);
    REQUIRE(ucp_address_write(&address, packed) == length);
    REQUIRE(ucp_address_read(packed, length, &again));
    check_same(&address, &again);

    for (unsigned i = 0; i < address.count; i++) {
        judge_entry(&address.entries[i], i % (UCT_PEER_UNKNOWN + 1));
    }
    if (options & CONNECTS) {
        connect_to(at_edge, options >> 2);
    }
}

/* The second worker's address, with entries of the real transports after its own. */
static ucp_peer_address_t sample_address(pipe_kind_t kind)
{
    ucp_peer_address_t address;
    ucp_address_t *packed;
    size_t length;

    scene_begin(kind);
    REQUIRE(ucp_worker_get_address(scene.sides[1].worker, &packed, &length) == UCS_OK);
    REQUIRE(ucp_address_read((const char *)packed, length, &address));
    ucp_worker_release_address(scene.sides[1].worker, packed);
    scene_end();

    address.entries[address.count++] = tcp_entry(AF_INET, "192.0.2.2");
    address.entries[address.count++] = tcp_entry(AF_INET6, "fe80::2");
#ifdef HAVE_VERBS
    uct_verbs_address_t port = {.gid = {0xfe, 0x80, [15] = 2},
                                .lid = 2,
                                .pkey = 0xffff,
                                .mtu = 4096,
                                .link = UCT_VERBS_INFINIBAND};

    address.entries[address.count] = (uct_address_t){.lane = UCS_LANE_RC};
    uct_verbs_address_pack(&port, &address.entries[address.count++]);
#endif
    return address;
}

static void make_address_seeds(void)
{
    char packed[UCP_ADDRESS_SIZE_MAX];

    for (unsigned kind = 0; kind < PIPE_KIND_COUNT; kind++) {
        ucp_peer_address_t address = sample_address(kind);

        SEED_ADD(MENDS | CONNECTS | kind << 2);
        seed_add(packed, ucp_address_write(&address, packed));
        seed_end();
        while (address.count < UCP_ADDRESS_ENTRIES_MAX) {
            address.entries[address.count++] = address.entries[0];
        }
        SEED_ADD(MENDS | CONNECTS | kind << 2);
        seed_add(packed, ucp_address_write(&address, packed));
        seed_end();
    }
}

/* Returns the verdict, and leaves in *taken how many bytes led to it. */
static ucs_status_t introduce(ucp_intro_t *intro, const char *bytes, size_t length, size_t piece,
                              size_t *taken)
{
    ucs_status_t status = UCS_INPROGRESS;
    ucs_reason_t why = {""};

    for (*taken = 0; *taken < length && status == UCS_INPROGRESS;) {
        size_t offered = ucs_min(piece, length - *taken);
        const char *next = copy_to_edge(bytes + *taken, offered);
        size_t left = offered;

        status = ucp_intro_receive(intro, &next, &left, &why);
        REQUIRE(left <= offered && (left == 0 || status != UCS_INPROGRESS));
        *taken += offered - left;
    }
    REQUIRE(!UCS_STATUS_IS_ERR(status) || why.text[0] != '\0');
    return status;
}

/* How the network cuts a message makes no difference. */
static void run_introduction(input_t *input)
{
    unsigned options = take_byte(input);
    char bytes[sizeof(ucp_intro_t) + 64];
    size_t length = take_bytes(input, bytes, sizeof(bytes));
    ucp_intro_t whole = {0};
    ucp_intro_t pieced = {0};
    ucp_peer_address_t address;
    size_t taken_in_pieces;
    ucs_status_t status;
    ucs_reason_t why;
    size_t taken;

    if ((options & MENDS) && length > sizeof(whole.header)) {
        mend(bytes + sizeof(whole.header), length - sizeof(whole.header));
    }
    status = introduce(&whole, bytes, length, length, &taken);
    REQUIRE(introduce(&pieced, bytes, length, 1 + options / 2, &taken_in_pieces) == status);
    if (status == UCS_OK) {
        REQUIRE(taken == taken_in_pieces && taken == ucp_intro_size(&whole));
        REQUIRE(memcmp(&whole, bytes, taken) == 0 && memcmp(&pieced, bytes, taken) == 0);
        REQUIRE(ucp_intro_address(&whole, &address, &why) != UCS_OK ||
                checksum_holds(whole.address, whole.header.address_size));
    }
}

static void make_introduction_seeds(void)
{
    ucp_peer_address_t address = sample_address(PIPES_LIKE_TCP);
    ucp_intro_t intro;

    for (unsigned type = UCP_INTRO_REQUEST; type <= UCP_INTRO_BUSY; type++) {
        ucp_intro_compose(&intro, (ucp_intro_header_t){.type = (uint8_t)type},
                          type <= UCP_INTRO_ACCEPT ? &address : NULL);
        SEED_ADD(MENDS | type << 1);
        seed_add(&intro, ucp_intro_size(&intro));
        seed_end();
    }

    /* The longest message, and one that claims more. */
    for (unsigned extra = 0; extra <= 32; extra += 32) {
        static const char zeroes[UCP_ADDRESS_SIZE_MAX + 32];

        intro.header.address_size = (uint16_t)(UCP_ADDRESS_SIZE_MAX + extra);
        SEED_ADD(MENDS);
        seed_add(&intro.header, sizeof(intro.header));
        seed_add(zeroes, intro.header.address_size);
        seed_end();
    }
}

const target_t address_target = {"address", run_address, make_address_seeds};
const target_t introduction_target = {"introduction", run_introduction, make_introduction_seeds};
