#include "transports.h"

#include "address.h"

static void keep_no_state(UCS_UNUSED uct_iface_t *iface)
{
}

static ucs_status_t verbs_listen(UCS_UNUSED uct_iface_t *iface, UCS_UNUSED uct_device_t *device)
{
    return UCS_OK;
}

static ucs_status_t verbs_dial(UCS_UNUSED uct_iface_t *iface, UCS_UNUSED const uct_device_t *device,
                               UCS_UNUSED const uct_address_t *remote,
                               UCS_UNUSED uct_proximity_t proximity, UCS_UNUSED uct_conn_t **conn,
                               ucs_reason_t *why)
{
    return ucs_reason_set(why, UCS_ERR_NO_DEVICE, "this lane cannot carry data yet");
}

#define TRANSPORT(which)                                                                           \
    {                                                                                              \
        .lane = (which), .iface_size = sizeof(uct_iface_t), .release = uct_verbs_release,          \
        .init = keep_no_state, .cleanup = keep_no_state, .listen = verbs_listen,                   \
        .route = uct_verbs_route, .dial = verbs_dial,                                              \
    }

const uct_transport_t uct_verbs_rc_transport = TRANSPORT(UCS_LANE_RC);
const uct_transport_t uct_verbs_rc_nosrq_transport = TRANSPORT(UCS_LANE_RC_NOSRQ);
const uct_transport_t uct_verbs_ud_transport = TRANSPORT(UCS_LANE_UD);
