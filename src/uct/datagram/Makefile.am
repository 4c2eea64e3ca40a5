# Reliability over datagrams. It does no I/O, so the tests link it without verbs.
datagram_sources = \
	src/uct/datagram/congestion.c \
	src/uct/datagram/congestion.h \
	src/uct/datagram/engine.c \
	src/uct/datagram/engine.h \
	src/uct/datagram/internal.h \
	src/uct/datagram/packet.h \
	src/uct/datagram/receive.c \
	src/uct/datagram/recovery.c \
	src/uct/datagram/round_trip.h \
	src/uct/datagram/send.c
