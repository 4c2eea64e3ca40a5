/*
 * The key target. An input changes a genuine key, by exclusive or. If the key is still accepted,
 * it is used at the edges of what it claims, and the target's own memory must stay in order.
 */
#include "scene.h"

#include <ucp/rma/rkey.h>

#include <string.h>

#define KEY_SIZE_MAX 64
#define TICKS_MAX    100

/* The options, after those of the scene. */
enum {
    MENDS = 0x10,
    READ_ONLY = 0x20
};

static void use_key(ucp_rkey_h key, size_t length)
{
    const ucp_window_t *claim = &key->window;
    const uint64_t starts[] = {claim->address, claim->address + claim->length - length,
                               claim->address + claim->length, claim->address - 8};

    for (size_t i = 0; i < ucs_array_size(starts); i++) {
        for (unsigned kind = OPERATION_PUT; kind <= OPERATION_FETCH_ADD; kind++) {
            operation_access(&scene.sides[0], kind, key, starts[i], length);
        }
    }
    operation_start(&scene.sides[0], OPERATION_FLUSH, 0);
    for (unsigned ticks = 0; operations_open() != 0; ticks++) {
        REQUIRE(ticks < TICKS_MAX);
        scene_wait(1, true);
    }
}

static void run_key(input_t *input)
{
    unsigned options = take_byte(input);
    size_t access_length = take_size(input);
    size_t cut = take_byte(input);
    uint8_t packed[KEY_SIZE_MAX];
    const region_t *region;
    ucs_status_t status;
    ucp_rkey_h key;
    size_t length;

    scene_begin(options & (SCENE_KIND | SCENE_LARGE_REGIONS));
    scene.is_tampered = true; /* a changed key may lead to other bytes */
    region = &scene.regions[(options & READ_ONLY) ? REGION_READ_ONLY : REGION_WRITABLE];
    length = region->packed_length;
    REQUIRE(length <= sizeof(packed));
    memcpy(packed, region->packed_key, length);
    for (size_t i = 0; i < length; i++) {
        packed[i] ^= take_byte(input);
    }
    if (options & MENDS) {
        fix_checksum(packed, length);
    }
    cut = cut <= length ? cut : 0;

    scene_connect(&scene.sides[0]);
    status = ucp_ep_rkey_unpack(scene.sides[0].ep, copy_to_edge(packed, length - cut), &key);
    if (status == UCS_OK) {
        REQUIRE(cut == 0 && checksum_holds(packed, length));
        use_key(key, access_length);
        ucp_rkey_destroy(key);
    } else {
        REQUIRE(status == UCS_ERR_INVALID_PARAM);
        REQUIRE(cut != 0 || memcmp(packed, region->packed_key, length) != 0);
    }
    scene_end();
}

static void make_key_seeds(void)
{
    static const uint8_t unchanged[KEY_SIZE_MAX];

    for (unsigned kind = 0; kind < PIPE_KIND_COUNT; kind++) {
        for (unsigned variant = 0; variant < 4; variant++) {
            SEED_ADD(kind | MENDS | (variant % 2 ? READ_ONLY : 0), variant / 2 ? 0xb0 : 8, 0);
            seed_add(unchanged, sizeof(unchanged));
            seed_end();
        }
        SEED_ADD(kind | MENDS | SCENE_LARGE_REGIONS, 0xf0, 0);
        seed_add(unchanged, sizeof(unchanged));
        seed_end();
    }
}

const target_t key_target = {"key", run_key, make_key_seeds};
