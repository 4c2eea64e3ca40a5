#!/bin/bash
# Usage: contrib/gpu/pack.sh FOLDER [UCX_PREFIX]
#
# Builds what contrib/gpu.sh runs, and gathers it in FOLDER, which may then be moved to another
# machine whose C and C++ libraries are no older.
set -euo pipefail

readonly SUITES=(test/conformance/conformance_test test/gpu/gpu_test)
readonly UCX_FILES=(libuc{m,p,s,t}.so.0 ucx/lib{ucm_cuda,uct_cuda,uct_cma}.so.0)

if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    echo "usage: $0 FOLDER [UCX_PREFIX]" >&2
    exit 2
fi
bundle=$(realpath -m "$1")
ucx=${2:+$(realpath -e "$2")}
cd "$(dirname "$0")/../.."

if [ -n "$(ls -A "$bundle" 2>/dev/null)" ] && [ ! -e "$bundle/.bundle" ]; then
    echo "$0: $bundle holds something other than a bundle" >&2
    exit 1
fi

# shellcheck source=contrib/packages.sh
. contrib/packages.sh build
install_packages g++ libgtest-dev
cuda=$(contrib/cuda-toolkit.sh)

echo "Building Laneway under build/" >&2
mkdir -p build
log=$PWD/build/gpu.out
if ! {
    folder=$(CUDA_HOME=$cuda contrib/configure.sh gpu --with-cuda) &&
        make -C "$folder" -j"$(nproc)" && make -C "$folder" -j"$(nproc)" "${SUITES[@]}" &&
        rm -rf "$bundle" && mkdir -p "$bundle" && touch "$bundle/.bundle" &&
        make -C "$folder" install-strip DESTDIR= prefix="$bundle/install"
} >"$log" 2>&1; then
    tail -n 40 "$log" >&2
    echo "$0: the build failed; its log is in $log" >&2
    exit 1
fi

for suite in "${SUITES[@]}"; do
    install -D --strip "$folder/$suite" "$bundle/$suite"
done
cp -r --parents contrib/gpu.sh contrib/gpu contrib/bench/*.{c,h,py} examples/{*.[ch],*.cu,Makefile} \
    "$bundle"

# The libraries that a machine without our build's packages would lack.
ldd "$bundle/install/bin/laneway" "${SUITES[@]/#/$bundle/}" |
    awk '$1 ~ /^lib(sodium|jansson|numa|gtest)/ { print $3 }' | sort -u |
    xargs -r cp -L -t "$bundle/install/lib/laneway"

if [ -n "$ucx" ]; then
    for file in "${UCX_FILES[@]}"; do
        install -D --strip "$ucx/lib/$file" "$bundle/ucx/lib/$file"
    done
fi
echo "The bundle takes $(du -sm "$bundle" | cut -f 1) MiB in $bundle" >&2
