#include "pipes.h"

#include "fuzz.h"

#include <ucs/sys/host.h>
#include <ucs/sys/time.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIPES_MAX    32
#define DOORS_MAX    8
#define OPENINGS_MAX 256
#define CAPACITY     (96 * UCS_KIB)
#define SERIAL_SHIFT 16 /* a stamp tells which connection made an offer */

typedef struct pipe_iface {
    uct_iface_t base;
    ucs_poller_t poller;
} pipe_iface_t;

/* A listening device. Its address is its index. */
typedef struct door {
    pipe_iface_t *iface;
    const uct_device_t *device;
} door_t;

/* Memory that a device may access. Its key is its index. */
typedef struct opening {
    uintptr_t address;
    size_t length;
    bool is_writable;
    bool is_open;
} opening_t;

static const uct_transport_t like_shm, like_tcp, like_rc;

static struct {
    pipe_kind_t kind;
    bool is_cut;
    bool has_let_stranger_in;
    uint32_t serials;
    pipe_t *ends[PIPES_MAX];
    unsigned count;
    door_t doors[DOORS_MAX];
    unsigned door_count;
    opening_t openings[OPENINGS_MAX];
    unsigned opening_count;
} net;

void pipes_begin(pipe_kind_t kind)
{
    memset(&net, 0, sizeof(net));
    net.kind = kind;
}

void pipes_end(void)
{
    REQUIRE(net.count == 0);
    for (unsigned i = 0; i < net.opening_count; i++) {
        REQUIRE(!net.openings[i].is_open);
    }
}

pipe_t *pipes_pick(unsigned index)
{
    if (net.count == 0) {
        return NULL;
    }
    return net.ends[index <= INT8_MAX ? index % net.count
                                      : net.count - 1 - (UINT8_MAX - index) % net.count];
}

static bool has_news(const pipe_t *end)
{
    return end->awaits_accept || end->incoming_length != 0 || end->ending != UCS_OK ||
           end->transfer_count != 0 || end->was_full;
}

bool pipes_open_all(void)
{
    bool any = false;

    for (unsigned i = 0; i < net.count; i++) {
        net.ends[i]->allowance = SIZE_MAX;
        any |= has_news(net.ends[i]);
    }
    return any;
}

void pipe_append(pipe_t *end, const void *bytes, size_t length)
{
    size_t recorded = ucs_min(length, sizeof(end->record) - end->record_length);

    if (length == 0) {
        return;
    }
    if (end->incoming_length == 0 && end->far != NULL) {
        end->far->owed_since = ucs_loop_now(end->far->iface->base.host->loop);
    }
    end->incoming = realloc(end->incoming, end->incoming_length + length);
    REQUIRE(end->incoming != NULL);
    memcpy(end->incoming + end->incoming_length, bytes, length);
    end->incoming_length += length;
    memcpy(end->record + end->record_length, bytes, recorded);
    end->record_length += recorded;
}

static void cut(pipe_t *end)
{
    end->incoming_length = 0;
    end->transfer_count = 0;
    end->ending = UCS_ERR_CONNECTION_RESET;
    end->far = NULL;
}

void pipe_reset(pipe_t *end)
{
    if (end->far != NULL) {
        cut(end->far);
    }
    cut(end);
}

void pipes_cut_all(void)
{
    net.is_cut = true;
    for (unsigned i = 0; i < net.count; i++) {
        cut(net.ends[i]);
    }
}

/* What a connection does. */

static size_t pipe_write(uct_conn_t *conn, const struct iovec *iov, unsigned count)
{
    pipe_t *end = (pipe_t *)conn;
    size_t total = 0;

    REQUIRE(count <= UCT_IOV_MAX && !conn->closed);
    net.has_let_stranger_in |= end->is_from_stranger && ++end->writes > 1;
    for (unsigned i = 0; i < count && end->ending == UCS_OK; i++) {
        size_t part = iov[i].iov_len;

        if (end->far != NULL) {
            part = ucs_min(part, CAPACITY - ucs_min(CAPACITY, end->far->incoming_length));
            pipe_append(end->far, iov[i].iov_base, part);
        }
        end->was_full |= part != iov[i].iov_len;
        total += part;
    }
    return total;
}

