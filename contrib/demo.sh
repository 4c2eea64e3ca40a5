#!/bin/bash
# Usage: contrib/demo.sh
#
# Builds Laneway, then lets two processes on this machine choose a lane and measures it: first with
# every lane allowed, then with only TCP. All traffic stays on loopback.
set -euo pipefail

if [ $# -ne 0 ]; then
    echo "usage: $0" >&2
    exit 2
fi

prefix=$("$(dirname "$0")/build.sh")

# The caller's settings would change what the demo shows.
unset "${!UCX_@}" "${!LANEWAY_@}"
export PATH=$prefix/bin:$PATH

# show [VARIABLE=VALUE...] COMMAND [ARGUMENT...]
show() {
    printf '\n$ %s\n' "$*"
    env "$@"
}

# measure [VARIABLE=VALUE...]
measure() {
    show LANEWAY_NET_DEVICES=lo "$@" laneway perftest --local -f -t tag_lat -s 8 -n 20000
    show LANEWAY_NET_DEVICES=lo "$@" laneway perftest --local -f -t tag_bw -s 1M -n 1000
}

printf '\n== Every lane allowed ==\n'
measure
printf '\n== Only TCP allowed ==\n'
measure LANEWAY_TLS=tcp
printf '\nNext: %s --help\n' "$prefix/bin/laneway"
