/* Active messages. */
#ifndef UCP_API_AM_H
#define UCP_API_AM_H

#include <ucp/api/ucp_request.h>

UCS_API_BEGIN

UCS_API_END

#endif
