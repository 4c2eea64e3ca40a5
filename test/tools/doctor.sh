#!/bin/bash
# laneway doctor on one host, and between namespaces with real faults. test/guests has RDMA's.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

readonly FAULTY=$LANEWAY_TEST_BUILDDIR/test/tools/faulty_test
readonly ALL_OK='{connect: "ok", small: "ok", full_size: "ok", put: "ok", get: "ok", gpu: "untried"}'

# start_server ADDRESS COMMAND...: COMMAND is a laneway. Sets server and port.
start_server() {
    rm -f server.err
    "${@:2}" doctor --server --bind "$1" -p "${fixed_port:-0}" >server.out 2>server.err &
    server=$!
    wait_until grep -qs 'waiting for a client' server.err
    port=$(awk '/waiting for a client/ { print $NF }' server.err)
}

expect_server_status() {
    local status=0
    wait "$server" || status=$?
    expect_equal "$status" "$1"
    expect_empty server.out
}

# make_hosts DEVICE...: the first joins 10.9.0.1 and 10.9.0.2, the next 10.9.1.1 and 10.9.1.2.
make_hosts() {
    local device number=0
    need_command nft
    unset UCX_NET_DEVICES
    new_host near
    new_host far
    for device in "$@"; do
        link_hosts "$near" "$far" "$device"
        add_address "$near" "$device" "10.9.$number.1/24"
        add_address "$far" "$device" "10.9.$((number++)).2/24"
    done
}
near=
far=

# On the far host, of the interfaces control and data.
swap_names() {
    printf 'link set %s\n' 'data down' 'control down' 'data name spare' 'control name data' \
        'spare name control' 'data up' 'control up' | on_host "$far" ip -batch -
    wait_until link_is_up "$near" control
    wait_until link_is_up "$near" data
}

# filter HOST RULE...: for arriving packets.
filter() {
    printf '%s\n' 'flush ruleset' 'table inet wire { chain arriving {' \
        'type filter hook input priority 0' "${@:2}" '}; }' | on_host "$1" nft -f -
}

# examine STATUS [TIMEOUT]
examine() {
    start_server 10.9.0.2 nsenter --target "$far" --net laneway
    diagnose "$1" on_host "$near" laneway doctor 10.9.0.2 -p "$port" --timeout "${2:-1}"
    expect_server_status "$1"
}

# expect_check FROM CHECK RESULT: on the path between the two interfaces called data.
expect_check() {
    expect_json out "[.paths[] | select(.device == \"data\" and .peer_device == \"data\" and
        .from == \"$1\") | .checks.$2] == [\"$3\"]"
}

alone() {
    diagnose 0 laneway doctor
    expect_empty err
    expect_json out '.paths == [] and [.hosts[].role] == ["alone"]'
    expect_json out '[.hosts[0].devices[] | select(.usable) | .lane] | contains(["shm", "tcp"])'
}

alone_without_a_lane() {
    UCX_TLS=rc diagnose 4 laneway doctor
    expect_problems device_unusable 'no RDMA device.*Add tcp to LANEWAY_TLS'
}

both_sides_here() {
    diagnose 0 laneway doctor --local
    expect_empty err
    expect_json out '[.paths[] | .lane + " " + .from] ==
        ["shm client", "shm server", "tcp client", "tcp server"]'
    expect_json out "all(.paths[]; .works and .latency_us > 0 and .bytes_per_second > 0 and
        .checks == $ALL_OK)"
    expect_json out '[.chosen[].lane] == ["shm", "shm"]'

    UCX_TLS=tcp laneway doctor --local >out
    expect_match out '^tcp/lo <- lo( +ok){5} +[0-9.]+ +[0-9]+$'
    expect_match out '^When the client dials, Laneway chooses tcp/lo to '
    expect_match out '^Result: healthy$'
    expect_no_match out shm
}

colour_only_on_a_terminal() {
    need_command script
    laneway doctor >out
    expect_no_match out $'\e'
    TERM=xterm NO_COLOR='' script -qec 'laneway doctor' /dev/null >out
    expect_match out $'\e\\[32mhealthy'
    TERM=xterm NO_COLOR=1 script -qec 'laneway doctor' /dev/null >out
    expect_no_match out $'\e'
}

bad_usage() {
    expect_failure 2 "unknown option '--fast'" laneway doctor --fast
    expect_failure 2 "unknown option '-x'" laneway doctor -xh
    expect_failure 2 "option '-p' needs a value" laneway doctor 127.0.0.1 -p
    expect_failure 2 "bad value '70000' for -p" laneway doctor 127.0.0.1 -p 70000
    expect_failure 2 "bad value '0.5' for --timeout" laneway doctor --local --timeout 0.5
    expect_failure 2 'only one of' laneway doctor --local 127.0.0.1
    expect_failure 2 '--bind needs --server' laneway doctor --bind 127.0.0.1
    expect_failure 2 '-p needs a host' laneway doctor -p 1
    expect_failure 2 'belongs to the client' laneway doctor --server --bind 127.0.0.1 --json
    expect_failure 1 'unknown lane "tpc"' env UCX_TLS=tpc laneway doctor --local
    expect_failure 1 'cannot write the output' sh -c 'UCX_TLS=rc laneway doctor >/dev/full'
}

