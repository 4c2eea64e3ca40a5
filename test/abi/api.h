/* Everything that is compared. It is compiled with Laneway's headers and with UCX's. */
#include <ucp/api/ucp.h>

#if UCP_API_MINOR >= 22
#include <ucp/api/device/ucp_host.h>
#endif
