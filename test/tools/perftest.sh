#!/bin/bash
# laneway perftest --local: the tests, their checks, the output formats and the command line.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

transfers=(tag_lat tag_bw tag_sync_lat tag_sync_bw ucp_am_lat ucp_am_bw stream_lat stream_bw
    ucp_put_lat ucp_put_bw ucp_get)
atomics=(ucp_add ucp_fadd ucp_swap ucp_cswap)

perftest() {
    laneway perftest --local "$@"
}

# faulty FAULT ARGUMENT...: see faults.c.
faulty() {
    LANEWAY_TEST_FAULT=$1 "$LANEWAY_TEST_BUILDDIR/test/tools/faulty_test" perftest --local "${@:2}"
}

# verified LANE TEST SWEEP SIZES [ARGUMENT...]
verified() {
    UCX_TLS=$1 perftest -t "$2" --sweep "$3" -n 45 -w 2 -O 8 --verify --json "${@:5}" >out
    expect_json out ".test == \"$2\" and .verified and .error == null"
    expect_json out "[.results[].size] == $4 and all(.results[]; .lane == \"$1\")"
    expect_json out 'all(.results[]; .iterations == 45 and .warmup == 2)'
}

# Without --verify the loops differ: buffers are shared, and a put carries its own marker.
unverified() {
    UCX_TLS=$1 perftest -t "$2" -n 300 -w 0 -e --json >out
    expect_json out '(.verified | not) and .error == null and .results[0].iterations == 300'
    expect_json out ".results[0].lane == \"$1\""
    expect_json out '.results[0].latency_us | [.min, .p50, .p90, .p99, .p99_9, .max] | . == sort'
}

# active_messages LANE TEST PROTOCOL: the receiver fails a message that comes by the other protocol.
active_messages() {
    verified "$1" "$2" 1:1M:100 '[1, 100, 1e4, 1e6]' --protocol "$3" -H 1001
    expect_json out ".protocol == \"$3\" and .header_size == 1001"
    UCX_TLS=$1 perftest -t "$2" -s 100k -n 50 --protocol "$3" --json >out
    expect_json out '.error == null and .results[0].iterations == 50'
}

# threads LANE TEST SWEEP
threads() {
    UCX_TLS=$1 perftest -t "$2" --sweep "$3" -T 4 -n 30 -w 2 -O 8 --verify --json >out
    expect_json out '.verified and .threads == 4 and (.results | length) == 2'
    expect_json out "all(.results[]; .iterations == 120 and .lane == \"$1\")"
}

# asleep LANE TEST SWEEP: a missed wakeup costs a second, or half of one in a ping-pong.
asleep() {
    UCX_TLS=$1 perftest -t "$2" --sweep "$3" -E sleep -n 45 -w 2 -O 8 --verify --json >out
    expect_json out '.verified and .wait == "sleep" and (.results | length) == 2'
    expect_json out "all(.results[]; .lane == \"$1\" and .latency_us.p90 < 4e5)"
}

counts_sleeps() {
    faulty slow -t tag_lat -E sleep -n 20 --json >out
    expect_json out '.results[0].sleeps > 0'
    faulty slow -t tag_lat -E poll -n 20 --json >out
    expect_json out '.results[0].sleeps == 0 and .wait == "poll" and .threads == 1'
}

# detects_fault FAULT TEST [ARGUMENT...]
detects_fault() {
    expect_failure 1 'verification failed' faulty "$1" -t "${@:2}" -n 100 -w 0 --verify --json
    expect_json out '(.verified | not) and (.error | test("verification failed"))'
}

explains_lanes() {
    perftest -t tag_lat -n 10 --json >out
    expect_json out '.lanes | map(select(.state == "active") | .lane) == ["shm"]'
    UCX_TLS=tcp perftest -t tag_lat -n 10 --json >out
    expect_json out 'any(.lanes[]; .lane == "tcp" and .device == "lo" and .state == "active")'
    expect_json out 'any(.lanes[]; .lane == "shm" and .state == "rejected" and (.reason | test("TLS")))'
    expect_json out 'all(.lanes[]; .reason != "")'
}

