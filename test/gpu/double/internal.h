/* What the double's files share. One lock covers all of it. */
#ifndef TEST_GPU_DOUBLE_INTERNAL_H
#define TEST_GPU_DOUBLE_INTERNAL_H

#pragma GCC visibility push(default)
#include "controls.h"

#include <cuda.h>

/* CUDA 13's header hides this version, which every driver has. */
// NOLINTNEXTLINE(readability-redundant-declaration)
CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev);
#pragma GCC visibility pop

#define DEVICE_COUNT  2
#define PAGE          ((size_t)4096)
#define BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

struct CUctx_st {
    unsigned long long id; /* 0 while it does not exist */
    CUdevice device;
};

struct CUmemPoolHandle_st {
    uint64_t name; /* the same in its importers */
    CUdevice device;
    unsigned handle_types;
    bool is_imported;
    bool is_accessible;
    bool is_exported;
};

/* The bytes behind device memory. They move to a System V segment when they are first shared. */
typedef struct store {
    char *bytes;
    size_t size;
    int segment; /* or -1 */
    unsigned users;
    CUdevice device;
    unsigned handle_types;
    bool is_imported;
} store_t;

typedef enum kind {
    KIND_PLAIN,
    KIND_POOL,
    KIND_VMM,
    KIND_MANAGED,
    KIND_PINNED,
    KIND_REGISTERED
} kind_t;

typedef struct mapping {
    CUdeviceptr base;
    size_t size;
    kind_t kind;
    unsigned long long id;
    store_t *store; /* NULL if the CPU can use the address itself */
    CUcontext context;
    CUmemoryPool pool;
    unsigned opens;             /* of a legacy handle... */
    uint64_t exporter;          /* ...from this process... */
    CUdeviceptr exporters_base; /* ...where it had this address */
    bool is_accessible;
    bool is_exposed;
    bool syncs_copies;
} mapping_t;

/* calls.c */

typedef enum need {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT
} need_t;

extern cuda_double_counts_t counts;

/** Takes the lock, whatever it returns. */
CUresult begin_call(const char *name, need_t need);
void end_call(const CUresult *unused);

/* Starts a call of the driver, and holds the lock until it returns. */
#define CALL(need)                                                                                 \
    const CUresult verdict __attribute__((cleanup(end_call))) = begin_call(__func__, need);        \
    if (verdict != CUDA_SUCCESS) {                                                                 \
        return verdict;                                                                            \
    }

#define REQUIRE(condition, error)                                                                  \
    if (!(condition)) {                                                                            \
        return CUDA_ERROR_##error;                                                                 \
    }

void lock(void);
void unlock(void);
void insist(bool holds, const char *complaint);
void *must_allocate(size_t size);
uint64_t random_name(void);

/** Waits for kernels, with the lock released, and then makes every copy. */
void wait_for_device(void);

/* faults.c */

/** @a name must last. */
bool fault_strikes(const char *name);

/* contexts.c */

CUcontext current_context(void);
int attribute_value(CUdevice_attribute attribute);

/* stores.c */

store_t *store_create(size_t size, CUdevice device);
/** Returns its segment. */
int store_share(store_t *store);
/** NULL if every process has let go of it. */
store_t *store_attach(int segment, CUdevice device);
void store_release(store_t *store);
/** Shows whole pages of the store at @a address as well. */
void store_alias(store_t *store, size_t offset, size_t length, void *address);

/* addresses.c */

size_t whole_pages(size_t size);
CUdeviceptr take_addresses(size_t size);
void return_addresses(CUdeviceptr base, size_t size);
bool is_device_address(CUdeviceptr address);

/* mappings.c */

/** Takes over the caller's use of the store. */
mapping_t *mapping_add(mapping_t model);
/** The same, at a new device address. */
mapping_t *mapping_place(mapping_t model);
void mapping_remove(mapping_t *mapping);
mapping_t *mapping_at(CUdeviceptr address);
/** The first that ends after @a address. */
mapping_t *mapping_from(CUdeviceptr address);
bool mapping_is_imported(const mapping_t *mapping);

/* vmm.c */

bool find_reservation(CUdeviceptr address, CUdeviceptr *base, size_t *size);

/* streams.c */

void finish_stream(CUstream stream);
void finish_all_streams(void);

/* handles.c */

typedef enum handle_type {
    HANDLE_LEGACY = 0x1a9e0001,
    HANDLE_POOL,
    HANDLE_POOL_POINTER,
    HANDLE_VMM,
    HANDLE_DMABUF
} handle_type_t;

/* The contents of every opaque handle and descriptor. */
typedef struct handle {
    handle_type_t type;
    int segment;
    uint64_t owner; /* a process, a pool or a buffer id */
    uint64_t address;
    uint64_t size;
    int64_t pid;
} handle_t;

CUresult handle_to_descriptor(handle_t handle, int *fd);
bool handle_from_descriptor(int fd, handle_type_t type, handle_t *handle);

#endif
