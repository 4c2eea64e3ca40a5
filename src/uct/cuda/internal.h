/* The CUDA module. It finds the driver at run time, so it loads on a host that has none. */
#ifndef UCT_CUDA_INTERNAL_H
#define UCT_CUDA_INTERNAL_H

#include <uct/api/gpu.h>

#include <cuda.h>
#include <pthread.h>

/* cuda.h turns some of these names into those of later versions, here and in every use. */
#define UCT_CUDA_CALLS(X)                                                                          \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuEventCreate)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuFlushGPUDirectRDMAWrites)                                                                  \
    X(cuGetErrorName)                                                                              \
    X(cuInit)                                                                                      \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocManaged)                                                                           \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemFree)                                                                                   \
    X(cuMemGetHandleForAddressRange)                                                               \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemMap)                                                                                    \
    X(cuMemPoolDestroy)                                                                            \
    X(cuMemPoolExportPointer)                                                                      \
    X(cuMemPoolExportToShareableHandle)                                                            \
    X(cuMemPoolImportFromShareableHandle)                                                          \
    X(cuMemPoolImportPointer)                                                                      \
    X(cuMemPoolSetAccess)                                                                          \
    X(cuMemRelease)                                                                                \
    X(cuMemRetainAllocationHandle)                                                                 \
    X(cuMemSetAccess)                                                                              \
    X(cuMemUnmap)                                                                                  \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuPointerGetAttributes)                                                                      \
    X(cuPointerSetAttribute)                                                                       \
    X(cuStreamCreate)                                                                              \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWriteValue32)                                                                        \
    X(cuStreamWriteValue64)                                                                        \
    X(cuThreadExchangeStreamCaptureMode)

#define UCT_CUDA_POINTER_TO(name) __typeof__(name) *(name);

typedef struct uct_cuda_driver {
    UCT_CUDA_CALLS(UCT_CUDA_POINTER_TO)
    uint64_t process;
} uct_cuda_driver_t;

/* Fixed once the module is open. */
extern uct_cuda_driver_t uct_cuda;

/*
 * Nothing in it is ever destroyed: the program may end its context at any time, and that takes the
 * streams and events with it.
 */
struct uct_gpu_home {
    uct_gpu_home_t *next;
    unsigned long long context_id; /* never repeats, although handles do */
    CUcontext context;
    CUdevice device;
    uct_gpu_place_t place;
    bool needs_flush; /* a NIC's writes may reach running kernels out of order */

    pthread_mutex_t lock;
    CUstream _Atomic streams[UCT_GPU_WAY_COUNT]; /* made on first need */
    uct_gpu_copy_t *spare_copies;
};

/* A stay in a home's context. */
typedef struct uct_cuda_visit {
    bool has_pushed;
    CUstreamCaptureMode capture_mode;
} uct_cuda_visit_t;

#define UCT_CUDA_BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static inline CUmemAccessDesc uct_cuda_access_for(const uct_gpu_home_t *home)
{
    return (CUmemAccessDesc){
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = home->device},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
}

/* driver.c */

ucs_status_t uct_cuda_open(ucs_reason_t *why);

/** Turns the @a result of @a call into a status, and a reason if it failed. */
ucs_status_t uct_cuda_check(CUresult result, const char *call, ucs_reason_t *why);

#define UCT_CUDA_TRY(why, call, ...) uct_cuda_check(uct_cuda.call(__VA_ARGS__), #call, why)

/* homes.c */

/** Without a @a context, that of the GPU's primary one. Returns NULL and says why on failure. */
uct_gpu_home_t *uct_cuda_home(CUcontext context, int ordinal, ucs_reason_t *why);
ucs_status_t uct_cuda_current_home(uct_gpu_home_t **home, ucs_reason_t *why);

/** If the context has gone, the calls that follow fail. */
uct_cuda_visit_t uct_cuda_enter(const uct_gpu_home_t *home);
void uct_cuda_leave(uct_cuda_visit_t visit);

/* memory.c */

