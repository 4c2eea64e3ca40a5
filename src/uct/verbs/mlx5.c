/* What only mlx5 adapters have: DevX, and bonds whose ports can be chosen. */
#include "survey.h"

#ifdef HAVE_MLX5

#include <ucs/debug/log.h>

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>

/* Firmware commands are arrays of big-endian words. This one only reads. */
#define QUERY_CAPABILITIES   0x100
#define CURRENT_GENERAL_ONES 1
#define HEADER_WORDS         4
#define CAPABILITY_WORDS     1024

/* On a context of its own, so that whatever goes wrong leaves plain verbs alone. */
static void try_devx(uct_verbs_survey_t *survey)
{
    struct mlx5dv_context_attr attr = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    uint32_t command[HEADER_WORDS] = {htobe32(QUERY_CAPABILITIES << 16),
                                      htobe32(CURRENT_GENERAL_ONES)};
    uint32_t answer[HEADER_WORDS + CAPABILITY_WORDS] = {0};
    struct ibv_context *context = mlx5dv_open_device(survey->device, &attr);
    char call[64];
    int error;

    if (context == NULL) {
        uct_verbs_note_refusal(survey, "devx", "mlx5dv_open_device", errno);
        return;
    }
    error = mlx5dv_devx_general_cmd(context, command, sizeof(command), answer, sizeof(answer));
    if (error == 0) {
        uct_verbs_note(&survey->facts, "devx", "yes",
                       "an mlx5 device; a trial command was answered");
    } else {
        error = error > 0 ? error : errno;
        snprintf(call, sizeof(call), "a command (status 0x%x, syndrome 0x%x)",
                 be32toh(answer[0]) >> 24, be32toh(answer[1]));
        uct_verbs_note_refusal(survey, "devx", call, error);
    }
    ibv_close_device(context);
}

static void find_bond(uct_verbs_survey_t *survey)
{
    struct mlx5dv_context attr = {.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};

    if (mlx5dv_query_device(survey->adapter->context, &attr) != 0 ||
        !(attr.comp_mask & MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS) || attr.num_lag_ports < 2) {
        uct_verbs_note(&survey->facts, "bond_ports", "1", "mlx5dv reports no bond");
        return;
    }
    survey->adapter->bond_ports = attr.num_lag_ports;
    uct_verbs_note_number(&survey->facts, "bond_ports", attr.num_lag_ports,
                          "reported by mlx5dv; RC queue pairs are asked to take turns");
}

void uct_verbs_try_mlx5(uct_verbs_survey_t *survey)
{
    if (mlx5dv_is_supported(survey->device)) {
        try_devx(survey);
        find_bond(survey);
    } else {
        uct_verbs_note(&survey->facts, "devx", "no", "not an mlx5 device");
        uct_verbs_note(&survey->facts, "bond_ports", "1", "not an mlx5 device");
    }
}

void uct_verbs_spread(const uct_verbs_adapter_t *adapter, struct ibv_qp *qp, unsigned turn)
{
    if (adapter->bond_ports > 1 &&
        mlx5dv_modify_qp_lag_port(qp, (uint8_t)(1 + turn % adapter->bond_ports)) != 0) {
        ucs_log(UCS_LOG_LEVEL_DEBUG, "%s refused to tie a queue pair to a port of its bond",
                adapter->name);
    }
}

#else

void uct_verbs_try_mlx5(uct_verbs_survey_t *survey)
{
    uct_verbs_note(&survey->facts, "devx", "not tried", "Laneway was built without libmlx5");
    uct_verbs_note(&survey->facts, "bond_ports", "not tried", "Laneway was built without libmlx5");
}

void uct_verbs_spread(UCS_UNUSED const uct_verbs_adapter_t *adapter, UCS_UNUSED struct ibv_qp *qp,
                      UCS_UNUSED unsigned turn)
{
}

#endif
