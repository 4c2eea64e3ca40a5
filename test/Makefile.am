# Every test runs through run-isolated.sh, in a network namespace of its own.
LOG_COMPILER = $(top_srcdir)/test/run-isolated.sh

EXTRA_DIST += test/run-isolated.sh test/lib.sh

include test/abi/Makefile.am
include test/unit/Makefile.am
include test/tools/Makefile.am
include test/datagram/Makefile.am
include test/regcache/Makefile.am
include test/gpu/Makefile.am
include test/interposer/Makefile.am
include test/guests/Makefile.am
include test/rdma/Makefile.am
include test/failover/Makefile.am
include test/simulator/Makefile.am
include test/sweep/Makefile.am
include test/fuzz/Makefile.am

# The black-box suites use the public headers and the shared library, and nothing else.

if HAVE_GTEST
check_LTLIBRARIES += test/harness/libharness.la
check_PROGRAMS += test/conformance/conformance_test test/faults/faults_test
TESTS += test/conformance/conformance_test test/faults/faults_test
endif

suite_cppflags = $(AM_CPPFLAGS) -I$(top_srcdir)/test $(GTEST_CFLAGS)
if SANITIZED
suite_cppflags += -DSANITIZED
endif
suite_libraries = test/harness/libharness.la src/libucp.la $(GTEST_LIBS)

test_harness_libharness_la_SOURCES = \
	test/harness/buffer.cc \
	test/harness/buffer.h \
	test/harness/case.cc \
	test/harness/case.h \
	test/harness/check.cc \
	test/harness/check.h \
	test/harness/events.cc \
	test/harness/events.h \
	test/harness/guests.cc \
	test/harness/guests.h \
	test/harness/lane_report.cc \
	test/harness/lane_report.h \
	test/harness/lanes.cc \
	test/harness/lanes.h \
	test/harness/launch.cc \
	test/harness/launch.h \
	test/harness/links.cc \
	test/harness/links.h \
	test/harness/listening.cc \
	test/harness/listening.h \
	test/harness/mailbox.cc \
	test/harness/mailbox.h \
	test/harness/main.cc \
	test/harness/node.cc \
	test/harness/node.h \
	test/harness/op.cc \
	test/harness/op.h \
	test/harness/payload.h \
	test/harness/process.cc \
	test/harness/process.h \
	test/harness/rank.cc \
	test/harness/rank.h \
	test/harness/region.cc \
	test/harness/region.h \
	test/harness/striping.cc \
	test/harness/striping.h \
	test/harness/traffic.cc \
	test/harness/traffic.h
test_harness_libharness_la_CPPFLAGS = $(suite_cppflags)

test_conformance_conformance_test_SOURCES = \
	test/conformance/active_messages.cc \
	test/conformance/atomics.cc \
	test/conformance/datatypes.cc \
	test/conformance/endpoints.cc \
	test/conformance/huge.cc \
	test/conformance/keys.cc \
	test/conformance/legacy.cc \
	test/conformance/legacy_blocking.cc \
	test/conformance/listeners.cc \
	test/conformance/options.cc \
	test/conformance/put_iov.cc \
	test/conformance/queries.cc \
	test/conformance/requests.cc \
	test/conformance/rma.cc \
	test/conformance/sleeper.cc test/conformance/sleeper.h \
	test/conformance/streams.cc \
	test/conformance/tags.cc \
	test/conformance/threads.cc \
	test/conformance/wakeup.cc \
	test/conformance/wakeup_calls.cc
if HAVE_CUDA
test_conformance_conformance_test_SOURCES += test/conformance/gpu_rows.cc
endif
test_conformance_conformance_test_CPPFLAGS = $(suite_cppflags)
test_conformance_conformance_test_LDADD = $(gpu_library) $(suite_libraries)
test_conformance_conformance_test_LDFLAGS = -no-install

test_faults_faults_test_SOURCES = \
	test/faults/allocations.cc \
	test/faults/bad_input.cc \
	test/faults/bad_rma.cc \
	test/faults/call_counts.c \
	test/faults/call_counts.h \
	test/faults/containers.cc \
	test/faults/corners.cc \
	test/faults/cycles.cc \
	test/faults/dead_peer.cc \
	test/faults/flood.cc \
	test/faults/guest.cc \
	test/faults/listeners.cc \
	test/faults/messages.cc \
	test/faults/nat.cc \
	test/faults/networks.cc \
	test/faults/sandbox.cc \
	test/faults/slow_peer.cc \
	test/faults/strangers.cc
test_faults_faults_test_CPPFLAGS = $(suite_cppflags)
test_faults_faults_test_LDADD = $(suite_libraries)
test_faults_faults_test_LDFLAGS = -no-install
EXTRA_DIST += test/faults/ucx-sample.sh test/faults/ucx_sample.c

# These build their programs against the system's UCX and MPIs as they run.
client_tests = \
	test/clients/hpcc-failover.sh \
	test/clients/launching.sh \
	test/clients/mpich.sh \
	test/clients/open-mpi.sh \
	test/clients/ucx-program.sh
TESTS += $(client_tests)
EXTRA_DIST += $(client_tests) \
	test/clients/carried.sh \
	test/clients/checked_mpi.h \
	test/clients/collectives.c \
	test/clients/mpi.sh \
	test/clients/one_sided.c \
	test/clients/open_shmem.c \
	test/clients/point_to_point.c \
	test/clients/ucp_client.c \
	test/clients/with_mpi4py.py

TESTS += test/examples/examples.sh
EXTRA_DIST += test/examples/examples.sh

# The thread and wakeup cases by themselves, which is all that the TSan build has time for.

if THREAD_SANITIZED
if HAVE_GTEST
check_PROGRAMS += test/conformance/threads_test
TESTS += test/conformance/threads_test
endif
endif
test_conformance_threads_test_SOURCES = \
	test/conformance/sleeper.cc \
	test/conformance/threads.cc \
	test/conformance/wakeup.cc \
	test/conformance/wakeup_calls.cc
test_conformance_threads_test_CPPFLAGS = $(suite_cppflags)
test_conformance_threads_test_LDADD = $(suite_libraries)
test_conformance_threads_test_LDFLAGS = -no-install

.PHONY: check-threads list-thread-logs
check-threads: test/conformance/threads_test$(EXEEXT)
	GTEST_FILTER=$${GTEST_FILTER:-'self.*:shm_cma.*:shm_ring.threads_*:tcp4.*'} \
		$(MAKE) $(AM_MAKEFLAGS) check-TESTS TESTS=test/conformance/threads_test \
		check_PROGRAMS= check_LTLIBRARIES= check_DATA=
list-thread-logs:
	@echo test/conformance/threads_test.log
