#!/boot/busybox sh
# shellcheck shell=dash
# The first process of a guest. pair.sh adds /boot/job, which sets the environment, names the shared
# folders and leaves the command in "$@". The kernel's command line sets NODE.
/boot/busybox mkdir -p /boot/bin /proc /sys /dev /usr /etc /tmp /run /var /root /results
/boot/busybox --install -s /boot/bin
export PATH=/boot/bin HOME=/root PEER=$((3 - NODE)) LANEWAY_TEST_GUEST=$NODE
set -e

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/shm
mount -t tmpfs shm /dev/shm
chmod 1777 /tmp
ln -s /proc/self/fd /dev/fd
for folder in bin sbin lib lib64; do
    ln -s "usr/$folder" "/$folder"
done
# Accelerated checksums refuse a processor that lacks their instructions; plain ones follow.
while read -r module; do
    insmod "/boot/modules/$module" 2>/dev/null || true
done </boot/order

# share TAG FOLDER [OPTIONS]: by default read-only, which lets the guest cache everything.
share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,${3:-ro,cache=loose}" "$1" "$2"
}
share results /results cache=none
# shellcheck source=/dev/null
. /boot/job

# Each process would otherwise load and relocate the drivers of all other adapters.
if [ -e /etc/libibverbs.d/rxe.driver ]; then
    mkdir /run/drivers
    cp /etc/libibverbs.d/rxe.driver /run/drivers
    mount --bind /run/drivers /etc/libibverbs.d
fi

hostname "node$NODE"
# IPv6 addresses are usable at once.
for device in default eth0 eth1 eth2; do
    echo 0 >"/proc/sys/net/ipv6/conf/$device/accept_dad"
done
echo "|/boot/bin/dd bs=1M of=/results/core$NODE.%e.%p" >/proc/sys/kernel/core_pattern
# The usual queue drops packets that wait for long, as they do under emulation.
echo pfifo_fast >/proc/sys/net/core/default_qdisc
ip link set lo up
ip address add "10.77.0.$NODE/24" dev eth0
ip link set eth0 up
export PATH=/usr/sbin:/usr/bin:/boot/bin
/boot/network.sh
until /boot/bin/ping -c 1 -W 1 "10.77.1.$PEER" >/dev/null; do
    sleep 0.1
done

# Soft-RoCE works in kernel threads, which a polling process would starve of the one processor. An
# idle group gives way to them at once, and unlike the idle policy it still lets a thread that wakes
# up inside it, such as the library's service thread, preempt the others.
mount -t cgroup2 cgroup /sys/fs/cgroup
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/job
echo 1 >/sys/fs/cgroup/job/cpu.idle

# From here on, the console shows crashes of processes too.
dmesg -n 7
status=0
(
    echo 0 >/sys/fs/cgroup/job/cgroup.procs
    ulimit -l unlimited
    exec "$@"
) </dev/null >"/results/node$NODE.log" 2>&1 || status=$?
echo "$status" >"/results/node$NODE.partial"
mv "/results/node$NODE.partial" "/results/node$NODE.status"

# The other guest may still need this one's network. pair.sh ends both.
while true; do
    sleep 1000
done
