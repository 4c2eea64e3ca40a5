TESTS += test/abi/abi_test.sh
EXTRA_DIST += test/abi/abi_test.sh test/abi/compare.awk test/abi/declarations.awk test/abi/macros.c

if HAVE_GTEST
check_PROGRAMS += test/unit/settings_test
TESTS += test/unit/settings_test
endif
test_unit_settings_test_SOURCES = test/unit/settings_test.cc
test_unit_settings_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_unit_settings_test_LDADD = src/libucp_internal.la $(GTEST_LIBS)
