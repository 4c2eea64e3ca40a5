# GPU memory: a double of the driver, the harness's rows and allocators, and cases of their own.

if HAVE_CUDA
check_LTLIBRARIES += test/gpu/double/libcuda.la
if HAVE_GTEST
check_LTLIBRARIES += test/gpu/libgpu.la
check_PROGRAMS += test/gpu/gpu_test
TESTS += test/gpu/gpu_test
endif
gpu_library = test/gpu/libgpu.la
endif

test_gpu_double_libcuda_la_SOURCES = \
	test/gpu/double/addresses.c \
	test/gpu/double/calls.c \
	test/gpu/double/contexts.c \
	test/gpu/double/controls.h \
	test/gpu/double/faults.c \
	test/gpu/double/handles.c \
	test/gpu/double/internal.h \
	test/gpu/double/mappings.c \
	test/gpu/double/memory.c \
	test/gpu/double/pools.c \
	test/gpu/double/rdma.c \
	test/gpu/double/stores.c \
	test/gpu/double/streams.c \
	test/gpu/double/vmm.c
test_gpu_double_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
test_gpu_double_libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
# Without -rpath, libtool makes no shared object of a library that is not installed.
test_gpu_double_libcuda_la_LDFLAGS = -version-info 1 -rpath /nowhere

gpu_cppflags = $(suite_cppflags) $(CUDA_CPPFLAGS)

test_gpu_libgpu_la_SOURCES = \
	test/gpu/allocators.cc test/gpu/allocators.h \
	test/gpu/driver.cc test/gpu/driver.h \
	test/gpu/rows.cc test/gpu/rows.h \
	test/gpu/transfers.cc test/gpu/transfers.h
test_gpu_libgpu_la_CPPFLAGS = $(gpu_cppflags)
test_gpu_libgpu_la_LIBADD = -ldl
EXTRA_test_gpu_libgpu_la_DEPENDENCIES = test/gpu/double/libcuda.la

test_gpu_gpu_test_SOURCES = \
	test/gpu/cases.cc test/gpu/cases.h \
	test/gpu/contexts.cc \
	test/gpu/failures.cc \
	test/gpu/host_kernels.cc test/gpu/host_kernels.h \
	test/gpu/interruptions.cc \
	test/gpu/ipc.cc \
	test/gpu/job.h \
	test/gpu/job_code.h \
	test/gpu/kernel.cc test/gpu/kernel.h \
	test/gpu/loading.cc \
	test/gpu/mixes.cc \
	test/gpu/pools.cc \
	test/gpu/regions.cc \
	test/gpu/windows.cc
nodist_test_gpu_gpu_test_SOURCES = test/gpu/kernel_image.c
test_gpu_gpu_test_CPPFLAGS = $(gpu_cppflags)
test_gpu_gpu_test_LDADD = $(gpu_library) $(suite_libraries)
test_gpu_gpu_test_LDFLAGS = -no-install

# The program carries its kernel as an array, so it needs no CUDA library but the driver.
EXTRA_DIST += test/gpu/kernel.cu
CLEANFILES += test/gpu/kernel.fatbin test/gpu/kernel_image.c

test/gpu/kernel.fatbin: test/gpu/kernel.cu test/gpu/job.h test/gpu/job_code.h src/laneway_gpu.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -fatbin -Werror all-warnings -arch=compute_75 \
		-code=compute_75,sm_75,sm_90 -I$(top_srcdir)/src -o $@ $(top_srcdir)/test/gpu/kernel.cu

if HAVE_NVCC
test/gpu/kernel_image.c: test/gpu/kernel.fatbin
	$(AM_V_GEN){ echo 'static _Alignas(8) const unsigned char image[] = {' && \
		od -An -v -tu1 test/gpu/kernel.fatbin | $(SED) 's/[0-9][0-9]*/&,/g' && \
		echo '}; const void *const kernel_image = image;'; } >$@.tmp && mv $@.tmp $@
else
test/gpu/kernel_image.c: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo 'const void *const kernel_image = 0;' >$@
endif
