AC_PREREQ([2.69])
AC_INIT([Laneway], [0.1.0], [], [laneway])
AC_CONFIG_SRCDIR([src/laneway.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_REQUIRE_AUX_FILE([test-driver])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects no-define tar-ustar -Wall])
AM_SILENT_RULES([yes])

dnl CFLAGS and CXXFLAGS default to -g -O2.
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is needed to generate configure])])
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])],
    [], [enable_werror=no])
WARNING_FLAGS="-Wall -Wextra -Wshadow"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=thread|fuzzer@:>@],
        [build with ASan and UBSan, with TSan, or with the first two and clang's libFuzzer])],
    [], [enable_sanitizers=no])
AS_CASE([$enable_sanitizers],
    [no], [sanitizers=no],
    [yes], [sanitizers=address,undefined],
    [thread], [sanitizers=thread],
    [fuzzer], [sanitizers=address,undefined,fuzzer-no-link],
    [AC_MSG_ERROR([--enable-sanitizers takes no value, "thread" or "fuzzer"; not "$enable_sanitizers"])])
AS_IF([test "$sanitizers" != no], [
    SANITIZER_FLAGS="-fsanitize=$sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
    CFLAGS="$CFLAGS $SANITIZER_FLAGS"
    CXXFLAGS="$CXXFLAGS $SANITIZER_FLAGS"
    AC_MSG_CHECKING([whether $CC links with -fsanitize=$sanitizers])
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
        [AC_MSG_ERROR([the sanitizer's run-time library is missing])])
])
dnl GCC warns that TSan ignores fences. Ours order memory against other processes and devices.
AS_IF([test "$sanitizers" = thread], [
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror -Wtsan"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [WARNING_FLAGS="$WARNING_FLAGS -Wno-tsan"])
    CFLAGS=$saved_CFLAGS
])
dnl Our pools mark their free blocks under this macro, which only GCC and recent clangs define.
AS_IF([test "$enable_sanitizers" = fuzzer], [CPPFLAGS="$CPPFLAGS -D__SANITIZE_ADDRESS__=1"])
AC_SUBST([SANITIZER_FLAGS])
AM_CONDITIONAL([SANITIZED], [test "$sanitizers" != no])
AM_CONDITIONAL([THREAD_SANITIZED], [test "$sanitizers" = thread])
AM_CONDITIONAL([FUZZING], [test "$enable_sanitizers" = fuzzer])

dnl LANEWAY_MISSING(WHAT, DEBIAN-PACKAGE)
AC_DEFUN([LANEWAY_MISSING],
    [AC_MSG_ERROR([$1 is required (Debian: $2); "contrib/packages.sh build" installs it])])

AC_SEARCH_LIBS([pthread_create], [pthread], [], [LANEWAY_MISSING([pthreads], [libc6-dev])])
AC_CHECK_HEADER([uthash.h], [], [LANEWAY_MISSING([uthash.h], [uthash-dev])])
PKG_CHECK_MODULES([SODIUM], [libsodium], [], [LANEWAY_MISSING([libsodium], [libsodium-dev])])
PKG_CHECK_MODULES([JANSSON], [jansson], [], [LANEWAY_MISSING([jansson], [libjansson-dev])])

AC_ARG_WITH([numa],
    [AS_HELP_STRING([--without-numa], [do not place buffers with libnuma])],
    [], [with_numa=check])
numa="no (--without-numa)"
AS_IF([test "$with_numa" != no], [
    numa="no (libnuma was not found)"
    AC_CHECK_HEADER([numa.h], [AC_CHECK_LIB([numa], [numa_available], [numa=yes])])
])
AS_IF([test "$numa" = yes], [
    AC_DEFINE([HAVE_NUMA], [1], [Define to 1 to place buffers with libnuma.])
    NUMA_LIBS=-lnuma
], [test "$with_numa" = yes], [AC_MSG_ERROR([--with-numa was given, but libnuma was not found])])
AC_SUBST([NUMA_LIBS])

AC_SEARCH_LIBS([dlopen], [dl], [], [LANEWAY_MISSING([dlopen], [libc6-dev])])

dnl ibv_is_fork_initialized, from rdma-core 35, is the newest call that the module needs.
AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--without-verbs], [do not build the RDMA lanes])],
    [], [with_verbs=check])
