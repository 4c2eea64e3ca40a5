#!/bin/bash
# Inside both guests, from the build folder: the test programs, with the interposer preloaded.
set -u

readonly INTERPOSER=$PWD/test/interposer/.libs/libinterposer.so

# A sanitizer's runtime must be loaded first.
runtime=$(ldd "$INTERPOSER" | awk '/lib[at]san/ { printf "%s:", $3 }')
# The loader splits its list at spaces, which the build folder's path may have.
cp "$INTERPOSER" /run/libinterposer.so || exit
export LANEWAY_TEST_PRELOAD=$runtime/run/libinterposer.so

# On guest_tcp, a few cases show that the guests themselves are sound.
everything='rc.*:rc_nosrq.*:ud.*:choice.*:guest_tcp.tag_expected:guest_tcp.leave_by_exit_after_one*'
status=0
export LANEWAY_TEST_PREFIX=${LANEWAY_TEST_PREFIX:-$PWD/stage}

# run_in_step PROGRAM: guest 1 reports for both.
run_in_step() {
    local report=/run/report

    if [ "$NODE" -eq 2 ]; then
        LD_PRELOAD=$LANEWAY_TEST_PRELOAD "$1" >/dev/null || status=1
        return
    fi
    LD_PRELOAD=$LANEWAY_TEST_PRELOAD "$1" | tee "$report"
    [ "${PIPESTATUS[0]}" -eq 0 ] || status=1
    grep -q '^\[  PASSED  \]' "$report" || echo "not ok ${1##*/}: it broke off"
}

export GTEST_FILTER=${GTEST_FILTER:-$everything}
run_in_step test/conformance/conformance_test
run_in_step test/rdma/rdma_test
if [ "$NODE" -eq 1 ] && [ "$GTEST_FILTER" = "$everything" ]; then
    here=$(dirname "$(realpath "$0")")
    LANEWAY_TEST_SRCDIR=$here/../.. LANEWAY_TEST_BUILDDIR=$PWD "$here/info.sh" || status=1
fi
exit "$status"
