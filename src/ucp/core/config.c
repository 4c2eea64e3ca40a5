/* The public calls on settings. */
#include "config.h"

#include <laneway.h>
#include <ucs/debug/log.h>

#include <stdlib.h>
#include <string.h>

ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p)
{
    ucp_config_t *config;
    ucs_status_t status;
    ucs_reason_t why;

    if (config_p == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_config_read: config_p is NULL");
    }

    config = calloc(1, sizeof(*config));
    if (config == NULL) {
        return ucs_refuse(UCS_ERR_NO_MEMORY, "ucp_config_read: out of memory");
    }
    status = ucs_settings_read(&config->settings, env_prefix, filename, &why);
    if (status == UCS_OK) {
        status = ucs_ignored_read(&config->ignored, env_prefix, &why);
    }
    if (status != UCS_OK) {
        ucp_config_release(config);
        return ucs_refuse(status, "%s", why.text);
    }
    *config_p = config;
    return UCS_OK;
}

void ucp_config_release(ucp_config_t *config)
{
    if (config != NULL) {
        ucs_ignored_free(config->ignored);
    }
    free(config);
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value)
{
    ucs_status_t status;
    ucs_reason_t why;

    if (config == NULL || name == NULL || value == NULL) {
        return ucs_refuse(UCS_ERR_INVALID_PARAM, "ucp_config_modify: an argument is NULL");
    }
    status = ucs_settings_has(name) ? ucs_settings_set(&config->settings, name, value, NULL, &why)
                                    : ucs_ignored_set(&config->ignored, name, value, &why);
    if (status != UCS_OK) {
        return ucs_refuse(status, "ucp_config_modify: %s", why.text);
    }
    return UCS_OK;
}

/* UCXX parses this output: it needs the UCX_ prefix, and fails on a blank line. */
void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags)
{
    if ((print_flags & UCS_CONFIG_PRINT_HEADER) && title != NULL) {
        fprintf(stream, "# %s\n", title);
    }
    if (!(print_flags & UCS_CONFIG_PRINT_CONFIG)) {
        return;
    }

    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_setting_info_t info = ucs_settings_info(&config->settings, i);
        bool commented = (print_flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) &&
                         strcmp(info.value, info.default_value) == 0;

        if (print_flags & UCS_CONFIG_PRINT_DOC) {
            fprintf(stream, "# %s\n", info.description);
        }
        fprintf(stream, "%sUCX_%s=%s\n", commented ? "# " : "", info.name, info.value);
    }
    for (const ucs_ignored_t *entry = config->ignored; entry != NULL; entry = entry->next) {
        if (print_flags & UCS_CONFIG_PRINT_DOC) {
            fputs("# Has no effect in Laneway.\n", stream);
        }
        fprintf(stream, "UCX_%s=%s\n", entry->name, entry->value);
    }
}

void laneway_config_settings(const ucp_config_t *config, laneway_setting_visitor_t visit, void *arg)
{
    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_setting_info_t info = ucs_settings_info(&config->settings, i);
        laneway_setting_t setting = {
            .name = info.name,
            .value = info.value,
            .default_value = info.default_value,
            .source = info.source,
            .description = info.description,
        };

        visit(&setting, arg);
    }
}
