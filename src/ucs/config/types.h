/* Value types shared by the settings and the UCP calls. */
#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

/** From the least talkative to the most. Laneway prints the same at DEBUG and every TRACE level. */
typedef enum {
    UCS_LOG_LEVEL_FATAL,
    UCS_LOG_LEVEL_ERROR,
    UCS_LOG_LEVEL_WARN,
    UCS_LOG_LEVEL_DIAG,
    UCS_LOG_LEVEL_INFO,
    UCS_LOG_LEVEL_DEBUG,
    UCS_LOG_LEVEL_TRACE,
    UCS_LOG_LEVEL_TRACE_REQ,
    UCS_LOG_LEVEL_TRACE_DATA,
    UCS_LOG_LEVEL_TRACE_ASYNC,
    UCS_LOG_LEVEL_TRACE_FUNC,
    UCS_LOG_LEVEL_TRACE_POLL,
    UCS_LOG_LEVEL_LAST,
    UCS_LOG_LEVEL_PRINT
} ucs_log_level_t;

/** Who writes a line through ucs_log_dispatch(). */
typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];
    const char *file_filter; /**< Not used by Laneway. */
} ucs_log_component_config_t;

typedef enum ucs_ternary_auto_value {
    UCS_NO,
    UCS_YES,
    UCS_TRY,
    UCS_AUTO,
    UCS_TERNARY_LAST
} ucs_ternary_auto_value_t;

typedef enum ucs_on_off_auto_value {
    UCS_CONFIG_OFF,
    UCS_CONFIG_ON,
    UCS_CONFIG_AUTO,
    UCS_CONFIG_ON_OFF_LAST
} ucs_on_off_auto_value_t;

/** What ucp_config_print() writes. */
typedef enum {
    UCS_CONFIG_PRINT_CONFIG = UCS_BIT(0),         /**< A UCX_NAME=value line per setting. */
    UCS_CONFIG_PRINT_HEADER = UCS_BIT(1),         /**< The title, as a comment. */
    UCS_CONFIG_PRINT_DOC = UCS_BIT(2),            /**< Each setting's description, as a comment. */
    UCS_CONFIG_PRINT_HIDDEN = UCS_BIT(3),         /**< No effect: no setting is hidden. */
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4) /**< Comments out what is at its default. */
} ucs_config_print_flags_t;

/** A borrowed socket address. */
typedef struct ucs_sock_addr {
    const struct sockaddr *addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

#endif
