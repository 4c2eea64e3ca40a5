#!/bin/bash
# laneway perftest as a client and a server on loopback, with junk connections and dying peers.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

endless=(-n 1000000000000 -w 0)

# start_server ADDRESS [VARIABLE=VALUE...]: sets server and port.
start_server() {
    env "${@:2}" laneway perftest --bind "$1" -p 0 >server.out 2>server.err &
    server=$!
    wait_until grep -qs 'waiting for a client' server.err
    port=$(awk '/waiting for a client/ { print $NF }' server.err)
}

# A zombie has ended too: nothing may be there to reap an orphan.
has_ended() {
    ! grep -Eqs '^State:\s+[^Z[:space:]]' "/proc/$1/status"
}

# expect_exit PID STATUS
expect_exit() {
    local status=0
    wait_until has_ended "$1"
    wait "$1" || status=$?
    expect_equal "$status" "$2"
}

# finish_run HOST LANE
finish_run() {
    laneway perftest "$1" -p "$port" -t tag_bw --sweep 8:64k:64 -n 40 --verify --json >out
    expect_json out ".verified and [.results[].size] == [8, 512, 32768]"
    expect_json out "all(.results[]; .lane == \"$2\")"
    expect_exit "$server" 0
    expect_empty server.out
}

# pair ADDRESS HOST LANE: only the server restricts the lanes.
pair() {
    if [[ $1 == *:* ]] && ! grep -qs ' lo$' /proc/net/if_inet6; then
        skip "loopback has no IPv6 address"
    fi
    start_server "$1" "UCX_TLS=$3"
    finish_run "$2" "$3"
}

no_common_lane() {
    start_server 127.0.0.1 UCX_TLS=shm
    expect_failure 1 'TLS' env UCX_TLS=tcp laneway perftest 127.0.0.1 -p "$port" -t tag_lat
    expect_empty out
    expect_exit "$server" 1
}

port_errors() {
    start_server 127.0.0.1
    expect_failure 1 "cannot listen on 127.0.0.1 port $port: Address already in use" \
        laneway perftest --bind 127.0.0.1 -p "$port"
    kill "$server"
    expect_exit "$server" 143
    expect_failure 1 "cannot connect to 127.0.0.1 port $port: Connection refused" \
        laneway perftest 127.0.0.1 -p "$port" -t tag_lat
}

# number BYTES VALUE: writes VALUE big-endian.
number() {
    printf '%b' "$(printf "%0$(($1 * 2))x" "$2" | sed 's/../\\x&/g')"
}

# header VERSION TYPE LENGTH
header() {
    printf LWPT
    number 2 "$1"
    number 2 "$2"
    number 4 "$3"
}

