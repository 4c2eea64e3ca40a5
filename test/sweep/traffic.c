#include "traffic.h"

#include "faults.h"
#include "operations.h"

#include <ucs/sys/compiler.h>

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define SMALL  ((size_t)100)
#define MEDIUM (20 * UCS_KIB)  /* eager, but lent and not copied */
#define LARGE  (300 * UCS_KIB) /* more than a frame */

/* Enough of the largest copied sends to pass UNEXPECTED_BUDGET, so that the last are parked. */
#define FLOOD_COUNT 160
#define FLOOD_SIZE  (8 * UCS_KIB)

#define RAIL_TRIES      50
#define AM_ID           3
#define DESCRIPTORS_MAX 256

#define NO_PARAM (&(ucp_request_param_t){0})
#define SENDER   (&scene.sides[0])
#define RECEIVER (&scene.sides[1])

/* A counter, and then room for a large put. */
typedef struct contents {
    uint64_t counter;
    char bytes[LARGE];
} contents_t;

typedef struct region {
    ucp_mem_h handle;
    ucp_rkey_h key;
    contents_t *contents;
    uint64_t counts[8]; /* what each fetch is to find */
    unsigned count;
} region_t;

static region_t registered;
static region_t allocated;
static unsigned last_seed;

static bool begin(const char *step)
{
    if (!settle()) {
        return false;
    }
    faults_step(step);
    return true;
}

/* Tags. A message's tag is also its seed. */

static void send_tag(const side_t *from, unsigned tag, size_t length, bool is_sync)
{
    operation_t *send = operation_prepare(ROLE_SOURCE, payload_of(tag), length);

    operation_start(send, (is_sync ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
                              from->ep, send->buffer, length, tag, NO_PARAM));
}

static void receive_tag(const side_t *at, unsigned tag, size_t length)
{
    operation_t *receive = operation_prepare(ROLE_SINK, payload_of(tag), length);

    receive->receiver = at->worker;
    operation_start(
        receive, ucp_tag_recv_nbx(at->worker, receive->buffer, length, tag, UINT64_MAX, NO_PARAM));
}

static void expected_tag(const side_t *from, const side_t *to, size_t length, bool is_sync)
{
    receive_tag(to, ++last_seed, length);
    send_tag(from, last_seed, length, is_sync);
}

static void unexpected_tags(unsigned count, size_t length)
{
    unsigned first = last_seed + 1;
    ucp_tag_recv_info_t info;

    for (unsigned i = 0; i < count; i++) {
        send_tag(SENDER, ++last_seed, length, false);
    }
    while (!scene.has_failed &&
           ucp_tag_probe_nb(RECEIVER->worker, last_seed, UINT64_MAX, 0, &info) == NULL) {
        progress();
    }
    for (unsigned tag = first; tag <= last_seed; tag++) {
        receive_tag(RECEIVER, tag, length);
    }
}

static void scattered_tag(void)
{
    static ucp_dt_iov_t from[2];
    static ucp_dt_iov_t to[2];
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_iov()};
    operation_t *send = operation_prepare(ROLE_SOURCE, payload_of(++last_seed), LARGE);
    operation_t *receive = operation_prepare(ROLE_SINK, payload_of(last_seed), LARGE);

    from[0] = (ucp_dt_iov_t){send->buffer, SMALL};
    from[1] = (ucp_dt_iov_t){send->buffer + SMALL, LARGE - SMALL};
    to[0] = (ucp_dt_iov_t){receive->buffer, MEDIUM};
    to[1] = (ucp_dt_iov_t){receive->buffer + MEDIUM, LARGE - MEDIUM};
    receive->receiver = RECEIVER->worker;
    operation_start(receive,
                    ucp_tag_recv_nbx(RECEIVER->worker, to, 2, last_seed, UINT64_MAX, &param));
    operation_start(send, ucp_tag_send_nbx(SENDER->ep, from, 2, last_seed, &param));
}

static void wake_sleeper(void)
{
    int fd;

    if (succeeds(ucp_worker_get_efd(RECEIVER->worker, &fd)) &&
        succeeds(ucp_worker_signal(RECEIVER->worker))) {
        succeeds(ucp_worker_wait(RECEIVER->worker));
    }
}

/* Active messages. The header is the seed. */

