# The verbs module.

if HAVE_VERBS
pkglib_LTLIBRARIES += src/laneway_verbs.la
endif

# These call no verbs, so the unit tests link them too.
verbs_address_sources = \
	src/uct/verbs/address.c \
	src/uct/verbs/address.h \
	src/uct/verbs/choice.c \
	src/uct/verbs/choice.h \
	src/uct/verbs/headway.h \
	src/uct/verbs/verdict.c \
	src/uct/verbs/verdict.h

verbs_adapter_sources = \
	src/uct/verbs/adapter.c \
	src/uct/verbs/adapter.h \
	src/uct/verbs/facts.c \
	src/uct/verbs/memory_trials.c \
	src/uct/verbs/mlx5.c \
	src/uct/verbs/module.c \
	src/uct/verbs/pins.c \
	src/uct/verbs/pins.h \
	src/uct/verbs/port.c \
	src/uct/verbs/query.c \
	src/uct/verbs/queue_trials.c \
	src/uct/verbs/sources.c \
	src/uct/verbs/survey.h \
	src/uct/verbs/tenancy.c \
	src/uct/verbs/tenancy.h

verbs_lane_sources = \
	src/uct/verbs/cm.c \
	src/uct/verbs/cm.h \
	src/uct/verbs/completion.c \
	src/uct/verbs/completion.h \
	src/uct/verbs/conn.c \
	src/uct/verbs/conn.h \
	src/uct/verbs/dial.c \
	src/uct/verbs/events.c \
	src/uct/verbs/health.c \
	src/uct/verbs/health.h \
	src/uct/verbs/iface.h \
	src/uct/verbs/meeting.h \
	src/uct/verbs/polling.c \
	src/uct/verbs/queues.c \
	src/uct/verbs/queues.h \
	src/uct/verbs/rc.h \
	src/uct/verbs/rc_ending.c \
	src/uct/verbs/rc_gpu.c \
	src/uct/verbs/rc_queue.c \
	src/uct/verbs/rc_setup.c \
	src/uct/verbs/rc_stream.c \
	src/uct/verbs/rc_transfer.c \
	src/uct/verbs/slots.c \
	src/uct/verbs/slots.h \
	src/uct/verbs/station.c \
	src/uct/verbs/station.h \
	src/uct/verbs/transports.c \
	src/uct/verbs/transports.h \
	src/uct/verbs/ud.h \
	src/uct/verbs/ud_queue.c \
	src/uct/verbs/ud_routes.c \
	src/uct/verbs/ud_setup.c \
	src/uct/verbs/ud_stream.c

src_laneway_verbs_la_SOURCES = $(module_sources) $(datagram_sources) $(regcache_sources) \
	$(verbs_address_sources) $(verbs_adapter_sources) $(verbs_lane_sources)
src_laneway_verbs_la_CFLAGS = $(hidden_cflags)
src_laneway_verbs_la_LDFLAGS = $(module_ldflags)
src_laneway_verbs_la_LIBADD = $(module_libraries) $(VERBS_LIBS)
