/*
 * Rules that hardware has and Soft-RoCE forgives. Breaking one of these is a violation:
 *
 *   queues     more requests than a queue was granted, where a request holds its slot until its
 *              completion, or for an unsignalled send a later one, is polled; more requests
 *              outstanding than their completion queue holds, since an error flushes them all
 *   requests   a send before RTS; more SGEs or inline bytes than granted; an SGE outside its
 *              region, or without the rights; a datagram above the MTU; a message above
 *              max_msg_sz; an opcode that the device lacks
 *   paths      RoCE without is_global; InfiniBand without a LID; a path MTU above the port's; a
 *              read depth above the device's
 *   set-up     an RC queue pair that reaches RTR, rdma_connect or rdma_accept with no receive
 *   iWARP      the accepting side sends first; a read's sink lacks IBV_ACCESS_REMOTE_WRITE
 *   teardown   destroying an object whose events stay unacknowledged; destroying a connected queue
 *              pair on an SRQ before IBV_EVENT_QP_LAST_WQE_REACHED was read; objects left at
 *              ibv_close_device
 *   fork       under old_kernel, a child that inherits registered memory
 *
 * These differences are imposed in silence: queues are granted exactly what was asked; a retry
 * count of 7 ends; and whatever a completion or a routing header leaves undefined is garbage.
 *
 * Not checked: requests posted through the ibv_wr API, and queue pairs made by rdma_create_qp.
 * Not imitated: sysfs, inline data above Soft-RoCE's 512 bytes, and private data's size on iWARP.
 * An RC send to another kind of link never arrives, but in one direction it may be acknowledged.
 */
#ifndef TEST_INTERPOSER_RULES_H
#define TEST_INTERPOSER_RULES_H

#include "interposer.h"

extern interposer_report_t report;

#define COUNT(field, amount) __atomic_fetch_add(&report.field, (amount), __ATOMIC_RELAXED)

/** Prints and counts it. Keeps errno. */
void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

/** For a mistake in a test's controls, or when the interposer itself cannot go on. */
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
