// Runs a case on a row, each rank in a process of its own. The parent never calls the library.
#ifndef TEST_HARNESS_LAUNCH_H
#define TEST_HARNESS_LAUNCH_H

#include "case.h"

// Both are empty for a pass.
struct Outcome {
    std::string failure;
    std::string skip_reason;
};

Outcome launch(const Case &test, const Lane &lane);

#endif
