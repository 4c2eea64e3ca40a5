# shellcheck shell=bash
# The stages of contrib/gpu.sh. Each runs in a folder of its own, and prints "ok NAME" or
# "not ok NAME" for each case.

: "${bundle:?}" "${ucx:?}" "${rounds:?}"

readonly PREFIX=$bundle/install
readonly OWN_LIBRARY_PATH=$PREFIX/lib/laneway${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
readonly TRANSFERS=(tag_lat tag_bw tag_sync_lat ucp_am_lat ucp_am_bw stream_bw ucp_put_lat
    ucp_put_bw ucp_get)

# The caller's settings must not change a result, and all traffic stays on loopback.
unset "${!UCX_@}"
for name in "${!LANEWAY_@}"; do
    [[ $name == LANEWAY_TEST_* ]] || unset "$name"
done
export UCX_NET_DEVICES=lo PATH=$PREFIX/bin:$PATH PYTHONDONTWRITEBYTECODE=1

# verdict NAME COMMAND [ARGUMENT...]: COMMAND finds the name of the file for its output in $log.
verdict() {
    local log=${1//\//-}.log

    if "${@:2}" >"$log" 2>&1; then
        echo "ok $1"
    else
        printf 'not ok %s\n%s\n' "$1" "$(tail -n 4 "$log" | cut -c -240 | sed 's/^/#   /')"
    fi
}

# suite PROGRAM FILTER: each case has two or more processes that spin, so a shard gets two cores.
suite() {
    local shards=${GPU_SHARDS:-$((($(nproc) + 1) / 2))} shard

    for ((shard = 0; shard < shards; shard++)); do
        {
            GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard GTEST_FILTER=${GTEST_FILTER:-$2} \
                LANEWAY_TEST_GPU=real LD_LIBRARY_PATH=$OWN_LIBRARY_PATH "$bundle/$1" \
                >"$shard.log" 2>&1 || grep -aq '^\[  FAILED  \] .* ms)$' "$shard.log" ||
                echo "not ok shard $shard: $(tail -n 1 "$shard.log")"
        } &
    done
    wait
    sed -nE 's/^\[       OK \] ([^ ,]+).*/ok \1/p; s/^\[  FAILED  \] ([^ ,]+).* ms\)$/not ok \1/p' ./*.log
    echo "$(cat ./*.log | grep -ac '^\[  SKIPPED \] .* ms)$') skipped"
}

# Most of a case's time goes into starting CUDA, which is three times faster with one work queue.
stage_conformance() {
    CUDA_DEVICE_MAX_CONNECTIONS=1 suite test/conformance/conformance_test '*gpu_*'
}

stage_faults() {
    suite test/gpu/gpu_test '*'
}

# perftest PATH ARGUMENT...: the last size must have gone by the GPU path that the regex matches.
perftest() {
    timeout 60 laneway perftest --local -f -v "${@:2}" && tail -n 1 "$log" | grep -Eq ",($1)\$"
}

# transfers NUMBER NAME MEMORY PATH [VARIABLE=VALUE...]: NUMBER picks the CPUs.
transfers() {
    local cpus test path

    mapfile -t cpus < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)), sep="\n")')
    export "${@:5}"
    for test in "${TRANSFERS[@]}"; do
        path=$4
        [[ $test != stream_* ]] || path=inline
        verdict "$2/$test" perftest "$path" -t "$test" -m "$3" --sweep 3:3M:32 -n 12 -w 0 -O 4 \
            --verify -c "${cpus[2 * $1 % ${#cpus[@]}]},${cpus[(2 * $1 + 1) % ${#cpus[@]}]}"
    done
}

# kernel NAME LANES PATH ARGUMENT...: a checked run, and then one for the figure.
kernel() {
    local -x UCX_TLS=$2

    verdict "$1/checked" perftest "$3" "${@:4}" --verify
    verdict "$1/timed" perftest "$3" "${@:4}" -n "$TIMED" -w $((TIMED / 10))
    awk -F , -v name="$1" '/^kernel_/ { printf "%-26s %7d B %9.2f us %10.0f puts/s %7.0f MiB/s  %s\n",
        name, $4, $6, $12, $11 / 2^20, $13 }' "${1//\//-}-timed.log"
}

stage_perftest() {
    local batches=(-t kernel_put_bw --batch 512 -n 1100 -w 0) shm=shm,cuda_copy,cuda_ipc

    export LD_LIBRARY_PATH=$OWN_LIBRARY_PATH
    transfers 0 ipc cuda ipc LANEWAY_GPU_IPC_THRESH=0 &
    transfers 1 shm cuda shared_staging UCX_TLS=shm,cuda_copy &
    transfers 2 tcp cuda staging UCX_TLS=tcp,cuda_copy &
    transfers 3 to_gpu host,cuda '.*' UCX_TLS=$shm &
    transfers 4 from_gpu cuda,host '.*' UCX_TLS=$shm &
    transfers 5 managed cuda-managed '.*' UCX_TLS=$shm &
    wait

    TIMED=51200 kernel batch_512/tcp/to_host tcp '.*' "${batches[@]}" -m cuda,host --sweep 8:32k:64
    TIMED=51200 kernel batch_512/shm/mapped $shm mapped "${batches[@]}" -s 512
    TIMED=51200 kernel batch_512/shm/to_host $shm 'inline' "${batches[@]}" -m cuda,host -s 512 --queued
    TIMED=100 kernel ping_pong/shm $shm mapped -t kernel_put_lat -n 10 -w 0
    TIMED=100 kernel ping_pong/tcp tcp inline -t kernel_put_lat -n 10 -w 0
}

# example LANES
example() {
    UCX_TLS=$1 timeout 60 ./gpu && grep -qx '262144 numbers with the sum 34359869440' "$log"
}

stage_example() {
    export LD_LIBRARY_PATH=$OWN_LIBRARY_PATH
    cp "$bundle"/examples/* .
    # The bundle may have moved since laneway.pc was written.
    verdict build make gpu CPPFLAGS="-I$PREFIX/include/laneway" LDLIBS="-L$PREFIX/lib/laneway -lucp"
    verdict shm example all
    verdict tcp example tcp
}

# tensors ALLOCATOR: Laneway's report must show that GPU paths took nearly all of what was sent.
# Both ranks count a staged byte.
tensors() {
    timeout 120 laneway run --report -- mpirun -n 2 --oversubscribe --bind-to none \
        --mca oob_tcp_if_include lo --mca btl self python3 "$bundle/contrib/gpu/tensors.py" &&
        awk -v allocator="$1" '$1 == "sent" && $NF == allocator { sent = $2 }
            / GPU path .* carried / { carried += $(NF - 1) / ($(NF - 3) == "ipc" ? 1 : 2) }
            END { exit !(sent > 0 && carried >= 2 * 0.99 * sent) }' "$log"
}

# pytorch ALLOCATOR CONFIGURATION LANES
pytorch() {
    local name=$1/${3%%,*}

    TMPDIR=$(mktemp -d) && export TMPDIR
    PYTORCH_CUDA_ALLOC_CONF=$2 UCX_TLS=$3,self verdict "$name" tensors "$1"
    rm -rf "$TMPDIR"
    awk -v name="$name" '/ GPU path .* carried / { bytes[$(NF - 3)] += $(NF - 1) }
        END { for (path in bytes)
                  text = text sprintf(" %s %.0f MiB", path, bytes[path] / (path == "ipc" ? 2^20 : 2^21))
              printf "%-22s%s\n", name, text }' "${name//\//-}.log"
}

stage_pytorch() {
    local lanes

    export LD_LIBRARY_PATH=$OWN_LIBRARY_PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    for lanes in shm,cuda_copy,cuda_ipc tcp,cuda_copy; do
        pytorch native '' $lanes &
        pytorch expandable expandable_segments:True $lanes &
        pytorch cudaMallocAsync backend:cudaMallocAsync $lanes &
    done
    wait
}

stage_bench() {
    local toolkit

    if [ ! -d "$ucx" ]; then
        echo "not ok bench: it needs --ucx, with the prefix of a UCX that has CUDA support"
        return
    fi
    # UCX's CUDA modules need the toolkit's runtime, and without it UCX would crash on a GPU buffer.
    toolkit=$(dirname "$(command -v nvcc)")/..
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64 \
        python3 "$bundle/contrib/bench/compare_gpu.py" --prefix "$PREFIX" --ucx "$ucx" \
        --rounds "$rounds" --only "${GPU_BENCH_ONLY:-}"
}
