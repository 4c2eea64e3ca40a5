# The verbs interposer, which interposer.h describes, and its own test, which runs in a guest.

if HAVE_VERBS
check_LTLIBRARIES += test/interposer/libinterposer.la
check_PROGRAMS += test/interposer/self_test
endif

test_interposer_libinterposer_la_SOURCES = \
	test/interposer/calls.c test/interposer/calls.h \
	test/interposer/cm.c \
	test/interposer/controls.c test/interposer/controls.h \
	test/interposer/device.c test/interposer/device.h \
	test/interposer/events.c \
	test/interposer/fabric.c test/interposer/fabric.h \
	test/interposer/faults.c \
	test/interposer/gids.c \
	test/interposer/gpu.c test/interposer/gpu.h \
	test/interposer/interposer.h \
	test/interposer/iwarp.c test/interposer/iwarp.h \
	test/interposer/memory.c test/interposer/memory.h \
	test/interposer/mlx5.c \
	test/interposer/objects.c test/interposer/objects.h \
	test/interposer/poll.c \
	test/interposer/post.c \
	test/interposer/profiles.c \
	test/interposer/qp.c test/interposer/qp.h \
	test/interposer/queues.c test/interposer/queues.h \
	test/interposer/report.c test/interposer/rules.h \
	test/interposer/states.c
test_interposer_libinterposer_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
test_interposer_libinterposer_la_LIBADD = -ldl
# Without -rpath, libtool makes no shared object of a library that is not installed.
test_interposer_libinterposer_la_LDFLAGS = -module -avoid-version -rpath /nowhere

test_interposer_self_test_SOURCES = \
	test/interposer/self/cm.c \
	test/interposer/self/devices.c \
	test/interposer/self/faults.c \
	test/interposer/self/main.c \
	test/interposer/self/rig.c test/interposer/self/rig.h \
	test/interposer/self/rules.c
test_interposer_self_test_LDADD = $(VERBS_LIBS) -ldl
