#!/bin/bash
# Usage: contrib/bench/rdma.sh --prefix DIR [--ucx DIR]... [--rounds N] [--only PATTERN]
#
# Counts the instructions, doorbells and completions of 8-byte messages in the two Soft-RoCE guests,
# for Laneway and the system's UCX, and Laneway's memory for each peer. Prints Markdown tables, the
# last of them Laneway's instructions by function, which need its debug symbols. Takes a few minutes,
# and needs the packages of "contrib/packages.sh test". docs/performance.md has the method.
#
#   --prefix DIR    an installed Laneway
#   --ucx DIR       the prefix of a further UCX
#   --rounds N      round trips that are counted (default 128)
#   --only PATTERN  the runs that match this regular expression. They have names like "Laneway ud",
#                   "UCX 1.13.1 rc" and "memory rc_nosrq".
set -euo pipefail
here=$(dirname "$(realpath "$0")")
readonly GUESTS=$here/../../test/guests

usage() {
    sed -n '2,/^set /s/^# \?//p' "$0" >&2
    exit 2
}

# library_in PREFIX NAME: prints the folder that holds that library.
library_in() {
    local found

    found=$(find "$1"/lib* -maxdepth 3 -path "*/$2" -print -quit)
    [ -n "$found" ] || { echo "$0: there is no $2 in $1" >&2 && return 1; }
    dirname "$found"
}

# plan NAME LABEL FOLDER LANE ROUNDS SETTING...: adds a run to the guests' job.
plan() {
    if [[ $1 =~ $only ]]; then
        printf '%q ' env LD_LIBRARY_PATH="$3" "${@:6}" ./rdma_count "${@:2:4}"
        echo
    fi >>"$scratch/job"
}

# UCX's UD drops the IPv4 packets of Soft-RoCE, so it gets the IPv6 GID.
plan_ucx() {
    local folder copy label settings=(UCX_IB_GID_INDEX=0)

    folder=$(library_in "$1" libuct.so.0)
    label="UCX $(pkg-config --modversion "$folder/pkgconfig/ucx.pc")"
    copy=$(mktemp -d "$scratch/ucx.XXXXXX")
    mkdir "$copy/ucx"
    cp -a "$folder"/libuc[mpst].so* "$copy"
    cp -a "$folder"/ucx/libuct_ib.so* "$copy/ucx"
    if [ "$1" != /usr ] && [ -e "$folder/libibverbs.so.1" ]; then
        cp "$folder"/{libibverbs.so.1,libnl*.so.200,libibverbs/librxe-*.so} "$copy"
        settings+=(RDMAV_DRIVERS=rxe)
    fi
    plan "$label rc" "$label" "$copy" rc "$rounds" UCX_TLS=rc_v "${settings[@]}"
    plan "$label ud" "$label" "$copy" ud "$rounds" UCX_TLS=ud_v "${settings[@]}"
}

# table ROW_PATTERN COLUMN...
table() {
    local rows

    rows=$(grep -E "^\| ($1) \|" "$scratch/output" | LC_ALL=C sort -s -t '|' -k 2,3) || return 0
    shift
    printf '| %s ' "$@"
    printf '|\n%s|\n%s\n\n' "$(printf '|---%.0s' "$@")" "$rows"
}

# places LANE LIBRARY: prints each counted address's count, and the function that it is inlined into.
places() {
    local counts

    counts=$(awk -v lane="$1" -v library="$2" '$1 == "@" && $2 == lane && $3 == library {
        print $4, $5 }' "$scratch/output")
    if [[ $2 != "$scratch"/laneway/* ]]; then
        awk -v name="${2##*/}" '{ print $2, name }' <<<"$counts"
        return
    fi
    cut -d ' ' -f 1 <<<"$counts" | addr2line -afpi -e "$2" |
        awk '/^0x/ { if (NR > 1) print name; name = $2; next } { name = $3 } END { print name }' |
        paste -d ' ' <(cut -d ' ' -f 2 <<<"$counts") -
}

# profile LANE: where Laneway's instructions go in a ping-pong.
profile() {
    local library

    grep -q "^@ $1 " "$scratch/output" || return 0
    printf '| Ping-pong on %s | Instructions |\n|---|---|\n' "$1"
    awk -v lane="$1" '$1 == "@" && $2 == lane { print $3 }' "$scratch/output" | sort -u |
        while read -r library; do places "$1" "$library"; done |
        awk '{ sums[$2] += $1 } END { for (name in sums) if (sums[name] >= 10)
            printf "| %s | %.0f |\n", name, sums[name] }' | sort -t '|' -k 3,3nr
    echo
}

prefix=
others=(/usr)
rounds=128
only=.
while [ $# -ge 2 ]; do
    case $1 in
    --prefix) prefix=$2 ;;
    --ucx) others+=("$2") ;;
    --rounds) rounds=$2 ;;
    --only) only=$2 ;;
    *) usage ;;
    esac
    shift 2
done
if [ $# -ne 0 ] || [ -z "$prefix" ]; then
    usage
fi

# The guests see the folder that they are started from, so everything is copied there.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
laneway=$(library_in "$prefix" laneway/libucp.so.0)
cp -a "$laneway" "$scratch/laneway"
"${CC:-cc}" -std=c11 -O2 -D_GNU_SOURCE -rdynamic -o "$scratch/rdma_count" "$here/rdma_count.c" \
    "$here/rdma_meter.c" "$here/node.c" "$laneway/libucp.so.0" -Wl,--no-as-needed -libverbs

# One process holds every peer's worker.
echo 'ulimit -n 16384' >"$scratch/job"
for lane in rc rc_nosrq ud; do
    plan "Laneway $lane" Laneway "$scratch/laneway" "$lane" "$rounds" UCX_TLS="$lane" PROFILE=1
    plan "memory $lane" Laneway "$scratch/laneway" "$lane" memory UCX_TLS="$lane"
done
for other in "${others[@]}"; do
    plan_ucx "$other"
done

"$GUESTS/image.sh" >/dev/null
if ! env -C "$scratch" "$GUESTS/pair.sh" bash -e job >"$scratch/output"; then
    cat "$scratch/output" >&2
    exit 1
fi
grep -v '^[|@]' "$scratch/output" >&2 || true
table 'ping-pong|stream' Pattern Lane Library Instructions 'In the provider' 'System calls' \
    'Clock reads' Doorbells 'Receive posts' 'Send completions' 'Receive completions' 'Idle progress'
table 'rc|rc_nosrq|ud' Lane 'Heap, KiB a peer' 'Registered, KiB a peer' 'Queues, KiB a peer' \
    'Registered at 128 peers, KiB'
profile rc
profile ud