no_lane() {
    export UCX_TLS=self
    expect_failure 1 'TLS' perftest -t tag_lat --json
    expect_json out '.results == [] and .error != null and all(.lanes[]; .state != "active")'
}

table() {
    UCX_TLS=tcp perftest -t tag_lat --sweep 1k:4k -n 10 >out
    expect_match out 'active +tcp/lo .*: .'
    expect_match out 'rejected +shm/memory: .*TLS'
    expect_match out '^ +bytes +iterations +mean +50% +90% +99% +99.9% +MiB/s +messages/s$'
    expect_equal "$(awk 'NF == 9 && $2 == 10 { print $1 }' out | xargs)" '1024 2048 4096'
}

csv() {
    local head=test,lane,device,size,iterations,mean_us,p50_us,p90_us,p99_us,p99_9_us
    perftest -t tag_bw --sweep 1k:1M:32 -n 20 -v >out
    expect_equal "$(head -n 1 out)" "$head,bytes_per_second,messages_per_second,gpu_path"
    expect_equal "$(grep -Ec '^tag_bw,shm,memory,[0-9]+,20(,[0-9.]+){7},none$' out)" 3
    expect_equal "$(cut -d , -f 4 out | xargs)" 'size 1024 32768 1048576'
}

scatter_gather() {
    local test
    for test in tag_bw ucp_am_bw stream_bw; do
        faulty pieces -t "$test" -s 3,0,5000 -n 40 --verify --json >out
        expect_json out '.verified and .results[0].size == 5003'
        expect_failure 1 'cannot send' faulty pieces -t "$test" -s 5003 -n 40
    done
    perftest -t ucp_put_bw -s 1k,24 -m host,host -n 40 --verify --json >out
    expect_json out '.verified and .results[0].size == 1048'
}

empty_messages() {
    local test
    for test in tag_lat ucp_am_lat; do
        perftest -t "$test" -s 0 -n 10 --verify --json >out
        expect_json out '.results[0] | .size == 0 and .bytes_per_second == 0 and .iterations == 10'
    done
}

default_counts() {
    perftest -t ucp_put_bw --sweep 32:32M:1024 --json >out
    expect_json out '.outstanding == 32'
    expect_json out '[.results[] | [.iterations, .warmup]] == [[1e6, 1e4], [65536, 6553], [64, 6]]'
}

# figures TEST MICROSECONDS THREADS: under the fake clock, iterations take 1 to 100 ms, ten times over.
# MICROSECONDS is the latency that one such millisecond stands for. Threads add to the rate only.
figures() {
    faulty clock -t "$1" -s 100 -n 1000 -w 0 -O 1 -T "$3" --json >out
    local near="def near(a; b): (a / b - 1 | fabs) < 0.005; def ms(n): n * $2; .results[0]"
    expect_json out "$near | near(.seconds; 50.5) and near(.messages_per_second; $3e6 / ms(50.5))"
    expect_json out "$near | near(.bytes_per_second; 100 * .messages_per_second)"
    expect_json out "$near.latency_us | near(.mean; ms(50.5)) and .min == ms(1) and .max == ms(100)"
    expect_json out "$near.latency_us | near(.p50; ms(50)) and near(.p90; ms(90))"
    expect_json out "$near.latency_us | near(.p99; ms(99)) and near(.p99_9; ms(100))"
}

# The run lasts a little over five seconds by the fake clock.
progress() {
    faulty clock -t tag_lat -n 110 -w 0 --json >out 2>err
    expect_json out '.error == null'
    expect_match err '^laneway: measuring 8 bytes: [0-9]+ of 110 iterations'
    expect_equal "$(grep -c measuring err)" 4
    faulty clock -t tag_lat -n 110 -w 0 -v >out 2>err
    expect_equal "$(wc -l <out)" 2
    faulty clock -t tag_lat -n 110 -w 0 -f >out 2>err
    expect_no_match err measuring
}

