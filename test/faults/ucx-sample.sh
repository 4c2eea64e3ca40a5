#!/bin/bash
# Usage: ucx-sample.sh address|key
# Writes a worker address or a packed key of the system's UCX to stdout. Exits with 77 without one.
set -eu

pkg-config --exists ucx || exit 77
read -ra ucx_flags < <(pkg-config --cflags --libs ucx)

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cc -o "$folder/sample" "$(dirname "$0")/ucx_sample.c" "${ucx_flags[@]}"
env -u LD_LIBRARY_PATH UCX_NET_DEVICES=lo UCX_TLS=self,sm,tcp UCX_LOG_LEVEL=fatal \
    "$folder/sample" "$1"
