hidden_cflags = $(AM_CFLAGS) -fvisibility=hidden -fno-semantic-interposition

# Code without global state. The library and each module link a copy of their own.

noinst_LTLIBRARIES += src/libstateless.la
src_libstateless_la_CPPFLAGS = $(AM_CPPFLAGS) $(SODIUM_CFLAGS)
src_libstateless_la_CFLAGS = $(hidden_cflags)
src_libstateless_la_LIBADD = $(SODIUM_LIBS) $(NUMA_LIBS)
src_libstateless_la_SOURCES = \
	src/ucs/async/bell.c \
	src/ucs/async/bell.h \
	src/ucs/async/loop.c \
	src/ucs/async/loop.h \
	src/ucs/datastruct/buffers.c \
	src/ucs/datastruct/buffers.h \
	src/ucs/datastruct/choice.c \
	src/ucs/datastruct/choice.h \
	src/ucs/datastruct/free_list.h \
	src/ucs/datastruct/hash.h \
	src/ucs/datastruct/id_table.c \
	src/ucs/datastruct/id_table.h \
	src/ucs/datastruct/pool.c \
	src/ucs/datastruct/pool.h \
	src/ucs/debug/reason.c \
	src/ucs/debug/reason.h \
	src/ucs/sys/compiler.h \
	src/ucs/sys/copy.c \
	src/ucs/sys/copy.h \
	src/ucs/sys/host.c \
	src/ucs/sys/host.h \
	src/ucs/sys/numa.c \
	src/ucs/sys/numa.h \
	src/ucs/sys/text.h \
	src/ucs/sys/thread.h \
	src/ucs/sys/time.h \
	src/ucs/type/status.c \
	src/uct/base/device_list.c \
	src/uct/base/gather.h \
	src/uct/base/ip.c \
	src/uct/base/ip.h \
	src/uct/base/listener.c \
	src/uct/base/listener.h

# What every module is built from. Like the library, a module is never unloaded.

module_sources = src/uct/base/imports.c
module_libraries = src/libstateless.la
module_ldflags = -module -avoid-version -export-symbols-regex '^laneway_module$$' -Wl,-z,nodelete
if !SANITIZED
module_ldflags += -Wl,-z,defs
endif

# The library. Unit tests link the internal archive, where hidden symbols are still in reach.

