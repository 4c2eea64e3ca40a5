/* Streams. */
#ifndef UCP_API_STREAM_H
#define UCP_API_STREAM_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

UCS_API_END

#endif
