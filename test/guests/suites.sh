#!/bin/bash
# Inside both guests, from the build folder: the test programs, with the interposer preloaded.
# GTEST_FILTER names cases, and may also list the suites of one guest, "interposer" and "info".
set -u
here=$(dirname "$(realpath "$0")")

readonly INTERPOSER=test/interposer/.libs/libinterposer.so

# On guest_tcp, two cases show that the guests themselves are sound.
readonly EVERYTHING=(interposer info 'rc.*' 'rc_nosrq.*' 'ud.*' 'choice.*'
    guest_tcp.tag_expected guest_tcp.leave_by_exit_after_one_send)

# Under a sanitizer, every process takes seconds. These cases reach each way to connect, to move
# data, to fail and to shut down.
readonly SANITIZED_SUBSET=(
    {rc,rc_nosrq,ud}.{tag_unexpected,rma_put_and_get_at_every_size,peer_is_killed}
    {rc,ud}.{endpoint_both_sides_dial_at_once,close_by_force_cancels_and_tells_the_peer}
    {rc,ud}.{leave_by_destroy_after_one_send,link_stops_carrying_rdma_under_traffic}
    {rc,ud}.{sweep_of_failing_calls,traffic_class_dropped_on_the_way_back}
    rc.{wrong_remote_key_is_reported_as_that,remapped_by_raw_system_calls}
    rc.fork_then_send_delivers_new_bytes ud.unreachable_when_large_packets_are_lost
    choice.profiles_{mlx5_ib_and_mlx5_ib,mlx5_roce_bond_and_e810,efa_and_efa,iwarp_and_iwarp}
    choice.{set_up_over_ud,set_up_through_rdma_cm,sweep_of_failing_calls_with_rdma_cm}
    choice.{memlock_of_64_kib_on_both_sides,queue_pairs_run_out,ud_loses_nothing_on_a_lossy_link}
    choice.tcp_takes_over_when_outgoing_packets_are_lost)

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
run_alone interposer env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" test/interposer/self_test
run_alone info "$here/info.sh"
exit "$status"
