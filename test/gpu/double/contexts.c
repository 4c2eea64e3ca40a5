/* The GPUs, their contexts, and each thread's stack of them. */
#include "internal.h"

#include <string.h>

#define CONTEXTS_MAX 64
#define STACK_MAX    16

/* The primary ones come first. */
static struct CUctx_st contexts[CONTEXTS_MAX];
static unsigned long long last_id;

static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local unsigned depth;
static _Thread_local CUstreamCaptureMode capture_mode;

static int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS] =
        CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST,
    [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING] = CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE,
};

static bool is_device(CUdevice device)
{
    return device >= 0 && device < DEVICE_COUNT;
}

static void push(CUcontext context)
{
    insist(depth < STACK_MAX, "contexts are pushed and not popped");
    stack[depth++] = context;
}

CUcontext current_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

int attribute_value(CUdevice_attribute attribute)
{
    return attributes[attribute];
}

void cuda_double_set_attribute(int attribute, int value)
{
    lock();
    attributes[attribute] = value;
    unlock();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_device(ordinal), INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_device(dev), INVALID_DEVICE);
    REQUIRE(attrib < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
    *pi = attributes[attrib];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_device(dev), INVALID_DEVICE);
    memset(uuid->bytes, 'a' + dev, sizeof(uuid->bytes));
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_device(dev), INVALID_DEVICE);
    if (contexts[dev].id == 0) {
        contexts[dev] = (struct CUctx_st){++last_id, dev};
    }
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

/* As in the driver, a new context may have the handle of a destroyed one. */
CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev)
{
    CALL(NEEDS_INIT);
    REQUIRE(is_device(dev) && flags == 0, INVALID_VALUE);
    for (CUcontext context = &contexts[DEVICE_COUNT]; context < &contexts[CONTEXTS_MAX];
         context++) {
        if (context->id == 0) {
            *context = (struct CUctx_st){++last_id, dev};
            push(context);
            *pctx = context;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    CALL(NEEDS_INIT);
    REQUIRE(ctx != NULL && ctx->id != 0, INVALID_CONTEXT);
    wait_for_device();
    for (mapping_t *mapping = mapping_from(0); mapping != NULL;) {
        CUdeviceptr end = mapping->base + mapping->size;

        if (mapping->context == ctx) {
            mapping_remove(mapping);
        }
        mapping = mapping_from(end);
    }
    ctx->id = 0;
    depth -= current_context() == ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    CALL(NEEDS_INIT);
    *pctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    CALL(NEEDS_INIT);
    depth -= depth > 0;
    if (ctx != NULL) {
        push(ctx);
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    CALL(NEEDS_INIT);
    REQUIRE(ctx != NULL && ctx->id != 0, INVALID_CONTEXT);
    push(ctx);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    CALL(NEEDS_INIT);
    REQUIRE(depth > 0, INVALID_CONTEXT);
    depth--;
    if (pctx != NULL) {
        *pctx = stack[depth];
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CALL(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
    CALL(NEEDS_INIT);
    ctx = ctx != NULL ? ctx : current_context();
    REQUIRE(ctx != NULL, INVALID_CONTEXT);
    REQUIRE(ctx->id != 0, CONTEXT_IS_DESTROYED);
    *ctxId = ctx->id;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = capture_mode;

    CALL(NEEDS_INIT);
    capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
