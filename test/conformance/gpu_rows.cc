// Adds the GPU rows. Unless LANEWAY_TEST_GPU asks for all, each case runs on a few of them.
#include "gpu/rows.h"

#include <cstdlib>

static std::vector<Lane> rows()
{
    // It has no factor in common with the number of paths, so a case meets different ones.
    constexpr unsigned ONE_IN = 7;
    std::vector<Lane> lanes = gpu_rows();
    const bool is_shared = gpu_choice().empty() || getenv("LANEWAY_TEST_GPU_SHARE") != nullptr;
    for (size_t i = 0; i < lanes.size() && is_shared; ++i) {
        lanes[i].share = {static_cast<unsigned>(i % ONE_IN), ONE_IN};
    }
    return lanes;
}

static const bool added = add_gpu_rows(rows);
