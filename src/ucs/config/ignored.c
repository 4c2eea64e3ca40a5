#include "ignored.h"

#include "parse.h"

#include <ucs/sys/compiler.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static const ucs_keyword_t open_ends[] = {{"auto", 0}, {"inf", 0}, {NULL, 0}};

static ucs_status_t check_size(const char *text, ucs_reason_t *why)
{
    static const ucs_quantity_t size = {
        ucs_size_units, {"0", 0}, {"1024T", UCS_BIT(50)}, open_ends};
    uint64_t unused;

    return ucs_parse_quantity(ucs_word(text), &size, &unused, why);
}

static ucs_status_t check_time(const char *text, ucs_reason_t *why)
{
    static const ucs_quantity_t time = {
        ucs_time_units, {"0", 0}, {"1000000h", UCS_SECOND * 3600 * 1000000}, open_ends};
    uint64_t unused;

    return ucs_parse_quantity(ucs_word(text), &time, &unused, why);
}

static ucs_status_t check_count(const char *text, ucs_reason_t *why)
{
    int unused;

    return ucs_parse_number_or_auto(text, (ucs_keyword_t){"2147483647", INT32_MAX}, &unused, why);
}

static ucs_status_t check_switch(const char *text, ucs_reason_t *why)
{
    ucs_on_off_auto_value_t unused;

    return ucs_parse_switch(text, &unused, why);
}

/* Those that clients set. A name also counts after a transport's, as in TCP_TX_SEG_SIZE. */
static const struct {
    const char *name;
    ucs_status_t (*check)(const char *text, ucs_reason_t *why);
} kinds[] = {
    {"SEG_SIZE", check_size},
    {"BCOPY_THRESH", check_size},
    {"ZCOPY_THRESH", check_size},
    {"KEEPALIVE_INTERVAL", check_time},
    {"MAX_EAGER_RAILS", check_count},
    {"MAX_RNDV_RAILS", check_count},
    {"MAX_RMA_RAILS", check_count},
    {"MAX_COMPONENT_MDS", check_count},
    {"MEMTYPE_CACHE", check_switch},
    {"PROTO_ENABLE", check_switch},
    {"PCI_RELAXED_ORDERING", check_switch},
    {"CM_REUSEADDR", check_switch},
};

static ucs_status_t check_value(const char *name, const char *value, ucs_reason_t *why)
{
    for (size_t i = 0; i < ucs_array_size(kinds); i++) {
        ucs_word_t rest = ucs_word(name);

        if (ucs_word_take_suffix(&rest, kinds[i].name) &&
            (rest.length == 0 || ucs_word_take_suffix(&rest, "_"))) {
            return kinds[i].check(value, why);
        }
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
        if (strncmp(*variable, start, skipped) != 0) {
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
