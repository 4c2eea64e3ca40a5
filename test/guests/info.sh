#!/bin/bash
# Inside one guest, from the build folder: what `laneway info` and a lone `laneway doctor` find on
# Soft-RoCE, and under the interposer's profiles. Nothing is sent.

# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

unset UCX_NET_DEVICES
: "${LANEWAY_TEST_PRELOAD:?run this test through suites.sh}"

# A copy that another user can read, and that a case may break.
install_copy() {
    chmod go+rx "$TEST_TMP" .
    mkdir -p copy/lib
    cp -a "$LANEWAY_TEST_PREFIX/bin" copy
    cp -a "$LANEWAY_TEST_PREFIX/lib/laneway" copy/lib
    chmod -R go+rX copy
    PATH=$PWD/copy/bin:$PATH
}

# info PROFILE [MODIFIERS]: leaves out, json and err.
info() {
    local device=("LD_PRELOAD=$LANEWAY_TEST_PRELOAD" "LANEWAY_TEST_PROFILE=$1"
        "LANEWAY_TEST_DEVICE=${2:-}")
    env "${device[@]}" laneway info --json >json 2>err
    expect_no_match err '^interposer:'
    env "${device[@]}" laneway info >out 2>err
    expect_no_match err '^interposer:'
}

# info_as_nobody MEMLOCK_BYTES
info_as_nobody() {
    install_copy
    prlimit --memlock="$1" setpriv --reuid 65534 --regid 65534 --clear-groups laneway info \
        >out 2>err
}

# expect_lanes LANE...: exactly these RDMA lanes are usable.
expect_lanes() {
    expect_equal "$(awk -F '[ /]+' '/^  [a-z_]+\// { lane = $2 }
        /^ +usable:/ && lane ~ /^(rc|ud)/ && !seen[lane]++ { printf "%s%s", gap, lane; gap = " " }' \
        out)" "$*"
}

# expect_facts NAME=VALUE...: in the text, and in the JSON if there is one.
expect_facts() {
    local fact
    if [ -e json ]; then
        jq -r '.devices[].facts[] | select(.evidence != "") | .name + "=" + .value' json >facts
    fi
    for fact in "$@"; do
        expect_match out "^  ${fact%%=*} +${fact#*=} "
        [ ! -e json ] || expect_match facts "^$fact$"
    done
}

expect_one_warning() {
    expect_match err "warning: .*$1"
    expect_equal "$(grep -c '^laneway' err)" 1
}

soft_roce() {
    laneway info >out 2>err
    expect_empty err
    expect_lanes rc ud
    expect_match out 'not needed, since rc works'
    expect_facts link=roce srq=yes rc_inline=192 ud_inline=192 fork=safe devx=no pkey=0xffff
    expect_match out "^  gids .*best first: [0-9]+ \(10\.77\.1\.$NODE v2\)"
    expect_equal "$(grep -c '^RDMA port rxe0:1$' out)" 1
    laneway info --json >out
    expect_json out 'any(.devices[]; .lane == "ud" and .device == "rxe0:1" and
        any(.facts[]; .name == "srq" and .value == "yes" and (.evidence | test("trial"))))'
}

mlx5_ib() {
    info mlx5_ib
    expect_empty err
    expect_lanes rc ud
    expect_facts link=infiniband gids=1 devx=yes dmabuf=yes bond_ports=1 rc_sge=30
    expect_match out '^  rc/rxe0:1 LID [0-9]+ in fe80::/64$'
}

bond_without_devx() {
    info mlx5_roce_bond no_devx
    expect_empty err
    expect_lanes rc ud
    expect_facts link=roce bond_ports=2 devx=no
    expect_match out '^  devx .*advertised but refused.*syndrome 0x[1-9a-f]'
    expect_match out "^  gids .*best first: [0-9]+ \(10\.77\.1\.$NODE v2\).* v1\)"
}

e810() {
    info e810
    expect_empty err
    expect_lanes rc_nosrq ud
    expect_facts srq=no atomics=no wr_api=no rc_inline=101 rc_sge=13
    expect_match out 'not usable: SRQ: not advertised$'
}

efa() {
    info efa
    expect_empty err
    expect_lanes ud
    expect_facts link=other rc=no ud_inline=32 ud_sge=2
}

