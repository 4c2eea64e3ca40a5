#!/bin/bash
# Usage: pair.sh COMMAND [ARGUMENT...]
#
# Boots two emulated Linux guests with Soft-RoCE and runs COMMAND in both, with NODE (1 or 2) and
# PEER (the other) set. The guests reach only each other:
#
#   eth0  10.77.0.NODE  plain Ethernet        eth1  10.77.1.NODE  carries rxe0
#   eth2  a spare cable, which is down until /boot/second-link.sh brings it into use
#
# They see /usr, /etc, the source tree and the current folder, read-only and at the same paths, and
# inherit the LANEWAY_, GTEST_ and sanitizer variables. Guest 1's output appears as it comes; guest
# 2's output and both consoles follow, each line behind a "#". Exits with 0 if COMMAND does so in
# both guests, and with 77 if this machine cannot run them.
#
#   LANEWAY_TEST_PAIR_TIMEOUT  seconds until both guests are ended (default 1700)
#   LANEWAY_TEST_PAIR_KEEP     a folder that receives the logs and any core dumps
set -euo pipefail
here=$(dirname "$(realpath "$0")")

# A plain processor: the emulator runs vector and string instructions slowly. Under QEMU 7.2, the
# kernel has crashed with corrupt flags in its allocator, which uses cmpxchg16b if there is one.
readonly MACHINE=(-accel tcg -cpu "qemu64,+rdrand,-cx16" -m 2G -nodefaults -display none -no-reboot)
# Without address randomisation, the emulator translates each program only once.
readonly KERNEL_OPTIONS="console=ttyS0 quiet panic=-1 oops=panic mitigations=off preempt=full \
norandmaps nokaslr tsc=reliable no_timer_check init_on_alloc=0 apparmor=0 audit=0 nowatchdog \
cryptomgr.notests"
readonly READ_ONLY=security_model=none,readonly=on,multidevs=remap

cannot_run() {
    echo "$*" >&2
    exit 77
}

# Outer folders come first, so that none hides another.
shared_folders() {
    printf '%s\n' /usr /etc "$(realpath "$here/../..")" "$PWD" "$(pwd -P)" \
        "${LANEWAY_TEST_SRCDIR:-/usr}" | grep -vx / | LC_ALL=C sort -u
}

write_job() {
    local index name
    for index in "${!folders[@]}"; do
        echo "share folder$index ${folders[index]@Q}"
    done
    for name in $(compgen -e | grep -E '^(LANEWAY_|GTEST_|(A|L|UB|T)SAN_OPTIONS$)'); do
        echo "export $name=${!name@Q}"
    done
    echo "cd ${PWD@Q}"
    # Not @Q, whose form for several lines only bash can read.
    printf 'set --'
    printf " '%s'" "${@//\'/\'\\\'\'}"
    echo
}

make_initrd() {
    local root=$scratch/root
    mkdir -p "$root/boot"
    cp "$(command -v busybox)" "$here/network.sh" "$here/second-link.sh" "$root/boot"
    cp "$here/init.sh" "$root/init"
    write_job "$@" >"$root/boot/job"
    cp "$image/modules.cpio" "$scratch/initrd"
    (cd "$root" && find . | cpio --create --format=newc --quiet) >>"$scratch/initrd"
}

# A guest reads this machine's cycle counter. Its own calibration can be seven times off when the
# machine is busy, and then so is its clock. BogoMIPS are twice the counter's MHz.
clock_option() {
    awk '$1 == "bogomips" { printf "tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo
}

# boot NODE: guest 1 listens on the cables. Stream sockets lose nothing in a burst.
boot() {
    local node=$1 listens=off index options=()
    [ "$node" -eq 2 ] || listens=on
    for index in 0 1 2; do
        options+=(-netdev "stream,id=cable$index,server=$listens,addr.type=unix,addr.path=cable$index"
            -device "virtio-net-pci,netdev=cable$index,romfile=,mac=52:54:00:00:0$index:0$node")
    done
    for index in "${!folders[@]}"; do
        options+=(-fsdev "local,id=folder$index,path=${folders[index]//,/,,},$READ_ONLY"
            -device "virtio-9p-pci,fsdev=folder$index,mount_tag=folder$index")
    done
    # The parent-death signal ends the guest even if this script is killed outright.
    env -C "$scratch" setpriv --pdeathsig KILL qemu-system-x86_64 "${MACHINE[@]}" "${options[@]}" \
        -virtfs local,path=results,mount_tag=results,security_model=none \
        -kernel "$image/vmlinuz" -initrd initrd -append "$KERNEL_OPTIONS $(clock_option) NODE=$node" \
        -serial "file:results/console$node.log" </dev/null >"$results/qemu$node.log" 2>&1 &
    guests+=("$!")
}

# Copies to stdout what guest 1 has written since the last call.
relay() {
    cat <&"$live"
}

# await FILE FILE: fails if a guest or the time runs out before both exist.
await() {
    local guest
    until [ -e "$1" ] && [ -e "$2" ]; do
        for guest in "${guests[@]}"; do
            if ! kill -0 "$guest" 2>/dev/null; then
                problem="a guest stopped early"
                return 1
            fi
        done
        if [ "$SECONDS" -ge "${LANEWAY_TEST_PAIR_TIMEOUT:-1700}" ]; then
            problem="the guests were ended after $SECONDS s"
            return 1
        fi
        sleep 0.3
        relay
    done
}

end_guests() {
    if [ "${#guests[@]}" -gt 0 ]; then
        kill -KILL "${guests[@]}" || true
        wait "${guests[@]}" || true
    fi 2>/dev/null
    guests=()
}

clean_up() {
    end_guests
    if [ -n "${LANEWAY_TEST_PAIR_KEEP:-}" ]; then
        mkdir -p "$LANEWAY_TEST_PAIR_KEEP" && cp "$results"/* "$LANEWAY_TEST_PAIR_KEEP"
    fi
    rm -rf "$scratch"
}

if [ $# -eq 0 ] || [ "$1" = --help ]; then
    sed -n '2,/^set /s/^# \?//p' "$0"
    exit 2
fi
for tool in qemu-system-x86_64 busybox cpio setpriv; do
    command -v "$tool" >/dev/null || cannot_run "$tool is not installed"
done
if ldd "$(command -v busybox)" &>/dev/null; then
    cannot_run "busybox is not the statically linked one"
fi
image=$("$here/image.sh" --cached) || exit 77

guests=()
problem=
mapfile -t folders < <(shared_folders)
scratch=$(mktemp -d)
results=$scratch/results
trap clean_up EXIT
mkdir "$results"
touch "$results/node1.log"
exec {live}<"$results/node1.log"
make_initrd "$@"

boot 1
if await "$scratch/cable0" "$scratch/cable2"; then
    boot 2
    await "$results/node1.status" "$results/node2.status" || true
fi
end_guests
relay
for log in node2 console1 console2 qemu1 qemu2; do
    [ ! -f "$results/$log.log" ] || tr -d '\r' <"$results/$log.log" | sed "s/^/# $log: /"
done
if [ -n "$problem" ]; then
    echo "# $problem"
    exit 1
fi
[ "$(cat "$results"/node[12].status)" = $'0\n0' ]
