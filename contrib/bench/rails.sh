#!/bin/bash
# Measures what a second link adds to large transfers, between two network namespaces whose links
# are limited by tc. Takes about 50 seconds, and needs root or unprivileged user namespaces.
#
# Usage: contrib/bench/rails.sh LANEWAY [MEGABITS [SIZE]]
#
# LANEWAY is the path of the laneway command. Exits with 1 if two equal links give less than
# 1.8 times one, or if links at 10:1 give less than the faster one alone.
set -euo pipefail

readonly LANEWAY=${1:?give the path of the laneway command}
readonly FAST=${2:-1000}
readonly SLOW=$((FAST / 10))
readonly SIZE=${3:-$((4 * 1024 * 1024))}
readonly ITERATIONS=$((FAST * 125000 * 3 / SIZE + 1)) # three seconds on one fast link

if [ -z "${RAILS_BENCH_ISOLATED:-}" ]; then
    user=()
    [ "$(id -u)" -eq 0 ] || user=(--map-root-user)
    RAILS_BENCH_ISOLATED=1 exec unshare "${user[@]}" --net "$0" "$@"
fi

unshare --net sleep 600 &
readonly FAR=$!
server=
trap 'kill "$FAR" $server 2>/dev/null' EXIT
while [ "$(readlink "/proc/$FAR/ns/net")" = "$(readlink /proc/self/ns/net)" ]; do
    sleep 0.01
done

far() {
    nsenter --target "$FAR" --net "$@"
}

for link in 0 1; do
    ip link add "link$link" type veth peer name "link$link" netns "$FAR"
    ip address add "10.9.$link.1/24" dev "link$link"
    far ip address add "10.9.$link.2/24" dev "link$link"
    ip link set "link$link" up
    far ip link set "link$link" up
done

# limit MEGABITS MEGABITS: each bucket holds 4 ms of traffic, so that a late timer costs no rate.
limit() {
    local link=0 rate shape

    for rate in "$@"; do
        shape=(qdisc replace dev "link$link" root tbf rate "${rate}mbit"
            burst $((rate * 500 > 16000 ? rate * 500 : 16000)) latency 50ms)
        tc "${shape[@]}"
        far tc "${shape[@]}"
        link=$((link + 1))
    done
}

# measure TEST RAILS: sets `speed`, in bytes per second. The active lane is on link0, the first.
measure() {
    local -x LANEWAY_TLS=tcp LANEWAY_MAX_RNDV_RAILS=$2
    local row

    nsenter --target "$FAR" --net timeout 60 "$LANEWAY" perftest --bind 10.9.0.2 >/dev/null 2>&1 &
    server=$!
    until far ss --no-header --listening --tcp 'sport = 13337' | grep -q .; do
        kill -0 "$server"
        sleep 0.01
    done
    row=$(timeout 60 "$LANEWAY" perftest 10.9.0.2 -t "$1" -s "$SIZE" -n "$ITERATIONS" -E sleep -f -v |
        tail -n 1)
    wait "$server"
    server=
    [[ $row == *,tcp,link0,* ]] || { echo "the active lane was not on link0: $row" >&2 && exit 2; }
    speed=$(cut -d, -f11 <<<"$row")
}

# compare TEST LABEL LEAST MEGABITS MEGABITS: against `alone`.
compare() {
    limit "$4" "$5"
    measure "$1" 2
    awk -v test="$1" -v label="$2" -v least="$3" -v speed="$speed" -v alone="$alone" 'BEGIN {
        printf "%-11s %-22s %7.1f MB/s  %.2f times one\n", test, label, speed / 1e6, speed / alone
        exit speed / alone < least
    }' || status=1
}

status=0
for test in tag_bw ucp_put_bw ucp_get; do
    limit "$FAST" "$FAST"
    measure "$test" 1
    alone=$speed
    awk -v test="$test" -v speed="$speed" \
        'BEGIN { printf "%-11s %-22s %7.1f MB/s\n", test, "one link", speed / 1e6 }'
    compare "$test" "two equal links" 1.8 "$FAST" "$FAST"
    compare "$test" "10:1, lane on the fast" 1 "$FAST" "$SLOW"
    compare "$test" "10:1, lane on the slow" 1 "$SLOW" "$FAST"
done
exit "$status"
