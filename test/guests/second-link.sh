#!/bin/bash
# Usage: second-link.sh own-subnet | same-subnet | routed
#
# Inside a guest: brings the spare cable into use, with the Soft-RoCE device rxe1. network.sh takes
# it all away again.
#
#   own-subnet   eth2 has 10.77.2.NODE/24
#   same-subnet  eth2 has 10.77.1.1NODE/24, beside eth1's 10.77.1.NODE
#   routed       leaf has 10.78.NODE.2/24. Behind it is the namespace "router", as 10.78.NODE.1,
#                whose eth2 leads to the other guest's router. No route here points to it yet.
set -e

readonly GATEWAY=52:54:00:00:03:01

# plug_in PREFIX: the two guests' addresses are PREFIX1 and PREFIX2.
plug_in() {
    cat <<END
link set eth2 mtu 9000 txqueuelen 10000 up
address add $1$NODE/24 dev eth2
neighbour replace $1$PEER lladdr 52:54:00:00:02:0$PEER dev eth2 nud permanent
END
}

add_router() {
    ip -batch - <<END
netns add router
link set eth2 netns router
link add leaf mtu 9000 type veth peer name host mtu 9000 address $GATEWAY netns router
address add 10.78.$NODE.2/24 dev leaf
link set leaf up
neighbour replace 10.78.$NODE.1 lladdr $GATEWAY dev leaf nud permanent
END
    nsenter --net=/run/netns/router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward; ip -batch -' <<END
$(plug_in 10.78.0.)
address add 10.78.$NODE.1/24 dev host
link set host up
route add 10.78.$PEER.0/24 via 10.78.0.$PEER
END
}

: >/run/second-link
interface=eth2
case $1 in
own-subnet) plug_in 10.77.2. | ip -batch - ;;
same-subnet) plug_in 10.77.1.1 | ip -batch - ;;
routed)
    add_router
    interface=leaf
    ;;
*) exit 2 ;;
esac
rdma link add rxe1 type rxe netdev "$interface"
