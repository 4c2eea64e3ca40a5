#include "region.h"

#include <cstring>

const char *name_of(Backing backing)
{
    return backing == Backing::ALLOCATED ? "allocated" : "registered";
}

Region::Region(const Node &node, Backing backing, size_t length, unsigned rights)
    : size(length), context_(node.context)
{
    if (backing == Backing::ALLOCATED) {
        type = memory_in_use().type;
        map(nullptr, UCP_MEM_MAP_ALLOCATE, rights);
        fill_pattern(bytes, size, BLANK);
    } else {
        map(buffer_.emplace(size).bytes(), 0, rights);
    }
    CHECK_EQ(type, memory_in_use().type);
}

Region::Region(const Node &node, void *address, size_t length, unsigned map_flags)
    : size(length), context_(node.context)
{
    map(address, map_flags, ALL_RIGHTS);
}

Region::~Region()
{
    unmap();
}

void Region::map(void *address, unsigned map_flags, unsigned rights)
{
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                        (rights == ALL_RIGHTS ? 0 : UCP_MEM_MAP_PARAM_FIELD_PROT);
    params.address = address;
    params.length = size;
    params.flags = map_flags;
    params.prot = rights;
    if (type != UCS_MEMORY_TYPE_HOST) {
        params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        params.memory_type = type;
    }
    CHECK_OK(ucp_mem_map(context_, &params, &handle));

    ucp_mem_attr_t attr{};
    attr.field_mask =
        UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH | UCP_MEM_ATTR_FIELD_MEM_TYPE;
    CHECK_OK(ucp_mem_query(handle, &attr));
    CHECK(attr.length >= size);
    CHECK(address == nullptr || attr.address == address);
    bytes = static_cast<char *>(attr.address);
    type = attr.mem_type;
}

void Region::unmap()
{
    if (handle != nullptr) {
        CHECK_OK(ucp_mem_unmap(context_, handle));
        handle = nullptr;
    }
}

std::string Region::key() const
{
    void *packed = nullptr;
    size_t length = 0;
    CHECK_OK(ucp_rkey_pack(context_, handle, &packed, &length));
    std::string copy(static_cast<const char *>(packed), length);
    ucp_rkey_buffer_release(packed);
    return copy;
}

// The spacer misaligns the key, which clients do too.
static constexpr size_t KEY_OFFSET = sizeof(uint64_t) + 1;

std::string Region::describe() const
{
    const uint64_t address = reinterpret_cast<uintptr_t>(bytes);
    return std::string(reinterpret_cast<const char *>(&address), sizeof(address)) + "?" + key();
}

void Region::check(uint64_t seed, Where where) const
{
    check_only(0, size, seed, where);
}

void Region::check_only(size_t offset, size_t length, uint64_t seed, Where where) const
{
    check_pattern(bytes, offset, BLANK, 0, where);
    check_pattern(bytes + offset, length, seed, 0, where);
    check_pattern(bytes + offset + length, size - offset - length, BLANK, 0, where);
    if (buffer_) {
        buffer_->check_guards(where);
    }
}

Remote::Remote(Endpoint &through, const std::string &description, Where where) : endpoint(through)
{
    memcpy(&address, description.data(), sizeof(address));
    check_status(ucp_ep_rkey_unpack(endpoint.handle, &description[KEY_OFFSET], &rkey), UCS_OK,
                 "ucp_ep_rkey_unpack", where);
}

Remote::~Remote()
{
    ucp_rkey_destroy(rkey);
}
