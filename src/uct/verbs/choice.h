/* Choosing from a port's tables, and reading its speed. Nothing here does I/O. */
#ifndef UCT_VERBS_CHOICE_H
#define UCT_VERBS_CHOICE_H

#include "adapter.h"

/* Each source takes room in a worker's address once for every lane. */
#define UCT_VERBS_SOURCES_MAX 4

/* The two parts of a P_Key. */
#define UCT_VERBS_FULL_MEMBER    0x8000
#define UCT_VERBS_PARTITION_MASK 0x7fff
#define UCT_VERBS_DEFAULT_PKEY   0xffff

/** False for an empty slot and for a multicast address. */
bool uct_verbs_gid_is_unicast(const uint8_t gid[16]);

/** On RoCE and iWARP: whether a GID is link-local or of RoCE v1. */
bool uct_verbs_gid_is_last_resort(const struct ibv_gid_entry *entry);

/**
 * Chooses among the GIDs of a RoCE or iWARP port, so that peers of many kinds find a match.
 * Writes them best first, and returns their number.
 */
unsigned uct_verbs_choose_gids(const struct ibv_gid_entry *entries, unsigned count,
                               struct ibv_gid_entry chosen[UCT_VERBS_SOURCES_MAX]);

/** Higher is better, and 0 is an empty slot. @a pkey is in host order. */
unsigned uct_verbs_pkey_worth(uint16_t pkey);

/** The nominal rate of a port with these codes from ibv_port_attr, or 0 if one is unknown. */
uint32_t uct_verbs_megabits(uint8_t width, uint8_t speed);

#endif
