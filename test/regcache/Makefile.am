# The registration cache, on real system calls and a device that really pins pages.

if HAVE_GTEST
check_PROGRAMS += test/regcache/regcache_test
TESTS += test/regcache/regcache_test
endif

test_regcache_regcache_test_SOURCES = \
	$(regcache_sources) \
	src/ucs/debug/log.c \
	src/ucs/debug/reason.c \
	src/ucs/sys/fd.c \
	test/regcache/changes_test.cc \
	test/regcache/device.cc \
	test/regcache/device.h \
	test/regcache/fixture.cc \
	test/regcache/fixture.h \
	test/regcache/policy_test.cc \
	test/regcache/process_test.cc \
	test/regcache/ranges_test.cc \
	test/regcache/threads_test.cc
test_regcache_regcache_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_regcache_regcache_test_LDADD = $(GTEST_LIBS)
test_regcache_regcache_test_LDFLAGS = -Wl,--wrap=malloc
