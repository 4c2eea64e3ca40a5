#include "objects.h"

#include "calls.h"
#include "rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ACKNOWLEDGE_WAIT_STEPS   100
#define ACKNOWLEDGE_WAIT_STEP_US 10000

static const char *const kind_names[OBJECT_KINDS] = {
    [OBJECT_PD] = "PD",   [OBJECT_MR] = "MR", [OBJECT_CHANNEL] = "channel", [OBJECT_CQ] = "CQ",
    [OBJECT_SRQ] = "SRQ", [OBJECT_QP] = "QP", [OBJECT_AH] = "AH",
};

static object_t *handles;
static object_t *numbers;

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count == 0 ? 1 : count, size);

    if (memory == NULL) {
        give_up("out of memory");
    }
    return memory;
}

static void link_handle(object_t *object)
{
    lock();
    HASH_ADD(by_handle, handles, handle, sizeof(void *), object);
    unlock();
}

void *object_add(object_kind_t kind, void *handle, struct ibv_context *context, size_t size)
{
    object_t *object = allocate(1, size);

    object->kind = kind;
    object->handle = handle;
    object->context = context;
    link_handle(object);
    return object;
}

void object_set_number(object_t *object, uint32_t value)
{
    lock();
    object->number = (object_number_t){object->context->device, object->kind, value};
    HASH_ADD(by_number, numbers, number, sizeof(object->number), object);
    unlock();
}

void *object_find(const void *handle)
{
    object_t *object;

    lock();
    HASH_FIND(by_handle, handles, &handle, sizeof(void *), object);
    unlock();
    return object;
}

void *object_find_number(object_kind_t kind, const struct ibv_device *device, uint32_t value)
{
    object_number_t number;
    object_t *object;

    memset(&number, 0, sizeof(number));
    number.device = device;
    number.kind = kind;
    number.value = value;
    lock();
    HASH_FIND(by_number, numbers, &number, sizeof(number), object);
    unlock();
    return object;
}

void objects_visit(void (*visit)(object_t *object, void *argument), void *argument)
{
    lock();
    for (object_t *object = handles, *next; object != NULL; object = next) {
        next = object->by_handle.next;
        visit(object, argument);
    }
    unlock();
}

void *object_withdraw(const void *handle)
{
    object_t *object;

    lock();
    object = object_find(handle);
    if (object != NULL) {
        HASH_DELETE(by_handle, handles, object);
    }
    unlock();
    return object;
}

int object_end(object_t *object, int error)
{
    if (object == NULL) {
        return error;
    }
    if (error != 0) {
        link_handle(object);
        return error;
    }
    lock();
    if (object->number.device != NULL) {
        HASH_DELETE(by_number, numbers, object);
    }
    unlock();
    free(object);
    return 0;
}

void expect_acknowledged(const char *call, const uint32_t *read, const uint32_t *acknowledged)
{
    for (unsigned step = 0; step < ACKNOWLEDGE_WAIT_STEPS; step++) {
        if (__atomic_load_n(acknowledged, __ATOMIC_RELAXED) >=
            __atomic_load_n(read, __ATOMIC_RELAXED)) {
            return;
        }
        usleep(ACKNOWLEDGE_WAIT_STEP_US);
    }
    violation("%s waits for an event that was never acknowledged", call);
}

typedef struct leaks {
    struct ibv_context *context;
    unsigned counts[OBJECT_KINDS];
} leaks_t;

static void collect_leak(object_t *object, void *argument)
{
    leaks_t *leaks = argument;

    if (object->context == leaks->context && kind_names[object->kind] != NULL) {
        leaks->counts[object->kind]++;
        object_end(object_withdraw(object->handle), 0);
    }
}

void objects_check_leaks(struct ibv_context *context)
{
    leaks_t leaks = {.context = context};
    char text[OBJECT_KINDS * 24];
    int length = 0;

    objects_visit(collect_leak, &leaks);
    for (object_kind_t kind = 0; kind < OBJECT_KINDS; kind++) {
        if (leaks.counts[kind] > 0) {
            length += snprintf(text + length, sizeof(text) - length, " %u %s", leaks.counts[kind],
                               kind_names[kind]);
        }
    }
    if (length > 0) {
        violation("ibv_close_device leaks%s", text);
    }
}
