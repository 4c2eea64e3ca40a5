#include "choice.h"

#include "address.h"

#include <string.h>

/* Best first. The kinds of RoCE v1 follow, in the same order. */
enum {
    KIND_IPV4,
    KIND_IPV6,
    KIND_IPV4_LINK_LOCAL,
    KIND_IPV6_LINK_LOCAL,
    KIND_FIRST_V1,
    KIND_COUNT = 2 * KIND_FIRST_V1
};

typedef struct choice {
    const struct ibv_gid_entry *entries;
    unsigned count;
    const struct ibv_gid_entry *taken[UCT_VERBS_SOURCES_MAX];
    unsigned taken_count;
    unsigned kinds_taken; /* one bit for each */
} choice_t;

bool uct_verbs_gid_is_unicast(const uint8_t gid[16])
{
    static const uint8_t zeros[16];
    static const uint8_t bare_prefix[16] = {0xfe, 0x80}; /* an empty slot on InfiniBand */
    uct_ip_t ip;

    uct_verbs_gid_to_ip(gid, 0, &ip);
    if (uct_ip_is_v4(&ip)) {
        return uct_ip_bytes(&ip)[0] != 0 && !IN_MULTICAST(ntohl(ip.v4.sin_addr.s_addr)) &&
               ip.v4.sin_addr.s_addr != INADDR_BROADCAST;
    }
    return gid[0] != 0xff && memcmp(gid, zeros, sizeof(zeros)) != 0 &&
           memcmp(gid, bare_prefix, sizeof(bare_prefix)) != 0;
}

static unsigned kind_of(const struct ibv_gid_entry *entry)
{
    unsigned first = entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? KIND_FIRST_V1 : 0;
    uct_ip_t ip;

    uct_verbs_gid_to_ip(entry->gid.raw, 0, &ip);
    if (uct_ip_is_link_local(&ip)) {
        return first + (uct_ip_is_v4(&ip) ? KIND_IPV4_LINK_LOCAL : KIND_IPV6_LINK_LOCAL);
    }
    return first + (uct_ip_is_v4(&ip) ? KIND_IPV4 : KIND_IPV6);
}

bool uct_verbs_gid_is_last_resort(const struct ibv_gid_entry *entry)
{
    return kind_of(entry) >= KIND_IPV4_LINK_LOCAL;
}

/* Also true for a copy, which a peer could not tell from the entry that was taken. */
static bool is_taken(const choice_t *choice, const struct ibv_gid_entry *entry)
{
    for (unsigned i = 0; i < choice->taken_count; i++) {
        if (choice->taken[i]->gid_type == entry->gid_type &&
            memcmp(choice->taken[i]->gid.raw, entry->gid.raw, sizeof(entry->gid.raw)) == 0) {
            return true;
        }
    }
    return false;
}

/* Takes entries of the kinds from @a first to before @a end, until @a total are taken in all. */
static void take(choice_t *choice, unsigned first, unsigned end, bool one_of_a_kind, unsigned total)
{
    for (unsigned kind = first; kind < end; kind++) {
        for (unsigned i = 0; i < choice->count && choice->taken_count < total; i++) {
            const struct ibv_gid_entry *entry = &choice->entries[i];

            if (kind_of(entry) == kind && uct_verbs_gid_is_unicast(entry->gid.raw) &&
                !is_taken(choice, entry) &&
                !(one_of_a_kind && (choice->kinds_taken & 1U << kind))) {
                choice->taken[choice->taken_count++] = entry;
                choice->kinds_taken |= 1U << kind;
            }
        }
    }
}

unsigned uct_verbs_choose_gids(const struct ibv_gid_entry *entries, unsigned count,
                               struct ibv_gid_entry chosen[UCT_VERBS_SOURCES_MAX])
{
    choice_t choice = {.entries = entries, .count = count};
    unsigned written = 0;

    /* One for a peer that has only v1; one of each other kind; further subnets; then the rest. */
    take(&choice, KIND_FIRST_V1, KIND_COUNT, true, 1);
    take(&choice, KIND_IPV4, KIND_FIRST_V1, true, UCT_VERBS_SOURCES_MAX);
    take(&choice, KIND_IPV4, KIND_IPV4_LINK_LOCAL, false, UCT_VERBS_SOURCES_MAX);
    take(&choice, KIND_FIRST_V1, KIND_COUNT, true, UCT_VERBS_SOURCES_MAX);
    take(&choice, KIND_IPV4, KIND_COUNT, false, UCT_VERBS_SOURCES_MAX);

    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        for (unsigned i = 0; i < choice.taken_count; i++) {
            if (kind_of(choice.taken[i]) == kind) {
                chosen[written++] = *choice.taken[i];
            }
        }
    }
    return written;
}

/* Two limited members cannot talk, so any full membership beats a limited one. */
unsigned uct_verbs_pkey_worth(uint16_t pkey)
{
    unsigned partition = pkey & UCT_VERBS_PARTITION_MASK;

    if (partition == 0) {
        return 0;
    }
    return ((pkey & UCT_VERBS_FULL_MEMBER) ? 3 : 1) + (partition == UCT_VERBS_PARTITION_MASK);
}

/* Both codes have one bit set, whose position selects the value. */
static uint32_t decode(uint8_t code, const uint32_t values[8])
{
    return __builtin_popcount(code) == 1 ? values[__builtin_ctz(code)] : 0;
}

uint32_t uct_verbs_megabits(uint8_t width, uint8_t speed)
{
    static const uint32_t lanes[8] = {1, 4, 8, 12, 2};
    static const uint32_t per_lane[8] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};

    return decode(width, lanes) * decode(speed, per_lane);
}
