#!/bin/bash
# The examples, built as their README says against the installed package, over shm and TCP.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/lib.sh
. "${LANEWAY_TEST_SRCDIR:?run this test through make check}/test/lib.sh"

bin=$TEST_TMP/examples
export LANEWAY_LOG_LEVEL=info

build() {
    mkdir "$bin"
    cp "$LANEWAY_TEST_SRCDIR"/examples/{*.[ch],*.cu,Makefile} "$bin"
    PKG_CONFIG_PATH=$LANEWAY_TEST_PREFIX/lib/pkgconfig MAKEFLAGS='' \
        make -C "$bin" -j2 CC="${LANEWAY_TEST_CC:-cc} -Werror" NVCC=
    ldd "$bin/tags" >libraries
    grep -qF "$LANEWAY_TEST_PREFIX/lib/laneway/libucp.so.0" libraries
}

# Kernels need a GPU, so contrib/gpu.sh is what runs this one. Here it must build, and fail in words.
gpu_builds() {
    local status=0 flag flags=(-arch=sm_75 -Werror all-warnings -Xcompiler -Wall -Xcompiler -Werror)
    need_command nvcc
    for flag in ${LANEWAY_TEST_CC:-}; do
        if [[ $flag == -fsanitize=* ]]; then
            flags+=(-Xcompiler "${flag//,/,-fsanitize=}")
        fi
    done
    PKG_CONFIG_PATH=$LANEWAY_TEST_PREFIX/lib/pkgconfig MAKEFLAGS='' \
        make -C "$bin" gpu NVCCFLAGS="${flags[*]}"
    CUDA_VISIBLE_DEVICES='' timeout 60 "$bin/gpu" >out 2>log || status=$?
    expect_equal "$status" 1
    expect_match log '^allocating GPU memory: .'
}

# on LANE COMMAND...: shm is what the library should choose by itself.
on() {
    lane=$1
    if [ "$lane" != shm ]; then
        export LANEWAY_TLS=$lane
    fi
    "${@:2}"
}

# expect_traffic LOG MESSAGES RMA_OPERATIONS: the lane carried this, and the library had no complaint.
expect_traffic() {
    expect_match "$1" " $lane/[^ ]+ carried $2 messages and $3 RMA operations"
    expect_no_match "$1" ' (error|warning): '
}

tags() {
    timeout 60 "$bin/tags" >out 2>log || fail "$(cat log)"
    expect_equal "$(cat out)" $'greeting: hello\n1000000 numbers with the sum 500000500000'
    expect_traffic log 2 0
}

rma() {
    timeout 60 "$bin/rma" >out 2>log || fail "$(cat log)"
    expect_equal "$(cat out)" 'visitor: the question is ping, after 41 visits
owner: the answer is pong, after 42 visits'
    expect_traffic log 0 3
}

start_server() {
    "$bin/server" 127.0.0.1 0 >server.out 2>server.log &
    server=$!
    server_says '^listening on port [1-9]'
    port=$(awk '{ print $4 }' server.out)
}

server_says() {
    wait_until grep -Eqs "$1" server.out
}

stop_server() {
    kill "$server"
    wait "$server" || fail "the server exited with $?: $(cat server.log)"
}

client() {
    timeout 60 "$bin/client" 127.0.0.1 "$port"
}

# seat_client NAME: a client that has had one answer and waits for more input, on descriptor $input.
seat_client() {
    mkfifo "$1.in"
    "$bin/client" 127.0.0.1 "$port" <"$1.in" >"$1.out" 2>"$1.log" &
    seated=$!
    exec {input}>"$1.in"
    echo "$1" >&"$input"
    wait_until grep -qsx "${1^^}" "$1.out"
}

# expect_no_answer STATUS LOG REGEX
expect_no_answer() {
    expect_equal "$1" 1
    expect_match "$2" "^no answer: .*($3)"
}

conversation() {
    start_server
    { echo hello && echo && seq -s ' and ' 100000; } >questions
    client <questions >answers 2>log || fail "$(cat log)"
    tr '[:lower:]' '[:upper:]' <questions | cmp - answers
    server_says '^seat 0: free'
    stop_server
    expect_traffic log 3 0
    expect_traffic server.log 3 0
}

full_server_rejects_until_a_client_dies() {
    local status=0
    start_server
    seat_client first
    seat_client second
    client <<<third >out 2>log || status=$?
    expect_no_answer "$status" log 'Refused by the peer'
    expect_empty out
    server_says '^rejected a client'

    kill -KILL "$seated"
    server_says '^seat 1: free \(.*reset'
    expect_equal "$(client <<<fourth)" FOURTH
    stop_server
    expect_match server.out '^seat 0: free \(the server is stopping\)'
}

client_outlives_its_server() {
    local status=0
    start_server
    seat_client first
    kill -KILL "$server"
    wait "$server" || true
    echo again >&"$input"
    wait "$seated" || status=$?
    expect_no_answer "$status" first.log reset
    expect_equal "$(cat first.out)" FIRST
}

client_finds_no_server() {
    local status=0
    start_server
    stop_server
    client <<<hello >out 2>log || status=$?
    expect_no_answer "$status" log 'Not connected'
}

# is_asleep PID: its main thread is blocked, and uses no CPU time for a while.
is_asleep() {
    local before after
    before=$(cut -d ' ' -f 3,14,15 "/proc/$1/task/$1/stat")
    sleep 0.3
    after=$(cut -d ' ' -f 3,14,15 "/proc/$1/task/$1/stat")
    [[ $before == S* && $after == "$before" ]]
}

both_sleep_while_they_wait() {
    start_server
    seat_client first
    wait_until is_asleep "$server"

    kill -STOP "$server"
    echo again >&"$input"
    # A stopped server would outlive a failure, so wake it first.
    (wait_until is_asleep "$seated") && slept=yes || slept=no
    kill -CONT "$server"
    expect_equal "$slept" yes
    wait_until grep -qx AGAIN first.out
    stop_server
}

run_case build build
run_case gpu_builds gpu_builds
for lane in shm tcp; do
    for name in tags rma conversation full_server_rejects_until_a_client_dies \
        client_outlives_its_server both_sleep_while_they_wait; do
        run_case "${name}_over_$lane" on "$lane" "$name"
    done
done
run_case client_finds_no_server client_finds_no_server
finish
