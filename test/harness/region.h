// Memory that is open to RMA, and a peer's view of it.
#ifndef TEST_HARNESS_REGION_H
#define TEST_HARNESS_REGION_H

#include "buffer.h"
#include "node.h"

#include <optional>

enum class Backing {
    ALLOCATED, // By ucp_mem_map().
    REGISTERED // The user's own memory, with guards on both sides.
};

constexpr Backing BOTH_BACKINGS[] = {Backing::ALLOCATED, Backing::REGISTERED};
const char *name_of(Backing backing);

constexpr unsigned LOCAL_RIGHTS = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE;
constexpr unsigned ALL_RIGHTS =
    LOCAL_RIGHTS | UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE;

class Region
{
  public:
    // The region starts out BLANK, and is in the memory in use.
    Region(const Node &node, Backing backing, size_t length, unsigned rights = ALL_RIGHTS);
    // Maps exactly what the arguments of ucp_mem_map() say, and leaves the contents alone.
    Region(const Node &node, void *address, size_t length, unsigned map_flags);
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
    ~Region();

    void unmap();
    std::string key() const;
    // The address and the key, for a Remote.
    std::string describe() const;

    // The whole region holds the pattern, and any guards are intact.
    void check(uint64_t seed, Where where = Where()) const;
    // The region is BLANK but for this range.
    void check_only(size_t offset, size_t length, uint64_t seed, Where where = Where()) const;

    template <typename T> T load(size_t offset) const
    {
        if (type != UCS_MEMORY_TYPE_HOST) {
            T value{};
            memory_in_use().copy(&value, bytes + offset, sizeof(value));
            return value;
        }
        return __atomic_load_n(reinterpret_cast<const T *>(bytes + offset), __ATOMIC_ACQUIRE);
    }
    template <typename T> void store(size_t offset, T value) const
    {
        if (type != UCS_MEMORY_TYPE_HOST) {
            memory_in_use().copy(bytes + offset, &value, sizeof(value));
            return;
        }
        __atomic_store_n(reinterpret_cast<T *>(bytes + offset), value, __ATOMIC_RELEASE);
    }

    ucp_mem_h handle = nullptr;
    char *bytes = nullptr;
    size_t size;
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST; // As the library reports it.

  private:
    void map(void *address, unsigned map_flags, unsigned rights);

    ucp_context_h context_;
    std::optional<Buffer> buffer_;
};

class Remote
{
  public:
    Remote(Endpoint &through, const std::string &description, Where where = Where());
    Remote(const Remote &) = delete;
    Remote &operator=(const Remote &) = delete;
    ~Remote();

    Endpoint &endpoint;
    uint64_t address = 0;
    ucp_rkey_h rkey = nullptr;
};

#endif
