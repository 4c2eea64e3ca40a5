/* Packing and unpacking keys. */
#include "rkey.h"

#include <ucp/core/ep.h>

#include <ucs/debug/log.h>
#include <ucs/sys/host.h>

#include <sys/mman.h>

#define KEY_MAGIC   "LNWK"
#define KEY_VERSION 1

enum {
    KEY_READ = 1 << 0,
    KEY_WRITE = 1 << 1,
    KEY_SHARED = 1 << 2,
    KEY_GPU = 1 << 3
};

typedef struct packed_key {
    char magic[4];
    uint8_t version;
    uint8_t flags;
    uint16_t size; /* of the whole key, which arrives without a length */
    uint64_t region;
    uint64_t address;
    uint64_t length;
    uint64_t checksum; /* of all before it */
} packed_key_t;

#define KEY_HEADER_SIZE offsetof(packed_key_t, region)

static uint64_t checksum_of(const packed_key_t *packed)
{
    return ucs_checksum(packed, offsetof(packed_key_t, checksum));
}

ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p)
{
    packed_key_t *packed;

    if ((params->field_mask & UCP_MEMH_PACK_PARAM_FIELD_FLAGS) && params->flags != 0) {
        return ucs_refuse(
            UCS_ERR_UNSUPPORTED,
            "ucp_memh_pack: flags such as UCP_MEMH_PACK_FLAG_EXPORT are not supported");
    }
    if (memh == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_memh_pack: the handle is NULL");
    }
    packed = malloc(sizeof(*packed));
    if (packed == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *packed = (packed_key_t){
        .magic = KEY_MAGIC,
        .version = KEY_VERSION,
        .flags = ((memh->window.rights & UCP_RIGHT_READ) ? KEY_READ : 0) |
                 ((memh->window.rights & UCP_RIGHT_WRITE) ? KEY_WRITE : 0) |
                 (memh->shared_fd >= 0 ? KEY_SHARED : 0) | (memh->home != NULL ? KEY_GPU : 0),
        .size = sizeof(*packed),
        .region = memh->window.id,
        .address = memh->window.address,
        .length = memh->window.length,
    };
    packed->checksum = checksum_of(packed);
    *buffer_p = packed;
    *buffer_size_p = sizeof(*packed);
    return UCS_OK;
}

void ucp_memh_buffer_release(void *buffer,
                             UCS_UNUSED const ucp_memh_buffer_release_params_t *params)
{
    free(buffer);
}

static ucs_status_t read_key(const void *buffer, packed_key_t *packed, ucs_reason_t *why)
{
    if (buffer == NULL || !ucs_copy_if_mapped(packed, buffer, KEY_HEADER_SIZE) ||
        memcmp(packed->magic, KEY_MAGIC, sizeof(packed->magic)) != 0) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "this is not a Laneway key; if the peer runs UCX, both ends must "
                              "run Laneway");
    }
    if (packed->version != KEY_VERSION) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the key has version %u and this library reads version %u; the peer "
                              "runs another release, or the key is damaged",
                              packed->version, KEY_VERSION);
    }
    if (packed->size != sizeof(*packed) || !ucs_copy_if_mapped(packed, buffer, sizeof(*packed)) ||
        packed->checksum != checksum_of(packed)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "the key is truncated or damaged");
    }
    return UCS_OK;
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p)
{
    packed_key_t packed;
    ucs_status_t status;
    ucs_reason_t why;
    ucp_rkey_t *key;
    bool may_map;

    status = read_key(rkey_buffer, &packed, &why);
    if (status != UCS_OK) {
        return ucs_refuse(status, "ucp_ep_rkey_unpack: %s", why.text);
    }
    status = ucp_ep_enter(ep);
    if (status != UCS_OK) {
        return status;
    }
    may_map = (packed.flags & KEY_SHARED) && ucp_wireup_may_share_memory(ep->peer);
    ucp_worker_leave(ep->worker);

    key = malloc(sizeof(*key));
    if (key == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *key = (ucp_rkey_t){
        .window = {.id = packed.region,
                   .address = packed.address,
                   .length = packed.length,
                   .rights = ((packed.flags & KEY_READ) ? UCP_RIGHT_READ : 0) |
                             ((packed.flags & KEY_WRITE) ? UCP_RIGHT_WRITE : 0)},
        .state = may_map ? UCP_RKEY_UNTRIED : UCP_RKEY_FRAMED,
        .is_gpu = packed.flags & KEY_GPU,
        .references = 1,
        .worker = ep->worker,
        .peer_id = ep->peer_id,
    };
    *rkey_p = key;
    return UCS_OK;
}

static int compare_keys(const ucp_rkey_t *a, const ucp_rkey_t *b)
{
    const uint64_t pairs[][2] = {
        {a->peer_id, b->peer_id},
        {a->window.id, b->window.id},
        {a->window.address, b->window.address},
        {a->window.length, b->window.length},
        {a->window.rights, b->window.rights},
    };

    for (size_t i = 0; i < ucs_array_size(pairs); i++) {
        if (pairs[i][0] != pairs[i][1]) {
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
        }
    }
    return 0;
}

/*
 * OpenSHMEM keeps one of any equal keys and uses it for all of their peers. A key names its region
 * by a random id, so those of two peers differ even under UCP_MEM_MAP_SYMMETRIC_RKEY.
 */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result)
{
    if (params == NULL || params->field_mask != 0 || result == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_rkey_compare: give an empty field mask and a place for the result");
    }
    if (rkey1 == NULL || rkey2 == NULL || rkey1->worker != worker || rkey2->worker != worker) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM,
                          "ucp_rkey_compare: both keys must be unpacked on the given worker");
    }
    *result = compare_keys(rkey1, rkey2);
    return UCS_OK;
}

void ucp_rkey_ref(ucp_rkey_t *key)
{
    atomic_fetch_add_explicit(&key->references, 1, memory_order_relaxed);
}

void ucp_rkey_unref(ucp_rkey_t *key)
{
    if (atomic_fetch_sub_explicit(&key->references, 1, memory_order_acq_rel) == 1) {
        if (key->mapping != NULL) {
            munmap(key->mapping, key->window.length);
        }
        free(key);
    }
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    if (rkey != NULL) {
        ucp_rkey_unref(rkey);
    }
}
