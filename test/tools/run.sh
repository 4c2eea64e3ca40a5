#!/bin/bash
# laneway run: the variables that it sets, its report, and its command's signals and status.
# shellcheck disable=SC2317,SC2016 # The cases are called through run_case, and start other shells.
# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

readonly NOTHING='warning: nothing went through Laneway'
readonly REPORT=("${LANEWAY_RUN[@]}" --report --)
readonly SUBJECT=$TEST_TMP/subject
readonly LIBRARIES=$LANEWAY_TEST_PREFIX/lib/laneway

unset "${!OMPI_@}" "${!PMIX_@}" "${!PMI_@}" "${!MPICH_@}" "${!MPIR_@}"
export HOME=$TEST_TMP

builds_subject() {
    $LANEWAY_TEST_CC -D_GNU_SOURCE -o "$SUBJECT" "$LANEWAY_TEST_SRCDIR/test/tools/run_subject.c" \
        -I"$LANEWAY_TEST_PREFIX/include/laneway" -L"$LIBRARIES" -Wl,-rpath,"$LIBRARIES" -lucp
}

# value_of VARIABLE [WORD...]: as a command with those further words sees it.
value_of() {
    "${UNDER_LANEWAY[@]}" sh -c 'printenv "$0" || echo unset' "$@"
}

keeps_the_users_variables() {
    expect_equal "$(value_of OMPI_MCA_pml) $(value_of MPICH_NO_LOCAL)" 'ucx 1'
    expect_equal "$(OMPI_MCA_pml='' value_of OMPI_MCA_pml)" ''
    expect_equal "$(OMPI_MCA_osc_ucx_tls=rc value_of OMPI_MCA_pml_ucx_tls)" unset
    expect_equal "$(MPIR_CVAR_NOLOCAL=0 value_of MPICH_NO_LOCAL)" unset
    expect_equal "$(MPIR_CVAR_CH4_NETMOD=ofi value_of MPICH_CH4_NETMOD)" unset
}

keeps_the_users_files() {
    printf '%s\n' '# osc = sm' 'btl = pml' 'pml_ucx_verbose = 1' >other
    printf '%s\n' ' pml=ob1' >plain
    printf '%s\n' "-x A='b c' -mca pml ob1 # --mca osc sm" >tuned
    expect_equal "$(value_of OMPI_MCA_pml --tune other)" ucx
    expect_equal "$(value_of OMPI_MCA_osc --tune other,tuned)" ucx,sm
    expect_equal "$(value_of OMPI_MCA_pml --tune other,tuned)" unset
    expect_equal "$(value_of OMPI_MCA_pml -am absent:plain)" unset
    expect_equal "$(value_of OMPI_MCA_pml --mca mca_base_param_files plain)" unset
    expect_equal "$(value_of OMPI_MCA_pml --mca mca_base_param_files)" ucx
    expect_equal "$(OMPI_MCA_mca_base_param_files=plain value_of OMPI_MCA_pml)" unset
    [[ $(value_of OMPI_MCA_mca_base_env_list_internal --tune tuned) == *';A=b c' ]]
    expect_equal "$(echo input | "${UNDER_LANEWAY[@]}" sh -c cat --tune /dev/stdin)" input
}

only_preloads_if_asked() {
    "${LANEWAY_RUN[@]}" --no-mpi env >out
    expect_match out '^LD_PRELOAD=.*libucp'
    expect_no_match out '^(OMPI|PMIX|MPICH|MPIR)_'
}

twice_is_as_once() {
    "${UNDER_LANEWAY[@]}" env | grep -v '^_=' >once
    "${UNDER_LANEWAY[@]}" laneway run env | grep -v '^_=' | diff once -
}

warns_without_ucp() {
    expect_failure 42 "^laneway: $NOTHING" "${REPORT[@]}" sh -c 'echo mine; exit 42'
    expect_equal "$(cat out) $(wc -l <err)" 'mine 1'
    expect_failure 127 "cannot run 'no-such-command'" "${REPORT[@]}" no-such-command
    expect_no_match err "$NOTHING"
}

warns_of_an_idle_program() {
    expect_failure 0 "$NOTHING: 'subject' initialised UCP" "${REPORT[@]}" "$SUBJECT" idle
    expect_equal "$(wc -l <err)" 1
    expect_failure 0 "$NOTHING" env LANEWAY_REPORT=on "$SUBJECT" idle
}

# The tool is not needed, the log level does not hide the report, and exit loses no line.
reports_by_setting() {
    local lane
    for lane in shm tcp; do
        LANEWAY_REPORT=on LANEWAY_LOG_LEVEL=error LANEWAY_TLS=$lane LANEWAY_SHM_CMA=on \
            ASAN_OPTIONS=detect_leaks=0 "$SUBJECT" send >out 2>err
        expect_empty out
        expect_match err "report: peer .* $lane/.* 1 messages and 0 RMA operations, 10[4-9].... bytes out"
        expect_match err "report: peer .* $lane/.* 0 messages .* 10[4-9].... bytes in"
        expect_equal "$(wc -l <err)" 2
    done
}

a_connection_is_not_traffic() {
    "${REPORT[@]}" "$SUBJECT" flush 2>err
    expect_equal "$(grep -c "$NOTHING: 'subject' initialised UCP" err)" 2
}

the_target_of_puts_does_not_warn() {
    "${REPORT[@]}" "$SUBJECT" put 2>err
    expect_match err ' shm/memory .* 8 RMA operations, 8388... bytes out'
    expect_no_match err warning
}

