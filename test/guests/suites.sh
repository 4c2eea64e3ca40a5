#!/bin/bash
# Inside both guests, from the build folder: the test programs, with the interposer preloaded.
# GTEST_FILTER names cases, and may also list the suites "interposer", "info", "doctor" and "mpi".
set -u
here=$(dirname "$(realpath "$0")")

readonly INTERPOSER=test/interposer/.libs/libinterposer.so

# On guest_tcp, two cases show that the guests themselves are sound.
readonly EVERYTHING=(interposer info doctor mpi 'rc.*' 'rc_nosrq.*' 'ud.*' 'choice.*'
    guest_tcp.tag_expected guest_tcp.leave_by_exit_after_one_send)

# rc_nosrq differs from rc only in where it receives. So it leaves to rc the scenarios about
# addressing, dead links, tethers and registrations. This never applies to the conformance suite.
readonly SAME_AS_ON_RC=('rc_nosrq.'{'traffic_class_*','service_level_*','gid_*','crossed_pair_*'}
    'rc_nosrq.'{'unreachable_*','outage_*','link_stops_*','sleeper_*'}
    'rc_nosrq.'{'broken_tether_*','peer_is_killed_*'}
    'rc_nosrq.'{'remapped_*','fork_then_*','repeated_buffer_*','batch_of_*','unused_key_*','stale_key_at_*'}
    'rc_nosrq.gpu_*')

# A sanitizer about doubles the time. So it runs on rc_nosrq only the cases that strain its rings...
readonly SANITIZED_SUBSET=(interposer info doctor mpi 'rc.*' 'ud.*' 'choice.*'
    'rc_nosrq.'{'tag_many_*','leave_*','peer_*','sweep_*','forced_*',endpoint_both_sides_dial_at_once})

# ...and leaves out those about the layers above the lanes, which it checks outside the guests.
readonly NOT_SANITIZED=('*.'{'atomic_*','datatype_*','legacy_*','request_*','query_*'}
    '*.tag_'{'masks_*','message_picks_*','sync_*',cancel_ends_an_unmatched_receive_at_once}
    '*.am_'{'reply_*','handler_*','without_*'}
    '*.stream_'{has_no_boundaries,'receive_takes_*','of_each_*'}
    # On ud, every payload is plain frames, whichever call sends it.
    'ud.am_'{'forced_*','is_eager_*','order_*','kept_*'} 'ud.'{'key_*','put_*'}
    'ud.tag_'{'with_*',truncation,'order_*','probe_*','cancel_*','match_*'}
    'ud.rma_'{'fence_*','direct_*','zero_*','fixed_*','on_static_*','key_*','ignores_*','get_refuses_*',rights}
    'ud.wakeup_for_'{'a_message_*','active_*','a_datatype_*','what_*'}
    # Others take the library through the same code.
    rc.tag_many_in_flight_past_the_budget '*.unreachable_when_packets_are_lost'
    'choice.routed_'{by_a_specific_route,by_a_policy_over_ud,'with*'})

# join_patterns PATTERN...
join_patterns() {
    printf %s: "$@"
}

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

scenarios_left_out=
if [ -z "${GTEST_FILTER:-}" ]; then
    scenarios_left_out=$(join_patterns "${SAME_AS_ON_RC[@]}")
    if [ -n "$runtime" ]; then
        GTEST_FILTER=$(join_patterns "${SANITIZED_SUBSET[@]}")-$(join_patterns "${NOT_SANITIZED[@]}")
    else
        GTEST_FILTER=$(join_patterns "${EVERYTHING[@]}")-
    fi
fi
export GTEST_FILTER

status=0
run_in_step test/conformance/conformance_test
GTEST_FILTER=$GTEST_FILTER$scenarios_left_out run_in_step test/rdma/rdma_test
for suite in mpi doctor; do
    if [[ :$GTEST_FILTER: == *:$suite:* ]]; then
        "$here/$suite.sh" || status=1
    fi
done
run_alone interposer env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" test/interposer/self_test
run_alone info "$here/info.sh"
exit "$status"