noinst_LTLIBRARIES += src/libucp_internal.la
src_libucp_internal_la_CPPFLAGS = $(AM_CPPFLAGS) $(SODIUM_CFLAGS)
src_libucp_internal_la_CFLAGS = $(hidden_cflags)
src_libucp_internal_la_LIBADD = src/libstateless.la
src_libucp_internal_la_SOURCES = \
	src/ucp/am/am.h \
	src/ucp/am/arrival.c \
	src/ucp/am/delivery.c \
	src/ucp/am/fetch.c \
	src/ucp/am/message.h \
	src/ucp/am/receive.c \
	src/ucp/am/send.c \
	src/ucp/channel/channel.c \
	src/ucp/channel/channel.h \
	src/ucp/channel/credit.c \
	src/ucp/channel/credit.h \
	src/ucp/channel/frame.h \
	src/ucp/channel/incoming.c \
	src/ucp/channel/outgoing.c \
	src/ucp/connect/client.c \
	src/ucp/connect/conn_request.c \
	src/ucp/connect/connection.c \
	src/ucp/connect/connection.h \
	src/ucp/connect/intro.c \
	src/ucp/connect/intro.h \
	src/ucp/connect/listener.c \
	src/ucp/connect/listener.h \
	src/ucp/connect/listeners.h \
	src/ucp/connect/parting.c \
	src/ucp/connect/server.c \
	src/ucp/core/compat.c \
	src/ucp/core/compat.h \
	src/ucp/core/compat_messages.c \
	src/ucp/core/compat_rma.c \
	src/ucp/core/config.c \
	src/ucp/core/config.h \
	src/ucp/core/context.c \
	src/ucp/core/context.h \
	src/ucp/core/dispatch.c \
	src/ucp/core/dormant.c \
	src/ucp/core/dormant.h \
	src/ucp/core/ep.c \
	src/ucp/core/ep.h \
	src/ucp/core/ep_pairing.c \
	src/ucp/core/ep_query.c \
	src/ucp/core/ep_queue.c \
	src/ucp/core/flush.c \
	src/ucp/core/liveness.c \
	src/ucp/core/peer.c \
	src/ucp/core/peer.h \
	src/ucp/core/progress.c \
	src/ucp/core/report.c \
	src/ucp/core/report.h \
	src/ucp/core/request.c \
	src/ucp/core/request.h \
	src/ucp/core/request_query.c \
	src/ucp/core/roll_call.c \
	src/ucp/core/roll_call.h \
	src/ucp/core/shutdown.c \
	src/ucp/core/shutdown.h \
	src/ucp/core/traffic.c \
	src/ucp/core/types.h \
	src/ucp/core/upcall.h \
	src/ucp/core/wait_mem.c \
	src/ucp/core/wakeup.c \
	src/ucp/core/wakeup.h \
	src/ucp/core/worker.c \
	src/ucp/core/worker.h \
	src/ucp/core/worker_info.c \
	src/ucp/dt/data.c \
	src/ucp/dt/data.h \
	src/ucp/failover/contact.c \
	src/ucp/failover/events.c \
	src/ucp/failover/events.h \
	src/ucp/failover/failback.c \
	src/ucp/failover/failover.c \
	src/ucp/failover/failover.h \
	src/ucp/failover/outages.c \
	src/ucp/failover/outages.h \
	src/ucp/failover/paths.c \
	src/ucp/failover/paths.h \
	src/ucp/failover/rescue.c \
	src/ucp/failover/rescue.h \
	src/ucp/failover/verdict.c \
	src/ucp/gpu/chunks.c \
	src/ucp/gpu/chunks.h \
	src/ucp/gpu/copy.c \
	src/ucp/gpu/copy.h \
	src/ucp/gpu/exports.c \
	src/ucp/gpu/gpu.h \
	src/ucp/gpu/imports.c \
	src/ucp/gpu/internal.h \
	src/ucp/gpu/own_copies.c \
	src/ucp/gpu/paths.c \
	src/ucp/gpu/pull.c \
	src/ucp/gpu/pull_pieces.c \
	src/ucp/gpu/pull_tickets.c \
	src/ucp/gpu/rdma.c \
	src/ucp/gpu/retired.c \
	src/ucp/gpu/serve.c \
	src/ucp/gpu/slots.c \
	src/ucp/gpu/state.c \
	src/ucp/gpu/window.c \
	src/ucp/gpu/window.h \
	src/ucp/gpu/window_memory.c \
	src/ucp/gpu/window_queue.c \
	src/ucp/proto/direct.c \
	src/ucp/proto/direct.h \
	src/ucp/proto/eager.c \
	src/ucp/proto/eager.h \
	src/ucp/proto/flow.c \
	src/ucp/proto/flow.h \
	src/ucp/proto/loans.c \
	src/ucp/proto/loans.h \
	src/ucp/proto/parked.c \
	src/ucp/proto/parked.h \
	src/ucp/proto/rendezvous.h \
	src/ucp/proto/rendezvous_receive.c \
	src/ucp/proto/rendezvous_send.c \
	src/ucp/rail/dialling.c \
	src/ucp/rail/haul.c \
	src/ucp/rail/internal.h \
	src/ucp/rail/pieces.c \
	src/ucp/rail/rail.c \
	src/ucp/rail/rails.h \
	src/ucp/rail/reads.c \
	src/ucp/rail/schedule.c \
	src/ucp/rail/schedule.h \
	src/ucp/rail/serve.c \
	src/ucp/rail/watch.c \
	src/ucp/rma/access.c \
	src/ucp/rma/access.h \
	src/ucp/rma/attach.c \
	src/ucp/rma/bulk.c \
	src/ucp/rma/calls.c \
	src/ucp/rma/device.c \
	src/ucp/rma/issue.c \
	src/ucp/rma/issue.h \
	src/ucp/rma/region.c \
	src/ucp/rma/region.h \
	src/ucp/rma/region_info.c \
	src/ucp/rma/region_memory.c \
	src/ucp/rma/region_memory.h \
	src/ucp/rma/replies.c \
	src/ucp/rma/rkey.c \
	src/ucp/rma/rkey.h \
	src/ucp/rma/rma.h \
	src/ucp/rma/striped.c \
	src/ucp/rma/target.c \
	src/ucp/stream/arrival.c \
	src/ucp/stream/receive.c \
	src/ucp/stream/send.c \
	src/ucp/stream/stream.c \
	src/ucp/stream/stream.h \
	src/ucp/tag/arrival.c \
	src/ucp/tag/match.c \
	src/ucp/tag/match.h \
	src/ucp/tag/posted.h \
	src/ucp/tag/receive.c \
	src/ucp/tag/send.c \
	src/ucp/tag/tag.h \
	src/ucp/wireup/accept.c \
	src/ucp/wireup/address.c \
	src/ucp/wireup/address.h \
	src/ucp/wireup/candidate.h \
	src/ucp/wireup/candidates.c \
	src/ucp/wireup/choose.c \
	src/ucp/wireup/deadlines.c \
	src/ucp/wireup/device_report.c \
	src/ucp/wireup/dial.c \
	src/ucp/wireup/dial.h \
	src/ucp/wireup/explain.c \
	src/ucp/wireup/handover.c \
	src/ucp/wireup/handover.h \
	src/ucp/wireup/handshake.c \
	src/ucp/wireup/handshake.h \
	src/ucp/wireup/line.c \
	src/ucp/wireup/line.h \
	src/ucp/wireup/local.c \
	src/ucp/wireup/move.c \
	src/ucp/wireup/order.h \
	src/ucp/wireup/race.c \
	src/ucp/wireup/race.h \
	src/ucp/wireup/rank.c \
	src/ucp/wireup/rank.h \
	src/ucp/wireup/sideline.c \
	src/ucp/wireup/sideline.h \
	src/ucp/wireup/sideline_dial.c \
	src/ucp/wireup/sideline_state.h \
	src/ucp/wireup/tether.c \
	src/ucp/wireup/wireup.h \
	src/ucs/async/service.c \
	src/ucs/async/service.h \
	src/ucs/async/token.c \
	src/ucs/async/token.h \
	src/ucs/debug/log.c \
	src/ucs/debug/log.h \
	src/ucs/sys/fd.c \
	src/ucs/sys/fd.h \
	src/ucs/sys/shared_memory.c \
	src/ucs/sys/shared_memory.h \
	src/uct/api/conn.h \
	src/uct/api/gpu.h \
	src/uct/api/socket.h \
	src/uct/api/transport.h \
	src/uct/base/devices.c \
	src/uct/base/devices.h \
	src/uct/base/fd_queue.h \
	src/uct/base/gpu_driver.c \
	src/uct/base/gpu_driver.h \
	src/uct/base/link_watch.c \
	src/uct/base/link_watch.h \
	src/uct/base/loader.c \
	src/uct/base/module.h \
	src/uct/base/rdma.c \
	src/uct/base/rdma.h \
	src/uct/self/self.c \
	src/uct/self/self.h \
	src/uct/shm/claims.h \
	src/uct/shm/conn.c \
	src/uct/shm/cross_memory.c \
	src/uct/shm/fill.c \
	src/uct/shm/fill.h \
	src/uct/shm/iface.c \
	src/uct/shm/internal.h \
	src/uct/shm/polling.c \
	src/uct/shm/reading.c \
	src/uct/shm/segment.h \
	src/uct/shm/shm.h \
	src/uct/shm/writing.c \
	src/uct/tcp/address.c \
	src/uct/tcp/conn.c \
	src/uct/tcp/devices.c \
	src/uct/tcp/iface.c \
	src/uct/tcp/interfaces.c \
	src/uct/tcp/interfaces.h \
	src/uct/tcp/internal.h \
	src/uct/tcp/liveness.c \
	src/uct/tcp/socket.c \
	src/uct/tcp/tcp.h

include src/ucs/config/Makefile.am
include src/ucs/memory/Makefile.am
include src/uct/cuda/Makefile.am
include src/uct/datagram/Makefile.am
include src/uct/verbs/Makefile.am

# -Bsymbolic-functions: our calls to our own API must not reach a real UCX in the same process.
# nodelete: a service thread may outlive a dlclose().
pkglib_LTLIBRARIES += src/libucp.la
src_libucp_la_SOURCES =
src_libucp_la_LIBADD = src/libucp_internal.la
src_libucp_la_LDFLAGS = -version-info 0:0:0 -Wl,-Bsymbolic-functions -Wl,-z,nodelete
