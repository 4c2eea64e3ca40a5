// The set-ups that the suites run on. A new lane joins by adding a row to the table in lanes.cc.
#ifndef TEST_HARNESS_LANES_H
#define TEST_HARNESS_LANES_H

#include <ucs/memory/memory_type.h>

#include <array>
#include <string>
#include <vector>

struct Setting {
    const char *name;
    const char *value;
};

// A case names the traits that it needs, and runs on every row that has them all.
enum Trait : unsigned {
    PAIR = 1U << 0,         // Two processes. Otherwise one worker talks to itself.
    DIRECT = 1U << 1,       // ucp_rkey_ptr() reaches the peer's allocated memory.
    NETWORK = 1U << 2,      // An address for remote nodes is enough to connect.
    CROSS_MEMORY = 1U << 3, // Large messages use cross-memory attach.
    BULK = 1U << 4,         // Copies in a way of its own, so it also carries a message past 4 GiB.
    FAULTS = 1U << 5,       // Runs the fault suite, whose ranks signal each other.
    BASELINE = 1U << 6,     // Runs the cases that do not depend on the lane.
    RDMA = 1U << 7,         // Two guests, held to one RDMA lane.
    RC = 1U << 8,           // That lane has RDMA reads and writes.
    OPEN_CHOICE = 1U << 9,  // Two guests and no settings. Runs only the cases that ask for this.
    VETH = 1U << 10,        // The same for two namespaces, which the case joins: see links.h.
    HOST_MEMORY = 1U << 11, // The CPU can use payloads as its own.
    GPU = 1U << 12,         // Payloads come from one of CUDA's allocators...
    DEVICE_MEMORY = 1U << 13, // ...which is neither the managed nor the pinned one...
    PLAIN_MEMORY = 1U << 14,  // ...but cuMemAlloc().
    GPU_IPC = 1U << 15,       // Every large payload that IPC can move goes that way.
    DOUBLE = 1U << 16,        // The driver is the double, with its controls.
    NO_DRIVER = 1U << 17,     // No driver is loaded yet. Runs only the cases that ask for this.
};

// The kind of memory that holds payloads. `copy` works between it and host memory, both ways.
struct Memory {
    void *(*allocate)(size_t size);
    void (*release)(void *memory);
    void *(*copy)(void *to, const void *from, size_t size);
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
};

// Where the ranks run.
struct Site {
    // In the parent, before each case: sets the site up, or says why that cannot be done here.
    std::string (*prepare)();
    // In the parent: each rank's end of a stream socket. A rank whose end is -1 is not started
    // here: a copy of this program on another machine runs it.
    std::array<int, 2> (*link)();
    // In the rank's process, before its first UCP call.
    void (*enter)(int rank);
    // In the parent, after each case, however it ended.
    void (*restore)();
};

// Two processes of this machine, on loopback.
extern const Site this_host;

// The cases whose names hash to `part`, modulo `parts`.
struct Share {
    unsigned part = 0;
    unsigned parts = 1;

    bool includes(const std::string &name) const;
};

struct Lane {
    const char *name;   // The Google Test suite.
    const char *active; // The lane that laneway_ep_lanes() must report...
    const char *remote; // ...and a part of the peer's address on it.
    unsigned traits;
    std::vector<Setting> settings;
    const Site *site;
    const Memory *memory;
    // On a slow site, time limits grow by this factor, and Rank::repeats() shrinks by it.
    unsigned slowdown = 1;
    Share share{};

    bool has(unsigned wanted) const
    {
        return (traits & wanted) == wanted;
    }
    bool runs(unsigned needed) const
    {
        constexpr unsigned ON_REQUEST = OPEN_CHOICE | VETH | NO_DRIVER;
        return has(needed) && (traits & ON_REQUEST) == (needed & ON_REQUEST);
    }
};

// The rows of this machine: in a guest, those that span both guests, and no other.
const std::vector<Lane> &all_lanes();

// LANEWAY_TEST_GPU, or else empty. With "double" or "real" the GPU rows are the only ones.
std::string gpu_choice();
// For a static initialiser in the programs that have such rows.
bool add_gpu_rows(std::vector<Lane> (*make)()) noexcept;

// Sets LANEWAY_`name` for the contexts that this process opens later.
void set_setting(const std::string &name, const std::string &value);

#endif