static ucs_status_t take_message(UCS_UNUSED void *arg, const void *header, size_t header_length,
                                 void *data, size_t length, const ucp_am_recv_param_t *param)
{
    operation_t *receive;
    unsigned seed;

    REQUIRE(header_length == sizeof(seed) && scene.awaited_upcalls != 0);
    memcpy(&seed, header, sizeof(seed));
    scene.awaited_upcalls--;
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        REQUIRE(memcmp(data, payload_of(seed), length) == 0);
        return UCS_OK;
    }
    receive = operation_prepare(ROLE_SINK, payload_of(seed), length);
    operation_start(
        receive, ucp_am_recv_data_nbx(RECEIVER->worker, data, receive->buffer, length, NO_PARAM));
    return UCS_OK;
}

static void active_message(size_t length, uint32_t flags)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = AM_ID,
        .cb = take_message,
    };
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = flags | UCP_AM_SEND_FLAG_COPY_HEADER};
    unsigned seed = ++last_seed;
    operation_t *send;

    if (succeeds(ucp_worker_set_am_recv_handler(RECEIVER->worker, &handler))) {
        send = operation_prepare(ROLE_SOURCE, payload_of(seed), length);
        scene.awaited_upcalls++;
        operation_start(send, ucp_am_send_nbx(SENDER->ep, AM_ID, &seed, sizeof(seed), send->buffer,
                                              length, &param));
    }
}

/* The first bytes have to wait for their receive, unless the lane is slow. */
static void stream(void)
{
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    operation_t *send = operation_prepare(ROLE_SOURCE, payload_of(++last_seed), LARGE);
    operation_t *receive = operation_prepare(ROLE_SINK, payload_of(last_seed), LARGE);
    size_t length;

    operation_start(send, ucp_stream_send_nbx(SENDER->ep, send->buffer, LARGE, NO_PARAM));
    progress();
    receive->receiver = RECEIVER->worker;
    operation_start(receive,
                    ucp_stream_recv_nbx(RECEIVER->ep, receive->buffer, LARGE, &length, &all));
}

/* Remote memory. */

/* The library allocates it if @a contents is NULL. */
static void map_region(region_t *region, contents_t *contents)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = contents,
        .length = sizeof(*contents),
        .flags = contents == NULL ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    size_t length;
    void *packed;

    if (succeeds(ucp_mem_map(RECEIVER->context, &params, &region->handle)) &&
        succeeds(ucp_mem_query(region->handle, &attr)) &&
        succeeds(ucp_rkey_pack(RECEIVER->context, region->handle, &packed, &length))) {
        region->contents = attr.address;
        succeeds(ucp_ep_rkey_unpack(SENDER->ep, packed, &region->key));
        ucp_rkey_buffer_release(packed);
    }
}

static void map_own_memory(void)
{
    static contents_t contents;

    map_region(&registered, &contents);
}

static void put_and_get(const region_t *region, size_t length)
{
    operation_t *put = operation_prepare(ROLE_SOURCE, payload_of(++last_seed), length);
    uintptr_t address = (uintptr_t)region->contents->bytes;
    operation_t *get;

    operation_start(put,
                    ucp_put_nbx(SENDER->ep, put->buffer, length, address, region->key, NO_PARAM));
    if (succeeds(ucp_worker_fence(SENDER->worker)) && !scene.has_failed) {
        get = operation_prepare(ROLE_SINK, payload_of(last_seed), length);
        operation_start(
            get, ucp_get_nbx(SENDER->ep, get->buffer, length, address, region->key, NO_PARAM));
    }
}

static void add_one(region_t *region, bool fetches)
{
    static const uint64_t one = 1;
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_contig(sizeof(one))};
    operation_t *fetch = NULL;

    if (scene.has_failed || !succeeds(ucp_worker_fence(SENDER->worker))) {
        return;
    }
    REQUIRE(region->count < ucs_array_size(region->counts));
    region->counts[region->count] = region->count;
    if (fetches) {
        fetch = operation_prepare(ROLE_SINK, &region->counts[region->count], sizeof(one));
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.reply_buffer = fetch->buffer;
    }
    region->count++;
    operation_start(fetch,
                    ucp_atomic_op_nbx(SENDER->ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                      (uintptr_t)&region->contents->counter, region->key, &param));
}

static void start_accesses(region_t *region, size_t length)
{
    put_and_get(region, length);
    add_one(region, false);
    add_one(region, true);
    add_one(region, false);
}

static void flush_accesses(const region_t *region, bool whole_worker)
{
    operation_start(NULL, whole_worker ? ucp_worker_flush_nbx(SENDER->worker, NO_PARAM)
                                       : ucp_ep_flush_nbx(SENDER->ep, NO_PARAM));
    REQUIRE(!settle() || region->contents->counter == region->count);
}

