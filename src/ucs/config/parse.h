/*
 * The parsers behind the table of settings. Each takes tidied text. On failure it returns
 * UCS_ERR_INVALID_PARAM, and says what is wrong and what the nearest valid choice is.
 */
#ifndef UCS_PARSE_H
#define UCS_PARSE_H

#include "settings.h"
#include "words.h"

#include <ucs/sys/time.h>

/* A word and the number that it stands for. Arrays of these end with a NULL name. */
typedef struct ucs_keyword {
    const char *name;
    uint64_t value;
} ucs_keyword_t;

/** Looks @a word up among @a keywords. @a kind names them in the error: "level". */
ucs_status_t ucs_parse_keyword(ucs_word_t word, const ucs_keyword_t *keywords, const char *kind,
                               uint64_t *value, ucs_reason_t *why);

ucs_status_t ucs_parse_switch(const char *text, ucs_on_off_auto_value_t *value, ucs_reason_t *why);

extern const ucs_keyword_t ucs_size_units[]; /* In bytes */
extern const ucs_keyword_t ucs_time_units[]; /* In nanoseconds */

/* What a setting that is a number with a unit accepts. */
typedef struct ucs_quantity {
    const ucs_keyword_t *units;
    ucs_keyword_t least;
    ucs_keyword_t most;
    const ucs_keyword_t *keywords; /* Accepted in place of a number; may be NULL */
} ucs_quantity_t;

ucs_status_t ucs_parse_quantity(ucs_word_t word, const ucs_quantity_t *quantity, uint64_t *value,
                                ucs_reason_t *why);

/** Takes 0 to @a most, in decimal or after "0x", or "auto" for UCS_NUMBER_AUTO. */
ucs_status_t ucs_parse_number_or_auto(const char *text, ucs_keyword_t most, int *value,
                                      ucs_reason_t *why);

/* These take a whole setting, and write the fields that it governs. */
ucs_status_t ucs_parse_lanes(const char *text, ucs_settings_t *settings, ucs_reason_t *why);
ucs_status_t ucs_parse_port_range(const char *text, ucs_settings_t *settings, ucs_reason_t *why);

/* NET_DEVICES stays text, because the devices are not known when it is read. */
bool ucs_device_list_allows(const char *text, const char *device);
ucs_status_t ucs_device_list_check(const char *text, const char *const *known, size_t count,
                                   ucs_reason_t *why);

#endif
