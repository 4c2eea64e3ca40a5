#!/bin/bash
# Usage: contrib/build.sh
#
# Installs missing packages, builds Laneway, installs it under build/, and prints that prefix.
# Everything else goes to stderr; the build's log appears only if it fails.
set -euo pipefail
cd "$(dirname "$0")/.."

contrib/packages.sh build
echo "Building Laneway under build/" >&2
mkdir -p build
log=$PWD/build/build.out

if ! {
    folder=$(contrib/configure.sh release) &&
        make -C "$folder" -j"$(nproc)" &&
        make -C "$folder" install DESTDIR= prefix="$folder/install"
} >"$log" 2>&1; then
    cat "$log" >&2
    echo "$0: the build failed; this log is in $log" >&2
    exit 1
fi
echo "$folder/install"
