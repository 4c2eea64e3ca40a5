#!/bin/bash
# Usage: contrib/gpu.sh [--ucx PREFIX] [--rounds N] [--logs FOLDER] [STAGE...]
#        contrib/gpu.sh [--ucx PREFIX] --pack FOLDER
#
# Shows on a real GPU, with checked payloads, that GPU memory works and how fast it is. Builds, runs
# the named stages or all of them, and ends with the line "N passed, N failed".
#
#   conformance  the conformance suite, for each allocator and path
#   faults       the GPU suite: refused paths, freed buffers, killed peers, kernels
#   perftest     each test with checked payloads, and a kernel's puts
#   example      examples/gpu.cu
#   pytorch      tensors through mpi4py and Open MPI, for each of PyTorch's allocators
#   bench        the comparison with the UCX under PREFIX, which must have CUDA support
#
# --pack only builds, and leaves in FOLDER a bundle that can be moved to a machine with a GPU, nvcc,
# make and Python. There, FOLDER/contrib/gpu.sh runs the stages without building.
# GTEST_FILTER narrows the two suites, and GPU_SHARDS says how many parts of them run at once.
# GPU_BENCH_ONLY keeps the benchmark to the cases whose names have that text, such as "tcp".
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) || exit

readonly STAGES=(conformance faults perftest example pytorch bench)

usage() {
    sed -n '2,/^set /s/^# \?//p' "$root/contrib/gpu.sh"
}

give_up() {
    echo "FAILED: $1"
    echo "0 passed, 1 failed"
    exit 1
}

ucx=
pack=
logs=
rounds=5
stages=()
while [ $# -gt 0 ]; do
    if [ "$1" = -h ] || [ "$1" = --help ]; then
        usage
        exit 0
    elif [[ $1 =~ ^--(ucx|pack|logs|rounds)$ && $# -ge 2 ]]; then
        printf -v "${1#--}" %s "$2"
        shift
    elif [[ " ${STAGES[*]} " == *" $1 "* ]]; then
        stages+=("$1")
    else
        usage >&2
        exit 2
    fi
    shift
done
if [ "${#stages[@]}" -eq 0 ]; then
    stages=("${STAGES[@]}")
fi
if [ -n "$pack" ]; then
    exec "$root/contrib/gpu/pack.sh" "$pack" ${ucx:+"$ucx"}
fi

bundle=$root
if [ ! -e "$root/.bundle" ]; then
    bundle=$root/build/gpu-bundle
    "$root/contrib/gpu/pack.sh" "$bundle" || give_up "the build"
fi
ucx=$(realpath -m "${ucx:-$bundle/ucx}")
logs=$(realpath -m "${logs:-$(mktemp -d)}")
mkdir -p "$logs" || give_up "making $logs"
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || give_up "finding a GPU"

# shellcheck source=contrib/gpu/stages.sh
. "$root/contrib/gpu/stages.sh"

passed=0
failed=0
for stage in "${stages[@]}"; do
    start=$SECONDS
    mkdir -p "$logs/$stage"
    # A case that passes, and has nothing to show but its name, is only counted.
    (cd "$logs/$stage" && "stage_$stage") </dev/null 2>&1 | tee "$logs/$stage.out" |
        grep --line-buffered -av '^ok [^ ]*$'
    status=${PIPESTATUS[0]}
    passes=$(grep -ac '^ok ' "$logs/$stage.out")
    failures=$(grep -ac '^not ok ' "$logs/$stage.out")
    if [ "$failures" -eq 0 ] && { [ "$status" -ne 0 ] || [ "$passes" -eq 0 ]; }; then
        failures=1
    fi
    echo "=== $stage: $passes passed and $failures failed in $((SECONDS - start)) s"
    passed=$((passed + passes))
    failed=$((failed + failures))
done

echo "The logs are in $logs"
echo "$passed passed, $failed failed"
exit $((failed > 0))
