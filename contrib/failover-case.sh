#!/bin/bash
# Usage: contrib/failover-case.sh PROGRAM FILTER
#
# For soak.sh and bench/failover.sh: builds a program of test/failover, runs some of its cases in a
# network namespace, and prints what they report. LANEWAY_TEST_BUILDDIR names a configured build
# folder to use instead of the release build.
set -euo pipefail
contrib=$(dirname "$0")

if [ $# -ne 2 ]; then
    echo "usage: $0 PROGRAM FILTER" >&2
    exit 2
fi

folder=${LANEWAY_TEST_BUILDDIR:-}
if [ -z "$folder" ]; then
    # shellcheck source=contrib/packages.sh
    . "$contrib/packages.sh" build
    install_packages g++ libgtest-dev iproute2 nftables util-linux
    folder=$("$contrib/configure.sh" release)
fi

log=$(mktemp)
LANEWAY_TEST_REPORT=$(mktemp)
export LANEWAY_TEST_REPORT
trap 'rm -f "$log" "$LANEWAY_TEST_REPORT"' EXIT

status=0
make -C "$folder" -j"$(nproc)" "test/failover/$1" >"$log" 2>&1 &&
    "$contrib/../test/run-isolated.sh" "$folder/test/failover/$1" --gtest_filter="$2" >"$log" 2>&1 &&
    ! grep -q SKIPPED "$log" || status=1
cat "$LANEWAY_TEST_REPORT"
if [ "$status" -ne 0 ]; then
    tail -n 100 "$log" >&2
    echo "$0: failed" >&2
fi
exit "$status"
