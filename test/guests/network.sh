#!/bin/bash
# Inside a guest: puts the RDMA link into its standard state and takes the second link away,
# whatever a case did to them.
set -e

# clear_queueing INTERFACE
clear_queueing() {
    if [[ $(tc qdisc show dev "$1") == *netem* ]]; then
        tc qdisc delete dev "$1" root
    fi
}

remove_second_link() {
    if [ -e /sys/class/infiniband/rxe1 ]; then
        rdma link delete rxe1
    fi
    if [ -e /run/netns/router ]; then
        # Left in the namespace, the cable would come back only some time after its end.
        ip -netns router link set eth2 netns 1
        ip -batch - <<END
link delete leaf
netns delete router
END
        while ip rule delete table 78 2>/dev/null; do :; done
    fi
    clear_queueing eth2
    ip -batch - <<END
address flush dev eth2
link set eth2 down
END
}

if [ -e /run/second-link ]; then
    remove_second_link
    rm /run/second-link
fi
nft flush ruleset
clear_queueing eth1
echo 0 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6
# A link MTU of 9000 gives an RDMA MTU of 4096. Removing addresses first keeps the GID indexes the
# same. A fixed neighbour keeps a case from inheriting a failed address resolution.
ip -batch - <<END
link set eth1 mtu 9000 txqueuelen 10000 up
address flush dev eth1 to 169.254.0.0/16
address replace 10.77.1.$NODE/24 dev eth1
neighbour flush dev eth1
neighbour replace 10.77.1.$PEER lladdr 52:54:00:00:01:0$PEER dev eth1 nud permanent
END
# One send that the kernel refuses stops Soft-RoCE's management queue pair, and so rdma_cm, for good.
if [[ $(rdma resource show qp) == *"type GSI state ERR"* ]]; then
    rdma link delete rxe0
fi
if [ ! -e /sys/class/infiniband/rxe0 ]; then
    rdma link add rxe0 type rxe netdev eth1
fi
