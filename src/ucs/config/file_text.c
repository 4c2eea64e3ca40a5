/* Finds the line of a settings file that sets each setting. */
#include "sources.h"
#include "syntax.h"

#include <stdio.h>
#include <string.h>

/* With a line number and a setting's name, a path of this length fits a source. */
#define SHOWN_PATH_MAX 64

/* The strongest line so far for one setting. */
typedef struct choice {
    const char *value; /* NULL if there is none */
    ucs_spelling_t spelling;
    unsigned line;
} choice_t;

/* "PATH:LINE". Of a long path, the end says the most. */
static void name_place(const char *path, unsigned line, char place[UCS_SETTING_SOURCE_MAX])
{
    size_t length = strlen(path);
    size_t cut = length > SHOWN_PATH_MAX ? length - SHOWN_PATH_MAX + strlen("...") : 0;

    snprintf(place, UCS_SETTING_SOURCE_MAX, "%s%.*s:%u", cut > 0 ? "..." : "", SHOWN_PATH_MAX,
             path + cut, line);
}

/* Returns UCS_SETTING_COUNT if @a key is no setting. A bare name counts as Laneway's spelling. */
static unsigned find_setting(const ucs_reading_t *reading, ucs_word_t key, ucs_spelling_t *spelling)
{
    char variable[UCS_SETTING_SOURCE_MAX];

    for (unsigned i = 0; i < UCS_SETTING_COUNT; i++) {
        *spelling = UCS_SPELLING_OWN;
        if (ucs_word_is(key, ucs_settings_info(reading->settings, i).name)) {
            return i;
        }
        for (; *spelling < UCS_SPELLINGS; (*spelling)++) {
            if (ucs_reading_spell(reading, i, *spelling, variable) && ucs_word_is(key, variable)) {
                return i;
            }
        }
    }
    return UCS_SETTING_COUNT;
}

/* UCX's other settings, and those for another client, as in OSHMEM_UCX_TLS. */
static bool is_for_others(const char *key)
{
    ucs_word_t rest = ucs_word(key);
    ucs_word_t part;

    if (ucs_word_take_prefix(&rest, UCS_OWN_PREFIX)) {
        return false;
    }
    while (ucs_word_split(&rest, '_', &part)) {
        if (ucs_word_is(part, "UCX")) {
            return true;
        }
    }
    return false;
}

static void consider(ucs_reading_t *reading, const char *path, const ucs_syntax_reader_t *reader,
                     const ucs_assignment_t *assignment, choice_t choices[UCS_SETTING_COUNT])
{
    char place[UCS_SETTING_SOURCE_MAX];
    ucs_word_t folder = ucs_word(path);
    ucs_spelling_t spelling;
    unsigned index = find_setting(reading, ucs_word(assignment->key), &spelling);

    name_place(path, reader->line, place);
    if (index == UCS_SETTING_COUNT) {
        if (!is_for_others(assignment->key)) {
            ucs_reading_warn_of_key(reading, place, ucs_word(assignment->key));
        }
    } else if (reader->under_condition) {
        /* The file that comes with UCX has such sections, to tune UCX for certain processors. */
        if (!ucs_word_take_suffix(&folder, "ucx/ucx.conf")) {
            ucs_text_append(reading->warnings, sizeof(reading->warnings),
                            "%s: ignoring %s, because its section has a condition\n", place,
                            assignment->key);
        }
    } else if (ucs_text_tidy(assignment->value, NULL, 0) > 0 &&
               (choices[index].value == NULL || spelling <= choices[index].spelling)) {
        choices[index] = (choice_t){assignment->value, spelling, reader->line};
    }
}

ucs_status_t ucs_read_file_text(ucs_reading_t *reading, const char *path, char *text, size_t length,
                                ucs_reason_t *why)
{
    ucs_syntax_reader_t reader = ucs_syntax_reader(text, length);
    choice_t choices[UCS_SETTING_COUNT] = {{0}};
    char place[UCS_SETTING_SOURCE_MAX];
    ucs_assignment_t assignment;
    ucs_reason_t problem;
    ucs_status_t status;

    while ((status = ucs_syntax_next(&reader, &assignment, &problem)) == UCS_OK) {
        consider(reading, path, &reader, &assignment, choices);
    }
    if (status != UCS_ERR_NO_ELEM) {
        name_place(path, reader.line, place);
        return ucs_reason_set(why, status, "%s: %s", place, problem.text);
    }

    status = UCS_OK;
    for (unsigned i = 0; i < UCS_SETTING_COUNT && status == UCS_OK; i++) {
        if (choices[i].value != NULL && !reading->is_given[i]) {
            reading->is_given[i] = true;
            name_place(path, choices[i].line, place);
            status =
                ucs_settings_set(reading->settings, ucs_settings_info(reading->settings, i).name,
                                 choices[i].value, place, why);
        }
    }
    return status;
}
