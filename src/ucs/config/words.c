#include "words.h"

#include <ucs/sys/compiler.h>

#include <string.h>

/* Only this much of a word is compared or quoted; no valid choice is longer. */
#define WORD_MAX 64

/* Not tolower(), whose answer depends on the program's locale. */
static bool same_letter(char a, char b)
{
    int lower = a | 0x20;

    return a == b || (lower >= 'a' && lower <= 'z' && lower == (b | 0x20));
}

static bool same_letters(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (!same_letter(a[i], b[i])) {
            return false;
        }
    }
    return true;
}

ucs_word_t ucs_word(const char *text)
{
    return (ucs_word_t){text, strlen(text)};
}

bool ucs_word_equal(ucs_word_t a, ucs_word_t b)
{
    return a.length == b.length && same_letters(a.start, b.start, a.length);
}

bool ucs_word_is(ucs_word_t word, const char *text)
{
    return ucs_word_equal(word, ucs_word(text));
}

bool ucs_word_take_prefix(ucs_word_t *word, const char *prefix)
{
    size_t length = strlen(prefix);

    if (word->length < length || !same_letters(word->start, prefix, length)) {
        return false;
    }
    word->start += length;
    word->length -= length;
    return true;
}

bool ucs_word_take_suffix(ucs_word_t *word, const char *suffix)
{
    size_t length = strlen(suffix);

    if (word->length < length ||
        !same_letters(word->start + word->length - length, suffix, length)) {
        return false;
    }
    word->length -= length;
    return true;
}

bool ucs_word_split(ucs_word_t *rest, char separator, ucs_word_t *item)
{
    const char *found = memchr(rest->start, separator, rest->length);
    size_t used = found != NULL ? (size_t)(found - rest->start) + 1 : rest->length;

    *item = (ucs_word_t){rest->start, found != NULL ? used - 1 : used};
    rest->start += used;
    rest->length -= used;
    return used > 0;
}

static void append_char(char *text, size_t size, size_t *length, char c)
{
    if (*length + 1 < size) {
        text[*length] = c;
    }
    (*length)++;
}

size_t ucs_text_tidy(const char *text, char *tidy, size_t size)
{
    bool comma_due = false;
    size_t length = 0;

    for (; *text != '\0'; text++) {
        if (*text == ',') {
            comma_due = length > 0;
        } else if (strchr(" \t\n\r\v\f", *text) == NULL) {
            if (comma_due) {
                append_char(tidy, size, &length, ',');
                comma_due = false;
            }
            append_char(tidy, size, &length, *text);
        }
    }
    if (size > 0) {
        tidy[ucs_min(length, size - 1)] = '\0';
    }
    return length;
}

ucs_name_list_t ucs_name_list(const char *text)
{
    return (ucs_name_list_t){.rest = ucs_word(text), .bans = text[0] == '^'};
}

bool ucs_name_list_next(ucs_name_list_t *list, ucs_word_t *name)
{
    if (!ucs_word_split(&list->rest, ',', name)) {
        return false;
    }
    /* "^a,^b" can only mean "^a,b". */
    if (list->bans) {
        ucs_word_take_prefix(name, "^");
    }
    return true;
}

ucs_status_t ucs_name_list_check(const char *text, ucs_reason_t *why)
{
    ucs_name_list_t list = ucs_name_list(text);
    ucs_word_t name;

    while (ucs_name_list_next(&list, &name)) {
        if (name.length == 0 || memchr(name.start, '^', name.length) != NULL) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                                  "'^' goes before the first name, and bans the whole list");
        }
    }
    return UCS_OK;
}

/* Counts the insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static unsigned edit_distance(ucs_word_t a, ucs_word_t b)
{
    size_t rows = ucs_min(a.length, WORD_MAX);
    size_t columns = ucs_min(b.length, WORD_MAX);
    unsigned char cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;

            if (i > 0 && j > 0) {
                best = ucs_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = ucs_min(best,
                               cost[i - 1][j - 1] + !same_letter(a.start[i - 1], b.start[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a.start[i - 1], b.start[j - 2]) &&
                same_letter(a.start[i - 2], b.start[j - 1])) {
                best = ucs_min(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}

void ucs_nearest_offer(ucs_nearest_t *nearest, const char *choice)
{
    unsigned distance = edit_distance(nearest->word, ucs_word(choice));

    if (nearest->choice == NULL || distance < nearest->distance) {
        nearest->choice = choice;
        nearest->distance = distance;
    }
}

ucs_status_t ucs_reason_suggest(ucs_reason_t *why, const char *problem, const char *choice)
{
    return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "%s; the nearest valid choice is \"%s\"",
                          problem, choice);
}

ucs_status_t ucs_reason_unknown(ucs_reason_t *why, const char *kind, const ucs_nearest_t *nearest)
{
    ucs_reason_t problem;

    ucs_reason_format(&problem, "unknown %s \"%.*s\"", kind,
                      (int)ucs_min(nearest->word.length, WORD_MAX), nearest->word.start);
    return ucs_reason_suggest(why, problem.text, nearest->choice);
}