static void one_sided(void)
{
    if (begin("map")) {
        map_own_memory();
        map_region(&allocated, NULL);
    }
    if (begin("rma")) {
        start_accesses(&registered, SMALL);
        flush_accesses(&registered, false);
    }
    if (begin("rma_to_allocated_memory")) {
        start_accesses(&allocated, LARGE);
        flush_accesses(&allocated, true);
    }
    if (begin("rma_while_the_target_computes")) {
        RECEIVER->computes = true;
        start_accesses(&registered, LARGE);
        flush_accesses(&registered, false);
        RECEIVER->computes = false;
    }
}

void traffic_greet(void)
{
    if (settle()) {
        expected_tag(SENDER, RECEIVER, SMALL, false);
    }
    if (settle()) {
        expected_tag(RECEIVER, SENDER, SMALL, false);
    }
    settle();
}

void traffic_of_every_kind(void)
{
    if (begin("expected_tags")) {
        expected_tag(SENDER, RECEIVER, SMALL, true);
        expected_tag(SENDER, RECEIVER, MEDIUM, false);
        expected_tag(SENDER, RECEIVER, LARGE, false);
        scattered_tag();
    }
    if (begin("unexpected_tags")) {
        unexpected_tags(1, MEDIUM);
        unexpected_tags(1, LARGE);
    }
    if (begin("flood")) {
        unexpected_tags(FLOOD_COUNT, FLOOD_SIZE);
    }
    if (begin("active_messages")) {
        active_message(SMALL, UCP_AM_SEND_FLAG_REPLY);
        active_message(MEDIUM, 0);
        active_message(LARGE, UCP_AM_SEND_FLAG_RNDV);
        active_message(LARGE, UCP_AM_SEND_FLAG_EAGER);
    }
    if (begin("stream")) {
        stream();
    }
    if (begin("wakeup")) {
        wake_sleeper();
    }
    one_sided();
    settle();
}

/* Connecting a TCP socket to no address resets its connection, and both ends see an error. */
static void reset_connections(void)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    faults_exempt(true);
    for (int fd = 3; fd < DESCRIPTORS_MAX; fd++) {
        struct sockaddr_storage remote = {0};
        socklen_t length = sizeof(remote);

        if (getpeername(fd, (struct sockaddr *)&remote, &length) == 0 &&
            (remote.ss_family == AF_INET || remote.ss_family == AF_INET6)) {
            /* A service thread may close this end first, having seen the other one reset. */
            REQUIRE(connect(fd, &nowhere, sizeof(nowhere)) == 0 || errno == EBADF ||
                    errno == ENOTSOCK);
        }
    }
    faults_exempt(false);
}

void traffic_through_reset(void)
{
    if (begin(NULL)) {
        map_own_memory();
    }
    if (begin(NULL)) {
        expected_tag(SENDER, RECEIVER, PAYLOAD_MAX, false);
        expected_tag(RECEIVER, SENDER, MEDIUM, true);
        active_message(MEDIUM, 0);
        start_accesses(&registered, LARGE);
        reset_connections();
        faults_step("failover");
        flush_accesses(&registered, false);
    }
    traffic_greet();
}

static void count_rail(const laneway_lane_t *lane, void *count)
{
    *(unsigned *)count += lane->state == LANEWAY_LANE_RAIL;
}

void traffic_over_rails(void)
{
    unsigned rails = 0;

    if (begin(NULL)) {
        map_own_memory();
    }
    /* A fault may keep them down, and then the channel has to do. */
    for (unsigned i = 0; i < RAIL_TRIES && rails == 0 && begin("first_stripes"); i++) {
        expected_tag(SENDER, RECEIVER, LARGE, false);
        settle();
        laneway_ep_lanes(RECEIVER->ep, count_rail, &rails);
    }
    if (begin("stripes")) {
        expected_tag(SENDER, RECEIVER, PAYLOAD_MAX, false);
        start_accesses(&registered, LARGE);
        flush_accesses(&registered, false);
    }
    settle();
}

void traffic_drop_keys(void)
{
    ucp_rkey_destroy(registered.key);
    ucp_rkey_destroy(allocated.key);
}

static void unmap(region_t *region)
{
    REQUIRE(region->contents == NULL || region->contents->counter <= region->count);
    if (region->handle != NULL) {
        REQUIRE(ucp_mem_unmap(RECEIVER->context, region->handle) == UCS_OK);
    }
    *region = (region_t){0};
}

void traffic_unmap(void)
{
    unmap(&registered);
    unmap(&allocated);
}
