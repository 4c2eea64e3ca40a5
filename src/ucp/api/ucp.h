/*
 * The UCP API at level 1.22: include this one header.
 *
 * Structures that start with a field mask are read, or filled in, only where the mask says so.
 * Parameter structures are borrowed for the call alone. A worker and its endpoints, keys and
 * requests may be used by the threads that its thread mode allows. Callbacks run only inside the
 * program's own calls on that worker. A refused call says why on stderr.
 */
#ifndef UCP_API_H
#define UCP_API_H

#include <ucp/api/ucp_am.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_config.h>
#include <ucp/api/ucp_context.h>
#include <ucp/api/ucp_datatype.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_endpoint.h>
#include <ucp/api/ucp_listener.h>
#include <ucp/api/ucp_memory.h>
#include <ucp/api/ucp_request.h>
#include <ucp/api/ucp_rma.h>
#include <ucp/api/ucp_stream.h>
#include <ucp/api/ucp_tag.h>
#include <ucp/api/ucp_version.h>
#include <ucp/api/ucp_wakeup.h>
#include <ucp/api/ucp_worker.h>

#endif
