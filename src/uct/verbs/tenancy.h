/*
 * Sharing an adapter among workers, through its removal and return.
 *
 * Only a tenant may use the adapter's handles. Once the device has gone, every tenant is rung and
 * must leave. The last to leave closes the handles, and the next to join opens them again.
 * Any thread may call these.
 */
#ifndef UCT_VERBS_TENANCY_H
#define UCT_VERBS_TENANCY_H

#include "adapter.h"

#define UCT_VERBS_GONE "the device has failed or gone; check the kernel's log"

typedef struct uct_verbs_tenant {
    ucs_loop_t *loop;
    int mailbox; /* an eventfd that this loop watches */
    bool has_joined;
    atomic_bool has_news;
    LIST_ENTRY(uct_verbs_tenant) link;
} uct_verbs_tenant_t;

/** Returns false, and says why, if the device is still gone. */
bool uct_verbs_adapter_join(uct_verbs_adapter_t *adapter, uct_verbs_tenant_t *tenant,
                            ucs_reason_t *why);

/** The tenant's queues must be gone. It need not have joined. */
void uct_verbs_adapter_leave(uct_verbs_adapter_t *adapter, uct_verbs_tenant_t *tenant);

/** For a tenant: has them all look at their ports again, or leave if the device @a has_gone. */
void uct_verbs_adapter_ring(uct_verbs_adapter_t *adapter, bool has_gone);

#endif
