/*
 * RDMA reads and writes. The adapter touches memory one packet at a time, whenever that packet
 * leaves or lands, and whatever the worker is doing. A key is good on one adapter only.
 */
#include "faults.h"

#include <string.h>

/* An offer whose stamp is further than this from the first was made on another connection. */
#define STAMP_RANGE 1000

typedef struct registration {
    struct registration *next;
    const port_t *port;
    uint32_t key;
    uint64_t address;
    size_t length;
    bool readable;
    bool writable;
    bool is_offer; /* stays readable after its release, as in a registration cache */
    bool is_released;
} registration_t;

static void release(void *handle)
{
    registration_t *registration = handle;

    require(!registration->is_released, "key %u was released twice", registration->key);
    registration->is_released = true;
}

void device_register(const end_t *end, void *address, size_t length, bool readable, bool writable,
                     bool is_offer, uct_memory_t *memory)
{
    registration_t *registration = scratch_take(sizeof(*registration));

    *registration = (registration_t){
        .next = network.registrations,
        .port = &end->link->ports[end->side],
        .key = ++network.key_count,
        .address = (uintptr_t)address,
        .length = length,
        .readable = readable,
        .writable = writable,
        .is_offer = is_offer,
    };
    network.registrations = registration;
    *memory = (uct_memory_t){.key = registration->key,
                             .local_key = registration->key,
                             .handle = registration,
                             .release = release};
    trace(end->side, "%s: %s %zu bytes with key %u", end->name, is_offer ? "offers" : "exposes",
          length, registration->key);
}

void device_check_released(void)
{
    for (const registration_t *each = network.registrations; each != NULL; each = each->next) {
        require(each->is_released, "key %u was never released", each->key);
    }
}

static const registration_t *find_registration(uint32_t key)
{
    const registration_t *registration = network.registrations;

    while (registration != NULL && registration->key != key) {
        registration = registration->next;
    }
    require(registration != NULL, "a transfer uses key %u, which nobody gave", key);
    return registration;
}

static bool covers(const registration_t *registration, uint64_t address, size_t length)
{
    return length != 0 && address >= registration->address &&
           address + length <= registration->address + registration->length;
}

/* Real keys repeat from one adapter to the next, so a wrong one may open the wrong memory. */
static void check_order(const end_t *end, const uct_transfer_t *order)
{
    const registration_t *registration = find_registration(order->key);

    require(registration->port == &end->link->ports[!end->side],
            "%c uses a key of another adapter on %s", side_name(end->side), end->name);
    require(
        covers(registration, order->remote, order->length) &&
            (order->kind == UCT_TRANSFER_WRITE ? registration->writable : registration->readable),
        "%c starts a transfer that its key does not allow", side_name(end->side));
}

static void check_local_memory(const end_t *end, const uct_transfer_t *order)
{
    const registration_t *registration = find_registration(order->local_memory->local_key);

    require(registration->port == &end->link->ports[end->side] && !registration->is_released &&
                covers(registration, (uintptr_t)order->local, order->length),
            "%c starts a transfer with the wrong local key on %s", side_name(end->side), end->name);
}

static void queue_pieces(end_t *end, packet_kind_t kind, transfer_t *transfer)
{
    for (size_t offset = 0; offset < transfer->order.length; offset += end->link->packet_max) {
        packet_t *packet =
            wire_queue(end, kind, ucs_min(transfer->order.length - offset, end->link->packet_max));

        packet->transfer = transfer;
        packet->offset = offset;
    }
}

ucs_status_t device_start(end_t *end, const uct_transfer_t *order)
{
    transfer_t *transfer;

    if (order->kind == UCT_TRANSFER_READ_OFFER &&
        order->stamp - end->far->first_stamp >= STAMP_RANGE) {
        return UCS_ERR_CANCELED;
    }
    trace(end->side, "%s: %s %zu bytes with key %u", end->name,
          order->kind == UCT_TRANSFER_WRITE ? "writes" : "reads", order->length, order->key);
    check_order(end, order);

    transfer = scratch_new(sizeof(*transfer));
    transfer->order = *order;
    if (order->local_memory != NULL) {
        check_local_memory(end, order);
        transfer->local_key = order->local_memory->local_key;
    }
    *(end->transfers != NULL ? &end->last_transfer->next : &end->transfers) = transfer;
    end->last_transfer = transfer;
    if (order->kind == UCT_TRANSFER_WRITE) {
        queue_pieces(end, PACKET_WRITE, transfer);
    } else {
        wire_queue(end, PACKET_READ, 0)->transfer = transfer;
    }
    transfer->last_packet = end->newest->number;

    cover(TRANSFERS);
    faults_note(MOMENT_TRANSFER, end->side, end);
    return UCS_OK;
}

