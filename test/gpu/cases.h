// What the cases of gpu_test share.
#ifndef TEST_GPU_CASES_H
#define TEST_GPU_CASES_H

#include "allocators.h"
#include "driver.h"
#include "transfers.h"

#include <functional>

constexpr ucp_tag_t TAG = 1;

// On the GPU rows with these traits.
Options on_gpu(unsigned traits = 0);
// On the one row whose ranks start with no driver and no UCP call.
Options without_driver(unsigned traits = 0);

// Starts the driver for a rank of that row, with this memory in use.
void start_with(const Memory &memory, int ordinal = 0);

// The path of a large payload on this row, from and to the row's memory or else pageable memory.
std::string path_of_row(const Rank &rank, bool is_from_gpu = true, bool is_to_gpu = true);

// Runs `body` in a new process, which takes the rank's place and ends with it.
void in_child(Rank &rank, const std::function<void()> &body, Where where = Where());
// Its two halves.
pid_t start_child(Rank &rank, const std::function<void()> &body);
void await_child(pid_t child, Where where = Where());

#endif
