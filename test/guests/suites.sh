#!/bin/bash
# Inside both guests, from the build folder: the test programs, with the interposer preloaded.
# GTEST_FILTER names cases, and may also list the suites "interposer", "info" and "mpi".
set -u
here=$(dirname "$(realpath "$0")")

readonly INTERPOSER=test/interposer/.libs/libinterposer.so

# On guest_tcp, two cases show that the guests themselves are sound.
readonly EVERYTHING=(interposer info mpi 'rc.*' 'rc_nosrq.*' 'ud.*' 'choice.*'
    guest_tcp.tag_expected guest_tcp.leave_by_exit_after_one_send)

# A sanitizer about doubles the time. So it leaves out the cases that are mostly about the layers
# above the lanes, and runs on rc_nosrq only those that strain what differs from rc: its rings.
readonly SANITIZED_SUBSET=(interposer info mpi 'rc.*' 'ud.*' 'choice.*'
    'rc_nosrq.'{'tag_many_*','leave_*','peer_*','sweep_*','forced_*',endpoint_both_sides_dial_at_once}
    '-*.atomic_*' '*.datatype_*' '*.legacy_*' '*.request_*' '*.unreachable_when_packets_are_lost')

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

# run_alone NAME COMMAND...
run_alone() {
    if [ "$NODE" -eq 1 ] && [[ :$GTEST_FILTER: == *:$1:* ]]; then
        "${@:2}" || status=1
    fi
}

# A sanitizer's runtime must be loaded first.
runtime=$(ldd "$INTERPOSER" | awk '/lib[at]san/ { printf "%s:", $3 }')
# The loader splits its list at spaces, which the build folder's path may have.
cp "$INTERPOSER" /run/libinterposer.so || exit
export LANEWAY_TEST_PRELOAD=$runtime/run/libinterposer.so
export LANEWAY_TEST_SRCDIR=$here/../.. LANEWAY_TEST_BUILDDIR=$PWD LANEWAY_TEST_PREFIX=$PWD/stage

if [ -z "${GTEST_FILTER:-}" ] && [ -n "$runtime" ]; then
    printf -v GTEST_FILTER %s: "${SANITIZED_SUBSET[@]}"
elif [ -z "${GTEST_FILTER:-}" ]; then
    printf -v GTEST_FILTER %s: "${EVERYTHING[@]}"
fi
export GTEST_FILTER

status=0
run_in_step test/conformance/conformance_test
run_in_step test/rdma/rdma_test
if [[ :$GTEST_FILTER: == *:mpi:* ]]; then
    "$here/mpi.sh" || status=1
fi
run_alone interposer env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" test/interposer/self_test
run_alone info "$here/info.sh"
exit "$status"
