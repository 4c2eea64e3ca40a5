#!/bin/bash
# Inside a guest: puts the RDMA link into its standard state, whatever a case did to it.
set -e

nft flush ruleset
if tc qdisc show dev eth1 | grep -q netem; then
    tc qdisc delete dev eth1 root
fi
# A link MTU of 9000 gives an RDMA MTU of 4096. Fixed neighbours keep a case from inheriting a failed
# address resolution.
ip -batch - <<END
link set eth1 mtu 9000 txqueuelen 10000 up
address replace 10.77.1.$NODE/24 dev eth1
address flush dev eth1 to 169.254.0.0/16
neighbour replace 10.77.1.$PEER lladdr 52:54:00:00:01:0$PEER dev eth1 nud permanent
END
