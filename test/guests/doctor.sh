#!/bin/bash
# Inside both guests: laneway doctor over Soft-RoCE with faults on the wire. Guest 2 is the server.
# A case runs in both up to its examination, and from there on only in guest 1.
# shellcheck disable=SC2317 # The cases are called through run_case.
# shellcheck source=test/tools/lib.sh
. "$LANEWAY_TEST_SRCDIR/test/tools/lib.sh"

export UCX_NET_DEVICES=rxe0:1,eth0 UCX_TLS=rc,tcp
readonly RC='.paths[] | select(.lane | startswith("rc"))'

# drop_arriving NODE MATCH
drop_arriving() {
    if [ "$NODE" -eq "$1" ]; then
        nft "add table inet wire; add chain inet wire arriving { type filter hook input priority 0; };
            add rule inet wire arriving udp dport 4791 $2 drop"
    fi
}

# meet NAME: waits until the other guest has come as far.
meet() {
    local deadline=$((SECONDS + 300))
    touch "/results/doctor-$1-$NODE"
    until [ -e "/results/doctor-$1-$PEER" ]; do
        [ "$SECONDS" -lt "$deadline" ] || fail "the other guest never reached $1"
        sleep 0.1
    done
}

# examine STATUS
examine() {
    local doctor=(timeout 240 env "LD_PRELOAD=$LANEWAY_TEST_PRELOAD" laneway doctor) status=0
    if [ "$NODE" -eq 1 ]; then
        meet "$current"
        diagnose "$1" "${doctor[@]}" 10.77.0.2
        return
    fi
    "${doctor[@]}" --server 2>err &
    wait_until grep -qs 'waiting for a client' err
    meet "$current"
    wait "$!" || status=$?
    expect_equal "$status" "$1"
    expect_no_match err '^interposer:'
    exit 0
}

healthy_with_a_traffic_class() {
    export UCX_TLS=ib,tcp
    [ "$NODE" -eq 1 ] || export UCX_IB_TRAFFIC_CLASS=104
    examine 0
    expect_json out '[.paths[] | select(.works and .from == "server") | [.lane, .traffic_class]] ==
        [["rc", false], ["rc", true], ["ud", false], ["ud", true], ["tcp", false]]'
    expect_json out 'all(.paths[]; .checks.put == "ok" and .checks.get == "ok")'
    expect_json out '[.chosen[] | .lane + "/" + .device] == ["rc/rxe0:1", "rc/rxe0:1"]'
}

server_without_srq() {
    [ "$NODE" -eq 1 ] || export LANEWAY_TEST_PROFILE=e810
    examine 0
    expect_finding note no_srq 'On the server, rxe0:1 has no shared receive queue'
    expect_json out "[$RC | [.lane, .peer_lane, .works]] ==
        [[\"rc\", \"rc_nosrq\", true], [\"rc_nosrq\", \"rc\", true]]"
}

loss_in_one_direction() {
    drop_arriving 1 ''
    examine 3
    expect_problems one_way_loss "from the server's rxe0:1 to the client's .*UDP port 4791"
    expect_json out "[$RC | .checks.small] == [\"ok\", \"failed\"]"
    expect_json out '[.chosen[].lane] == ["tcp", "tcp"]'
}

small_mtu_on_the_way() {
    drop_arriving 2 'meta length > 1500'
    examine 3
    expect_problems mtu_mismatch "Full-size packets are lost from the client's rxe0:1"
    expect_json out "[$RC | .checks | [.small, .full_size]] == [[\"ok\", \"failed\"], [\"ok\", \"ok\"]]"
}

# Index 0 holds the link-local IPv6 address, which this network does not carry.
gid_that_leads_nowhere() {
    drop_arriving "$NODE" 'meta nfproto ipv6'
    [ "$NODE" -eq 1 ] || export UCX_IB_GID_INDEX=0
    examine 3
    expect_problems wrong_gid 'GID indexes auto and 0.*LANEWAY_IB_GID_INDEX=auto'
}

best_gid_is_dead() {
    drop_arriving "$NODE" 'meta nfproto ipv4'
    examine 3
    expect_problems wrong_gid 'best GIDs.* to 10\.77\.1\.2: '
}

traffic_class_is_dropped() {
    export UCX_IB_TRAFFIC_CLASS=104
    drop_arriving 2 'ip dscp 26'
    drop_arriving 2 'ip6 dscp 26'
    examine 3
    expect_problems traffic_class_dropped 'traffic class 104 .*LANEWAY_IB_TRAFFIC_CLASS=auto'
    expect_json out "[$RC | .works != .traffic_class] == [true, true, true, true]"
}

for current in healthy_with_a_traffic_class server_without_srq loss_in_one_direction \
    small_mtu_on_the_way gid_that_leads_nowhere best_gid_is_dead traffic_class_is_dropped; do
    "$LANEWAY_TEST_SRCDIR/test/guests/network.sh"
    run_case "doctor_$current" "$current"
done
"$LANEWAY_TEST_SRCDIR/test/guests/network.sh"
finish