two_networks() {
    make_hosts control data
    examine 0 10
    expect_json out '[.paths[] | select(.device == .peer_device) | .works] == [true, true, true, true]'
    expect_json out '[.chosen[].lane] == ["tcp", "tcp"]'
    expect_finding note separate_namespaces 'cannot use shared memory'
}

networks_that_do_not_meet() {
    local host
    make_hosts control data
    swap_names # They mislead, so the subnets must decide.
    for host in "$near" "$far"; do
        filter "$host" 'ip saddr 10.9.0.0/24 ip daddr 10.9.1.0/24 drop' \
            'ip saddr 10.9.1.0/24 ip daddr 10.9.0.0/24 drop'
    done
    examine 0
    expect_json out '(.paths | length) == 8 and
        all(.paths[]; .works == (.device != .peer_device) and .works == .expected)'
}

# loss_one_way FROM TO
loss_one_way() {
    local -A hosts
    make_hosts control data
    hosts=([client]=$near [server]=$far)
    filter "${hosts[$2]}" 'iifname data drop'
    examine 3
    expect_problems one_way_loss "from the $1's data to the $2's data are lost.*On the $2, look"
    expect_check "$1" small failed
    expect_check "$2" small ok
    expect_json out '[.chosen[].device] == ["control", "control"]'
}

dead_link() {
    make_hosts control data
    filter "$near" 'iifname data drop'
    filter "$far" 'iifname data drop'
    examine 3
    expect_problems no_answer "between the client's data and the server's data"
}

small_mtu_on_the_way() {
    local host
    make_hosts control data
    for host in "$near" "$far"; do
        on_host "$host" ip link set data mtu 9000 gso_max_segs 1
    done
    filter "$far" 'iifname data meta length > 1500 drop'
    examine 3
    expect_problems mtu_mismatch "lost from the client's data to .*'ip link set data mtu 1500'"
    expect_check client small ok
    expect_check client full_size failed
    expect_check server full_size ok

    # One end alone mends it, and that is worth a note.
    on_host "$near" ip link set data mtu 1500
    examine 0 10
    expect_finding note mtu_mismatch "client's data is 1500, .* server's data 9000"
}

# blocked_one_way VERDICT
blocked_one_way() {
    make_hosts control data
    filter "$far" "ip daddr 10.9.1.2 tcp flags == syn $1"
    examine 3
    expect_problems blocked_port "Connections to the server's data are blocked"
    expect_check client connect failed
    expect_check server connect ok
}

only_the_doctor_is_let_in() {
    local fixed_port=13339 host
    make_hosts data
    for host in "$near" "$far"; do
        filter "$host" 'meta l4proto udp drop' 'tcp dport { 13339, 40000-40999 } accept' \
            'tcp flags == syn drop'
    done
    export UCX_TCP_PORT_RANGE=30000-30999
    examine 4
    expect_problems blocked_port 'LANEWAY_TCP_PORT_RANGE=40000-40999'
    export UCX_TCP_PORT_RANGE=40000-40999
    examine 0 10
}

routed_network_with_crossed_names() {
    make_hosts control data
    swap_names
    printf '%s\n' 'address flush dev control' 'address add 10.9.2.2/24 dev control' \
        'route add 10.9.1.0/24 dev control' | on_host "$far" ip -batch -
    on_host "$near" ip route add 10.9.2.0/24 dev data
    filter "$far" 'ip saddr 10.9.1.1 ip daddr 10.9.2.2 drop'
    examine 3
    expect_problems one_way_loss "from the client's data to the server's control"
}

client_behind_nat() {
    local router=
    make_hosts
    new_host router
    link_hosts "$near" "$router" inner
    link_hosts "$router" "$far" outer
    add_address "$near" inner 172.17.0.2/16
    add_address "$router" inner 172.17.0.1/16
    add_address "$router" outer 10.9.0.1/24
    add_address "$far" outer 10.9.0.2/24
    on_host "$near" ip route add default via 172.17.0.1
    on_host "$router" sysctl -qw net.ipv4.ip_forward=1
    on_host "$router" nft 'add table ip nat
        add chain ip nat out { type nat hook postrouting priority 100; }
        add rule ip nat out oifname outer masquerade'
    examine 3
    expect_problems nat "client's inner, which is behind NAT and appears as 10\.9\.0\.1"
    expect_json out '[.chosen[].works] == [true, false]'
}

too_few_ports() {
    UCX_TLS=tcp UCX_TCP_PORT_RANGE=40000 diagnose 4 laneway doctor --local
    expect_json out 'all(.findings[]; .cause != "blocked_port")'
    expect_finding problem device_unusable TCP_PORT_RANGE
}

