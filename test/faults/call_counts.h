/* Counts, or fails, calls that any thread of this process makes into the C library. */
#ifndef TEST_FAULTS_CALL_COUNTS_H
#define TEST_FAULTS_CALL_COUNTS_H

#ifdef __cplusplus
extern "C" {
#endif

/* malloc and its relatives, and, unless a sanitizer owns it, mmap. */
unsigned long allocation_calls(void);

/* process_vm_readv and process_vm_writev. */
unsigned long cross_memory_calls(void);

/* Makes the next call of send fail for want of buffers. Returns whether that was still to come. */
int fail_next_send(int fail);

#ifdef __cplusplus
}
#endif

#endif
