/* What ucp_config_read() returns. */
#ifndef UCP_CONFIG_H
#define UCP_CONFIG_H

#include <ucs/config/ignored.h>
#include <ucs/config/settings.h>

struct ucp_config {
    ucs_settings_t settings;
    ucs_ignored_t *ignored;
};

#endif
