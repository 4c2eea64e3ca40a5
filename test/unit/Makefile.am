# The library's parts on their own, and the guards that no public call can reach.

if HAVE_GTEST
check_PROGRAMS += test/unit/internals_test
TESTS += test/unit/internals_test
endif

test_unit_internals_test_SOURCES = \
	test/unit/address_test.c \
	test/unit/c_case.cc \
	test/unit/c_case.h \
	test/unit/channel_end.c \
	test/unit/channel_end.h \
	test/unit/channel_test.c \
	test/unit/choice_test.c \
	test/unit/cluster.cc \
	test/unit/cluster.h \
	test/unit/copy_test.c \
	test/unit/credit_test.c \
	test/unit/crowd_test.cc \
	test/unit/datastruct_test.c \
	test/unit/fake_lane.c \
	test/unit/fake_lane.h \
	test/unit/fill_test.c \
	test/unit/guards_test.cc \
	test/unit/handshake_test.c \
	test/unit/limits_test.c \
	test/unit/link_watch_test.c \
	test/unit/log_test.c \
	test/unit/match_test.c \
	test/unit/race_test.c \
	test/unit/rail_guards_test.cc \
	test/unit/rail_shim.c \
	test/unit/rail_shim.h \
	test/unit/ring_test.c \
	test/unit/schedule_test.c \
	test/unit/shim.c \
	test/unit/shim.h \
	test/unit/shortcuts_test.cc \
	test/unit/tcp_test.c \
	test/unit/timer_test.c \
	test/unit/token_test.c
if HAVE_VERBS
test_unit_internals_test_SOURCES += $(verbs_address_sources) \
	test/unit/verbs_address_test.c \
	test/unit/verbs_choice_test.c \
	test/unit/verbs_headway_test.c \
	test/unit/verbs_verdict_test.c
endif
test_unit_internals_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
# A failed check unwinds through the cases that are written in C.
test_unit_internals_test_CFLAGS = $(AM_CFLAGS) -fexceptions
test_unit_internals_test_LDADD = src/libucp_internal.la $(GTEST_LIBS)

if HAVE_GTEST
check_PROGRAMS += test/unit/settings_test
TESTS += test/unit/settings_test
endif
test_unit_settings_test_SOURCES = test/unit/settings_test.cc
test_unit_settings_test_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_unit_settings_test_LDADD = src/libucp_internal.la $(GTEST_LIBS)
