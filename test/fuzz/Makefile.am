# The libFuzzer targets, in one program. contrib/fuzz.sh builds and runs it.

if FUZZING
noinst_PROGRAMS += test/fuzz/fuzzer
endif

test_fuzz_fuzzer_SOURCES = \
	$(datagram_sources) \
	test/fuzz/address.c \
	test/fuzz/datagram.c \
	test/fuzz/doubles.c \
	test/fuzz/fuzz.h \
	test/fuzz/key.c \
	test/fuzz/main.c \
	test/fuzz/operations.c \
	test/fuzz/pipes.c test/fuzz/pipes.h \
	test/fuzz/scene.c test/fuzz/scene.h \
	test/fuzz/script.c \
	test/fuzz/settings.c
if HAVE_VERBS
test_fuzz_fuzzer_SOURCES += $(verbs_address_sources)
endif
test_fuzz_fuzzer_CFLAGS = $(AM_CFLAGS)
test_fuzz_fuzzer_LDADD = src/libucp_internal.la
test_fuzz_fuzzer_LDFLAGS = -fsanitize=fuzzer \
	-Wl,--wrap=clock_gettime,--wrap=getrandom,--wrap=socket,--wrap=uct_query_devices \
	-Wl,--wrap=crypto_shorthash,--wrap=crypto_verify_32,--wrap=ucs_buffer_get,--wrap=ucs_buffer_put \
	-Wl,--wrap=ucs_service_start,--wrap=ucs_service_stop,--wrap=ucs_network_stack_id \
	-Wl,--wrap=ucs_service_add,--wrap=ucs_service_remove
