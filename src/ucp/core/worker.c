/* Creating a worker, and what can be asked about it. shutdown.c ends one. */
#include "worker.h"

#include "request.h"
#include "shutdown.h"

#include <ucp/wireup/address.h>

#include <ucs/debug/log.h>

#include <inttypes.h>
#include <stdlib.h>

static void init_state(ucp_worker_t *worker, ucp_context_t *context)
{
    worker->context = context;
    worker->features = context->features;
    worker->in_user_call = true;
    worker->burst_lead = 1;
    worker->channels = (ucp_channel_group_t){
        .handlers = ucp_frame_handlers,
        .returned = ucp_request_returned,
        .buffers = &worker->buffers,
    };
    worker->service_client.token = &worker->token;
    worker->service_client.loop = &worker->loop;
    worker->service_client.serve = ucp_worker_serve;

    for (unsigned account = 0; account < UCP_ACCOUNT_COUNT; account++) {
        worker->budgets[account].size = context->settings.unexpected_budget;
        TAILQ_INIT(&worker->starved_peers[account]);
    }
    TAILQ_INIT(&worker->active_peers);
    TAILQ_INIT(&worker->completed);
    TAILQ_INIT(&worker->upcalls.list);
    TAILQ_INIT(&worker->unflushed_eps);
    TAILQ_INIT(&worker->eps);
    TAILQ_INIT(&worker->events.waiting);
    ucp_streams_init(&worker->streams);
    ucp_gpu_worker_init(worker);
    ucs_pool_init(&worker->requests, sizeof(ucp_request_t), context->request_size,
                  context->request_init, context->request_cleanup);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    ucs_thread_mode_t mode = (params->field_mask & UCP_WORKER_PARAM_FIELD_THREAD_MODE)
                                 ? params->thread_mode
                                 : UCS_THREAD_MODE_SINGLE;
    ucp_worker_t *worker;
    ucs_status_t status;
    ucs_reason_t why;

    if (ucp_context_is_inherited(context)) {
        return UCP_ERR_FORKED;
    }
    if ((unsigned)mode >= UCS_THREAD_MODE_LAST) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_worker_create: %d is not a thread mode",
                          (int)mode);
    }
    worker = calloc(1, sizeof(*worker));
    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    init_state(worker, context);
    worker->thread_mode = mode;
    if (params->field_mask & UCP_WORKER_PARAM_FIELD_CLIENT_ID) {
        worker->client_id = params->client_id;
    }

    status = ucp_am_init(&worker->am, params);
    if (status != UCS_OK) {
        goto err_free;
    }
    status = ucp_match_init(&worker->match);
    if (status != UCS_OK) {
        goto err_free;
    }
    status = ucs_loop_init(&worker->loop, &why);
    if (status != UCS_OK) {
        ucs_error("ucp_worker_create: %s", why.text);
        goto err_match;
    }
    status = ucp_wakeup_open(worker, params, &why);
    if (status != UCS_OK) {
        ucs_error("ucp_worker_create: %s", why.text);
        goto err_loop;
    }
    status = ucp_wireup_open(worker);
    if (status != UCS_OK) {
        goto err_loop;
    }

    if ((params->field_mask & UCP_WORKER_PARAM_FIELD_NAME) && params->name != NULL) {
        snprintf(worker->name, sizeof(worker->name), "%s", params->name);
    } else {
        snprintf(worker->name, sizeof(worker->name), "%016" PRIx64, ucp_worker_id(worker));
    }
    ucs_token_init(&worker->token, mode == UCS_THREAD_MODE_MULTI, context->service.wake_fd);
    ucs_service_add(&context->service, &worker->service_client);
    ucp_register_worker(worker);
    *worker_p = worker;
    return UCS_OK;

err_loop:
    ucs_loop_cleanup(&worker->loop);
err_match:
    ucp_match_cleanup(&worker->match);
err_free:
    free(worker);
    return status;
}

/* The devices never change after creation, so an address needs no token. */
static ucs_status_t make_address(const ucp_worker_t *worker, bool network_only,
                                 ucp_address_t **address_p, size_t *length_p)
{
    ucp_peer_address_t address;

    ucp_wireup_own_address(worker, network_only, &address);
    *address_p = ucp_address_pack(&address, length_p);
    return *address_p != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address_p,
                                    size_t *address_length_p)
{
    return make_address(worker, false, address_p, address_length_p);
}

void ucp_worker_release_address(UCS_UNUSED ucp_worker_h worker, ucp_address_t *address)
{
    free(address);
}

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr)
{
    uint64_t fields = attr->field_mask;

    if (fields & UCP_WORKER_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = worker->thread_mode;
    }
    if (fields & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER) {
        attr->max_am_header = (worker->features & UCP_FEATURE_AM) ? UCP_AM_HEADER_MAX : 0;
    }
    if (fields & UCP_WORKER_ATTR_FIELD_NAME) {
        memcpy(attr->name, worker->name, sizeof(attr->name));
    }
    if (fields & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING) {
        attr->max_debug_string = UCS_REASON_MAX;
    }
    if (fields & UCP_WORKER_ATTR_FIELD_ADDRESS) {
        bool network_only = (fields & UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS) &&
                            (attr->address_flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY);

        return make_address(worker, network_only, &attr->address, &attr->address_length);
    }
    return UCS_OK;
}

ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr)
{
    ucp_peer_address_t parsed;
    ucs_status_t status;
    ucs_reason_t why;

    status = ucp_address_unpack(address, &parsed, &why);
    if (status != UCS_OK) {
        return ucs_refuse(status, "ucp_worker_address_query: %s", why.text);
    }
    if (attr->field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID) {
        attr->worker_uid = parsed.identity.worker_id;
    }
    return UCS_OK;
}
