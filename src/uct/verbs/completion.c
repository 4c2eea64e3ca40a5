#include "completion.h"

typedef struct cause {
    ucs_status_t status;
    const char *text;
    const char *check;
} cause_t;

#define CHECK_DEVICE "check the kernel's log and the device's firmware"
#define CHECK_MTU    "check that both ends and every switch allow the port's MTU"

static const cause_t causes[] = {
    [IBV_WC_LOC_LEN_ERR] = {UCS_ERR_IO_ERROR, "its length does not fit", CHECK_MTU},
    [IBV_WC_LOC_QP_OP_ERR] = {UCS_ERR_IO_ERROR, "the device could not send it",
                              "check the link, the route and the firewall's output rules"},
    [IBV_WC_LOC_PROT_ERR] = {UCS_ERR_INVALID_ADDR, "the device may not access the local buffer",
                             "check that the buffer outlives its request, and the IOMMU"},
    [IBV_WC_BAD_RESP_ERR] = {UCS_ERR_IO_ERROR, "the peer's device sent a bad response", CHECK_MTU},
    [IBV_WC_LOC_ACCESS_ERR] = {UCS_ERR_IO_ERROR, "the peer's access was refused here",
                               "check that regions stay mapped while peers use them"},
    [IBV_WC_REM_INV_REQ_ERR] = {UCS_ERR_IO_ERROR, "the peer's device found it invalid", CHECK_MTU},
    [IBV_WC_REM_ACCESS_ERR] = {UCS_ERR_INVALID_ADDR, "the peer's device refused its remote key",
                               "check that the peer has not unmapped the region"},
    [IBV_WC_REM_OP_ERR] = {UCS_ERR_IO_ERROR, "the peer's device could not carry it out",
                           "check the peer's log"},
    [IBV_WC_RETRY_EXC_ERR] = {UCS_ERR_ENDPOINT_TIMEOUT, "the peer's device never answered",
                              "check that the peer is running, the link, and flow control"},
    [IBV_WC_RNR_RETRY_EXC_ERR] = {UCS_ERR_IO_ERROR, "the peer had no receive posted",
                                  "check the peer's log"},
    [IBV_WC_RESP_TIMEOUT_ERR] = {UCS_ERR_ENDPOINT_TIMEOUT, "its response never came",
                                 "check that the peer is running, and the link"},
};

static const char *operation_name(const uct_verbs_sent_t *sent)
{
    if (sent == NULL) {
        return "a receive";
    }
    if (sent->opcode == IBV_WR_SEND) {
        return "a send";
    }
    return sent->opcode == IBV_WR_RDMA_WRITE ? "an RDMA write" : "an RDMA read";
}

ucs_status_t uct_verbs_explain_completion(const struct ibv_wc *completion,
                                          const uct_verbs_sent_t *sent, ucs_reason_t *why)
{
    unsigned code = completion->status;
    cause_t cause = {UCS_ERR_IO_ERROR, ibv_wc_status_str(completion->status), CHECK_DEVICE};

    if (code < ucs_array_size(causes) && causes[code].text != NULL) {
        cause = causes[code];
    }
    return ucs_reason_set(why, cause.status, "%s failed: %s (status %u, vendor code 0x%x); %s",
                          operation_name(sent), cause.text, code, completion->vendor_err,
                          cause.check);
}

ucs_status_t uct_verbs_explain_event(enum ibv_event_type event, ucs_reason_t *why)
{
    if (event == IBV_EVENT_QP_ACCESS_ERR) {
        return ucs_reason_set(why, UCS_ERR_IO_ERROR,
                              "the peer used a remote key that is not valid here; check that "
                              "regions stay mapped while peers use them");
    }
    return ucs_reason_set(why, UCS_ERR_IO_ERROR, "the device reported \"%s\"; %s",
                          ibv_event_type_str(event),
                          event == IBV_EVENT_QP_REQ_ERR ? CHECK_MTU : CHECK_DEVICE);
}