verbs="no (--without-verbs)"
AS_IF([test "$with_verbs" != no], [
    verbs="no (libibverbs and librdmacm from rdma-core 35 or later were not found)"
    AC_CHECK_HEADER([rdma/rdma_cma.h],
        [AC_CHECK_LIB([ibverbs], [ibv_is_fork_initialized],
            [AC_CHECK_LIB([rdmacm], [rdma_establish], [verbs=yes], [], [-libverbs])])])
])
mlx5=no
AS_IF([test "$verbs" = yes], [
    AC_DEFINE([HAVE_VERBS], [1], [Define to 1 if the verbs module is built.])
    VERBS_LIBS="-lrdmacm -libverbs"
    lanes="self shm rc rc_nosrq ud tcp"
    AC_CHECK_HEADER([infiniband/mlx5dv.h],
        [AC_CHECK_LIB([mlx5], [mlx5dv_modify_qp_lag_port], [mlx5=yes], [], [-libverbs])])
], [test "$with_verbs" = yes], [
    LANEWAY_MISSING([For --with-verbs, rdma-core 35 or later], [libibverbs-dev librdmacm-dev])
], [lanes="self shm tcp"])
AS_IF([test "$mlx5" = yes], [
    AC_DEFINE([HAVE_MLX5], [1], [Define to 1 to use libmlx5 for DevX and bonds.])
    VERBS_LIBS="-lmlx5 $VERBS_LIBS"
])
AC_SUBST([VERBS_LIBS])
AM_CONDITIONAL([HAVE_VERBS], [test "$verbs" = yes])

dnl The module needs only cuda.h. nvcc builds the kernels of the tool and the tests.
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [support GPU memory, with the CUDA toolkit in DIR])],
    [], [with_cuda=check])
cuda="no (--without-cuda)"
AS_IF([test "$with_cuda" != no], [
    cuda="no (cuda.h from CUDA 12.0 or later was not found)"
    AS_CASE([$with_cuda],
        [yes|check], [cuda_path="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin"],
        [cuda_path=$with_cuda/bin; CUDA_HOME=$with_cuda])
    AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
    AS_IF([test -z "$CUDA_HOME" && test -n "$NVCC"], [CUDA_HOME=${NVCC%/bin/nvcc}])
    AS_CASE([$CUDA_HOME], [''|/usr], [], [CUDA_CPPFLAGS="-isystem $CUDA_HOME/include"])
    saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
    AC_CHECK_DECL([cuCtxGetId], [cuda=yes], [], [[#include <cuda.h>]])
    CPPFLAGS=$saved_CPPFLAGS
])
AS_IF([test "$cuda" = yes], [
    AC_DEFINE([HAVE_CUDA], [1], [Define to 1 if the CUDA module is built.])
    lanes="$lanes cuda_ipc cuda_copy"
], [test "$with_cuda" != check && test "$with_cuda" != no], [
    AC_MSG_ERROR([--with-cuda was given, but cuda.h from CUDA 12.0 or later was not found])
])
AC_SUBST([CUDA_CPPFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test "$cuda" = yes])
AM_CONDITIONAL([HAVE_NVCC], [test "$cuda" = yes && test -n "$NVCC"])

AC_LANG_PUSH([C++])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <string>]])],
    [PKG_CHECK_MODULES([GTEST], [gtest_main], [tests=yes], [tests="no (Google Test was not found)"])],
    [tests="no (no C++ compiler was found)"])
AC_LANG_POP([C++])
AM_CONDITIONAL([HAVE_GTEST], [test "$tests" = yes])

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
Laneway $PACKAGE_VERSION
  prefix:          $prefix
  compiler:        $CC $CFLAGS
  -Werror:         $enable_werror
  sanitizers:      $sanitizers
  lanes:           $lanes
  verbs module:    $verbs
  mlx5 extensions: $mlx5
  CUDA module:     $cuda
  NUMA placement:  $numa
  tests:           $tests
"])