one_cpu() {
    local cpu
    cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
    perftest -t tag_lat -c "$cpu" -n 50 --verify --json >out 2>err
    expect_json out '.verified'
    expect_match err 'share one CPU'
}

# refused REGEX ARGUMENT...
refused() {
    expect_failure 2 "$1" laneway perftest "${@:2}"
    expect_empty out
}

bad_flags() {
    refused "unknown option '-Z'" --local -Z
    refused "unknown option '--speed'" --local --speed
    refused "option '-n' needs a value" --local -t tag_lat -n
    refused "option '--sweep' needs a value" --local -t tag_lat --sweep
    refused 'choose a test' --local
    refused "unexpected argument 'extra'" 127.0.0.1 extra -t tag_lat
    refused '-s and --sweep' --local -t tag_lat -s 8 --sweep 8:16
    refused '-v and --json' --local -t tag_lat -v --json
    refused 'no host or port' --local -t tag_lat 127.0.0.1
    refused 'server only' --local -t tag_lat --bind 127.0.0.1
    refused 'two CPUs at most' --local -t tag_lat -c 0,1,2
    refused 'for active messages' --local -t tag_lat -H 8
    refused 'for active messages' --local -t stream_bw --protocol eager
    refused 'sleep needs one thread' --local -t tag_lat -E sleep -T 2
    refused 'ucp_put_lat cannot sleep' --local -t ucp_put_lat -E sleep
    refused 'port 0' 127.0.0.1 -t tag_lat -p 0
}

bad_values() {
    local value
    for value in '' -1 8x 1.5k '8,' 8,,8 99999999999999999999 17179869184G; do
        refused "bad value '$value' for -s" --local -t tag_lat -s "$value"
    done
    for value in 8 8: :8 1:2:3:4; do
        refused "bad value '$value' for --sweep" --local -t tag_lat --sweep "$value"
    done
    refused 'size must be from 1 ' --local -t tag_lat --sweep 0:8
    refused 'last size must be from 16 ' --local -t tag_lat --sweep 16:8
    refused 'factor must be from 2 ' --local -t tag_lat --sweep 1:8:1
    refused 'size must be from 1 ' --local -t ucp_put_lat -s 0
    refused 'size must be from 0 ' --local -t tag_lat -s 65G
    refused 'needs a size of 4 or 8, not 16' --local -t ucp_fadd --sweep 4:16
    refused 'iterations must be from 1 ' --local -t tag_lat -n 0
    refused "bad value 'few' for -w" --local -t tag_lat -w few
    refused 'outstanding operations must be' --local -t tag_bw -O 65537
    refused "half of this machine's memory" --local -t tag_bw -s 64G -O 65536 --verify
    refused "bad value '65536' for -p" 127.0.0.1 -t tag_lat -p 65536
    refused "bad value '0-1' for -c" --local -t tag_lat -c 0-1
    for value in '' rocm 'cuda,' ,cuda host,cuda,host; do
        refused "bad value '$value' for -m" --local -t tag_lat -m "$value"
    done
    refused "unknown test 'tag'" --local -t tag
    refused 'size must be from 1 ' --local -t stream_lat -s 0
    refused 'threads must be from 1 to 256, not 0' --local -t tag_lat -T 0
    refused 'threads must be from 1 to 256, not 257' --local -t tag_lat -T 257
    refused "bad value 'nap' for -E" --local -t tag_lat -E nap
    refused "bad value 'fast' for --protocol" --local -t ucp_am_lat --protocol fast
    refused "bad value '1,2' for -H" --local -t ucp_am_lat -H 1,2
    refused 'header size must be' --local -t ucp_am_lat -H 1M
    expect_failure 1 'takes headers of up to [0-9]+ bytes' perftest -t ucp_am_lat -H 64k
    expect_failure 1 'CPU 99999 does not exist' perftest -t tag_lat -c 99999
}

