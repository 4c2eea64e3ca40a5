# One non-recursive build. The included fragments append to the lists that start here.

ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -include $(top_builddir)/config.h
AM_CFLAGS = -std=c11 -pthread $(WARNING_FLAGS) -Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = -std=c++17 -pthread $(WARNING_FLAGS)

bin_PROGRAMS =
noinst_PROGRAMS =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
check_DATA =
TESTS =
CLEANFILES = check.lock
EXTRA_DIST = LICENSE README.md autogen.sh laneway.pc.in contrib docs \
	.ci .clang-format .clang-tidy .shellcheckrc

EXTRA_DIST += \
	examples/Makefile \
	examples/README.md \
	examples/client.c \
	examples/common.c \
	examples/common.h \
	examples/gpu.cu \
	examples/pair.c \
	examples/pair.h \
	examples/rma.c \
	examples/server.c \
	examples/tags.c

dist_man_MANS = docs/laneway.1

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = contrib/completion/laneway

# Public headers. Like the library, they go in a folder of their own, so as not to shadow UCX.

pkginclude_HEADERS = src/laneway.h src/laneway_gpu.h

ucp_apidir = $(pkgincludedir)/ucp/api
ucp_api_HEADERS = \
	src/ucp/api/ucp.h \
	src/ucp/api/ucp_am.h \
	src/ucp/api/ucp_compat.h \
	src/ucp/api/ucp_config.h \
	src/ucp/api/ucp_context.h \
	src/ucp/api/ucp_datatype.h \
	src/ucp/api/ucp_def.h \
	src/ucp/api/ucp_endpoint.h \
	src/ucp/api/ucp_listener.h \
	src/ucp/api/ucp_memory.h \
	src/ucp/api/ucp_request.h \
	src/ucp/api/ucp_rma.h \
	src/ucp/api/ucp_stream.h \
	src/ucp/api/ucp_tag.h \
	src/ucp/api/ucp_version.h \
	src/ucp/api/ucp_wakeup.h \
	src/ucp/api/ucp_worker.h

ucp_devicedir = $(ucp_apidir)/device
ucp_device_HEADERS = src/ucp/api/device/ucp_host.h

ucs_configdir = $(pkgincludedir)/ucs/config
ucs_config_HEADERS = src/ucs/config/types.h

ucs_debugdir = $(pkgincludedir)/ucs/debug
ucs_debug_HEADERS = src/ucs/debug/log_def.h

ucs_memorydir = $(pkgincludedir)/ucs/memory
ucs_memory_HEADERS = src/ucs/memory/memory_type.h

ucs_sysdir = $(pkgincludedir)/ucs/sys
ucs_sys_HEADERS = src/ucs/sys/compiler_def.h

ucs_typedir = $(pkgincludedir)/ucs/type
ucs_type_HEADERS = src/ucs/type/cpu_set.h src/ucs/type/status.h src/ucs/type/thread_mode.h

include src/Makefile.am
include src/tools/Makefile.am
include test/Makefile.am

# laneway.pc is written while installing, so that it names the folders of that installation.

pkgconfigdir = $(libdir)/pkgconfig

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgconfigdir)'
	$(SED) -e 's|[@]prefix@|$(prefix)|' -e 's|[@]libdir@|$(libdir)|' \
		-e 's|[@]includedir@|$(includedir)|' -e 's|[@]version@|$(PACKAGE_VERSION)|' \
		$(srcdir)/laneway.pc.in >'$(DESTDIR)$(pkgconfigdir)/laneway.pc'
	chmod 644 '$(DESTDIR)$(pkgconfigdir)/laneway.pc'

install-exec-hook:
	rm -f '$(DESTDIR)$(pkglibdir)'/*.la

# Without the .la file, libtool cannot tell what to remove.
uninstall-local:
	rm -f '$(DESTDIR)$(pkgconfigdir)/laneway.pc' '$(DESTDIR)$(pkglibdir)'/libucp.so* \
		'$(DESTDIR)$(pkglibdir)'/laneway_*.so

# Tests use the product as users get it: from an installation, staged in the build folder.

stage = $(abs_top_builddir)/stage
check_DATA += stage-install

.PHONY: stage-install
if HAVE_GTEST
stage-install: all-am
	rm -rf '$(stage)'
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR= prefix='$(stage)' bindir='$(stage)/bin' \
		libdir='$(stage)/lib' includedir='$(stage)/include' datarootdir='$(stage)/share' \
		>stage.log 2>&1 || { cat stage.log; exit 1; }
else
stage-install:
	@echo 'error: the tests need Google Test and a C++ compiler, and configure found none.' >&2
	@echo 'Run "contrib/packages.sh test", then configure again.' >&2
	@exit 1
endif

clean-local:
	rm -rf '$(stage)' stage.log

AM_TESTS_ENVIRONMENT = export \
	LANEWAY_TEST_BUILDDIR='$(abs_top_builddir)' \
	LANEWAY_TEST_SRCDIR='$(abs_top_srcdir)' \
	LANEWAY_TEST_PREFIX='$(stage)' \
	LANEWAY_TEST_CC='$(CC) $(SANITIZER_FLAGS)' \
	LANEWAY_TEST_CXX='$(CXX) $(SANITIZER_FLAGS)';
if SANITIZED
AM_TESTS_ENVIRONMENT += export LANEWAY_TEST_SANITIZED=1;
endif

# Tests spin on several cores, so the lock keeps them one at a time even under make -j.
LOG_DRIVER = flock --close check.lock $(SHELL) $(top_srcdir)/build-aux/test-driver

# For contrib/test.sh, which counts the cases in each.
.PHONY: list-test-logs
list-test-logs:
	@printf '%s\n' $(TEST_LOGS)
