/* Reading the settings from their sources, strongest first. The first to give one wins. */
#ifndef UCS_SOURCES_H
#define UCS_SOURCES_H

#include "settings.h"
#include "words.h"

#define UCS_OWN_PREFIX    "LANEWAY_"
#define UCS_FILE_VARIABLE UCS_OWN_PREFIX "CONFIG_FILE"

/* The ways to spell a setting's variable, strongest first. */
typedef enum ucs_spelling {
    UCS_SPELLING_OWN,
    UCS_SPELLING_CLIENT_UCX,
    UCS_SPELLING_UCX_CLIENT,
    UCS_SPELLING_UCX,
    UCS_SPELLINGS
} ucs_spelling_t;

typedef struct ucs_reading {
    ucs_settings_t *settings;
    const char *prefix; /* The client's; never NULL */
    bool is_given[UCS_SETTING_COUNT];
    char warnings[1024]; /* A line each. They wait until LOG_LEVEL is known. */
} ucs_reading_t;

/** Writes the variable for the setting at @a index. False if there is no such spelling. */
bool ucs_reading_spell(const ucs_reading_t *reading, unsigned index, ucs_spelling_t spelling,
                       char variable[UCS_SETTING_SOURCE_MAX]);

/** Notes that @a key, at @a place or else in the environment, is no setting. */
void ucs_reading_warn_of_key(ucs_reading_t *reading, const char *place, ucs_word_t key);

ucs_status_t ucs_read_environment(ucs_reading_t *reading, ucs_reason_t *why);

/** @a filename is the program's own file, or NULL. */
ucs_status_t ucs_read_files(ucs_reading_t *reading, const char *filename, ucs_reason_t *why);

/** Takes the settings from the @a text of the file at @a path, as ucs_syntax_reader() takes it. */
ucs_status_t ucs_read_file_text(ucs_reading_t *reading, const char *path, char *text, size_t length,
                                ucs_reason_t *why);

#endif