# Two idle servers hold each side's port on one address, which leaves them none of the same kind.
ports_on_unlike_addresses() {
    fixed_port=40000 start_server 127.0.0.1 laneway
    fixed_port=40001 start_server ::1 laneway
    start_server 127.0.0.1 env UCX_TLS=tcp UCX_TCP_PORT_RANGE=40000 laneway
    UCX_TLS=tcp UCX_TCP_PORT_RANGE=40001 diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_json out 'all(.findings[]; .cause != "blocked_port" and .cause != "no_answer")'
    expect_finding problem device_unusable 'cannot listen on .*TCP_PORT_RANGE'
    expect_server_status 4
}

server_without_a_lane() {
    start_server 127.0.0.1 env UCX_TLS=rc laneway
    diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_finding problem device_unusable 'On the server, .*no RDMA device'
    expect_server_status 4
}

own_port_is_blocked() {
    make_hosts data
    diagnose 4 on_host "$near" laneway doctor 10.9.0.2 -p 4000
    expect_problems no_server "laneway doctor --server -p 4000"
    filter "$far" 'tcp dport 4000 reject with icmp type admin-prohibited'
    diagnose 4 on_host "$near" laneway doctor 10.9.0.2 -p 4000
    expect_problems blocked_port 'open TCP port 4000'
}

no_lane_in_common() {
    start_server 127.0.0.1 env UCX_TLS=shm laneway
    UCX_TLS=tcp diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_problems no_common_lane LANEWAY_TLS
    expect_server_status 4
}

cross_memory_attach_refused() {
    export LANEWAY_TEST_FAULT=seccomp
    diagnose 0 "$FAULTY" doctor --local
    expect_finding note cross_memory_attach_refused 'not permitted.*ptrace_scope=0'
    LANEWAY_SHM_CMA=on diagnose 3 "$FAULTY" doctor
    expect_problems cross_memory_attach_refused SYS_PTRACE
    LANEWAY_SHM_CMA=off diagnose 0 "$FAULTY" doctor
    expect_json out 'all(.findings[]; .cause != "cross_memory_attach_refused")'
}

corruption() {
    LANEWAY_TEST_FAULT=all_data diagnose 4 "$FAULTY" doctor --local
    expect_problems corruption "from the server's lo to the client's lo arrives changed.*byte 7 "
}

other_release() {
    start_server 127.0.0.1 env LANEWAY_TEST_FAULT=release "$FAULTY"
    diagnose 0 laneway doctor 127.0.0.1 -p "$port"
    expect_finding note version_mismatch 'the server 9\.9\.9, which can talk'
    expect_server_status 0

    start_server 127.0.0.1 env LANEWAY_TEST_FAULT=wire "$FAULTY"
    diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_problems version_mismatch 'the server 9\.9\.9, which speak different.*same release'
    expect_server_status 4
}

# start_false_server MODE: sets port.
start_false_server() {
    need_command python3
    rm -f port
    python3 "$LANEWAY_TEST_SRCDIR/test/tools/false_doctor.py" "$1" >port &
    wait_until test -s port
    port=$(cat port)
}

other_doctor_protocol() {
    start_false_server newer
    diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_problems version_mismatch 'version 99 of the doctor protocol'
}

server_quits() {
    start_false_server quitter
    expect_failure 1 'lost the server' laneway doctor 127.0.0.1 -p "$port"
    expect_empty out
}

text_from_a_peer_stays_text() {
    start_false_server hostile
    diagnose 4 laneway doctor 127.0.0.1 -p "$port"
    expect_json out '[.. | strings] | all(test("^[ -~]*$")) and any(contains("reboot"))'
    expect_json out '[.findings[].remedy, .hosts[].devices[].device] | all(test("[$]\\(") | not)'

    start_false_server hostile
    laneway doctor 127.0.0.1 -p "$port" >out 2>&1 || true
    expect_match out reboot
    LC_ALL=C expect_no_match out '[^ -~]'
}

strangers_are_dropped() {
    start_server 127.0.0.1 laneway
    printf 'GET / HTTP/1.0\r\n\r\n' >"/dev/tcp/127.0.0.1/$port"
    wait_until grep -q 'dropped a connection: .*not a laneway doctor' server.err
    printf 'LWDR\0\1\0\1\0\0\0\2[]' >"/dev/tcp/127.0.0.1/$port"
    wait_until grep -q 'dropped a connection: .*malformed' server.err
    diagnose 0 laneway doctor 127.0.0.1 -p "$port"
    expect_server_status 0
}

for name in alone alone_without_a_lane both_sides_here colour_only_on_a_terminal bad_usage \
    two_networks networks_that_do_not_meet dead_link small_mtu_on_the_way \
    only_the_doctor_is_let_in own_port_is_blocked no_lane_in_common cross_memory_attach_refused \
    corruption other_release other_doctor_protocol server_quits text_from_a_peer_stays_text \
    strangers_are_dropped routed_network_with_crossed_names client_behind_nat too_few_ports \
    ports_on_unlike_addresses server_without_a_lane; do
    run_case "$name" "$name"
done
run_case loss_towards_the_server loss_one_way client server
run_case loss_towards_the_client loss_one_way server client
run_case port_is_dropped blocked_one_way drop
run_case port_is_rejected blocked_one_way 'reject with tcp reset'
finish
