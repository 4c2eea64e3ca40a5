#!/bin/bash
# Usage: contrib/soak.sh [--gentle] [SECONDS]
#
# Runs checked traffic between a hub and three peers for SECONDS (default 600), while their three
# links are cut and restored and the peers are killed and restarted at random. Fails on a wrong
# byte, a lost live peer, or growth in heap or descriptors. --gentle paces the traffic, and leaves
# the cores mostly idle. LANEWAY_TEST_SEED repeats the order of the faults.
# Needs root or unprivileged user namespaces.
set -euo pipefail

export LANEWAY_TEST_SOAK_INTERVAL=0
if [ "${1:-}" = --gentle ]; then
    LANEWAY_TEST_SOAK_INTERVAL=25
    shift
fi
if [ $# -gt 1 ] || [[ ! ${1:-600} =~ ^[1-9][0-9]{0,6}$ ]]; then
    echo "usage: $0 [--gentle] [SECONDS]" >&2
    exit 2
fi
export LANEWAY_TEST_SOAK_SECONDS=${1:-600}
export LANEWAY_TEST_TIMEOUT=$((LANEWAY_TEST_SOAK_SECONDS + 240))

echo "Soaking for $LANEWAY_TEST_SOAK_SECONDS s"
"$(dirname "$0")/failover-case.sh" failover_test '*.soak'
echo "No wrong byte, and no growth"
