#include "id_table.h"

#include <stdbool.h>
#include <stdlib.h>

/* An id is a slot's generation in the high half and its index in the low half. */
typedef struct ucs_id_slot {
    void *object;
    uint32_t generation;
    uint32_t next_unused;
} ucs_id_slot_t;

static bool grow(ucs_id_table_t *table)
{
    uint32_t size = table->size == 0 ? 64 : 2 * table->size;
    ucs_id_slot_t *slots;

    if (size < table->size) {
        return false;
    }
    slots = realloc(table->slots, size * sizeof(*slots));
    if (slots == NULL) {
        return false;
    }
    for (uint32_t index = table->size; index < size; index++) {
        slots[index] = (ucs_id_slot_t){.generation = 1, .next_unused = index + 1};
    }
    table->slots = slots;
    table->size = size;
    return true;
}

uint64_t ucs_id_table_add(ucs_id_table_t *table, void *object)
{
    uint32_t index = table->first_unused;

    if (index == table->size && !grow(table)) {
        return 0;
    }
    table->first_unused = table->slots[index].next_unused;
    table->slots[index].object = object;
    return (uint64_t)table->slots[index].generation << 32 | index;
}

void *ucs_id_table_find(const ucs_id_table_t *table, uint64_t id)
{
    uint32_t index = (uint32_t)id;

    if (index >= table->size || table->slots[index].generation != id >> 32) {
        return NULL;
    }
    return table->slots[index].object;
}

void ucs_id_table_remove(ucs_id_table_t *table, uint64_t id)
{
    ucs_id_slot_t *slot = &table->slots[(uint32_t)id];

    slot->object = NULL;
    slot->generation = slot->generation == UINT32_MAX ? 1 : slot->generation + 1;
    slot->next_unused = table->first_unused;
    table->first_unused = (uint32_t)id;
}

void ucs_id_table_cleanup(ucs_id_table_t *table)
{
    free(table->slots);
    *table = (ucs_id_table_t){0};
}
