# The commands are a library of their own, so that the tests can link them with injected faults.
noinst_LTLIBRARIES += src/tools/libcommands.la
src_tools_libcommands_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(CUDA_CPPFLAGS)
src_tools_libcommands_la_SOURCES = \
	src/tools/clock.h \
	src/tools/commands.h \
	src/tools/doctor/doctor.c \
	src/tools/doctor/exam.c \
	src/tools/doctor/exam.h \
	src/tools/doctor/findings.c \
	src/tools/doctor/findings.h \
	src/tools/doctor/host.c \
	src/tools/doctor/host.h \
	src/tools/doctor/judge_host.c \
	src/tools/doctor/judge_pair.c \
	src/tools/doctor/judge_path.c \
	src/tools/doctor/networks.c \
	src/tools/doctor/options.c \
	src/tools/doctor/options.h \
	src/tools/doctor/packets.c \
	src/tools/doctor/packets.h \
	src/tools/doctor/passage.c \
	src/tools/doctor/print.c \
	src/tools/doctor/record.c \
	src/tools/doctor/record.h \
	src/tools/doctor/report.c \
	src/tools/doctor/report.h \
	src/tools/doctor/steps.c \
	src/tools/doctor/steps.h \
	src/tools/doctor/survey.c \
	src/tools/doctor/talk.c \
	src/tools/doctor/talk.h \
	src/tools/doctor/trial.c \
	src/tools/doctor/trial.h \
	src/tools/error.c \
	src/tools/error.h \
	src/tools/info.c \
	src/tools/json.c \
	src/tools/json.h \
	src/tools/library.c \
	src/tools/library.h \
	src/tools/pair/control.c \
	src/tools/pair/control.h \
	src/tools/pair/local.c \
	src/tools/pair/local.h \
	src/tools/pair/net.c \
	src/tools/pair/net.h \
	src/tools/perftest/buffers.c \
	src/tools/perftest/buffers.h \
	src/tools/perftest/cpus.c \
	src/tools/perftest/cpus.h \
	src/tools/perftest/dialect.c \
	src/tools/perftest/dialect.h \
	src/tools/perftest/gpu.h \
	src/tools/perftest/gpu_paths.c \
	src/tools/perftest/gpu_paths.h \
	src/tools/perftest/histogram.c \
	src/tools/perftest/histogram.h \
	src/tools/perftest/inbox.c \
	src/tools/perftest/inbox.h \
	src/tools/perftest/kernels.h \
	src/tools/perftest/local.c \
	src/tools/perftest/memory.c \
	src/tools/perftest/memory.h \
	src/tools/perftest/meter.c \
	src/tools/perftest/meter.h \
	src/tools/perftest/operations.c \
	src/tools/perftest/options.c \
	src/tools/perftest/options.h \
	src/tools/perftest/payload.c \
	src/tools/perftest/payload.h \
	src/tools/perftest/perftest.c \
	src/tools/perftest/plan.c \
	src/tools/perftest/plan.h \
	src/tools/perftest/report.c \
	src/tools/perftest/report.h \
	src/tools/perftest/session.c \
	src/tools/perftest/session.h \
	src/tools/perftest/sides.c \
	src/tools/perftest/sides.h \
	src/tools/perftest/team.c \
	src/tools/perftest/team.h \
	src/tools/perftest/test_am.c \
	src/tools/perftest/test_atomic.c \
	src/tools/perftest/test_kernel.c \
	src/tools/perftest/test_posted.c \
	src/tools/perftest/test_rma.c \
	src/tools/perftest/tests.c \
	src/tools/perftest/tests.h \
	src/tools/perftest/threads.c \
	src/tools/run.c \
	src/tools/run/child.c \
	src/tools/run/child.h \
	src/tools/run/mca_files.c \
	src/tools/run/mca_files.h \
	src/tools/run/mpi.h \
	src/tools/run/mpich.c \
	src/tools/run/open_mpi.c \
	src/tools/run/preload.c \
	src/tools/run/preload.h \
	src/tools/run/roll_call.c \
	src/tools/run/roll_call.h \
	src/tools/run/variables.c \
	src/tools/run/variables.h

if HAVE_CUDA
src_tools_libcommands_la_SOURCES += src/tools/perftest/gpu.c
nodist_src_tools_libcommands_la_SOURCES = src/tools/perftest/kernel_image.c
else
src_tools_libcommands_la_SOURCES += src/tools/perftest/gpu_absent.c
endif

# The kernels are an array that the driver loads, so the tool links nothing of CUDA's. Later GPUs
# than these compile the PTX.
EXTRA_DIST += src/tools/perftest/kernels.cu
CLEANFILES += src/tools/perftest/kernel_image.c src/tools/perftest/kernels.fatbin

src/tools/perftest/kernels.fatbin: src/tools/perftest/kernels.cu src/tools/perftest/kernels.h \
		src/laneway_gpu.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -fatbin -arch=compute_75 \
		-code=compute_75,sm_75,sm_80,sm_90 -I$(top_srcdir)/src -o $@ \
		$(top_srcdir)/src/tools/perftest/kernels.cu

if HAVE_NVCC
src/tools/perftest/kernel_image.c: src/tools/perftest/kernels.fatbin
	$(AM_V_GEN){ echo 'static _Alignas(8) const unsigned char image[] = {' && \
		od -An -v -tu1 src/tools/perftest/kernels.fatbin | $(SED) 's/[0-9][0-9]*/&,/g' && \
		echo '}; const unsigned char *const perf_kernel_image = image;'; } >$@.tmp && mv $@.tmp $@
else
src/tools/perftest/kernel_image.c: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo 'const unsigned char *const perf_kernel_image = 0;' >$@
endif

tool_libraries = src/tools/libcommands.la src/libucp.la $(JANSSON_LIBS) -ldl

# The relative run path comes before libtool's absolute one, so an installation can be moved.
# An old-style run path also wins over LD_LIBRARY_PATH, which on clusters often leads to UCX.
bin_PROGRAMS += src/tools/laneway
src_tools_laneway_SOURCES = src/tools/main.c
src_tools_laneway_CPPFLAGS = $(src_tools_libcommands_la_CPPFLAGS)
src_tools_laneway_LDFLAGS = -Wl,--disable-new-dtags -Wl,-rpath,'$$ORIGIN/../lib/laneway'
src_tools_laneway_LDADD = $(tool_libraries)