/* An access through a key that was released ends the connection, at both ends. */
static bool admits(end_t *target, const transfer_t *transfer)
{
    const registration_t *registration = find_registration(transfer->order.key);

    if (!registration->is_released || registration->is_offer) {
        return true;
    }
    trace(target->side, "%s: refuses key %u", target->name, registration->key);
    target->may_be_refusal = true;
    target->far->may_be_refusal = true;
    wire_fail(target, UCS_ERR_IO_ERROR, "the device refused an access");
    wire_fail(target->far, UCS_ERR_INVALID_ADDR, "the peer's device refused an access");
    return false;
}

static bool has_local_access(end_t *end, const transfer_t *transfer)
{
    if (transfer->local_key != 0 && find_registration(transfer->local_key)->is_released) {
        wire_fail(end, UCS_ERR_IO_ERROR, "a transfer's own buffer was released");
        return false;
    }
    return true;
}

/* The buffer may have been taken back. The reader finds that out from the stamp. */
static __attribute__((no_sanitize("address"))) void copy_offered(char *to, const char *from,
                                                                 size_t length)
{
#ifdef SANITIZED
    for (size_t i = 0; i < length; i++) {
        to[i] = ((const volatile char *)from)[i];
    }
#else
    memcpy(to, from, length);
#endif
}

static char *remote_bytes(const packet_t *packet)
{
    return (char *)(uintptr_t)packet->transfer->order.remote + packet->offset;
}

static char *local_bytes(const packet_t *packet)
{
    return (char *)packet->transfer->order.local + packet->offset;
}

void device_fetch(end_t *end, packet_t *packet)
{
    if (packet->kind == PACKET_WRITE && has_local_access(end, packet->transfer)) {
        packet->bytes = memcpy(scratch_take(packet->length), local_bytes(packet), packet->length);
    } else if (packet->kind == PACKET_READ_REPLY && end->state != END_OPEN) {
        wire_fail(end, UCS_ERR_CANCELED, "it is closed");
    } else if (packet->kind == PACKET_READ_REPLY && admits(end, packet->transfer)) {
        packet->bytes = scratch_take(packet->length);
        if (packet->transfer->order.kind == UCT_TRANSFER_READ_OFFER) {
            copy_offered(packet->bytes, remote_bytes(packet), packet->length);
        } else {
            memcpy(packet->bytes, remote_bytes(packet), packet->length);
        }
        packet->transfer->stamp_read = end->stamp;
    }
}

void device_take(end_t *end, const packet_t *packet)
{
    transfer_t *transfer = packet->transfer;

    if (packet->kind == PACKET_READ_REPLY && has_local_access(end, transfer)) {
        memcpy(local_bytes(packet), packet->bytes, packet->length);
        transfer->has_all_replies = packet->offset + packet->length == transfer->order.length;
    } else if (packet->kind == PACKET_READ) {
        queue_pieces(end, PACKET_READ_REPLY, transfer);
    } else if (packet->kind == PACKET_WRITE && admits(end, transfer)) {
        memcpy(remote_bytes(packet), packet->bytes, packet->length);
        world.covered[COVERED_LATE_WRITES] += end->far->lane == NULL;
    }
}

transfer_t *device_next_completion(end_t *end)
{
    transfer_t *transfer = end->transfers;

    if (transfer == NULL || end->is_wedged || end->completed_count <= transfer->last_packet ||
        (transfer->order.kind != UCT_TRANSFER_WRITE && !transfer->has_all_replies)) {
        return NULL;
    }
    end->transfers = transfer->next;
    return transfer;
}
