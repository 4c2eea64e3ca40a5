#include "ignored.h"

#include "parse.h"

#include <ucs/sys/compiler.h>
#include <ucs/sys/text.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static const ucs_keyword_t open_ends[] = {{"auto", 0}, {"inf", 0}, {NULL, 0}};

/* UCXX expects a bad segment size to be refused. No other value is ever looked at. */
static ucs_status_t check_value(const char *name, const char *value, ucs_reason_t *why)
{
    static const ucs_quantity_t size = {
        ucs_size_units, {"0", 0}, {"1024T", UCS_BIT(50)}, open_ends};
    ucs_word_t rest = ucs_word(name);
    uint64_t unused;

    if (ucs_word_take_suffix(&rest, "SEG_SIZE") &&
        (rest.length == 0 || ucs_word_take_suffix(&rest, "_"))) {
        return ucs_parse_quantity(ucs_word(value), &size, &unused, why);
    }
    return UCS_OK;
}

/* Tidying also keeps the value on one line. Returns NULL when out of memory. */
static ucs_ignored_t *make_entry(ucs_word_t name, const char *value)
{
    size_t size = ucs_text_tidy(value, NULL, 0) + 1;
    ucs_ignored_t *entry = calloc(1, sizeof(*entry) + name.length + 1 + size);

    if (entry == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < name.length; i++) {
        char letter = name.start[i];

        entry->name[i] = (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
    }
    ucs_text_tidy(value, entry->name + name.length + 1, size);
    entry->value = entry->name + name.length + 1;
    return entry;
}

/* Takes @a entry, in place of any of the same name. */
static void store(ucs_ignored_t **link, ucs_ignored_t *entry)
{
    while (*link != NULL && strcmp((*link)->name, entry->name) != 0) {
        link = &(*link)->next;
    }
    if (*link != NULL) {
        entry->next = (*link)->next;
        free(*link);
    }
    *link = entry;
    if (entry->value[0] == '\0') {
        *link = entry->next;
        free(entry);
    }
}

static ucs_status_t read_spelling(ucs_ignored_t **list, const char *start, ucs_reason_t *why)
{
    size_t skipped = strlen(start);

    for (char **variable = environ; variable != NULL && *variable != NULL; variable++) {
        if (!ucs_starts_with(*variable, start)) {
            continue;
        }

        ucs_word_t name = {*variable + skipped, strspn(*variable + skipped, NAME_CHARACTERS)};
        const char *rest = name.start + name.length;

        if (name.length == 0 || rest[0] != '=' || ucs_text_tidy(rest + 1, NULL, 0) == 0) {
            continue;
        }

        ucs_ignored_t *entry = make_entry(name, rest + 1);

        if (entry == NULL) {
            return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
        }
        if (ucs_settings_has(entry->name)) {
            free(entry);
        } else {
            store(list, entry);
        }
    }
    return UCS_OK;
}

ucs_status_t ucs_ignored_read(ucs_ignored_t **list, const char *prefix, ucs_reason_t *why)
{
    ucs_status_t status = read_spelling(list, "UCX_", why);
    char start[UCS_SETTING_SOURCE_MAX];

    if (status != UCS_OK || prefix == NULL || prefix[0] == '\0') {
        return status;
    }
    snprintf(start, sizeof(start), "%s_UCX_", prefix);
    return read_spelling(list, start, why);
}

ucs_status_t ucs_ignored_set(ucs_ignored_t **list, const char *name, const char *value,
                             ucs_reason_t *why)
{
    ucs_ignored_t *entry;
    ucs_reason_t problem;

    if (name[0] == '\0' || name[strspn(name, NAME_CHARACTERS)] != '\0') {
        return UCS_OK; /* No variable has such a name, so it cannot be printed as one. */
    }
    entry = make_entry(ucs_word(name), value);
    if (entry == NULL) {
        return ucs_reason_set(why, UCS_ERR_NO_MEMORY, "out of memory");
    }
    if (entry->value[0] != '\0' && check_value(name, entry->value, &problem) != UCS_OK) {
        free(entry);
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "%s=%.64s: %s", name, value,
                              problem.text);
    }
    store(list, entry);
    return UCS_OK;
}

void ucs_ignored_free(ucs_ignored_t *list)
{
    while (list != NULL) {
        ucs_ignored_t *next = list->next;

        free(list);
        list = next;
    }
}