/* What the driver knows of an address. Some attributes fill only the start of their field. */
typedef struct uct_cuda_pointer {
    unsigned memory_type;
    unsigned is_managed;
    unsigned has_legacy_handle;
    unsigned syncs_copies;
    int ordinal;
    CUcontext context;
    CUmemoryPool pool;
    unsigned long long id;
    unsigned long long handle_types;
    CUdeviceptr range_base;
    size_t range_size;
    CUdeviceptr mapping_base;
    size_t mapping_size;
} uct_cuda_pointer_t;

/** All zeroes for an address that the driver does not know. */
uct_cuda_pointer_t uct_cuda_describe(CUdeviceptr address);

bool uct_cuda_identify(const void *address, uct_gpu_buffer_t *buffer);
bool uct_cuda_adopt(const void *address, uct_gpu_buffer_t *buffer);
bool uct_cuda_is_pinned(const void *address, size_t length);
ucs_status_t uct_cuda_allocate(uct_gpu_home_t *home, size_t size, bool managed, void **address,
                               ucs_reason_t *why);
void uct_cuda_release(void *address);
ucs_status_t uct_cuda_pin(uct_gpu_home_t *home, void *address, size_t size, void **alias,
                          ucs_reason_t *why);
void uct_cuda_unpin(void *address);
ucs_status_t uct_cuda_export_dmabuf(uct_gpu_home_t *home, uintptr_t address, size_t length, int *fd,
                                    ucs_reason_t *why);
void uct_cuda_flush_writes(uct_gpu_home_t *home);

/* copies.c */

ucs_status_t uct_cuda_start_copy(uct_gpu_home_t *home, uct_gpu_way_t way, void *to,
                                 const void *from, size_t length, uct_gpu_copy_t **copy,
                                 ucs_reason_t *why);
ucs_status_t uct_cuda_end_copy(uct_gpu_copy_t *copy, bool wait, ucs_reason_t *why);
ucs_status_t uct_cuda_store(uct_gpu_home_t *home, void *to, const void *from, size_t size,
                            ucs_reason_t *why);
void uct_cuda_settle(uct_gpu_home_t *home);

/* export.c */

ucs_status_t uct_cuda_issue_ticket(const uct_gpu_buffer_t *buffer, uct_gpu_ticket_t *ticket,
                                   int *fd, ucs_reason_t *why);

/* import.c */

bool uct_cuda_needs_descriptor(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket);
ucs_status_t uct_cuda_import(uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket, int fd,
                             uct_gpu_import_t **import_p, ucs_reason_t *why);
ucs_status_t uct_cuda_borrow(uct_gpu_import_t *import, char **base, ucs_reason_t *why);
void uct_cuda_give_back(uct_gpu_import_t *import);
void uct_cuda_close_import(uct_gpu_import_t *import);

/* pools.c */

/* Another process's pool, as one of our contexts has imported it. */
typedef struct uct_cuda_peer_pool uct_cuda_peer_pool_t;

/** Adds the pool's name to the ticket of one of its buffers. No other pool ever has that name. */
ucs_status_t uct_cuda_name_pool(CUmemoryPool handle, uct_gpu_ticket_t *ticket, ucs_reason_t *why);

/** Whether the ticket's pool is imported. Another thread may change that at once. */
bool uct_cuda_has_pool(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket);

/** Keeps it imported until it is released. Returns NULL if it is not. */
uct_cuda_peer_pool_t *uct_cuda_hold_pool(const uct_gpu_home_t *home,
                                         const uct_gpu_ticket_t *ticket);

/** Holds it too. Leaves @a fd open. */
ucs_status_t uct_cuda_import_pool(const uct_gpu_home_t *home, const uct_gpu_ticket_t *ticket,
                                  int fd, uct_cuda_peer_pool_t **pool, ucs_reason_t *why);
CUmemoryPool uct_cuda_pool_handle(const uct_cuda_peer_pool_t *pool);
void uct_cuda_release_pool(uct_cuda_peer_pool_t *pool);

#endif
