/* The interposer's record of each object that the application holds. All under the lock. */
#ifndef TEST_INTERPOSER_OBJECTS_H
#define TEST_INTERPOSER_OBJECTS_H

#include <infiniband/verbs.h>

#include <stdbool.h>
#include <uthash.h>

typedef enum object_kind {
    OBJECT_CONTEXT,
    OBJECT_PD,
    OBJECT_MR,
    OBJECT_CHANNEL,
    OBJECT_CQ,
    OBJECT_SRQ,
    OBJECT_QP,
    OBJECT_AH,
    OBJECT_CM_ID,
    OBJECT_KINDS
} object_kind_t;

typedef struct object_number {
    const struct ibv_device *device;
    uint32_t kind;
    uint32_t value;
} object_number_t;

/* The first member of every record. */
typedef struct object {
    object_kind_t kind;
    void *handle; /* what the application holds */
    struct ibv_context *context;
    object_number_t number; /* a region's local key, or a queue pair's number */
    uint32_t events_read;   /* by the application, other than completion events */
    UT_hash_handle by_handle;
    UT_hash_handle by_number;
} object_t;

typedef struct context_record {
    object_t object;
    struct ibv_device_attr attr; /* as presented */
    bool has_devx;
} context_record_t;

/** Zeroed memory. The interposer gives up without it. */
void *allocate(size_t count, size_t size);

/** Makes a zeroed record of @a size bytes. These functions take the lock themselves. */
void *object_add(object_kind_t kind, void *handle, struct ibv_context *context, size_t size);
void object_set_number(object_t *object, uint32_t value);

/** NULL for an object that one of the libraries made for itself. */
void *object_find(const void *handle);
void *object_find_number(object_kind_t kind, const struct ibv_device *device, uint32_t value);
void objects_visit(void (*visit)(object_t *object, void *argument), void *argument);

/**
 * Before the real destruction, after which another thread may be given the same address. Returns
 * the record or NULL, for object_end().
 */
void *object_withdraw(const void *handle);

/** Frees the record if the destruction worked, or else restores it. Returns @a error. */
int object_end(object_t *object, int error);

/** Before a destruction, which would wait for ever. Another thread gets time to acknowledge. */
void expect_acknowledged(const char *call, const uint32_t *read, const uint32_t *acknowledged);

/** Reports and forgets what is left on a context. */
void objects_check_leaks(struct ibv_context *context);

#endif
