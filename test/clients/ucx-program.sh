#!/bin/bash
# A program built against the system's UCX runs unchanged, on one host and between two.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/lib.sh"
# shellcheck source=test/clients/carried.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/carried.sh"

client=$TEST_TMP/ucp_client
export UCX_LOG_LEVEL=info

# The namespaces that ranks 0 and 1 run in; empty for this one.
left='' right=''

need_client() {
    local ucx_flags
    pkg-config --exists ucx || skip "UCX's development files are not installed"
    if [ ! -x "$client" ]; then
        read -ra ucx_flags < <(pkg-config --cflags --libs ucx)
        cc -O2 -o "$client" "$LANEWAY_TEST_SRCDIR/test/clients/ucp_client.c" "${ucx_flags[@]}"
    fi
    # Left to itself, it would load UCX.
    ldd "$client" >libraries
    expect_match libraries 'libuct\.so'
}

# start_ranks once|forever: rank N writes out.N and log.N.
start_ranks() {
    local rank hosts=("$left" "$right") enter
    need_client
    pids=()
    for rank in 0 1; do
        enter=()
        if [ -n "${hosts[rank]}" ]; then
            enter=(nsenter --target "${hosts[rank]}" --net)
        fi
        "${enter[@]}" timeout 60 "${UNDER_LANEWAY[@]}" "$client" "$rank" "$1" \
            >"out.$rank" 2>"log.$rank" &
        pids+=($!)
    done
}

# expect_exits STATUS: both ranks end with it. Their logs are then also in the file "log".
expect_exits() {
    local pid statuses=''
    for pid in "${pids[@]}"; do
        wait "$pid" && statuses+=0 || statuses+=$?
    done
    cat log.0 log.1 >log
    [ "$statuses" = "$1$1" ] || fail "the ranks exited with $statuses:"$'\n'"$(cat out.0 out.1 log)"
}

# passes_on LANE/DEVICE
passes_on() {
    start_ranks once
    expect_exits 0
    expect_equal "$(cat out.0 out.1)" $'passed\npassed'
    expect_carried log "$1" 27 22
}

# expect_failure_within MILLISECONDS FILE REGEX
expect_failure_within() {
    local elapsed
    expect_match "$2" "^failed after [0-9]+ ms: .*($3)"
    elapsed=$(awk '$1 == "failed" { print $3 }' "$2")
    [ "$elapsed" -le "$1" ] || fail "the error took $elapsed ms"
}

two_hosts() {
    new_host left
    new_host right
}

# join DEVICE LEFT_ADDRESS RIGHT_ADDRESS
join() {
    if [[ $2 == *:* && ! -e /proc/net/if_inet6 ]]; then
        skip "this kernel has no IPv6"
    fi
    link_hosts "$left" "$right" "$1"
    add_address "$left" "$1" "$2"
    add_address "$right" "$1" "$3"
}

# cut_link DEVICE: from now on both hosts drop what arrives on it, and tell nobody.
cut_link() {
    local host
    need_command nft
    for host in "$left" "$right"; do
        on_host "$host" nft -f - <<RULES
table inet cut_$1 {
    chain input {
        type filter hook input priority 0;
        iifname "$1" drop
    }
}
RULES
    done
}

# Link-local addresses rank last, so "fast" is the better link although "backup" is listed first.
two_links() {
    two_hosts
    join backup 169.254.7.1/16 169.254.7.2/16
    join fast 10.7.0.1/24 10.7.0.2/24
}

on_one_host() {
    export UCX_NET_DEVICES=lo
    passes_on shm/memory
    expect_no_match log ' (warning|error): '
}

# over_one_link LEFT_ADDRESS RIGHT_ADDRESS
over_one_link() {
    two_hosts
    join wire "$1" "$2"
    passes_on tcp/wire
    expect_no_match log ' (warning|error): '
}

# Shared memory is allowed, but cannot be reached from another network namespace.
negotiates_tcp() {
    two_hosts
    join wire 10.7.0.1/24 10.7.0.2/24
    passes_on tcp/wire
}

prefers_the_better_link() {
    two_links
    passes_on tcp/fast
}

# With a timeout of an hour, only racing the links can finish within the ranks' minute.
avoids_a_dead_link() {
    two_links
    cut_link fast
    export UCX_PEER_TIMEOUT=3600s
    local started=$SECONDS
    passes_on tcp/backup
    [ $((SECONDS - started)) -lt 10 ] || fail "it took $((SECONDS - started)) s"
    expect_match log 'warning: .*fast'
}

names_each_dead_path() {
    two_links
    cut_link fast
    cut_link backup
    export UCX_PEER_TIMEOUT=2s
    start_ranks once
    expect_exits 1
    expect_failure_within 2500 out.0 'unreachable'
    expect_failure_within 2500 out.1 'unreachable'
    expect_match log.0 '10\.7\.0\.2'
    expect_match log.0 '169\.254\.7\.2'
    expect_match log.1 '10\.7\.0\.1'
    expect_match log.1 '169\.254\.7\.1'
}

fails_when_the_link_is_cut() {
    need_command nft
    two_hosts
    join wire 10.7.0.1/24 10.7.0.2/24
    export UCX_PEER_TIMEOUT=1s
    start_ranks forever
    wait_until grep -qs passed out.0
    wait_until grep -qs passed out.1
    cut_link wire
    expect_exits 1
    # The two share a kernel, so the later one may see the earlier one exit instead.
    cat out.0 out.1 >out
    expect_match out 'timeout'
    expect_failure_within 5000 out.0 'timeout|reset'
    expect_failure_within 5000 out.1 'timeout|reset'
}

backup_has_carried_rounds() {
    [ "$(on_host "$left" cat /proc/net/dev | awk '$1 == "backup:" { print $10 }')" -gt 30000000 ]
}

outlives_a_cut() {
    need_command nft
    two_links
    start_ranks forever
    wait_until grep -qs passed out.0
    cut_link fast
    wait_until grep -qs 'warning: .* moved to tcp/.* because tcp/fast' log.0
    wait_until backup_has_carried_rounds
    expect_no_match out.0 failed
    expect_no_match out.1 failed
}

run_case ucx_program_over_shm on_one_host
run_case ucx_program_negotiates_tcp_between_hosts negotiates_tcp

# The namespaces share a kernel, so losing shared memory would warn, unlike between real hosts.
export UCX_TLS=tcp
run_case ucx_program_over_ipv4 over_one_link 10.7.0.1/24 10.7.0.2/24
run_case ucx_program_over_ipv6_only over_one_link fd00:7::1/64 fd00:7::2/64
run_case ucx_program_over_ipv4_link_local_only over_one_link 169.254.7.1/16 169.254.7.2/16
run_case ucx_program_over_ipv6_link_local_only over_one_link fe80::1/64 fe80::2/64
run_case ucx_program_prefers_the_better_link prefers_the_better_link
run_case ucx_program_avoids_a_dead_link avoids_a_dead_link
run_case ucx_program_names_each_dead_path names_each_dead_path
run_case ucx_program_outlives_a_cut outlives_a_cut
run_case ucx_program_fails_when_its_only_link_is_cut fails_when_the_link_is_cut
finish