static void pipe_destroy(uct_conn_t *conn)
{
    pipe_t *end = (pipe_t *)conn;
    unsigned place = 0;

    if (end->far != NULL) {
        end->far->far = NULL;
        end->far->ending = UCS_ERR_CONNECTION_RESET;
    }
    while (net.ends[place] != end) {
        place++;
    }
    for (net.count--; place < net.count; place++) {
        net.ends[place] = net.ends[place + 1];
    }
    free(end->incoming);
    free(end);
}

static bool pipe_delivered(uct_conn_t *conn)
{
    const pipe_t *end = (pipe_t *)conn;

    return end->far != NULL && end->far->incoming_length == 0;
}

static uint64_t pipe_silence(uct_conn_t *conn, uint64_t now)
{
    const pipe_t *end = (pipe_t *)conn;

    return end->far == NULL || pipe_delivered(conn) ? 0 : now - ucs_min(now, end->owed_since);
}

static void pipe_probe(UCS_UNUSED uct_conn_t *conn)
{
}

static bool pipe_question(uct_conn_t *conn, uct_note_t *question)
{
    pipe_t *end = (pipe_t *)conn;
    bool asks = !end->has_asked;

    *question = (uct_note_t){{1}};
    end->has_asked = true;
    return asks;
}

static void pipe_answered(UCS_UNUSED uct_conn_t *conn, UCS_UNUSED const uct_note_t *answer)
{
}

static void pipe_revoke(uct_conn_t *conn)
{
    conn->revocations++;
}

/* Like the kernel or a NIC, it may read memory that has been freed. */
static bool read_far(void *to, uint64_t from, size_t length)
{
    memset(to, 0, length);
    return ucs_copy_if_mapped(to, (const void *)(uintptr_t)from, length);
}

static ucs_status_t pipe_read_peer(uct_conn_t *conn, void *to, uint64_t from, size_t length,
                                   uint32_t stamp, ucs_reason_t *why)
{
    const pipe_t *far = ((pipe_t *)conn)->far;

    return far != NULL && far->conn.revocations == stamp && read_far(to, from, length)
               ? UCS_OK
               : ucs_reason_set(why, UCS_ERR_CANCELED, "the offer is void");
}

static void close_opening(void *handle)
{
    opening_t *opening = handle;

    REQUIRE(opening->is_open);
    opening->is_open = false;
}

static ucs_status_t pipe_expose(UCS_UNUSED uct_conn_t *conn, void *address, size_t length,
                                UCS_UNUSED bool readable, bool writable, uct_memory_t *memory,
                                ucs_reason_t *why)
{
    if (net.opening_count == OPENINGS_MAX) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "there is no key left");
    }
    net.openings[net.opening_count] = (opening_t){(uintptr_t)address, length, writable, true};
    *memory = (uct_memory_t){.key = net.opening_count,
                             .handle = &net.openings[net.opening_count],
                             .release = close_opening};
    net.opening_count++;
    return UCS_OK;
}

static ucs_status_t pipe_offer(uct_conn_t *conn, void *address, size_t length, uct_memory_t *memory,
                               ucs_reason_t *why)
{
    return pipe_expose(conn, address, length, true, false, memory, why);
}

static ucs_status_t pipe_transfer(uct_conn_t *conn, const uct_transfer_t *transfer,
                                  ucs_reason_t *why)
{
    pipe_t *end = (pipe_t *)conn;

    if (transfer->kind == UCT_TRANSFER_READ_OFFER &&
        (end->far == NULL || transfer->stamp >> SERIAL_SHIFT != end->far->serial)) {
        return ucs_reason_set(why, UCS_ERR_CANCELED, "the offer is another connection's");
    }
    REQUIRE(end->transfer_count < PIPE_TRANSFERS_MAX);
    end->transfers[end->transfer_count++] = *transfer;
    return UCS_OK;
}

