# The verbs module.

if HAVE_VERBS
pkglib_LTLIBRARIES += src/laneway_verbs.la
endif

# These call no verbs, so the unit tests link them too.
verbs_address_sources = \
	src/uct/verbs/address.c \
	src/uct/verbs/address.h \
	src/uct/verbs/choice.c \
	src/uct/verbs/choice.h

verbs_adapter_sources = \
	src/uct/verbs/adapter.c \
	src/uct/verbs/adapter.h \
	src/uct/verbs/facts.c \
	src/uct/verbs/memory_trials.c \
	src/uct/verbs/mlx5.c \
	src/uct/verbs/module.c \
	src/uct/verbs/port.c \
	src/uct/verbs/query.c \
	src/uct/verbs/queue_trials.c \
	src/uct/verbs/sources.c \
	src/uct/verbs/survey.h

verbs_lane_sources = \
	src/uct/verbs/transports.c \
	src/uct/verbs/transports.h

src_laneway_verbs_la_SOURCES = $(module_sources) $(datagram_sources) $(regcache_sources) \
	$(verbs_address_sources) $(verbs_adapter_sources) $(verbs_lane_sources)
src_laneway_verbs_la_CFLAGS = $(hidden_cflags)
src_laneway_verbs_la_LDFLAGS = $(module_ldflags)
src_laneway_verbs_la_LIBADD = $(module_libraries) $(VERBS_LIBS)
