// A job that is running: on the GPU, or with the double on host threads.
#ifndef TEST_GPU_KERNEL_H
#define TEST_GPU_KERNEL_H

#include "job.h"

#include "harness/node.h"

#include <thread>

class Kernel
{
  public:
    // Until it has ended, freeing GPU memory would wait for it.
    explicit Kernel(const Job &job);
    Kernel(const Kernel &) = delete;
    Kernel &operator=(const Kernel &) = delete;
    ~Kernel();

    bool done() const;
    // These return the first error of its threads. Only the first makes UCP calls.
    ucs_status_t wait(const Node &node, Where where = Where()) const;
    ucs_status_t wait_without_progress(Where where = Where()) const;

  private:
    Job job_;
    std::thread on_host_;
    std::atomic<bool> has_ended_on_host_{false};
};

#endif
