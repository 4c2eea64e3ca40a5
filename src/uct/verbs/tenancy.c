#include "tenancy.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

/* What the trials showed is believed of the device that returns under the same name. */
static bool reopen(uct_verbs_adapter_t *adapter, ucs_reason_t *why)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    bool is_open = false;

    if (devices == NULL) {
        return false;
    }
    for (size_t i = 0; devices[i] != NULL && !is_open; i++) {
        is_open = strcmp(ibv_get_device_name(devices[i]), adapter->name) == 0 &&
                  uct_verbs_adapter_attach(adapter, devices[i], why);
    }
    ibv_free_device_list(devices);
    if (!is_open) {
        uct_verbs_adapter_detach(adapter);
    }
    return is_open;
}

bool uct_verbs_adapter_join(uct_verbs_adapter_t *adapter, uct_verbs_tenant_t *tenant,
                            ucs_reason_t *why)
{
    ucs_reason_format(why, UCT_VERBS_GONE);
    pthread_mutex_lock(&adapter->tenants_lock);
    /* Only tenants read the events, so it may have gone unnoticed. */
    if (!adapter->is_gone && LIST_EMPTY(&adapter->tenants) &&
        ibv_query_device(adapter->context, &(struct ibv_device_attr){0}) == EIO) {
        uct_verbs_adapter_detach(adapter);
        adapter->is_gone = true;
    }
    if (adapter->is_gone && LIST_EMPTY(&adapter->tenants) && reopen(adapter, why)) {
        adapter->is_gone = false;
    }
    if (!adapter->is_gone) {
        LIST_INSERT_HEAD(&adapter->tenants, tenant, link);
        tenant->has_joined = true;
    }
    pthread_mutex_unlock(&adapter->tenants_lock);
    return tenant->has_joined;
}

void uct_verbs_adapter_leave(uct_verbs_adapter_t *adapter, uct_verbs_tenant_t *tenant)
{
    if (!tenant->has_joined) {
        return;
    }
    pthread_mutex_lock(&adapter->tenants_lock);
    LIST_REMOVE(tenant, link);
    tenant->has_joined = false;
    if (adapter->is_gone && LIST_EMPTY(&adapter->tenants)) {
        uct_verbs_adapter_detach(adapter);
    }
    pthread_mutex_unlock(&adapter->tenants_lock);
}

void uct_verbs_adapter_ring(uct_verbs_adapter_t *adapter, bool has_gone)
{
    uct_verbs_tenant_t *tenant;

    pthread_mutex_lock(&adapter->tenants_lock);
    if (has_gone) {
        adapter->is_gone = true;
    }
    LIST_FOREACH (tenant, &adapter->tenants, link) {
        tenant->has_news = true;
        eventfd_write(tenant->mailbox, 1);
        ucs_loop_request_check(tenant->loop);
    }
    pthread_mutex_unlock(&adapter->tenants_lock);
}
