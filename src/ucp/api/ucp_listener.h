/* Listeners. */
#ifndef UCP_API_LISTENER_H
#define UCP_API_LISTENER_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

UCS_API_END

#endif
