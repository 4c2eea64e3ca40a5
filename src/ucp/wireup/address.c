/* The packed form: a header, the identity, the entries, and a checksum of all that. */
#include "address.h"

#include <ucp/channel/frame.h>

#include <ucs/sys/host.h>

#include <stdlib.h>
#include <string.h>

#define ADDRESS_MAGIC "LNWA"

typedef struct address_header {
    char magic[4];
    uint8_t version;
    uint8_t count;
    uint16_t size; /* of the whole address */
} address_header_t;

/* Followed by `length` bytes. */
typedef struct entry_header {
    uint8_t lane;
    uint8_t flags;
    uint8_t length;
    uint8_t reserved;
    uint32_t megabits;
} entry_header_t;

#define ADDRESS_SIZE_MIN (sizeof(address_header_t) + sizeof(ucp_identity_t) + sizeof(uint64_t))

_Static_assert(UCP_ADDRESS_SIZE_MAX ==
                   ADDRESS_SIZE_MIN +
                       UCP_ADDRESS_ENTRIES_MAX * (sizeof(entry_header_t) + UCT_ADDRESS_BYTES_MAX),
               "the longest address fits");

size_t ucp_address_write(const ucp_peer_address_t *address, char packed[UCP_ADDRESS_SIZE_MAX])
{
    address_header_t header = {ADDRESS_MAGIC, UCP_WIRE_VERSION, (uint8_t)address->count,
                               ADDRESS_SIZE_MIN};
    uint64_t checksum;
    char *next;

    for (unsigned i = 0; i < address->count; i++) {
        header.size += sizeof(entry_header_t) + address->entries[i].length;
    }

    next = mempcpy(packed, &header, sizeof(header));
    next = mempcpy(next, &address->identity, sizeof(address->identity));
    for (unsigned i = 0; i < address->count; i++) {
        const uct_address_t *entry = &address->entries[i];
        entry_header_t entry_header = {entry->lane, entry->flags, entry->length, 0,
                                       entry->megabits};

        next = mempcpy(next, &entry_header, sizeof(entry_header));
        next = mempcpy(next, entry->bytes, entry->length);
    }
    checksum = ucs_checksum(packed, (size_t)(next - packed));
    memcpy(next, &checksum, sizeof(checksum));
    return header.size;
}

ucp_address_t *ucp_address_pack(const ucp_peer_address_t *address, size_t *length)
{
    char bytes[UCP_ADDRESS_SIZE_MAX];
    void *packed;

    *length = ucp_address_write(address, bytes);
    packed = malloc(*length);
    return packed != NULL ? memcpy(packed, bytes, *length) : NULL;
}

static bool parse_entries(const char *next, const char *end, ucp_peer_address_t *address)
{
    entry_header_t header;

    for (unsigned i = 0; i < address->count; i++) {
        if ((size_t)(end - next) < sizeof(header)) {
            return false;
        }
        memcpy(&header, next, sizeof(header));
        next += sizeof(header);
        if (header.length > UCT_ADDRESS_BYTES_MAX || header.length > end - next) {
            return false;
        }
        address->entries[i] = (uct_address_t){.lane = header.lane,
                                              .flags = header.flags,
                                              .length = header.length,
                                              .megabits = header.megabits};
        memcpy(address->entries[i].bytes, next, header.length);
        next += header.length;
    }
    return next == end;
}

bool ucp_address_read(const char *packed, size_t size, ucp_peer_address_t *address)
{
    address_header_t header;
    uint64_t checksum;
    size_t summed;

    if (size < ADDRESS_SIZE_MIN) {
        return false;
    }
    summed = size - sizeof(checksum);
    memcpy(&header, packed, sizeof(header));
    memcpy(&checksum, packed + summed, sizeof(checksum));
    if (memcmp(header.magic, ADDRESS_MAGIC, sizeof(header.magic)) != 0 ||
        header.version != UCP_WIRE_VERSION || header.size != size ||
        header.count > UCP_ADDRESS_ENTRIES_MAX || checksum != ucs_checksum(packed, summed)) {
        return false;
    }

    memcpy(&address->identity, packed + sizeof(header), sizeof(address->identity));
    address->count = header.count;
    return parse_entries(packed + sizeof(header) + sizeof(address->identity), packed + summed,
                         address);
}

ucs_status_t ucp_address_unpack(const ucp_address_t *packed, ucp_peer_address_t *address,
                                ucs_reason_t *why)
{
    char bytes[UCP_ADDRESS_SIZE_MAX];
    address_header_t header;

    if (packed == NULL || !ucs_copy_if_mapped(&header, packed, sizeof(header)) ||
        memcmp(header.magic, ADDRESS_MAGIC, sizeof(header.magic)) != 0) {
        return ucs_reason_set(why, UCS_ERR_INVALID_ADDR,
                              "this is not a Laneway address; if the peer runs UCX, both ends "
                              "must run Laneway");
    }
    if (header.version != UCP_WIRE_VERSION) {
        return ucs_reason_set(why, UCS_ERR_INVALID_ADDR,
                              "the address has wire version %u and this library speaks version %u; "
                              "the peer runs another release, or the address is damaged",
                              header.version, UCP_WIRE_VERSION);
    }
    if (header.size > sizeof(bytes) || !ucs_copy_if_mapped(bytes, packed, header.size) ||
        !ucp_address_read(bytes, header.size, address)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_ADDR, "the address is truncated or damaged");
    }
    return UCS_OK;
}
