# The verbs module.
EXTRA_DIST += $(datagram_sources) $(regcache_sources) src/uct/verbs/adapter.h src/uct/verbs/address.h
