#include "allocators.h"

#include "driver.h"

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

namespace
{

constexpr auto SHAREABLE = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

void *on_host(CUdeviceptr address)
{
    return reinterpret_cast<void *>(address);
}

bool is_on_gpu(const void *address)
{
    return memory_type_at(address) == CU_MEMORYTYPE_DEVICE;
}

// A short plain copy to the GPU would wait for this process's turn on the compute engine.
void copy_as_two_rows(CUdeviceptr to, CUdeviceptr from, size_t row)
{
    CUDA_MEMCPY2D rows{};
    rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    rows.srcDevice = from;
    rows.dstDevice = to;
    rows.srcPitch = rows.dstPitch = rows.WidthInBytes = row;
    rows.Height = 2;
    CHECK_CUDA(cuMemcpy2DAsync, &rows, nullptr);
}

void *copy(void *to, const void *from, size_t size)
{
    if (!is_on_gpu(to) && !is_on_gpu(from)) {
        return memcpy(to, from, size);
    }
    const InContext inside;
    if (size > sizeof(uint64_t) && size <= 64 * KIB && !is_on_gpu(from)) {
        copy_as_two_rows(on_device(to), on_device(from), size / 2);
        if (size % 2 != 0) {
            copy_as_two_rows(on_device(to) + size - 2, on_device(from) + size - 2, 1);
        }
    } else {
        CHECK_CUDA(cuMemcpy, on_device(to), on_device(from), size);
    }
    CHECK_CUDA(cuStreamSynchronize, nullptr);
    return to;
}

void *allocate_plain(size_t size)
{
    const InContext inside;
    CUdeviceptr address = 0;
    // It keeps the driver's block of small allocations, which is slow to make again and again.
    static std::once_flag anchored;
    std::call_once(anchored, [&] { CHECK_CUDA(cuMemAlloc, &address, 1); });
    CHECK_CUDA(cuMemAlloc, &address, size);
    return on_host(address);
}

void *allocate_managed(size_t size)
{
    const InContext inside;
    CUdeviceptr address = 0;
    CHECK_CUDA(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
    return on_host(address);
}

void release_plain(void *memory)
{
    const InContext inside;
    CHECK_CUDA(cuMemFree, on_device(memory));
}

void *allocate_pinned(size_t size)
{
    const InContext inside;
    void *memory = nullptr;
    CHECK_CUDA(cuMemHostAlloc, &memory, size, CU_MEMHOSTALLOC_DEVICEMAP);
    return memory;
}

void release_pinned(void *memory)
{
    const InContext inside;
    CHECK_CUDA(cuMemFreeHost, memory);
}

CUmemLocation own_location()
{
    CUmemLocation location{};
    location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    location.id = own_device();
    return location;
}

CUmemoryPool default_pool()
{
    CUmemoryPool pool = nullptr;
    CHECK_CUDA(cuDeviceGetDefaultMemPool, &pool, own_device());
    return pool;
}

template <CUmemoryPool (*GET_POOL)()> void *allocate_from_one_pool(size_t size)
{
    const InContext inside;
    static CUmemoryPool pool = GET_POOL();
    return allocate_from_pool(pool, size);
}

void release_to_pool(void *memory)
{
    const InContext inside;
    CHECK_CUDA(cuMemFreeAsync, on_device(memory), nullptr);
}

// Reservations, each of which goes when the last allocation in it does.
class Vmm
{
  public:
    explicit Vmm(CUmemAllocationHandleType handle_type)
    {
        properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties_.requestedHandleTypes = handle_type;
        properties_.location = own_location();
        CHECK_CUDA(cuMemGetAllocationGranularity, &granule_, &properties_,
                   CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    }

    void *allocate(size_t size)
    {
        const std::lock_guard<std::mutex> locked(mutex_);
        size = round_up(size, ALIGNMENT);
        if (size >= SHARED_BELOW) {
            const size_t piece = round_up(size / 4, granule_);
            const size_t total = std::max(round_up(size, piece), 2 * piece);
            // In the middle, so that it crosses from one mapping to the next.
            return on_host(reserve(total, piece) + (total - size) / 2 / ALIGNMENT * ALIGNMENT);
        }
        if (slab_ != 0 && slab_used_ + size > granule_) {
            let_go(std::exchange(slab_, 0));
        }
        if (slab_ == 0) {
            slab_ = reserve(granule_, granule_);
            slab_used_ = 0;
        }
        ++ranges_[slab_].users;
        slab_used_ += size;
        return on_host(slab_ + slab_used_ - size);
    }

    void release(void *memory)
    {
        const std::lock_guard<std::mutex> locked(mutex_);
        let_go(on_device(memory));
    }

  private:
    static constexpr size_t ALIGNMENT = 256;
    static constexpr size_t SHARED_BELOW = 200 * KIB;

    struct Range {
        size_t size;
        unsigned users;
    };

    static size_t round_up(size_t size, size_t unit)
    {
        return (size + unit - 1) / unit * unit;
    }

    void let_go(CUdeviceptr address)
    {
        const auto found = std::prev(ranges_.upper_bound(address));
        if (--found->second.users == 0) {
            CHECK_CUDA(cuMemUnmap, found->first, found->second.size);
            CHECK_CUDA(cuMemAddressFree, found->first, found->second.size);
            ranges_.erase(found);
        }
    }

    CUdeviceptr reserve(size_t size, size_t piece)
    {
        const CUmemAccessDesc access = {own_location(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUdeviceptr base = 0;
        CHECK_CUDA(cuMemAddressReserve, &base, size, 0, 0, 0);
        for (size_t offset = 0; offset < size; offset += piece) {
            CUmemGenericAllocationHandle allocation = 0;
            CHECK_CUDA(cuMemCreate, &allocation, piece, &properties_, 0);
            CHECK_CUDA(cuMemMap, base + offset, piece, 0, allocation, 0);
            CHECK_CUDA(cuMemRelease, allocation);
        }
        CHECK_CUDA(cuMemSetAccess, base, size, &access, 1);
        ranges_[base] = {size, 1};
        return base;
    }

    CUmemAllocationProp properties_{};
    size_t granule_ = 0;
    std::mutex mutex_;
    std::map<CUdeviceptr, Range> ranges_;
    CUdeviceptr slab_ = 0; // Counts as a user of its range.
    size_t slab_used_ = 0;
};

template <CUmemAllocationHandleType TYPE> Vmm &vmm()
{
    static Vmm ranges(TYPE);
    return ranges;
}

template <CUmemAllocationHandleType TYPE> constexpr Memory memory_of_vmm()
{
    return {[](size_t size) { return vmm<TYPE>().allocate(size); },
            [](void *memory) { vmm<TYPE>().release(memory); }, copy, UCS_MEMORY_TYPE_CUDA};
}

} // namespace

CUmemoryPool make_shareable_pool()
{
    CUmemoryPool pool = nullptr;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.handleTypes = SHAREABLE;
    properties.location = own_location();
    CHECK_CUDA(cuMemPoolCreate, &pool, &properties);
    return pool;
}

void *allocate_from_pool(CUmemoryPool pool, size_t size)
{
    const InContext inside;
    CUdeviceptr address = 0;
    CHECK_CUDA(cuMemAllocFromPoolAsync, &address, size, pool, nullptr);
    CHECK_CUDA(cuStreamSynchronize, nullptr);
    return on_host(address);
}

const Memory plain_memory = {allocate_plain, release_plain, copy, UCS_MEMORY_TYPE_CUDA};
const Memory pool_memory = {allocate_from_one_pool<make_shareable_pool>, release_to_pool, copy,
                            UCS_MEMORY_TYPE_CUDA};
const Memory vmm_memory = memory_of_vmm<SHAREABLE>();
const Memory managed_memory = {allocate_managed, release_plain, copy, UCS_MEMORY_TYPE_CUDA_MANAGED};
const Memory pinned_memory = {allocate_pinned, release_pinned, copy, UCS_MEMORY_TYPE_HOST};
const Memory default_pool_memory = {allocate_from_one_pool<default_pool>, release_to_pool, copy,
                                    UCS_MEMORY_TYPE_CUDA};
const Memory private_vmm_memory = memory_of_vmm<CU_MEM_HANDLE_TYPE_NONE>();
const Memory pageable_memory = {malloc, free, copy, UCS_MEMORY_TYPE_HOST};
