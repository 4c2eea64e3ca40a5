# Scenarios for the RDMA lanes. They have rows only in the guests, where test/guests/run.sh runs them.

if HAVE_GTEST
check_PROGRAMS += test/rdma/rdma_test
endif

test_rdma_rdma_test_SOURCES = \
	test/conformance/sleeper.cc \
	test/rdma/addressing.cc \
	test/rdma/closing.cc \
	test/rdma/connections.cc \
	test/rdma/dead_links.cc \
	test/rdma/devices.cc \
	test/rdma/fabrics.cc \
	test/rdma/failover.cc \
	test/rdma/limits.cc \
	test/rdma/memory.cc \
	test/rdma/peers.cc \
	test/rdma/queue_pairs.cc \
	test/rdma/rails.cc \
	test/rdma/scenario.cc \
	test/rdma/scenario.h \
	test/rdma/second_link.cc \
	test/rdma/second_link.h \
	test/rdma/set_up.cc \
	test/rdma/still_clock.cc \
	test/rdma/still_clock.h \
	test/rdma/sweep.cc \
	test/rdma/transfers.cc \
	test/rdma/wakeup.cc
if HAVE_CUDA
test_rdma_rdma_test_SOURCES += test/rdma/gpu.cc
endif
test_rdma_rdma_test_CPPFLAGS = $(gpu_cppflags)
test_rdma_rdma_test_LDADD = $(gpu_library) $(suite_libraries)
test_rdma_rdma_test_LDFLAGS = -no-install
