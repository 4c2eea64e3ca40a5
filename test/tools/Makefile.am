tool_tests = test/tools/command.sh test/tools/doctor.sh test/tools/manual.sh \
	test/tools/perftest.sh test/tools/perftest_peers.sh test/tools/run.sh \
	test/tools/settings_file.sh
TESTS += $(tool_tests)
if HAVE_CUDA
TESTS += test/tools/perftest_gpu.sh
endif
EXTRA_DIST += $(tool_tests) test/tools/perftest_gpu.sh test/tools/lib.sh test/tools/run_subject.c \
	test/tools/false_doctor.py

# The laneway command with faults.c between it and the library.
check_PROGRAMS += test/tools/faulty_test
test_tools_faulty_test_SOURCES = src/tools/main.c test/tools/faults.c
test_tools_faulty_test_CPPFLAGS = $(src_tools_laneway_CPPFLAGS)
test_tools_faulty_test_LDADD = $(tool_libraries)
test_tools_faulty_test_LDFLAGS = -no-install \
	-Wl,--wrap=clock_gettime \
	-Wl,--wrap=laneway_version \
	-Wl,--wrap=ucp_am_send_nbx \
	-Wl,--wrap=ucp_atomic_op_nbx \
	-Wl,--wrap=ucp_ep_create \
	-Wl,--wrap=ucp_get_nbx \
	-Wl,--wrap=ucp_put_nbx \
	-Wl,--wrap=ucp_stream_send_nbx \
	-Wl,--wrap=ucp_tag_send_nbx \
	-Wl,--wrap=ucp_tag_send_sync_nbx \
	-Wl,--wrap=ucp_worker_get_address
