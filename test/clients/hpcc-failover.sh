#!/bin/bash
# Programs that know nothing of failover outlive cut links: hpcc under Open MPI, and the demo.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/clients/mpi.sh
. "$LANEWAY_TEST_SRCDIR/test/clients/mpi.sh"

left='' right=''

# join DEVICE SUBNET
join() {
    link_hosts "$left" "$right" "$1"
    add_address "$left" "$1" "$2.1/24"
    add_address "$right" "$1" "$2.2/24"
}

# Open MPI's own daemons talk over "control". The rate lets this script keep up with the traffic.
make_cluster() {
    local host device
    new_host left
    new_host right
    join control 10.8.0
    join first 10.9.0
    join second 10.9.1
    for host in "$left" "$right"; do
        on_host "$host" sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore'
        for device in first second; do
            on_host "$host" tc qdisc add dev "$device" root tbf rate 1gbit burst 512k latency 20ms
        done
    done

    # Stands in for ssh. The other host needs a name of its own.
    cat >remote-shell <<SCRIPT
#!/bin/sh
shift
exec nsenter --target $right --net unshare --uts sh -c "hostname right && \$*"
SCRIPT
    chmod +x remote-shell
}

is_running() {
    kill -0 "$job" 2>/dev/null
}

bytes_sent_on() {
    awk -v device="$1:" '$1 == device { print $10 }' "/proc/$left/net/dev"
}

# cut_silently DEVICE, and cut_openly DEVICE
cut_silently() {
    local host
    for host in "$left" "$right"; do
        on_host "$host" nft "table netdev cut {
            chain in { type filter hook ingress device $1 priority 0; policy drop; }; }"
    done
}

cut_openly() {
    on_host "$right" ip link set "$1" down
}

restore() {
    local host
    for host in "$left" "$right"; do
        on_host "$host" nft flush ruleset
        on_host "$host" ip link set "$1" up
    done
}

hpcc_outlives_cuts() {
    local job turn goal device links=(first second) cuts=(cut_silently cut_openly cut_openly cut_silently)
    need_command hpcc
    need_command mpirun.openmpi
    need_command nft
    make_cluster
    RANKS=2 write_hpcc_input
    touch log
    nsenter --target "$left" --net timeout --kill-after=5 300 \
        mpirun.openmpi --bind-to none --mca mpi_yield_when_idle 1 \
        --mca oob_tcp_if_include control --mca btl_tcp_if_include control \
        --mca plm_rsh_agent "$PWD/remote-shell" --host 10.8.0.1,10.8.0.2 \
        env UCX_NET_DEVICES=first,second UCX_TLS=self,tcp UCX_LOG_LEVEL=info \
        "${UNDER_LANEWAY[@]}" hpcc >out 2>>log &
    job=$!

    # hpcc sends about 800 MB each way. After each 100 MB, the links change roles.
    for ((turn = 0; ; turn++)); do
        goal=$(($(bytes_sent_on "${links[turn % 2]}") + 100000000))
        while is_running && [ "$(bytes_sent_on "${links[turn % 2]}")" -lt "$goal" ]; do
            sleep 0.05
        done
        is_running || break
        restore "${links[(turn + 1) % 2]}"
        "${cuts[turn % 4]}" "${links[turn % 2]}"
    done
    wait "$job" || fail "exit status $?:"$'\n'"$(tail -n 40 out log)"

    expect_hpcc_success
    [ "$turn" -ge 4 ] || fail "only $turn cuts"
    for device in "${links[@]}"; do
        expect_match log "^laneway\[right:.* moved to tcp/$device.* failed: "
    done
    expect_no_match log '^laneway.* error: '
}

demo_shows_a_failover() {
    need_namespaces
    need_command nft
    CC=$LANEWAY_TEST_CC "$LANEWAY_TEST_SRCDIR/contrib/demo-failover.sh" "$LANEWAY_TEST_PREFIX" >out
    expect_match out 'failover: now on tcp/backup$'
    expect_match out 'failback: now on tcp/fast$'
    expect_match out '^All [1-9][0-9]* MB arrived once, in order and intact'
}

run_case openmpi_hpcc_outlives_cuts_of_each_link hpcc_outlives_cuts
run_case demo_shows_a_failover demo_shows_a_failover
finish
