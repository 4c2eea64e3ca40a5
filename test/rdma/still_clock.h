// Stops time for the calling thread, so that a rule about time can be tested at any speed.
#ifndef TEST_RDMA_STILL_CLOCK_H
#define TEST_RDMA_STILL_CLOCK_H

// While one exists, the thread's monotonic clock does not move. Nothing may wait meanwhile.
class StillClock
{
  public:
    StillClock();
    StillClock(const StillClock &) = delete;
    StillClock &operator=(const StillClock &) = delete;
    ~StillClock();
};

#endif
