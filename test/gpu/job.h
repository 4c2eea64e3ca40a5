// What the tests ask of a kernel.
#ifndef TEST_GPU_JOB_H
#define TEST_GPU_JOB_H

#include <cstdint>

struct laneway_gpu_window;

enum class Task {
    BATCHES,        // Each round puts `count` new pieces at new places, and flushes.
    SIGNALLED,      // Each round puts them at the same places, signals, and waits for an answer.
    SERVE,          // Each round puts one new piece with a signal, and waits for an answer.
    ECHO,           // The same in the other order, and always from `source` itself.
    UNTIL_ERROR,    // Puts one piece and flushes, again and again.
    WAIT,           // Waits for the signal to reach 1.
    ONE_SIGNAL,     // One put with a signal.
    PRIVATE_SOURCE, // One put from the thread's own stack.
};

// Signals count the rounds, from 1.
struct Job {
    Task task = Task::BATCHES;
    laneway_gpu_window *window = nullptr;
    const char *source = nullptr;
    uint64_t size = 0; // Of a piece.
    uint64_t address = 0;
    uint64_t signal_address = 0;
    const uint64_t *own_signal = nullptr;
    unsigned count = 1;
    unsigned rounds = 1;
    unsigned threads = 1;
    int *statuses = nullptr; // The first error of each thread.
};

#endif
