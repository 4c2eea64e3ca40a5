/* The objects of this layer, which all refer to each other. */
#ifndef UCP_TYPES_H
#define UCP_TYPES_H

#include <ucp/api/ucp.h>

#include <sys/queue.h>

typedef struct ucp_context ucp_context_t;
typedef struct ucp_worker ucp_worker_t;
typedef struct ucp_peer ucp_peer_t;
typedef struct ucp_ep ucp_ep_t;
typedef struct ucp_request ucp_request_t;
typedef struct ucp_recv_desc ucp_message_t;
typedef struct ucp_mem ucp_region_t;
typedef struct ucp_rkey ucp_rkey_t;

typedef TAILQ_HEAD(ucp_request_list, ucp_request) ucp_request_list_t;
typedef TAILQ_HEAD(ucp_ep_list, ucp_ep) ucp_ep_list_t;
typedef TAILQ_HEAD(ucp_peer_list, ucp_peer) ucp_peer_list_t;

#endif
