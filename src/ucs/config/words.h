/* Pieces of a setting's text: comparing them, listing them and suggesting them. ASCII only. */
#ifndef UCS_WORDS_H
#define UCS_WORDS_H

#include <ucs/debug/reason.h>

#include <stdbool.h>
#include <stddef.h>

/* Borrowed text without a terminator. */
typedef struct ucs_word {
    const char *start;
    size_t length;
} ucs_word_t;

ucs_word_t ucs_word(const char *text);

/* These ignore case. The last two shorten @a word only if they return true. */
bool ucs_word_equal(ucs_word_t a, ucs_word_t b);
bool ucs_word_is(ucs_word_t word, const char *text);
bool ucs_word_take_prefix(ucs_word_t *word, const char *prefix);
bool ucs_word_take_suffix(ucs_word_t *word, const char *suffix);

/** Moves what precedes the first @a separator in @a rest to @a item. False if @a rest is empty. */
bool ucs_word_split(ucs_word_t *rest, char separator, ucs_word_t *item);

/**
 * Copies @a text to @a tidy without its spaces and empty list items, as much as fits in @a size
 * bytes. Returns the length that all of it needs, like snprintf().
 */
size_t ucs_text_tidy(const char *text, char *tidy, size_t size);

/* A list of names to allow, or after a leading '^', to ban. */
typedef struct ucs_name_list {
    ucs_word_t rest;
    bool bans;
} ucs_name_list_t;

ucs_name_list_t ucs_name_list(const char *text);
bool ucs_name_list_next(ucs_name_list_t *list, ucs_word_t *name);

/** Fails if a '^' is out of place or stands before nothing. */
ucs_status_t ucs_name_list_check(const char *text, ucs_reason_t *why);

/* A search for the choice that is the fewest typing slips from a word. Start with only .word set.
 */
typedef struct ucs_nearest {
    ucs_word_t word;
    const char *choice; /* The first of the best so far, or NULL */
    unsigned distance;
} ucs_nearest_t;

void ucs_nearest_offer(ucs_nearest_t *nearest, const char *choice);

/** Writes "PROBLEM; the nearest valid choice is CHOICE" and returns UCS_ERR_INVALID_PARAM. */
ucs_status_t ucs_reason_suggest(ucs_reason_t *why, const char *problem, const char *choice);

/** Likewise for a word that is no known @a kind, such as "lane". */
ucs_status_t ucs_reason_unknown(ucs_reason_t *why, const char *kind, const ucs_nearest_t *nearest);

#endif
