// One checked payload from rank 0 to rank 1, in any way and between any two kinds of memory, and
// the GPU path that it takes. Both ranks make each call.
#ifndef TEST_GPU_TRANSFERS_H
#define TEST_GPU_TRANSFERS_H

#include "harness/case.h"

#include <map>

enum class Way {
    TAG,
    TAG_UNEXPECTED,
    ACTIVE_MESSAGE, // By rendezvous.
    EAGER_MESSAGE,
    STREAM,
    PUT,
    GET
};

// Those that take a GPU path, past ALWAYS_STAGED bytes.
constexpr Way COUNTED_WAYS[] = {Way::TAG, Way::TAG_UNEXPECTED, Way::ACTIVE_MESSAGE, Way::PUT,
                                Way::GET};
constexpr size_t ALWAYS_STAGED = 8 * KIB;

const char *name_of(Way way);

// Rank 0 has the source, and rank 1 the target.
struct Buffers {
    Buffers(const Rank &rank, size_t length, const Memory &from, const Memory &to);

    std::optional<Buffer> source;
    std::optional<Buffer> target;
    size_t size;
};

// Each transfer has new bytes.
void transfer(Rank &rank, Way way, const Buffers &ends, Where where = Where());
// The payload goes by `path` and by no other, at either rank. "" means that nothing is counted.
void transfer_by(Rank &rank, Way way, const Buffers &ends, const std::string &path,
                 Where where = Where());

// A copy of one laneway_gpu_path_t.
struct GpuPath {
    uint64_t bytes = 0;
    std::string reason;
};

// This rank's, by name.
std::map<std::string, GpuPath> gpu_paths(const Endpoint &endpoint);

#endif
