/* The devices, as their drivers and published listings describe them. None was measured. */
#include "controls.h"
#include "rules.h"

#include <string.h>

#define SPEED_25G 32
#define SPEED_50G 64

#define MLX5                                                                                       \
    .vendor_id = 0x02c9, .part_id = 4123, .is_mlx5 = true, .has_dmabuf = true,                     \
    .purges_completions = true, .rc_inline = 828, .ud_inline = 956, .send_sges = 30,               \
    .receive_sges = 30, .read_sges = 30, .read_depth = 16, .queue_depth = 32768,                   \
    .max_message = 1U << 30

static const model_t soft_roce = {
    .rc_inline = UNLIMITED,
    .ud_inline = UNLIMITED,
    .send_sges = UNLIMITED,
    .receive_sges = UNLIMITED,
    .read_sges = UNLIMITED,
    .read_depth = UNLIMITED,
    .queue_depth = UNLIMITED,
};

static const model_t profiles[] = {
    {
        .name = "mlx5_ib",
        .link = LINK_INFINIBAND,
        .speed = SPEED_50G,
        .no_traffic_class = true,
        MLX5,
    },
    {
        .name = "mlx5_roce_bond",
        .link = LINK_ROCE,
        .speed = SPEED_25G,
        .lag_ports = 2,
        .has_roce_v1 = true,
        MLX5,
    },
    {
        .name = "e810",
        .link = LINK_ROCE,
        .vendor_id = 0x8086,
        .part_id = 0x1592,
        .speed = SPEED_25G,
        .lid = 1,
        .purges_completions = true,
        .rc_inline = 101,
        .ud_inline = 101,
        .send_sges = 13,
        .receive_sges = 13,
        .read_sges = 13,
        .read_depth = 127,
        .queue_depth = 4063,
        .max_message = INT32_MAX,
        .no_atomics = true,
        .no_wr_api = true,
        .no_srq = true,
    },
    {
        .name = "efa",
        .link = LINK_EFA,
        .vendor_id = 0x1d0f,
        .part_id = 0xefa1,
        .speed = SPEED_25G,
        .has_dmabuf = true,
        .ud_inline = 32,
        .send_sges = 2,
        .receive_sges = 3,
        .queue_depth = 4096,
        .max_message = 8928,
        .no_atomics = true,
        .no_srq = true,
        .no_rc = true,
    },
    {
        /* The lesser of cxgb4 and siw in each respect. */
        .name = "iwarp",
        .link = LINK_IWARP,
        .vendor_id = 0x1425,
        .part_id = 0x6407,
        .speed = SPEED_25G,
        .rc_inline = 80,
        .send_sges = 6,
        .receive_sges = 4,
        .read_sges = 1,
        .read_depth = 32,
        .queue_depth = 8192,
        .max_message = UINT32_MAX,
        .no_atomics = true,
        .no_wr_api = true,
        .no_ud = true,
    },
};

model_t profile_find(const char *name)
{
    model_t found = soft_roce;

    for (size_t i = 0; i < sizeof(profiles) / sizeof(*profiles); i++) {
        if (strcmp(name, profiles[i].name) == 0) {
            found = profiles[i];
        }
    }
    if (found.name == NULL && *name != '\0') {
        give_up("there is no profile '%s'", name);
    }
    found.max_qps = UNLIMITED;
    found.mtu = UNLIMITED;
    return found;
}
