# The CUDA module. It needs the toolkit's cuda.h to build, and links none of its libraries.

if HAVE_CUDA
pkglib_LTLIBRARIES += src/laneway_cuda.la
endif

src_laneway_cuda_la_SOURCES = $(module_sources) \
	src/uct/cuda/copies.c \
	src/uct/cuda/driver.c \
	src/uct/cuda/export.c \
	src/uct/cuda/homes.c \
	src/uct/cuda/import.c \
	src/uct/cuda/internal.h \
	src/uct/cuda/memory.c \
	src/uct/cuda/module.c \
	src/uct/cuda/pools.c
src_laneway_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
src_laneway_cuda_la_CFLAGS = $(hidden_cflags)
src_laneway_cuda_la_LDFLAGS = $(module_ldflags)
src_laneway_cuda_la_LIBADD = $(module_libraries)
