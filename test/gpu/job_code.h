// One thread's part of a job. nvcc compiles it for a GPU, and host_kernels.cc for the double.
#ifndef TEST_GPU_JOB_CODE_H
#define TEST_GPU_JOB_CODE_H

#include "job.h"

#include <laneway_gpu.h>

// After an error it goes on, so that no thread is missing at a barrier.
class JobThread
{
  public:
    __device__ JobThread(const Job &job, unsigned index) : job_(job), index_(index)
    {
    }

    __device__ void run()
    {
        for (unsigned round = 0; round < job_.rounds; ++round) {
            run_round(round);
        }
        job_.statuses[index_] = status_;
    }

  private:
    __device__ void keep(ucs_status_t status)
    {
        status_ = status_ != UCS_OK ? status_ : status;
    }

    __device__ const char *piece(unsigned round, unsigned number) const
    {
        return job_.source + (uint64_t{round} * job_.count + number) * job_.size;
    }

    __device__ void put_pieces(unsigned round, unsigned count, uint64_t address)
    {
        for (unsigned i = index_; i < count; i += job_.threads) {
            keep(laneway_gpu_put(job_.window, piece(round, i), job_.size, address + i * job_.size));
        }
        __syncthreads();
    }

    __device__ void put_signal(const char *source, unsigned number, unsigned round)
    {
        keep(laneway_gpu_put_signal(job_.window, source, job_.size,
                                    job_.address + number * job_.size, job_.signal_address,
                                    round + 1));
    }

    __device__ void wait(unsigned round)
    {
        keep(laneway_gpu_wait(job_.window, job_.own_signal, round + 1));
    }

    __device__ void flush()
    {
        keep(laneway_gpu_flush(job_.window));
    }

    __device__ void run_round(unsigned round)
    {
        const unsigned last = job_.count - 1;
        const uint64_t own_word = round;

        switch (job_.task) {
        case Task::BATCHES:
            put_pieces(round, job_.count, job_.address + (piece(round, 0) - job_.source));
            if (index_ == 0) {
                flush();
            }
            __syncthreads();
            break;
        case Task::SIGNALLED:
            put_pieces(round, last, job_.address);
            if (index_ == 0) {
                put_signal(piece(round, last), last, round);
                wait(round);
            }
            __syncthreads();
            break;
        case Task::SERVE:
            put_signal(piece(round, 0), 0, round);
            wait(round);
            break;
        case Task::ECHO:
            wait(round);
            put_signal(job_.source, round, round);
            flush();
            break;
        case Task::UNTIL_ERROR:
            while (status_ == UCS_OK) {
                keep(laneway_gpu_put(job_.window, job_.source, job_.size, job_.address));
                flush();
            }
            break;
        case Task::WAIT:
            wait(0);
            break;
        case Task::ONE_SIGNAL:
            put_signal(job_.source, 0, 0);
            flush();
            break;
        case Task::PRIVATE_SOURCE:
            keep(laneway_gpu_put(job_.window, &own_word, sizeof(own_word), job_.address));
            break;
        }
    }

    const Job &job_;
    unsigned index_;
    ucs_status_t status_ = UCS_OK;
};

#endif
