/* TLS: from Laneway's and UCX's names for transports to the set of allowed lanes. */
#include "parse.h"

enum {
    SELF = 1 << UCS_LANE_SELF,
    SHM = 1 << UCS_LANE_SHM,
    RC_NOSRQ = 1 << UCS_LANE_RC_NOSRQ,
    RC = 1 << UCS_LANE_RC | RC_NOSRQ,
    UD = 1 << UCS_LANE_UD,
    TCP = 1 << UCS_LANE_TCP,
    CUDA_IPC = 1 << UCS_LANE_CUDA_IPC,
    CUDA_COPY = 1 << UCS_LANE_CUDA_COPY,
    ALL = (1 << UCS_LANE_COUNT) - 1,

    /*
     * A name with this flag is one of several ways in which UCX reaches the same hardware. Whoever
     * allows it wants that hardware; whoever bans it still expects the other ways to work.
     */
    VARIANT = 1 << UCS_LANE_COUNT,

    /* Variants whose banning has an effect all the same. */
    CMA = VARIANT << 1,
    POSIX = VARIANT << 2,
    SYSV = VARIANT << 3
};

/* The first entries are the lanes' own names, which also wins them the ties among suggestions. */
static const ucs_keyword_t transports[] = {
    [UCS_LANE_SELF] = {"self", SELF},
    [UCS_LANE_SHM] = {"shm", SHM},
    [UCS_LANE_RC] = {"rc", RC},
    [UCS_LANE_RC_NOSRQ] = {"rc_nosrq", RC_NOSRQ},
    [UCS_LANE_UD] = {"ud", UD},
    [UCS_LANE_TCP] = {"tcp", TCP},
    [UCS_LANE_CUDA_IPC] = {"cuda_ipc", CUDA_IPC},
    [UCS_LANE_CUDA_COPY] = {"cuda_copy", CUDA_COPY},

    {"all", ALL},
    {"sm", SHM},
    {"mm", SHM},
    {"ib", RC | UD},
    {"rc_v", RC},
    {"rc_verbs", RC},
    {"ud_v", UD},
    {"ud_verbs", UD},
    {"cuda", CUDA_IPC | CUDA_COPY},

    {"posix", SHM | VARIANT | POSIX},
    {"sysv", SHM | VARIANT | SYSV},
    {"cma", SHM | VARIANT | CMA},
    {"xpmem", SHM | VARIANT},
    {"knem", SHM | VARIANT},
    {"rc_x", RC | VARIANT},
    {"rc_mlx5", RC | VARIANT},
    {"dc", RC | VARIANT},
    {"dc_x", RC | VARIANT},
    {"dc_mlx5", RC | VARIANT},
    {"ud_x", UD | VARIANT},
    {"ud_mlx5", UD | VARIANT},

    /* No counterpart here. */
    {"gdr_copy", 0},
    {"rocm", 0},
    {"rocm_copy", 0},
    {"rocm_ipc", 0},
    {"rocm_gdr", 0},
    {"ze", 0},
    {"ze_copy", 0},
    {"ze_ipc", 0},
    {"gaudi", 0},
    {"gaudi_gdr", 0},
    {"srd", 0},
    {"gga", 0},
    {"gga_mlx5", 0},
    {"rc_gda", 0},
    {"ugni", 0},
    {"ugni_rdma", 0},
    {"ugni_smsg", 0},
    {"ugni_udt", 0},
    {"rdmacm", 0},
    {"sockcm", 0},
    {NULL, 0},
};

const char *ucs_lane_name(ucs_lane_t lane)
{
    return (unsigned)lane < UCS_LANE_COUNT ? transports[lane].name : "unknown";
}

ucs_status_t ucs_parse_lanes(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_name_list_t list = ucs_name_list(text);
    ucs_status_t status = ucs_name_list_check(text, why);
    uint64_t named = 0;
    ucs_word_t name;

    if (status != UCS_OK) {
        return status;
    }

    while (ucs_name_list_next(&list, &name)) {
        /* ":aux" speaks only of connection set-up, which TLS does not restrict here. */
        bool setup_only = ucs_word_take_suffix(&name, ":aux");
        uint64_t meaning;

        ucs_word_take_prefix(&name, "\\");
        status = ucs_parse_keyword(name, transports, "lane", &meaning, why);
        if (status != UCS_OK) {
            return status;
        }
        if (list.bans && (meaning & VARIANT)) {
            meaning &= ~(uint64_t)ALL;
        }
        if (!setup_only) {
            named |= meaning;
        }
    }

    /* Without both of these, UCX has no shared memory on an ordinary host. */
    if ((named & POSIX) && (named & SYSV)) {
        named |= SHM;
    }
    settings->lanes = (list.bans ? ~named : named) & ALL;
    settings->cma_banned = list.bans && (named & CMA);
    settings->gpu_banned = list.bans && (named & CUDA_COPY);
    return UCS_OK;
}
