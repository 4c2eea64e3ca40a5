// ucp_mem_map() on GPU memory, and atomics with their words there.
#include "cases.h"

namespace
{

struct Mapped {
    ucs_status_t status;
    ucp_mem_h handle;
    ucp_mem_attr_t attributes;
};

Mapped allocate(const Node &node, ucs_memory_type_t type, size_t length)
{
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    params.length = length;
    params.flags = UCP_MEM_MAP_ALLOCATE;
    params.memory_type = type;
    Mapped mapped{};
    mapped.status = ucp_mem_map(node.context, &params, &mapped.handle);
    mapped.attributes.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_MEM_TYPE;
    if (mapped.status == UCS_OK) {
        CHECK_OK(ucp_mem_query(mapped.handle, &mapped.attributes));
    }
    return mapped;
}

// What the driver itself says.
ucs_memory_type_t type_at(const void *address)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned type = 0;
    unsigned is_managed = 0;
    void *values[] = {&type, &is_managed};
    CHECK_CUDA(cuPointerGetAttributes, 2, names, values, on_device(address));
    if (is_managed != 0) {
        return UCS_MEMORY_TYPE_CUDA_MANAGED;
    }
    return type == CU_MEMORYTYPE_DEVICE ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
}

} // namespace

CASE(map_detects_each_kind_of_memory, on_gpu(PLAIN_MEMORY | GPU_IPC))
{
    for (const Memory *memory : {&plain_memory, &pool_memory, &vmm_memory, &managed_memory,
                                 &pinned_memory, &default_pool_memory, &pageable_memory}) {
        const Buffer buffer(LARGE, BLANK, *memory);
        const Region region(rank, buffer.bytes() + 5, LARGE - 5, 0);
        CHECK_EQ(region.type, memory->type);
        const Remote remote = rank.share(region);
        void *pointer = nullptr;
        if (memory->type != UCS_MEMORY_TYPE_HOST) {
            CHECK_STATUS(ucp_rkey_ptr(remote.rkey, remote.address, &pointer), UCS_ERR_UNREACHABLE);
        }
        rank.barrier();
    }
}

CASE(map_allocates_and_frees, on_gpu(PLAIN_MEMORY | NETWORK).logs())
{
    for (const ucs_memory_type_t type : {UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED}) {
        const Mapped mapped = allocate(rank, type, LARGE);
        void *address = mapped.attributes.address;
        CHECK_OK(mapped.status);
        CHECK_EQ(mapped.attributes.mem_type, type);
        CHECK_EQ(type_at(address), type);
        fill_pattern(address, LARGE, TAG);
        check_pattern(address, LARGE, TAG);
        CHECK_OK(ucp_mem_unmap(rank.context, mapped.handle));
        CHECK_EQ(type_at(address), UCS_MEMORY_TYPE_HOST);
    }
    CHECK(rank.take_log().empty());
    CHECK_STATUS(allocate(rank, UCS_MEMORY_TYPE_CUDA, 4096 * GIB).status, UCS_ERR_NO_MEMORY);
    check_contains(rank.take_log(), "CUDA_ERROR_OUT_OF_MEMORY");
}

CASE(map_starts_the_driver_if_asked_for_its_memory, without_driver())
{
    load_driver();
    rank.meet();
    const Mapped mapped = allocate(rank, UCS_MEMORY_TYPE_CUDA, 100);
    CHECK_OK(mapped.status);
    CHECK_EQ(type_at(mapped.attributes.address), UCS_MEMORY_TYPE_CUDA);
    CHECK(current_context() == nullptr);
    CHECK_OK(ucp_mem_unmap(rank.context, mapped.handle));
}

CASE(map_is_refused_with_gpu_support_off,
     on_gpu(PLAIN_MEMORY | GPU_IPC | PAIR).set("TLS", "^cuda").logs())
{
    CHECK(UCS_STATUS_IS_ERR(allocate(rank, UCS_MEMORY_TYPE_CUDA, 100).status));
    check_contains(rank.take_log(), "TLS");
}

CASE(atomic_has_its_operand_and_result_on_the_gpu, on_gpu(PLAIN_MEMORY))
{
    const Region target(rank, Backing::REGISTERED, 8);
    const Region words(rank, Backing::REGISTERED, 16);
    const Data operand = {words.bytes, 8};
    target.store<uint64_t>(0, 100);
    words.store<uint64_t>(0, 11);
    const Remote remote = rank.share(target);

    Op().atomic(remote, 0, UCP_ATOMIC_OP_ADD, operand).succeeds();
    Op().atomic(remote, 0, UCP_ATOMIC_OP_ADD, operand, words.bytes + 8).succeeds();
    CHECK_EQ(words.load<uint64_t>(8), 111);

    words.store<uint64_t>(0, 122);
    words.store<uint64_t>(8, 7);
    Op().atomic(remote, 0, UCP_ATOMIC_OP_CSWAP, operand, words.bytes + 8).succeeds();
    CHECK_EQ(words.load<uint64_t>(8), 122);
    rank.barrier();
    CHECK_EQ(target.load<uint64_t>(0), 7);
}
