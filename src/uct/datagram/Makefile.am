# Reliability over datagrams. It does no I/O, so the tests link it without verbs.
datagram_sources = src/uct/datagram/engine.h
