# GPU memory: a double of the driver, the harness's rows and allocators, and cases of their own.

if HAVE_CUDA
check_LTLIBRARIES += test/gpu/double/libcuda.la
if HAVE_GTEST
check_LTLIBRARIES += test/gpu/libgpu.la
endif
gpu_library = test/gpu/libgpu.la
endif

test_gpu_double_libcuda_la_SOURCES = \
	test/gpu/double/addresses.c \
	test/gpu/double/calls.c \
	test/gpu/double/contexts.c \
	test/gpu/double/controls.h \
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
	test/gpu/rows.cc test/gpu/rows.h
test_gpu_libgpu_la_CPPFLAGS = $(gpu_cppflags)
test_gpu_libgpu_la_LIBADD = -ldl
EXTRA_test_gpu_libgpu_la_DEPENDENCIES = test/gpu/double/libcuda.la