/* Events. */

static bool carry_out(const uct_transfer_t *transfer)
{
    const opening_t *opening = &net.openings[transfer->key % OPENINGS_MAX];
    bool writes = transfer->kind == UCT_TRANSFER_WRITE;

    if (!opening->is_open || (writes && !opening->is_writable) ||
        transfer->length > opening->length ||
        transfer->remote - opening->address > opening->length - transfer->length) {
        return false;
    }
    if (writes) {
        memcpy((void *)(uintptr_t)transfer->remote, transfer->local, transfer->length);
    }
    return writes || read_far(transfer->local, transfer->remote, transfer->length);
}

static void finish_transfers(pipe_t *end)
{
    while (end->transfer_count != 0 && end->far != NULL && !end->conn.closed) {
        uct_transfer_t transfer = end->transfers[0];

        memmove(end->transfers, end->transfers + 1, --end->transfer_count * sizeof(transfer));
        if (!carry_out(&transfer)) {
            end->conn.may_be_refusal = true;
            pipe_reset(end);
            return;
        }
        end->conn.events->transferred(&end->conn, transfer.tag,
                                      transfer.kind == UCT_TRANSFER_READ_OFFER &&
                                          transfer.stamp != end->far->conn.revocations);
    }
}

static void consume(pipe_t *end, size_t length)
{
    end->incoming_length -= length;
    end->allowance -= length;
    memmove(end->incoming, end->incoming + length, end->incoming_length);
}

static void deliver_some(pipe_t *end, size_t length)
{
    uct_conn_t *conn = &end->conn;
    bool enough = false;
    void *target = NULL;
    size_t space =
        conn->events->landing_space != NULL ? conn->events->landing_space(conn, &target) : 0;

    if (space != 0 && conn->caps.can_fail_alone) {
        length = ucs_min(length, space);
        memcpy(target, end->incoming, length);
        consume(end, length);
        conn->events->landed(conn, length);
        return;
    }
    /* A block of its own, so that ASan sees a read past its end or after the call. */
    target = malloc(length);
    REQUIRE(target != NULL);
    memcpy(target, end->incoming, length);
    if (conn->events->offered != NULL && !conn->caps.can_fail_alone) {
        consume(end, conn->events->offered(conn, &(struct iovec){target, length}, 1, &enough));
        end->allowance = enough ? 0 : end->allowance;
    } else {
        consume(end, length);
        conn->events->received(conn, target, length);
    }
    free(target);
}

static void raise_events(pipe_t *end)
{
    static const ucs_reason_t why = {UCT_PEER_CLOSED};
    uct_host_t *host = end->iface->base.host;
    uct_conn_t *conn = &end->conn;

    if (end->awaits_accept) {
        end->awaits_accept = false;
        host->accepted(host, conn);
    }
    finish_transfers(end);
    while (!conn->closed && end->incoming_length != 0 && end->allowance != 0) {
        deliver_some(end, ucs_min(end->incoming_length, end->allowance));
    }
    end->allowance = 0;
    if (!conn->closed && end->was_full) {
        end->was_full = false;
        conn->events->writable(conn);
    }
    if (end->ending != UCS_OK && end->incoming_length == 0) {
        uct_conn_fail(conn, end->ending, &why);
        REQUIRE(conn->closed);
    }
}

