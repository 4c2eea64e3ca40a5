// The one kernel of the tests: a block of threads that runs a job.
#include "job_code.h"

extern "C" __global__ void __launch_bounds__(512) run_job(const Job job)
{
    JobThread(job, threadIdx.x).run();
}
