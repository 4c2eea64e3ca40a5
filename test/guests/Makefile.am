# Two emulated guests with Soft-RoCE, and what runs in them.

EXTRA_DIST += \
	test/guests/doctor.sh \
	test/guests/image.sh \
	test/guests/info.sh \
	test/guests/init.sh \
	test/guests/mpi.sh \
	test/guests/network.sh \
	test/guests/pair.sh \
	test/guests/run.sh \
	test/guests/second-link.sh \
	test/guests/suites.sh
TESTS += test/guests/run.sh

# The tests have no network, so the kernel is fetched before them. If it cannot be, run.sh skips,
# and quotes this log.
check_DATA += guest-image
CLEANFILES += guest-image.log

.PHONY: guest-image guest-programs
guest-image:
	@$(top_srcdir)/test/guests/image.sh >/dev/null 2>guest-image.log && rm guest-image.log || \
		cat guest-image.log

# All that run.sh needs, for use without "make check".
guest-programs: guest-image stage-install \
	test/conformance/conformance_test$(EXEEXT) test/rdma/rdma_test$(EXEEXT) \
	test/interposer/libinterposer.la test/interposer/self_test$(EXEEXT)