# plan TEST MIN_SIZE MAX_SIZE FACTOR ITERATIONS WARMUP OUTSTANDING VERIFY ERRORS PIECES
#     [THREADS SLEEPS HEADER_SIZE PROTOCOL [FROM TO QUEUED]]
plan() {
    local value
    header 1 1 $((32 + ($# - 1) * 8 + 256 * 8))
    printf %s "$1"
    head -c $((32 - ${#1})) /dev/zero
    for value in "${@:2:9}"; do
        number 8 "$value"
    done
    head -c $((256 * 8)) /dev/zero
    for value in "${@:11}"; do
        number 8 "$value"
    done
}

# dropped REGEX COMMAND [ARGUMENT...]: the server drops a connection that sends COMMAND's output.
dropped() {
    "${@:2}" >frame
    cat frame >"/dev/tcp/127.0.0.1/$port"
    wait_until grep -Eq "dropped a connection: .*$1" server.err
}

junk() {
    start_server 127.0.0.1
    dropped 'closed the connection' true
    dropped 'not a laneway perftest' printf 'GET / HTTP/1.0\r\n\r\n'
    dropped 'version 99 ' header 99 1 0
    dropped 'oversized' header 1 1 4294967295
    dropped 'unexpected frame' header 1 6 0
    dropped 'frame of 0 bytes' header 1 1 0
    dropped 'name is malformed' plan $'\e[2J' 8 8 2 1 0 1 0 0 0
    dropped "unknown test 'other'" plan other 8 8 2 1 0 1 0 0 0
    dropped 'the size must be' plan tag_bw -1 -1 2 1 0 1 0 0 0
    dropped 'factor must be' plan tag_bw 8 16 1 1 0 1 0 0 0
    dropped 'outstanding operations must be' plan tag_bw 8 8 2 1 0 0 0 0 0
    dropped 'scatter-gather sizes must be' plan tag_bw 8 8 2 1 0 1 0 0 257
    dropped 'do not add up' plan tag_bw 8 8 2 1 0 1 0 0 2
    dropped 'frame of 2160 bytes' plan tag_bw 8 8 2 1 0 1 0 0 0 1
    dropped 'threads must be' plan tag_bw 8 8 2 1 0 1 0 0 0 257 0 0 0
    dropped 'wait mode must be' plan tag_bw 8 8 2 1 0 1 0 0 0 1 2 0 0
    dropped 'header size must be' plan ucp_am_bw 8 8 2 1 0 1 0 0 0 1 0 -1 0
    dropped 'protocol must be' plan ucp_am_bw 8 8 2 1 0 1 0 0 0 1 0 0 3
    dropped "sender's memory type must be" plan tag_bw 8 8 2 1 0 1 0 0 0 1 0 0 0 3 0 0
    dropped "receiver's memory type must be" plan tag_bw 8 8 2 1 0 1 0 0 0 1 0 0 0 0 -1 0
    dropped 'queue flag must be' plan kernel_put_bw 8 8 2 1 0 1 0 0 0 1 0 0 0 1 1 2
    dropped 'needs GPU memory' plan kernel_put_bw 8 8 2 1 0 1 0 0 0
    dropped "machine's memory" plan tag_bw $((1 << 36)) $((1 << 36)) 2 1 0 65536 1 0 0
    finish_run 127.0.0.1 shm
}

silent_connections() {
    local fd
    start_server 127.0.0.1
    for _ in {1..20}; do
        exec {fd}<>"/dev/tcp/127.0.0.1/$port"
        printf LW >&"$fd"
    done
    finish_run 127.0.0.1 shm
    expect_match server.err 'dropped a connection'
}

# start_client ARGUMENT...: sets client, once the run is under way.
start_client() {
    laneway perftest "$@" "${endless[@]}" >out 2>client.err &
    client=$!
    wait_until grep -qs 'messages/s' out
    # The heading comes just before the first iteration.
    sleep 0.05
}

# killed VICTIM LANE TEST [ARGUMENT...]
killed() {
    export UCX_TLS=$2
    start_server 127.0.0.1
    start_client 127.0.0.1 -p "$port" -t "${@:3}"
    local survivor=client
    if [ "$1" = client ]; then
        survivor=server
    fi
    kill -KILL "${!1}"
    expect_exit "${!survivor}" 1
    expect_match "$survivor.err" "^laneway: (lost|cannot reach) the $1"
}

start_local() {
    start_client --local -t tag_lat
    server=$(grep -ls "^PPid:.$client\$" /proc/[0-9]*/status | cut -d / -f 3)
    [ -d "/proc/$server/fd" ] || fail "the server's process was not found"
}

local_server_killed() {
    start_local
    kill -KILL "$server"
    expect_exit "$client" 1
    expect_match client.err '^laneway: (lost|cannot reach) the server'
}

# Stopped, the server cannot notice anything by itself.
local_client_killed() {
    start_local
    kill -STOP "$server"
    kill -KILL "$client"
    wait_until has_ended "$server"
}

local_pins_apart() {
    [ "$(nproc)" -ge 2 ] || skip "only one CPU is available"
    start_local
    awk '/^Cpus_allowed_list/ { print $2 }' "/proc/$client/status" "/proc/$server/status" >cpus
    expect_equal "$(sort -u cpus | grep -Ec '^[0-9]+$')" 2
}

run_case pair/ipv4 pair 127.0.0.1 127.0.0.1 shm
run_case pair/ipv6 pair ::1 ::1 tcp
run_case pair/name pair 127.0.0.1 localhost tcp
for lane in shm tcp; do
    for test in tag_lat tag_bw ucp_put_lat ucp_add; do
        run_case "killed_server/$lane/$test" killed server "$lane" "$test"
        run_case "killed_client/$lane/$test" killed client "$lane" "$test"
    done
    for victim in server client; do
        run_case "killed_$victim/$lane/rndv" killed "$victim" "$lane" ucp_am_bw --protocol rndv
        run_case "killed_$victim/$lane/asleep" killed "$victim" "$lane" stream_lat -E sleep
        run_case "killed_$victim/$lane/threads" killed "$victim" "$lane" ucp_am_lat -T 3
    done
done
for name in no_common_lane port_errors junk silent_connections local_server_killed \
    local_client_killed local_pins_apart; do
    run_case "$name" "$name"
done
finish