static unsigned poll_pipes(ucs_poller_t *poller)
{
    const pipe_iface_t *iface = ucs_container_of(poller, pipe_iface_t, poller);
    unsigned count = 0;

    /* A handler may close any end. One that is passed over for that has the next turn. */
    for (unsigned i = 0; i < net.count; i++) {
        pipe_t *end = net.ends[i];

        if (end->iface == iface && end->allowance != 0 && has_news(end)) {
            uct_conn_pin(&end->conn);
            raise_events(end);
            uct_conn_unpin(&end->conn);
            count++;
        }
    }
    return count;
}

/* The transports. */

#define NETWORK_OPS                                                                                \
    .write = pipe_write, .destroy = pipe_destroy, .delivered = pipe_delivered,                     \
    .silence = pipe_silence

static const uct_conn_ops_t shm_ops = {.write = pipe_write,
                                       .destroy = pipe_destroy,
                                       .read_peer = pipe_read_peer,
                                       .revoke = pipe_revoke};
static const uct_conn_ops_t tcp_ops = {NETWORK_OPS};
static const uct_conn_ops_t rc_ops = {NETWORK_OPS,
                                      .probe = pipe_probe,
                                      .question = pipe_question,
                                      .answered = pipe_answered,
                                      .transfer = pipe_transfer,
                                      .offer = pipe_offer,
                                      .pin = pipe_offer,
                                      .expose = pipe_expose,
                                      .revoke = pipe_revoke};

static pipe_t *make_end(pipe_iface_t *iface, const uct_device_t *device, const char *remote)
{
    const uct_transport_t *transport = device->transport;
    bool is_memory = transport == &like_shm;
    pipe_t *end = calloc(1, sizeof(*end));

    REQUIRE(end != NULL);
    end->iface = iface;
    end->serial = ++net.serials;
    end->conn = (uct_conn_t){
        .ops = is_memory ? &shm_ops : (transport == &like_tcp ? &tcp_ops : &rc_ops),
        .caps = {.can_fail_alone = !is_memory,
                 .costly_writes = !is_memory,
                 .eager_limit = 16 * UCS_KIB,
                 .probe_size = is_memory ? 0 : 16},
        .reached = true,
        .can_read_peer = is_memory,
        .revocations = end->serial << SERIAL_SHIFT,
        .domain = &net,
        .device = device,
    };
    snprintf(end->conn.remote, sizeof(end->conn.remote), "%s", remote);
    net.ends[net.count++] = end;
    return end;
}

void pipe_replay(const pipe_t *end)
{
    pipe_t *call;

    if (net.count < PIPES_MAX && !net.is_cut) {
        call = make_end(end->iface, end->conn.device, "a stranger");
        call->awaits_accept = true;
        call->is_from_stranger = true;
        pipe_append(call, end->record, end->record_length);
    }
}

bool pipes_have_let_stranger_in(void)
{
    return net.has_let_stranger_in;
}

static uct_route_t pipe_route(const uct_device_t *device, const uct_address_t *remote,
                              UCS_UNUSED uct_proximity_t proximity,
                              char remote_text[UCT_ADDRESS_TEXT_MAX], UCS_UNUSED ucs_reason_t *why)
{
    snprintf(remote_text, UCT_ADDRESS_TEXT_MAX, "door %u:1", remote->bytes[0]);
    return remote->length == 2 && remote->bytes[1] == device->interface_index ? UCT_ROUTE_DIRECT
                                                                              : UCT_ROUTE_UNRELATED;
}

static ucs_status_t pipe_dial(uct_iface_t *iface, const uct_device_t *device,
                              const uct_address_t *remote, UCS_UNUSED uct_proximity_t proximity,
                              uct_conn_t **conn, ucs_reason_t *why)
{
    const door_t *door = &net.doors[remote->bytes[0] % DOORS_MAX];
    pipe_t *end;

    if (net.is_cut || net.count + 2 > PIPES_MAX || door->iface == NULL ||
        door->device->transport != device->transport) {
        return ucs_reason_set(why, UCS_ERR_UNREACHABLE, "nothing listens there");
    }
    end = make_end((pipe_iface_t *)iface, device, door->device->address_text);
    end->far = make_end(door->iface, door->device, device->address_text);
    end->far->far = end;
    end->far->awaits_accept = true;
    *conn = &end->conn;
    return UCS_OK;
}

