#!/bin/bash
# Inside a guest: puts the RDMA link into its standard state, whatever a case did to it.
set -e

nft flush ruleset
if [[ $(tc qdisc show dev eth1) == *netem* ]]; then
    tc qdisc delete dev eth1 root
fi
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
