#include "sources.h"

#include <ucs/debug/log.h>

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Leaves room in UCS_SETTING_SOURCE_MAX for the rest of a variable's name. */
#define CLIENT_PREFIX_MAX 60

#define QUOTED_KEY_MAX 64

bool ucs_reading_spell(const ucs_reading_t *reading, unsigned index, ucs_spelling_t spelling,
                       char variable[UCS_SETTING_SOURCE_MAX])
{
    const char *name = ucs_settings_info(reading->settings, index).name;

    switch (spelling) {
    case UCS_SPELLING_OWN:
        snprintf(variable, UCS_SETTING_SOURCE_MAX, UCS_OWN_PREFIX "%s", name);
        return true;
    case UCS_SPELLING_CLIENT_UCX:
        snprintf(variable, UCS_SETTING_SOURCE_MAX, "%s_UCX_%s", reading->prefix, name);
        return reading->prefix[0] != '\0';
    case UCS_SPELLING_UCX_CLIENT:
        snprintf(variable, UCS_SETTING_SOURCE_MAX, "UCX_%s_%s", reading->prefix, name);
        return reading->prefix[0] != '\0';
    default:
        snprintf(variable, UCS_SETTING_SOURCE_MAX, "UCX_%s", name);
        return true;
    }
}

void ucs_reading_warn_of_key(ucs_reading_t *reading, const char *place, ucs_word_t key)
{
    ucs_nearest_t nearest = {.word = key};

    ucs_word_take_prefix(&nearest.word, UCS_OWN_PREFIX);
    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_nearest_offer(&nearest, ucs_settings_info(reading->settings, i).name);
    }
    if (place == NULL) {
        ucs_nearest_offer(&nearest, &UCS_FILE_VARIABLE[strlen(UCS_OWN_PREFIX)]);
    }
    ucs_text_append(
        reading->warnings, sizeof(reading->warnings),
        "%s%signoring %.*s, which is not a setting; the nearest is " UCS_OWN_PREFIX "%s\n",
        place != NULL ? place : "", place != NULL ? ": " : "",
        key.length < QUOTED_KEY_MAX ? (int)key.length : QUOTED_KEY_MAX, key.start, nearest.choice);
}

/* Programs read their settings several times, and should hear of a mistake once. */
static void give_warnings(const ucs_reading_t *reading)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    ucs_word_t rest = ucs_word(reading->warnings);
    ucs_word_t line;

    if (rest.length == 0 || reading->settings->log_level < UCS_LOG_LEVEL_WARN ||
        atomic_flag_test_and_set(&has_warned)) {
        return;
    }
    while (ucs_word_split(&rest, '\n', &line)) {
        ucs_warn("%.*s", (int)line.length, line.start);
    }
}

ucs_status_t ucs_settings_read(ucs_settings_t *settings, const char *prefix, const char *filename,
                               ucs_reason_t *why)
{
    ucs_reading_t reading = {.settings = settings, .prefix = prefix != NULL ? prefix : ""};
    ucs_status_t status;

    ucs_settings_init(settings);
    if (strlen(reading.prefix) > CLIENT_PREFIX_MAX) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                              "the prefix for variables is longer than %d characters",
                              CLIENT_PREFIX_MAX);
    }

    status = ucs_read_environment(&reading, why);
    if (status == UCS_OK) {
        status = ucs_read_files(&reading, filename, why);
    }
    if (status == UCS_OK) {
        give_warnings(&reading);
    }
    return status;
}
