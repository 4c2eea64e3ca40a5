# Two real workers on a simulated network, through seeded schedules of faults.

check_PROGRAMS += test/simulator/simulator_test
TESTS += test/simulator/simulator_test
EXTRA_DIST += test/simulator/plant.sh

test_simulator_simulator_test_SOURCES = \
	test/simulator/allocations.c \
	test/simulator/buffers.c \
	test/simulator/buffers.h \
	test/simulator/calls.c \
	test/simulator/device.c \
	test/simulator/faults.c \
	test/simulator/faults.h \
	test/simulator/lanes.c \
	test/simulator/liveness.c \
	test/simulator/main.c \
	test/simulator/model.c \
	test/simulator/model.h \
	test/simulator/network.c \
	test/simulator/network.h \
	test/simulator/node.c \
	test/simulator/node.h \
	test/simulator/plan.c \
	test/simulator/program.c \
	test/simulator/program.h \
	test/simulator/schedule.c \
	test/simulator/simulator.h \
	test/simulator/system.c \
	test/simulator/taps.c \
	test/simulator/transports.c \
	test/simulator/wire.c
test_simulator_simulator_test_CPPFLAGS = $(AM_CPPFLAGS)
if SANITIZED
test_simulator_simulator_test_CPPFLAGS += -DSANITIZED
endif
test_simulator_simulator_test_LDADD = src/libucp_internal.la
# system.c and taps.c have the replacements.
test_simulator_simulator_test_LDFLAGS = \
	-Wl,--wrap=clock_gettime \
	-Wl,--wrap=getrandom \
	-Wl,--wrap=epoll_wait \
	-Wl,--wrap=ucs_network_stack_id \
	-Wl,--wrap=ucs_loop_sleep \
	-Wl,--wrap=ucs_service_start \
	-Wl,--wrap=ucs_service_stop \
	-Wl,--wrap=ucs_service_add \
	-Wl,--wrap=ucs_service_remove \
	-Wl,--wrap=ucs_buffer_get \
	-Wl,--wrap=ucs_buffer_put \
	-Wl,--wrap=ucs_log \
	-Wl,--wrap=uct_query_devices \
	-Wl,--wrap=uct_link_watch_start \
	-Wl,--wrap=ucp_handshake_send \
	-Wl,--wrap=ucp_channel_attach \
	-Wl,--wrap=ucp_haul_finish_piece
