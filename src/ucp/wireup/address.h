/* A worker's address: who it is, its secret, and every way to reach it. */
#ifndef UCP_ADDRESS_H
#define UCP_ADDRESS_H

#include <ucp/api/ucp.h>

#include <uct/api/transport.h>

#define UCP_SECRET_SIZE 16

/* Keeps an address under the 4,096 bytes that MPICH allows. */
#define UCP_ADDRESS_ENTRIES_MAX 64
#define UCP_ADDRESS_SIZE_MAX    (48 + UCP_ADDRESS_ENTRIES_MAX * (8 + UCT_ADDRESS_BYTES_MAX))

typedef struct ucp_identity {
    uint64_t worker_id;
    uint64_t network_stack_id;
    uint8_t secret[UCP_SECRET_SIZE];
} ucp_identity_t;

typedef struct ucp_peer_address {
    ucp_identity_t identity;
    unsigned count;
    uct_address_t entries[UCP_ADDRESS_ENTRIES_MAX];
} ucp_peer_address_t;

/** Writes the packed form, and returns its size. */
size_t ucp_address_write(const ucp_peer_address_t *address, char packed[UCP_ADDRESS_SIZE_MAX]);

/** Returns false unless those bytes are exactly one packed address of this version. */
bool ucp_address_read(const char *packed, size_t size, ucp_peer_address_t *address);

/** Returns memory to free(), or NULL when out of memory. */
ucp_address_t *ucp_address_pack(const ucp_peer_address_t *address, size_t *length);

/** @a packed comes without a length, at any alignment, and may be anything. */
ucs_status_t ucp_address_unpack(const ucp_address_t *packed, ucp_peer_address_t *address,
                                ucs_reason_t *why);

#endif
