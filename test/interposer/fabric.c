/* Paths, address handles and the headers of received datagrams. */
#include "fabric.h"

#include "calls.h"
#include "controls.h"
#include "objects.h"
#include "rules.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <string.h>

#define HOP_LIMIT  64
#define MARK_V1    IPTOS_ECN_ECT1
#define SL_MASK    15
#define KIND_SHIFT 20
#define KIND_V1    (LINK_IWARP + 1)

uint32_t fabric_psn_offset(bool is_v1)
{
    return (uint32_t)(is_v1 ? KIND_V1 : model.link) << KIND_SHIFT;
}

uint32_t fabric_qkey(uint32_t qkey)
{
    return qkey ^ fabric_psn_offset(false);
}

static void map_ipv4(union ibv_gid *gid, uint32_t address)
{
    *gid = (union ibv_gid){.raw = {[10] = 0xff, 0xff}};
    address = htonl(address);
    memcpy(gid->raw + 12, &address, sizeof(address));
}

static int translate_roce(struct ibv_ah_attr *path, bool *is_v1)
{
    uint32_t real_index;

    if (!path->is_global) {
        violation("a RoCE path lacks is_global");
        return EINVAL;
    }
    if (!gid_real_index(path->grh.sgid_index, &real_index, is_v1)) {
        return EINVAL;
    }
    path->grh.sgid_index = real_index;
    path->grh.traffic_class = (path->grh.traffic_class & ~IPTOS_ECN_MASK) | (*is_v1 ? MARK_V1 : 0);
    return 0;
}

static int translate_over_ipv4(struct ibv_context *context, struct ibv_ah_attr *path)
{
    struct ibv_gid_entry own;
    uint32_t address;

    if (!gid_find_ipv4(context, path->port_num, &own) ||
        (path->is_global && path->grh.sgid_index != model.hidden_gids)) {
        return EINVAL;
    }
    if (model.link == LINK_EFA) {
        if (!path->is_global || !gid_is_native(&path->grh.dgid)) {
            return EINVAL;
        }
        address = gid_ipv4(&path->grh.dgid);
    } else if (path->dlid == 0) {
        violation("an InfiniBand path lacks a LID");
        return EINVAL;
    } else {
        address = (gid_ipv4(&own.gid) & ~LID_MASK) | (path->dlid & LID_MASK);
    }
    *path = (struct ibv_ah_attr){
        .grh = {.sgid_index = own.gid_index, .hop_limit = HOP_LIMIT},
        .is_global = 1,
        .port_num = path->port_num,
    };
    map_ipv4(&path->grh.dgid, address);
    return 0;
}

int path_translate(struct ibv_context *context, struct ibv_ah_attr *path, bool *is_v1)
{
    *is_v1 = false;
    if (model.no_traffic_class && path->grh.traffic_class != 0) {
        return EINVAL;
    }
    switch (model.link) {
    case LINK_ROCE:
        return translate_roce(path, is_v1);
    case LINK_IWARP:
        return EOPNOTSUPP;
    default:
        return translate_over_ipv4(context, path);
    }
}

void path_record(interposer_paths_t *paths, const struct ibv_ah_attr *path)
{
    lock();
    paths->total++;
    paths->service_level[path->sl & SL_MASK]++;
    if (path->is_global) {
        paths->traffic_class[path->grh.traffic_class]++;
        paths->gid_index[path->grh.sgid_index]++;
    }
    unlock();
}

/* Soft-RoCE zeroes what precedes an IPv4 header. RoCE v1 has a full GRH for any address. */
static bool receive_roce(uint8_t grh[GRH_SIZE], const struct iphdr *ipv4)
{
    struct ibv_grh full;
    bool is_ipv4 = grh[0] == 0;
    bool is_v1;

    memcpy(&full, grh, sizeof(full));
    is_v1 = IPTOS_ECN(is_ipv4 ? ipv4->tos : ntohl(full.version_tclass_flow) >> 20) == MARK_V1;
    if (is_ipv4 && is_v1) {
        full.version_tclass_flow = htonl(6U << 28 | (uint32_t)ipv4->tos << 20);
        map_ipv4(&full.sgid, ntohl(ipv4->saddr));
        map_ipv4(&full.dgid, ntohl(ipv4->daddr));
        memcpy(grh, &full, sizeof(full));
    } else if (is_ipv4) {
        memset(grh, GARBAGE, GRH_SIZE - sizeof(*ipv4));
    }
    return is_v1 ? model.has_roce_v1 || model.roce_v1_only : !model.roce_v1_only;
}

bool fabric_receive(struct ibv_wc *wc, uint8_t grh[GRH_SIZE])
{
    struct iphdr ipv4;

    memcpy(&ipv4, grh + GRH_SIZE - sizeof(ipv4), sizeof(ipv4));
    if (model.link == LINK_ROCE) {
        return receive_roce(grh, &ipv4);
    }
    if (model.link == LINK_INFINIBAND) {
        wc->slid = ntohl(ipv4.saddr) & LID_MASK;
    }
    wc->wc_flags &= ~IBV_WC_GRH;
    memset(grh, GARBAGE, GRH_SIZE);
    return true;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah_attr path = *attr;
    struct ibv_ah *ah;
    bool is_v1;
    int error;

    PASS_IF_NESTED(ibv_create_ah, pd, attr);
    if (fault_strikes(CALL_ibv_create_ah)) {
        return NULL;
    }
    error = path_translate(pd->context, &path, &is_v1);
    if (error != 0) {
        errno = error;
        return NULL;
    }
    ah = REAL(ibv_create_ah, pd, &path);
    if (ah != NULL) {
        object_add(OBJECT_AH, ah, pd->context, sizeof(object_t));
        path_record(&report.ah_paths, attr);
    }
    return ah;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
    object_t *object;

    if (fault_strikes(CALL_ibv_destroy_ah)) {
        return errno;
    }
    object = object_withdraw(ah);
    return object_end(object, REAL(ibv_destroy_ah, ah));
}