iwarp() {
    info iwarp
    expect_empty err
    expect_lanes rc_nosrq
    expect_facts link=iwarp ud=no rc_inline=80
    expect_match out "^  rc_nosrq/rxe0:1 10\.77\.1\.$NODE$"
}

odd_device() {
    info '' srq_refused,rc_inline=0,ud_inline=48,hidden_gids=4,old_kernel
    expect_empty err
    expect_lanes rc_nosrq ud
    expect_match out 'not usable: SRQ: advertised but refused: '
    expect_facts rc_inline=0 ud_inline=48 fork=protected reg_reuse=no
    expect_match out "^  gids .*best first: ([5-9]|[1-9][0-9]) \(10\.77\.1\.$NODE v2\)"
}

no_queue_pairs_left() {
    info '' max_qps=0
    expect_lanes
    expect_one_warning 'cannot make a queue pair.*limits'
}

bad_gid_index() {
    UCX_IB_GID_INDEX=200 laneway info >out 2>err
    expect_lanes
    expect_one_warning "IB_GID_INDEX=200 .*valid: .*10\.77\.1\.$NODE v2"
}

small_memlock() {
    info_as_nobody 65536
    expect_facts memlock=65536 mtu=1024 rc=yes srq=yes ud=yes
    expect_one_warning '64 KiB.*ulimit -l'
}

zero_memlock() {
    info_as_nobody 0
    expect_lanes
    expect_one_warning ' 0 KiB.*ulimit -l'
}

lifted_memlock() {
    prlimit --memlock=65536 laneway info >out 2>err
    expect_empty err
    expect_facts memlock=unlimited
}

no_permission() {
    local mode
    mode=$(stat -c %a /dev/infiniband/uverbs0)
    chmod 600 /dev/infiniband/uverbs0
    info_as_nobody 8388608 || true
    chmod "$mode" /dev/infiniband/uverbs0
    expect_match out '^  tcp/'
    expect_lanes
    expect_one_warning /dev/infiniband
}

missing_module() {
    install_copy
    rm copy/lib/laneway/laneway_verbs.so
    laneway info >out 2>err
    expect_one_warning 'laneway_verbs\.so'
    expect_match out 'not usable: cannot load the verbs module'
    UCX_TLS=^ib laneway info >out 2>err
    expect_empty err
}

# doctor_under STATUS PROFILE [MODIFIERS]
doctor_under() {
    diagnose "$1" env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" "LANEWAY_TEST_PROFILE=$2" \
        "LANEWAY_TEST_DEVICE=${3:-}" laneway doctor
}

doctor_no_srq() {
    doctor_under 0 e810
    expect_finding note no_srq 'rxe0:1 has no shared receive queue.*LANEWAY_RC_RING_BUDGET'
    doctor_under 3 '' srq_refused
    expect_problems no_srq 'advertised but refused.*firmware'
}

doctor_meaningless_traffic_class() {
    export UCX_IB_TRAFFIC_CLASS=106
    doctor_under 0 mlx5_ib
    expect_finding note traffic_class_meaningless '106 means nothing to rxe0:1.*LANEWAY_IB_SL'
    doctor_under 0 ''
    expect_json out 'all(.findings[]; .cause != "traffic_class_meaningless")'
}

doctor_absent_gid() {
    UCX_TLS=rc UCX_IB_GID_INDEX=200 diagnose 4 laneway doctor
    expect_problems wrong_gid "no GID at index 200.*10\.77\.1\.$NODE v2.*LANEWAY_IB_GID_INDEX=auto"
}

doctor_low_memlock() {
    local limit
    install_copy
    for limit in 0 65536; do
        diagnose 3 prlimit --memlock="$limit" setpriv --reuid 65534 --regid 65534 --clear-groups \
            laneway doctor
        expect_problems low_memlock " $((limit / 1024)) KiB.*ulimit -l unlimited"
    done
}

for name in no_srq meaningless_traffic_class absent_gid low_memlock; do
    run_case "doctor_$name" "doctor_$name"
done
for name in soft_roce mlx5_ib bond_without_devx e810 efa iwarp odd_device no_queue_pairs_left \
    bad_gid_index small_memlock zero_memlock lifted_memlock no_permission missing_module; do
    run_case "info_$name" "$name"
done
finish
