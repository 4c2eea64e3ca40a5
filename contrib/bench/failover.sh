#!/bin/bash
# Usage: contrib/bench/failover.sh
#
# Measures, between two network namespaces, how long two-way traffic stands for each way that a link
# can die, and the throughput before a cut and after failback. A pause is the longest time without a
# completion at either end. Needs root or unprivileged user namespaces, and two idle cores.
set -euo pipefail

if [ $# -ne 0 ]; then
    echo "usage: $0" >&2
    exit 2
fi
"$(dirname "$0")/../failover-case.sh" measures '*' | {
    IFS= read -r first || exit
    printf '%-22s %9s %9s %9s %-6s %12s\n' 'Pause, in ms' median worst target '' 'at failback'
    echo "$first"
    cat
}
