#!/bin/bash
# laneway perftest and doctor with GPU memory, on the double of the driver. contrib/gpu.sh runs
# the kernels.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

readonly DOUBLE=$LANEWAY_TEST_BUILDDIR/test/gpu/double/.libs

transfers=(tag_lat tag_bw tag_sync_lat ucp_am_lat ucp_am_bw stream_lat stream_bw ucp_put_lat
    ucp_put_bw ucp_get)
declare -A settings=([ipc]=LANEWAY_GPU_IPC_THRESH=0 [shared_staging]=UCX_TLS=shm
    [staging]=UCX_TLS=tcp)

on_double() {
    LD_LIBRARY_PATH=$DOUBLE "$@"
}

perftest() {
    on_double laneway perftest --local "$@"
}

# faulty FAULT ARGUMENT...: see faults.c.
faulty() {
    LANEWAY_TEST_FAULT=$1 on_double "$LANEWAY_TEST_BUILDDIR/test/tools/faulty_test" perftest \
        --local "${@:2}"
}

# verified PATH TEST
verified() {
    local path=$1
    export "${settings[$1]?}"
    perftest -t "$2" -m cuda --sweep 3:300k:300 -n 10 -w 1 -O 4 --verify --json >out
    expect_json out '.verified and .memory == ["cuda", "cuda"]'
    [[ $2 != stream_* ]] || path=inline
    expect_json out "[.results[].gpu_path] == [\"inline\", \"inline\", \"$path\"]"
}

# memories TEST: the double's device memory faults if the tool takes it for the host's.
memories() {
    local memory
    for memory in host,cuda cuda,host cuda-managed,cuda; do
        perftest -t "$1" -m "$memory" --sweep 100:100k:1000 -n 6 -w 0 -O 4 --verify --json >out
        expect_json out ".verified and (.memory | join(\",\")) == \"$memory\""
    done
    perftest -t "$1" -m cuda --sweep 100:100k:1000 -n 6 -w 1 --json >out
    expect_json out '.error == null and [.results[].iterations] == [6, 6]'
}

counts_both_sides() {
    LANEWAY_GPU_IPC_THRESH=0 perftest -t tag_bw -m cuda -s 1M -n 7 -w 0 --json >out
    expect_json out '.gpu_paths[] | select(.name == "ipc") |
        .client_bytes == 0 and .server_bytes == 7 * 1048576'
}

text_formats() {
    export LANEWAY_GPU_IPC_THRESH=0
    faulty ipc -t tag_bw -m cuda -s 8M -n 2 -w 0 >out
    expect_match out '^Test: .* from cuda to cuda memory'
    expect_match out 'messages/s  GPU path$'
    expect_match out '^ +8388608 .* shared_staging$'
    expect_match out '^GPU path ipc was refused: cuIpcOpenMemHandle failed'
    perftest -t tag_bw -m cuda -s 1M -n 2 -w 0 -v >out
    expect_match out '^tag_bw,shm,.*,ipc$'
}

modes() {
    perftest -t ucp_am_bw -m cuda -s 50k -H 100 --protocol eager -n 10 --verify --json >out
    expect_json out '.verified and .header_size == 100'
    perftest -t tag_bw -m cuda -s 3,0,50000 -n 10 -O 4 --verify --json >out
    expect_json out '.verified and .results[0].size == 50003'
    perftest -t ucp_am_bw -m cuda -s 50k -T 3 -n 10 -O 4 --verify --json >out
    expect_json out '.verified and .results[0].iterations == 30'
    perftest -t tag_lat -m cuda -s 50k -E sleep -n 10 --verify --json >out
    expect_json out '.verified and .wait == "sleep"'
}

# detects_fault TEST MEMORY: the fault is in host memory, or in a get that is left out.
detects_fault() {
    expect_failure 1 'verification failed' faulty data -t "$1" -m "$2" -n 100 -w 0 --verify
}

# drivers_loaded ARGUMENT...: prints how many of the two sides started the driver.
drivers_loaded() {
    LD_DEBUG=files perftest "$@" -n 3 >out 2>err
    grep -c 'calling init: .*/libcuda\.so' err || true
}

loads_driver_on_demand() {
    ldd "$LANEWAY_TEST_PREFIX/bin/laneway" >libraries
    expect_no_match libraries 'libcuda'
    expect_equal "$(drivers_loaded -t tag_lat)" 0
    expect_equal "$(drivers_loaded -t tag_lat -m host,cuda)" 2
    expect_equal "$(drivers_loaded -t ucp_put_bw -m cuda,host)" 1
}

kernels_need_a_real_gpu() {
    expect_failure 1 'driver lacks cuModuleLoadData|built without nvcc' perftest -t kernel_put_bw \
        --batch 7 --json
    expect_json out '.outstanding == 7 and .memory == ["cuda", "cuda"] and .results == []'
}

# Without a device file, the library believes only in a driver that is loaded.
doctor_tries_gpu_memory() {
    LANEWAY_GPU_IPC_THRESH=0 diagnose 0 env "LD_PRELOAD=$DOUBLE/libcuda.so.1" \
        "ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0" laneway doctor --local
    expect_json out 'all(.hosts[]; .gpu) and all(.paths[]; .checks.gpu == "ok")'
    expect_json out '[.paths[] | [.lane, .gpu_path]] | unique == [["shm", "ipc"], ["tcp", "staging"]]'
}

for test in "${transfers[@]}"; do
    for path in ipc shared_staging staging; do
        run_case "verified/$path/$test" verified "$path" "$test"
    done
    run_case "memories/$test" memories "$test"
done
for test in tag_lat ucp_am_bw stream_bw ucp_put_lat ucp_put_bw ucp_get; do
    run_case "detects_fault/$test" detects_fault "$test" host,cuda
done
for name in counts_both_sides text_formats modes loads_driver_on_demand kernels_need_a_real_gpu \
    doctor_tries_gpu_memory; do
    run_case "$name" "$name"
done
finish
