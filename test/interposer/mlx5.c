/* The few direct verbs of mlx5. The real library would refuse Soft-RoCE, so it is never called. */
#include "calls.h"
#include "controls.h"
#include "device.h"
#include "qp.h"
#include "rules.h"

#include <infiniband/mlx5dv.h>

/* A command starts with its opcode; an answer with its status, and a syndrome at byte 4. */
#define COMMAND_SIZE_MIN     16
#define OPCODE_QUERY_HCA_CAP 0x100
#define STATUS_BAD_OPCODE    2
#define STATUS_BAD_PARAMETER 3

EXPORT bool mlx5dv_is_supported(struct ibv_device *device)
{
    (void)device;
    controls_load();
    return model.is_mlx5;
}

/* Returns an errno. */
static int enter(target_t call)
{
    if (fault_strikes(call)) {
        return errno;
    }
    return model.is_mlx5 ? 0 : refuse(EOPNOTSUPP);
}

EXPORT struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
                                              struct mlx5dv_context_attr *attr)
{
    struct ibv_context *context = enter(CALL_mlx5dv_open_device) != 0 ? NULL : device_open(device);

    if (context != NULL) {
        context_record_t *record = object_find(context);

        record->has_devx = attr != NULL && (attr->flags & MLX5DV_CONTEXT_FLAGS_DEVX);
    }
    return context;
}

EXPORT int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    int error = enter(CALL_mlx5dv_query_device);

    (void)ctx_in;
    if (error != 0) {
        return error;
    }
    attrs_out->version = 0;
    attrs_out->flags = MLX5DV_CONTEXT_FLAGS_CQE_V1;
    attrs_out->comp_mask &= MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS;
    if (attrs_out->comp_mask != 0) {
        attrs_out->num_lag_ports = model.lag_ports;
    }
    return 0;
}

/* A query of capabilities is answered with none. */
EXPORT int mlx5dv_devx_general_cmd(struct ibv_context *context, const void *in, size_t inlen,
                                   void *out, size_t outlen)
{
    static const uint8_t syndrome[] = {0x00, 0x5a, 0x17, 0xc3};
    const context_record_t *record = object_find(context);
    const uint8_t *command = in;
    uint8_t *answer = out;
    int error = enter(CALL_mlx5dv_devx_general_cmd);

    if (error != 0) {
        return error;
    }
    if (record == NULL || !record->has_devx || inlen < COMMAND_SIZE_MIN ||
        outlen < COMMAND_SIZE_MIN) {
        return refuse(EINVAL);
    }
    memset(answer, 0, outlen);
    if (model.no_devx || (command[0] << 8 | command[1]) != OPCODE_QUERY_HCA_CAP) {
        answer[0] = model.no_devx ? STATUS_BAD_PARAMETER : STATUS_BAD_OPCODE;
        memcpy(answer + 4, syndrome, sizeof(syndrome));
        return refuse(EREMOTEIO);
    }
    COUNT(devx_commands, 1);
    return 0;
}

EXPORT int mlx5dv_modify_qp_lag_port(struct ibv_qp *qp, uint8_t port_num)
{
    const qp_record_t *record = object_find(qp);
    int error = enter(CALL_mlx5dv_modify_qp_lag_port);

    if (error != 0) {
        return error;
    }
    if (model.lag_ports < 2 || record == NULL || record->life.state != IBV_QPS_RTS) {
        return refuse(EOPNOTSUPP);
    }
    if (port_num < 1 || port_num > model.lag_ports) {
        return refuse(EINVAL);
    }
    COUNT(lag_port[port_num], 1);
    return 0;
}
