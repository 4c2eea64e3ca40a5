/* Settings: from the environment and files, changed by the program, then given to ucp_init(). */
#ifndef UCP_API_CONFIG_H
#define UCP_API_CONFIG_H

#include <ucp/api/ucp_def.h>

#include <stdio.h>

UCS_API_BEGIN

/**
 * Reads the settings. Free the result with ucp_config_release().
 *
 * @param env_prefix NULL, or a word such as "MPI" that makes MPI_UCX_TLS override UCX_TLS.
 * @param filename   NULL, or a settings file, which ranks beneath the environment. One that does
 *                   not exist is ignored.
 * @return UCS_ERR_INVALID_PARAM for a bad value or line; UCS_ERR_IO_ERROR for an unreadable file.
 */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/** Frees @a config. Contexts made from it keep their own copy. */
void ucp_config_release(ucp_config_t *config);

/**
 * Sets one setting, named without a prefix: "TLS". An empty value restores the default. A name
 * that means nothing to Laneway is only echoed by ucp_config_print(). Not safe against other uses
 * of @a config.
 *
 * @return UCS_ERR_INVALID_PARAM for a bad value, which changes nothing.
 */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

/** Writes the settings to @a stream, in a form that the environment takes back. */
void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags);

UCS_API_END

#endif