static ucs_status_t pipe_listen(uct_iface_t *iface, uct_device_t *device)
{
    REQUIRE(net.door_count < DOORS_MAX);
    device->address.length = 2;
    device->address.bytes[0] = (uint8_t)net.door_count;
    device->address.bytes[1] = (uint8_t)device->interface_index;
    snprintf(device->address_text, sizeof(device->address_text), "door %u:1", net.door_count);
    net.doors[net.door_count++] = (door_t){(pipe_iface_t *)iface, device};
    return UCS_OK;
}

static bool never_waiting(UCS_UNUSED ucs_poller_t *poller)
{
    return true;
}

static void pipe_init(uct_iface_t *base)
{
    pipe_iface_t *iface = (pipe_iface_t *)base;

    iface->poller = (ucs_poller_t){.poll = poll_pipes, .prepare_sleep = never_waiting};
    ucs_poller_start(base->host->loop, &iface->poller);
}

static void pipe_cleanup(uct_iface_t *base)
{
    pipe_iface_t *iface = (pipe_iface_t *)base;

    ucs_poller_stop(base->host->loop, &iface->poller);
    for (unsigned i = 0; i < net.door_count; i++) {
        if (net.doors[i].iface == iface) {
            net.doors[i].iface = NULL;
        }
    }
    for (unsigned i = net.count; i-- > 0;) {
        if (net.ends[i]->iface == iface) {
            REQUIRE(net.ends[i]->awaits_accept);
            pipe_destroy(&net.ends[i]->conn);
        }
    }
}

static void pipe_answer(UCS_UNUSED uct_iface_t *iface, const uct_note_t *question,
                        uct_note_t *answer)
{
    *answer = *question;
}

#define TRANSPORT                                                                                  \
    .iface_size = sizeof(pipe_iface_t), .init = pipe_init, .cleanup = pipe_cleanup,                \
    .listen = pipe_listen, .route = pipe_route, .dial = pipe_dial

static const uct_transport_t like_shm = {TRANSPORT, .lane = UCS_LANE_SHM};
static const uct_transport_t like_tcp = {TRANSPORT, .lane = UCS_LANE_TCP, .can_be_sideline = true};
static const uct_transport_t like_rc = {TRANSPORT, .lane = UCS_LANE_RC, .needs_sideline = true,
                                        .answer = pipe_answer};

static void add_device(uct_device_list_t *list, const uct_transport_t *transport, const char *name)
{
    uct_device_t *device = uct_device_add(list, transport, name);

    REQUIRE(device != NULL);
    device->interface_index = (unsigned)list->count;
    device->has_own_link = transport != &like_shm;
    device->address.flags = transport == &like_shm ? UCT_ADDRESS_HOST_ONLY : 0;
    device->address.megabits = 10000;
}

ucs_status_t __wrap_uct_query_devices(const ucs_settings_t *settings, uct_device_list_t *list,
                                      ucs_reason_t *why);

ucs_status_t __wrap_uct_query_devices(UCS_UNUSED const ucs_settings_t *settings,
                                      uct_device_list_t *list, UCS_UNUSED ucs_reason_t *why)
{
    *list = (uct_device_list_t){0};
    if (net.kind == PIPES_LIKE_SHM) {
        add_device(list, &like_shm, "memory");
        return UCS_OK;
    }
    add_device(list, net.kind == PIPES_LIKE_RC ? &like_rc : &like_tcp, "first");
    add_device(list, net.kind == PIPES_LIKE_RC ? &like_rc : &like_tcp, "second");
    if (net.kind == PIPES_LIKE_RC) {
        add_device(list, &like_tcp, "third");
    }
    return UCS_OK;
}
