/*
 * Names objects by numbers that are safe to hand to a peer: a stale or invented id finds nothing.
 * No id is 0. All zeroes is an empty table. Not thread-safe.
 */
#ifndef UCS_ID_TABLE_H
#define UCS_ID_TABLE_H

#include <stdint.h>

typedef struct ucs_id_table {
    struct ucs_id_slot *slots;
    uint32_t size;
    uint32_t first_unused; /* equals size when the table is full */
} ucs_id_table_t;

/** Returns 0 when out of memory. */
uint64_t ucs_id_table_add(ucs_id_table_t *table, void *object);

/** Returns NULL if @a id names nothing. */
void *ucs_id_table_find(const ucs_id_table_t *table, uint64_t id);

void ucs_id_table_remove(ucs_id_table_t *table, uint64_t id);

void ucs_id_table_cleanup(ucs_id_table_t *table);

#endif
