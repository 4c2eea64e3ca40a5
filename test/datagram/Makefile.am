# The datagram engine on a simulated network, in simulated time.

if HAVE_GTEST
check_PROGRAMS += test/datagram/datagram_test
TESTS += test/datagram/datagram_test
endif

test_datagram_datagram_test_SOURCES = \
	$(datagram_sources) \
	src/ucs/datastruct/buffers.c \
	src/ucs/sys/copy.c \
	test/datagram/engine_test.c \
	test/datagram/goodput_test.c \
	test/datagram/schedule_test.c \
	test/datagram/simulator.c \
	test/datagram/simulator.h \
	test/datagram/timing_test.c \
	test/unit/c_case.cc
test_datagram_datagram_test_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/test $(GTEST_CFLAGS)
# A failed check unwinds through the cases that are written in C.
test_datagram_datagram_test_CFLAGS = $(AM_CFLAGS) -fexceptions
test_datagram_datagram_test_LDFLAGS = -Wl,--wrap=ucs_buffer_get
test_datagram_datagram_test_LDADD = $(GTEST_LIBS)