# A filter cuts loopback, which leaves a link-local address: the last resort.
reports_a_downgrade() {
    local host
    need_command nft
    new_host host
    on_host "$host" ip link add link0 up type veth peer name link1
    on_host "$host" ip link set link1 up
    add_address "$host" link0 169.254.1.1/16
    wait_until link_is_up "$host" link0
    on_host "$host" nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; }
        add rule inet cut in ip daddr 169.254.1.1 accept
        add rule inet cut in tcp flags syn reject with tcp reset'
    LANEWAY_TLS=tcp LANEWAY_NET_DEVICES=lo,link0 on_host "$host" "${REPORT[@]}" "$SUBJECT" send 2>err
    expect_match err 'report: peer .*: tcp/link0 carried 1 messages .*; at 169\.254\.1\.1:'
    expect_match err 'report: peer .*: downgraded from tcp/lo to 127\.0\.0\.1.*: .*refused'
}

# Shared memory could not have worked there.
another_host_is_no_downgrade() {
    local here there
    new_host here
    new_host there
    link_hosts "$here" "$there" link0
    add_address "$here" link0 10.9.0.1/24
    add_address "$there" link0 10.9.0.2/24
    LANEWAY_NET_DEVICES=link0 CHILD_NETWORK=/proc/$there/ns/net \
        on_host "$here" "${REPORT[@]}" "$SUBJECT" send 2>err
    expect_match err 'report: peer .*: tcp/link0 carried 1 messages'
    expect_no_match err downgraded
}

is_silent_unless_asked() {
    "${UNDER_LANEWAY[@]}" "$SUBJECT" send 2>err
    "${UNDER_LANEWAY[@]}" "$SUBJECT" idle 2>>err
    expect_empty err
}

reports_through_a_script() {
    "${REPORT[@]}" sh -c 'date; "$0" send; date' "$SUBJECT" >out 2>err
    expect_equal "$(grep -c 'report: peer' err) $(wc -l <err)" '2 2'
}

dies_of_the_commands_signal() {
    local signal
    for signal in TERM KILL; do
        perl -e 'system @ARGV; print $? & 127' "${REPORT[@]}" sh -c "kill -$signal \$\$" >out
        expect_equal "$(cat out)" "$(kill -l "$signal")"
    done
}

keeps_the_signal_state() {
    local state=(grep -E '^Sig(Blk|Ign)' /proc/self/status)
    local with=(env --ignore-signal=CHLD --block-signal=USR1)
    "${with[@]}" "${state[@]}" >expected
    "${with[@]}" "${REPORT[@]}" "${state[@]}" | diff expected -
}

# Leaves the tool, which leads a process group, in $tool, and the command in $command.
start_counter() {
    set -m
    "${REPORT[@]}" "$SUBJECT" signals >out &
    tool=$!
    set +m
    wait_until grep -q ready out
    wait_until pgrep -P "$tool" -x witness
    command=$(pgrep -P "$tool" -x subject)
}

delivers_each_signal_once() {
    start_counter
    kill -RTMIN "$tool"
    kill -RTMIN -- "-$tool"
    kill -RTMIN -- "-$tool"
    kill -RTMIN "$tool"
    kill -RTMAX "$tool"
    wait "$tool"
    expect_equal "$(tail -n 1 out)" 4
}

# That one reaches the command and the witness, which must not later take it for the group's.
passes_a_signal_after_one_to_its_children() {
    local children
    start_counter
    mapfile -t children < <(pgrep -P "$tool")
    kill -RTMIN "${children[@]}"
    sleep 3
    kill -RTMIN "$tool"
    kill -RTMAX "$tool"
    wait "$tool"
    expect_equal "$(tail -n 1 out)" 2
}

is_in_state() {
    [[ $(ps -o state= -p "$2" || echo Z) == ["$1"] ]]
}

stops_and_continues() {
    start_counter
    kill -TSTP "$tool"
    wait_until is_in_state T "$command"
    wait_until is_in_state T "$tool"
    kill -CONT "$tool"
    wait_until is_in_state S "$command"
    kill -RTMAX "$tool"
    wait_until is_in_state Z "$tool"
    expect_equal "$(tail -n 1 out)" 0
}

open_files() {
    find "/proc/$1/fd" -lname '/*' -printf '%l\n' | sort
}

leaves_nothing_when_killed() {
    local child children
    mkdir temporary
    HOME=$PWD/temporary TMPDIR=$PWD/temporary start_counter
    children=$(pgrep -P "$tool")
    diff <(open_files "$tool") <(open_files "$command")
    kill -KILL "$tool"
    for child in $children; do
        wait_until is_in_state Z "$child"
    done
    expect_equal "$(ls -A temporary)" ''
}

for name in builds_subject keeps_the_users_variables keeps_the_users_files twice_is_as_once \
    warns_without_ucp warns_of_an_idle_program reports_by_setting is_silent_unless_asked \
    a_connection_is_not_traffic the_target_of_puts_does_not_warn reports_a_downgrade \
    reports_through_a_script dies_of_the_commands_signal keeps_the_signal_state \
    delivers_each_signal_once stops_and_continues leaves_nothing_when_killed \
    only_preloads_if_asked passes_a_signal_after_one_to_its_children \
    another_host_is_no_downgrade; do
    run_case "run_$name" "$name"
done
finish
