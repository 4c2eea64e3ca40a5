TESTS += test/abi/abi_test.sh
EXTRA_DIST += \
	test/abi/abi_test.sh \
	test/abi/api.h \
	test/abi/compare.awk \
	test/abi/declarations.awk \
	test/abi/fetch-headers.sh \
	test/abi/macros.c

# The tests have no network, so UCX 1.22's headers are fetched before them. If they cannot be, the
# cases that need them skip, and quote this log.
check_DATA += ucx-headers
CLEANFILES += ucx-headers.log

.PHONY: ucx-headers
ucx-headers:
	@$(top_srcdir)/test/abi/fetch-headers.sh ucx-1.22 >ucx-headers.log 2>&1 && \
		rm ucx-headers.log || cat ucx-headers.log

distclean-local:
	rm -rf ucx-1.22
