#!/bin/bash
# Usage: contrib/demo-failover.sh [PREFIX]
#
# Builds Laneway, or takes the installation at PREFIX, and runs a checked transfer between two
# network namespaces that have two links. The better link is cut without notice, and later comes
# back. Needs root or unprivileged user namespaces; no traffic leaves the namespaces.
set -euo pipefail
contrib=$(realpath "$(dirname "$0")")
export PATH=$PATH:/usr/sbin:/sbin

if [ $# -gt 1 ] || [[ ${1:-} == -* ]]; then
    echo "usage: $0 [PREFIX]" >&2
    exit 2
fi

# The script goes on in a namespace of its own, which is the sender's host.
if [ "${DEMO_NAMESPACE_OWNER:-}" != $$ ]; then
    if [ $# -eq 0 ]; then
        # shellcheck source=contrib/packages.sh
        . "$contrib/packages.sh" build
        install_packages iproute2 nftables util-linux
        prefix=$("$contrib/build.sh")
    else
        prefix=$(realpath -e "$1")
    fi
    for flags in -n -rn; do
        if unshare "$flags" ip link set lo up 2>/dev/null; then
            DEMO_NAMESPACE_OWNER=$$ exec unshare "$flags" "$0" "$prefix"
        fi
    done
    echo "$0: cannot create a network namespace; run this as root" >&2
    exit 1
fi

folder=$(mktemp -d)
# shellcheck disable=SC2046 # One word for each job.
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT
cd "$folder"

# await COMMAND [ARGUMENT...]
await() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        if [ "$SECONDS" -ge "$deadline" ]; then
            echo "$0: timed out waiting for: $*" >&2
            exit 1
        fi
        sleep 0.02
    done
}

at_receiver() {
    nsenter --target "$receiver_host" --net "$@"
}

# join DEVICE SUBNET RATE
join() {
    ip link add name "$1" type veth peer name "$1" netns "$receiver_host"
    ip address add "$2.1/24" dev "$1"
    at_receiver ip address add "$2.2/24" dev "$1"
    ip link set "$1" addrgenmode none up
    at_receiver ip link set "$1" addrgenmode none up
    tc qdisc add dev "$1" root tbf rate "$3" burst 512k latency 20ms
}

is_on() {
    [[ $(grep 'now on' shown | tail -n 1) == *"/$1" ]]
}

read -ra compiler <<<"${CC:-cc}"
read -ra flags < <(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs laneway)
"${compiler[@]}" -O2 -o transfer "$contrib/demo/transfer.c" "${flags[@]}"

unshare -n sh -c 'touch host && exec sleep 300' &
receiver_host=$!
await test -e host

# Link-local addresses rank last, so "fast" is the better link.
join fast 10.7.0 800mbit
join backup 169.254.7 400mbit

# The caller's settings would change what the demo shows. The namespaces share a kernel, so without
# TLS the library would warn that it cannot use shared memory.
unset "${!UCX_@}" "${!LANEWAY_@}"
export LANEWAY_TLS=tcp LANEWAY_MAX_RNDV_RAILS=1

echo 'Two hosts, joined by "fast" (800 Mbit/s) and "backup" (400 Mbit/s). The receiver reports:'
echo
touch shown
nsenter --target "$receiver_host" --net timeout 120 ./transfer receive > >(tee shown) &
receiver=$!
await test -e address
timeout 120 ./transfer send &
sender=$!
await is_on fast
sleep 1

echo '>>> Cutting "fast": every packet on it vanishes, and neither host is told.'
cut='table netdev cut { chain in { type filter hook ingress device fast priority 0; policy drop; }; }'
at_receiver nft "$cut"
nft "$cut"
await is_on backup
sleep 1.5

echo '>>> Restoring "fast".'
nft delete table netdev cut
at_receiver nft delete table netdev cut
await is_on fast
sleep 1

touch stop
wait "$sender"
wait "$receiver"
await grep -q intact shown
