/* Descriptors, and legacy IPC handles. */
#include "internal.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(handle_t) <= sizeof(CUipcMemHandle), "a handle fits");

CUresult handle_to_descriptor(handle_t handle, int *fd)
{
    int made = memfd_create("cuda-double", MFD_CLOEXEC);

    REQUIRE(made >= 0, OPERATING_SYSTEM);
    insist(write(made, &handle, sizeof(handle)) == sizeof(handle), "a handle cannot be written");
    *fd = made;
    return CUDA_SUCCESS;
}

bool handle_from_descriptor(int fd, handle_type_t type, handle_t *handle)
{
    return pread(fd, handle, sizeof(*handle), 0) == sizeof(*handle) && handle->type == type;
}

static uint64_t this_process(void)
{
    static uint64_t name;

    if (name == 0) {
        name = random_name();
    }
    return name;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    const mapping_t *mapping;
    handle_t handle;

    CALL(NEEDS_CONTEXT);
    mapping = mapping_at(dptr);
    REQUIRE(mapping != NULL && mapping->kind == KIND_PLAIN && !mapping_is_imported(mapping),
            INVALID_VALUE);
    handle = (handle_t){HANDLE_LEGACY,  store_share(mapping->store),
                        this_process(), mapping->base,
                        mapping->size,  getpid()};
    memset(pHandle, 0, sizeof(*pHandle));
    memcpy(pHandle, &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

/*
 * Only one context of a GPU can map a process's memory. And while a freed buffer is mapped, the one
 * that took its address cannot be.
 */
static CUresult find_open(const handle_t *handle, mapping_t **found)
{
    CUcontext context = current_context();

    *found = NULL;
    for (mapping_t *mapping = mapping_from(0); mapping != NULL;
         mapping = mapping_from(mapping->base + mapping->size)) {
        if (mapping->exporter != handle->owner || mapping->context->device != context->device) {
            continue;
        }
        REQUIRE(mapping->context == context, INVALID_HANDLE);
        if (mapping->exporters_base == handle->address) {
            REQUIRE(mapping->store->segment == handle->segment, ALREADY_MAPPED);
            *found = mapping;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    mapping_t *mapping;
    handle_t contents;
    CUresult result;

    CALL(NEEDS_CONTEXT);
    memcpy(&contents, &handle, sizeof(contents));
    REQUIRE(contents.type == HANDLE_LEGACY && Flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS,
            INVALID_VALUE);
    /* The driver takes any process with our id for this one, whatever its namespace. */
    REQUIRE(contents.pid != getpid(), INVALID_CONTEXT);
    result = find_open(&contents, &mapping);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (mapping == NULL) {
        store_t *store = store_attach(contents.segment, current_context()->device);

        REQUIRE(store != NULL, INVALID_HANDLE);
        mapping = mapping_place((mapping_t){
            .size = store->size, .kind = KIND_PLAIN, .store = store, .context = current_context()});
        mapping->exporter = contents.owner;
        mapping->exporters_base = contents.address;
    }
    mapping->opens++;
    *pdptr = mapping->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    mapping_t *mapping;

    CALL(NEEDS_CONTEXT);
    wait_for_device();
    mapping = mapping_at(dptr);
    REQUIRE(mapping != NULL && mapping->base == dptr && mapping->opens > 0, INVALID_VALUE);
    REQUIRE(mapping->context == current_context(), INVALID_CONTEXT);
    if (--mapping->opens == 0) {
        mapping_remove(mapping);
    }
    return CUDA_SUCCESS;
}
