/* Finds the variable that sets each setting, and warns of misspelt ones. */
#include "settings.h"
#include "words.h"

#include <ucs/debug/log.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN_PREFIX  "LANEWAY_"
#define TEST_PREFIX "LANEWAY_TEST_"
#define TOOL_PREFIX "LANEWAY_RUN_"

/* Leaves room in UCS_SETTING_SOURCE_MAX for the rest of a variable's name. */
#define CLIENT_PREFIX_MAX 60

/* The ways to spell a setting's variable, strongest first. */
enum {
    SPELLING_OWN,
    SPELLING_CLIENT_UCX,
    SPELLING_UCX_CLIENT,
    SPELLING_UCX,
    SPELLINGS
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static ucs_status_t read_setting(ucs_settings_t *settings, const char *name, const char *prefix,
                                 ucs_reason_t *why)
{
    char variables[SPELLINGS][UCS_SETTING_SOURCE_MAX] = {""};

    snprintf(variables[SPELLING_OWN], sizeof(variables[0]), OWN_PREFIX "%s", name);
    snprintf(variables[SPELLING_UCX], sizeof(variables[0]), "UCX_%s", name);
    if (prefix != NULL && prefix[0] != '\0') {
        snprintf(variables[SPELLING_CLIENT_UCX], sizeof(variables[0]), "%s_UCX_%s", prefix, name);
        snprintf(variables[SPELLING_UCX_CLIENT], sizeof(variables[0]), "UCX_%s_%s", prefix, name);
    }

    for (unsigned i = 0; i < SPELLINGS; i++) {
        const char *value = variables[i][0] != '\0' ? getenv(variables[i]) : NULL;

        if (value != NULL && ucs_text_tidy(value, NULL, 0) > 0) {
            return ucs_settings_set(settings, name, value, variables[i], why);
        }
    }
    return UCS_OK;
}

/* Returns whether it warned. @a entry is "LANEWAY_NAME=value". */
static bool warn_if_unknown(const ucs_settings_t *settings, const char *entry)
{
    const char *name = entry + strlen(OWN_PREFIX);
    ucs_nearest_t nearest = {.word = {name, strcspn(name, "=")}};

    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_nearest_offer(&nearest, ucs_settings_info(settings, i).name);
    }
    /* Variables' names are compared exactly, as getenv() does. */
    if (nearest.distance == 0 && starts_with(name, nearest.choice)) {
        return false;
    }
    ucs_warn("ignoring " OWN_PREFIX "%.*s, which is not a setting; the nearest is " OWN_PREFIX "%s",
             (int)nearest.word.length, name, nearest.choice);
    return true;
}

/* Programs read their settings several times, and should hear of a misspelling once. */
static void warn_of_unknown_variables(const ucs_settings_t *settings)
{
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    bool warned = false;

    if (settings->log_level < UCS_LOG_LEVEL_WARN || atomic_flag_test_and_set(&claimed)) {
        return;
    }
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (starts_with(*entry, OWN_PREFIX) && !starts_with(*entry, TEST_PREFIX) &&
            !starts_with(*entry, TOOL_PREFIX)) {
            warned |= warn_if_unknown(settings, *entry);
        }
    }
    if (!warned) {
        atomic_flag_clear(&claimed);
    }
}

ucs_status_t ucs_settings_read(ucs_settings_t *settings, const char *prefix, ucs_reason_t *why)
{
    ucs_settings_init(settings);
    if (prefix != NULL && strlen(prefix) > CLIENT_PREFIX_MAX) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the prefix for variables is longer than %d characters",
                              CLIENT_PREFIX_MAX);
    }

    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_status_t status =
            read_setting(settings, ucs_settings_info(settings, i).name, prefix, why);

        if (status != UCS_OK) {
            return status;
        }
    }
    warn_of_unknown_variables(settings);
    return UCS_OK;
}
