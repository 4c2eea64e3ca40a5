/* Finds the variable that sets each setting, and notes misspelt ones. */
#include "sources.h"

#include <ucs/sys/text.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEST_PREFIX "LANEWAY_TEST_"
#define TOOL_PREFIX "LANEWAY_RUN_"

static ucs_status_t read_setting(ucs_reading_t *reading, unsigned index, ucs_reason_t *why)
{
    char variable[UCS_SETTING_SOURCE_MAX];

    for (ucs_spelling_t spelling = 0; spelling < UCS_SPELLINGS; spelling++) {
        const char *value =
            ucs_reading_spell(reading, index, spelling, variable) ? getenv(variable) : NULL;

        if (value != NULL && ucs_text_tidy(value, NULL, 0) > 0) {
            reading->is_given[index] = true;
            return ucs_settings_set(reading->settings,
                                    ucs_settings_info(reading->settings, index).name, value,
                                    variable, why);
        }
    }
    return UCS_OK;
}

/* @a entry is "LANEWAY_NAME=value". Names are compared exactly, as getenv() does. */
static bool is_known(const ucs_reading_t *reading, const char *entry)
{
    char variable[UCS_SETTING_SOURCE_MAX];

    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        ucs_reading_spell(reading, i, UCS_SPELLING_OWN, variable);
        if (ucs_starts_with(entry, variable) && entry[strlen(variable)] == '=') {
            return true;
        }
    }
    return ucs_starts_with(entry, UCS_FILE_VARIABLE "=") || ucs_starts_with(entry, TEST_PREFIX) ||
           ucs_starts_with(entry, TOOL_PREFIX);
}

ucs_status_t ucs_read_environment(ucs_reading_t *reading, ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    for (unsigned i = 0; i < UCS_SETTING_COUNT && status == UCS_OK; i++) {
        status = read_setting(reading, i, why);
    }
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (ucs_starts_with(*entry, UCS_OWN_PREFIX) && !is_known(reading, *entry)) {
            ucs_reading_warn_of_key(reading, NULL, (ucs_word_t){*entry, strcspn(*entry, "=")});
        }
    }
    return status;
}