bad_gpu_modes() {
    refused 'ucp_fadd needs host memory' --local -t ucp_fadd -m host,cuda
    refused 'needs GPU memory at the sender$' --local -t kernel_put_bw -m host,cuda
    refused 'needs GPU memory at the sender and at the receiver' --local -t kernel_put_lat -m cuda,host
    refused 'not for kernel_put_bw' --local -t kernel_put_bw -T 2
    refused 'not for kernel_put_bw' --local -t kernel_put_bw -E sleep
    refused '--batch is for kernel_put_bw' --local -t ucp_put_bw --batch 8
    refused '-O and --batch' --local -t kernel_put_bw --batch 8 -O 8
    refused "--queued is for a kernel's puts" --local -t ucp_put_bw --queued
}

# Whether it is the build, the driver or the GPU that is missing, the error is the client's to show.
no_gpu() {
    local words='GPU memory needs|cannot use the GPU'
    export CUDA_VISIBLE_DEVICES=
    expect_failure 1 "^laneway: ($words)" perftest -t kernel_put_bw
    expect_failure 1 "^laneway: the server failed: ($words)" perftest -t tag_bw -m host,cuda --json
    expect_json out '.memory == ["host", "cuda"] and .results == [] and .error != null'
}

bad_settings() {
    export UCX_TLS=tpc
    expect_failure 1 'TLS.*tpc.*tcp' perftest -t tag_lat --json
    expect_json out '.error | test("settings")'
    expect_failure 1 'TLS.*tpc.*tcp' laneway perftest --bind 127.0.0.1 -p 0
}

for lane in shm tcp; do
    for test in "${transfers[@]}"; do
        run_case "verified/$lane/$test" verified "$lane" "$test" 1:1M:100 '[1, 100, 1e4, 1e6]'
    done
    for test in "${atomics[@]}"; do
        run_case "verified/$lane/$test" verified "$lane" "$test" 4:8 '[4, 8]'
    done
    for test in "${transfers[@]}" "${atomics[@]}"; do
        run_case "unverified/$lane/$test" unverified "$lane" "$test"
    done
    for test in ucp_am_lat ucp_am_bw; do
        for protocol in eager rndv; do
            run_case "$protocol/$lane/$test" active_messages "$lane" "$test" "$protocol"
        done
    done
    for test in tag_lat tag_bw ucp_am_lat ucp_am_bw stream_lat stream_bw ucp_put_bw ucp_get; do
        run_case "threads/$lane/$test" threads "$lane" "$test" 300:300k:1024
        run_case "asleep/$lane/$test" asleep "$lane" "$test" 300:300k:1024
    done
    run_case "threads/$lane/ucp_put_lat" threads "$lane" ucp_put_lat 300:300k:1024
    run_case "threads/$lane/ucp_fadd" threads "$lane" ucp_fadd 4:8
    run_case "asleep/$lane/ucp_fadd" asleep "$lane" ucp_fadd 4:8
done
for test in "${transfers[@]}" "${atomics[@]}"; do
    run_case "detects_fault/$test" detects_fault data "$test"
done
for test in tag_lat ucp_am_bw; do
    run_case "detects_fault/thread/$test" detects_fault thread "$test" -T 3
done
run_case detects_fault/rndv detects_fault data ucp_am_bw --protocol rndv
run_case detects_fault/header detects_fault header ucp_am_lat -H 16
run_case detects_fault/protocol detects_fault protocol ucp_am_lat --protocol rndv
run_case figures/ping_pong figures tag_lat 500 1
run_case figures/stream figures tag_bw 1000 1
run_case figures/threads figures tag_lat 500 2
for name in explains_lanes no_lane table csv scatter_gather empty_messages default_counts progress \
    counts_sleeps one_cpu bad_flags bad_values bad_gpu_modes no_gpu bad_settings; do
    run_case "$name" "$name"
done
finish
