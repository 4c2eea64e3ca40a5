/* Keywords, numbers, sizes, times and ports. The C library's parsers would follow the locale. */
#include "parse.h"

#include <ucs/sys/compiler.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Six decimals of the largest unit still fit in 64 bits. Further ones are ignored. */
#define FRACTION_SCALE 1000000

/* A slip in a unit that is near several of them suggests the one listed first. */
const ucs_keyword_t ucs_size_units[] = {
    {"M", UCS_BIT(20)},
    {"MB", UCS_BIT(20)},
    {"MiB", UCS_BIT(20)},
    {"K", UCS_BIT(10)},
    {"KB", UCS_BIT(10)},
    {"KiB", UCS_BIT(10)},
    {"G", UCS_BIT(30)},
    {"GB", UCS_BIT(30)},
    {"GiB", UCS_BIT(30)},
    {"T", UCS_BIT(40)},
    {"TB", UCS_BIT(40)},
    {"TiB", UCS_BIT(40)},
    {"B", 1},
    {"", 1},
    {NULL, 0},
};

const ucs_keyword_t ucs_time_units[] = {
    {"s", UCS_SEC},      {"sec", UCS_SEC},      {"ms", UCS_SEC / 1000}, {"us", 1000},  {"ns", 1},
    {"m", 60 * UCS_SEC}, {"min", 60 * UCS_SEC}, {"h", 3600 * UCS_SEC},  {"", UCS_SEC}, {NULL, 0},
};

/* Returns the keyword that is @a nearest's word, or NULL, having offered it all of them. */
static const ucs_keyword_t *find_keyword(const ucs_keyword_t *keywords, ucs_nearest_t *nearest)
{
    for (const ucs_keyword_t *keyword = keywords; keyword->name != NULL; keyword++) {
        if (ucs_word_is(nearest->word, keyword->name)) {
            return keyword;
        }
        ucs_nearest_offer(nearest, keyword->name);
    }
    return NULL;
}

ucs_status_t ucs_parse_keyword(ucs_word_t word, const ucs_keyword_t *keywords, const char *kind,
                               uint64_t *value, ucs_reason_t *why)
{
    ucs_nearest_t nearest = {.word = word};
    const ucs_keyword_t *keyword = find_keyword(keywords, &nearest);

    if (keyword == NULL) {
        return ucs_reason_unknown(why, kind, &nearest);
    }
    *value = keyword->value;
    return UCS_OK;
}

ucs_status_t ucs_parse_switch(const char *text, ucs_on_off_auto_value_t *value, ucs_reason_t *why)
{
    static const ucs_keyword_t modes[] = {
        {"auto", UCS_CONFIG_AUTO},
        {"off", UCS_CONFIG_OFF},
        {"on", UCS_CONFIG_ON},
        {"try", UCS_CONFIG_AUTO},
        {"no", UCS_CONFIG_OFF},
        {"yes", UCS_CONFIG_ON},
        {"n", UCS_CONFIG_OFF},
        {"y", UCS_CONFIG_ON},
        {"0", UCS_CONFIG_OFF},
        {"1", UCS_CONFIG_ON},
        {NULL, 0},
    };
    uint64_t mode = 0;
    ucs_status_t status = ucs_parse_keyword(ucs_word(text), modes, "value", &mode, why);

    *value = (ucs_on_off_auto_value_t)mode;
    return status;
}

/* Returns a * b + c, or UINT64_MAX, which is beyond every setting's range, if that overflows. */
static uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)
{
    uint64_t result;

    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
        return UINT64_MAX;
    }
    return result;
}

static bool take_digit(ucs_word_t *word, unsigned *digit)
{
    if (word->length == 0 || word->start[0] < '0' || word->start[0] > '9') {
        return false;
    }
    *digit = (unsigned)(word->start[0] - '0');
    word->start++;
    word->length--;
    return true;
}

/* Returns false if there is no digit. */
static bool take_integer(ucs_word_t *word, uint64_t *value)
{
    size_t length = word->length;
    unsigned digit;

    *value = 0;
    while (take_digit(word, &digit)) {
        *value = multiply_add(*value, 10, digit);
    }
    return word->length < length;
}

/* Takes ".25" as a number of 1/FRACTION_SCALE. Returns false if there is no digit. */
static bool take_fraction(ucs_word_t *word, uint64_t *value)
{
    uint64_t weight = FRACTION_SCALE;
    unsigned digit;

    *value = 0;
    if (ucs_word_take_prefix(word, ".")) {
        while (take_digit(word, &digit)) {
            weight /= 10;
            *value += digit * weight;
        }
    }
    return weight < FRACTION_SCALE;
}

static ucs_status_t refuse_range(const ucs_quantity_t *quantity, const char *problem,
                                 const ucs_keyword_t *nearest, ucs_reason_t *why)
{
    ucs_reason_t range;

    ucs_reason_format(&range, "%s (it takes %s to %s)", problem, quantity->least.name,
                      quantity->most.name);
    return ucs_reason_suggest(why, range.text, nearest->name);
}

static ucs_status_t parse_non_number(ucs_word_t word, const ucs_quantity_t *quantity,
                                     uint64_t *value, ucs_reason_t *why)
{
    if (ucs_word_take_prefix(&word, "-")) {
        return refuse_range(quantity, "too small", &quantity->least, why);
    }
    if (quantity->keywords != NULL) {
        return ucs_parse_keyword(word, quantity->keywords, "value", value, why);
    }
    return refuse_range(quantity, "not a number",
                        ucs_word_is(word, "inf") ? &quantity->most : &quantity->least, why);
}

ucs_status_t ucs_parse_quantity(ucs_word_t word, const ucs_quantity_t *quantity, uint64_t *value,
                                ucs_reason_t *why)
{
    ucs_nearest_t suffix = {.word = word};
    uint64_t whole;
    uint64_t fraction;
    bool has_whole = take_integer(&suffix.word, &whole);
    bool has_fraction = take_fraction(&suffix.word, &fraction);
    const ucs_keyword_t *unit;
    uint64_t amount;

    if (!has_whole && !has_fraction) {
        return parse_non_number(word, quantity, value, why);
    }

    unit = find_keyword(quantity->units, &suffix);
    if (unit == NULL) {
        char choice[64];

        snprintf(choice, sizeof(choice), "%.*s%s", (int)(word.length - suffix.word.length),
                 word.start, suffix.choice);
        return ucs_reason_suggest(why, "unknown unit", choice);
    }

    amount = multiply_add(whole, unit->value, fraction * unit->value / FRACTION_SCALE);
    if (amount < quantity->least.value) {
        return refuse_range(quantity, "too small", &quantity->least, why);
    }
    if (amount > quantity->most.value) {
        return refuse_range(quantity, "too large", &quantity->most, why);
    }
    *value = amount;
    return UCS_OK;
}

/* Returns false if there is no digit. */
static bool take_hexadecimal(ucs_word_t *word, uint64_t *value)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    size_t length = word->length;

    for (*value = 0; word->length > 0; word->start++, word->length--) {
        const char *digit = memchr(digits, word->start[0], sizeof(digits) - 1);

        if (digit == NULL) {
            break;
        }
        *value = multiply_add(*value, 16, (uint64_t)(digit - digits) % 16);
    }
    return word->length < length;
}

ucs_status_t ucs_parse_number_or_auto(const char *text, ucs_keyword_t most, int *value,
                                      ucs_reason_t *why)
{
    static const ucs_keyword_t automatic = {"auto", 0};
    const ucs_quantity_t range = {.least = {"0", 0}, .most = most};
    ucs_word_t word = ucs_word(text);
    uint64_t number;
    bool has_digits;

    /* Job scripts also say "no particular one" in the other two ways. */
    if (ucs_word_is(word, automatic.name) || ucs_word_is(word, "inf") || ucs_word_is(word, "-1")) {
        *value = UCS_NUMBER_AUTO;
        return UCS_OK;
    }

    has_digits = ucs_word_take_prefix(&word, "0x") ? take_hexadecimal(&word, &number)
                                                   : take_integer(&word, &number);
    if (!has_digits || word.length > 0) {
        return refuse_range(&range, "neither auto nor a whole number", &automatic, why);
    }
    if (number > most.value) {
        return refuse_range(&range, "too large", &most, why);
    }
    *value = (int)number;
    return UCS_OK;
}

static uint64_t nearest_port(uint64_t number)
{
    return ucs_max(1, ucs_min(number, UINT16_MAX));
}

ucs_status_t ucs_parse_port_range(const char *text, ucs_settings_t *settings, ucs_reason_t *why)
{
    ucs_word_t word = ucs_word(text);
    uint64_t first;
    bool well_formed = take_integer(&word, &first);
    uint64_t last = first;
    char choice[48] = "0";

    /* Any separator is taken here, so that "5000:5010" gets a useful suggestion. */
    if (word.length > 0) {
        well_formed = well_formed && word.start[0] == '-';
        word = (ucs_word_t){word.start + 1, word.length - 1};
        if (!take_integer(&word, &last)) {
            well_formed = false;
            last = first;
        }
    }

    if (well_formed && word.length == 0 && first <= last && last <= UINT16_MAX &&
        (first > 0 || last == 0)) {
        settings->tcp_port_first = (uint16_t)first;
        settings->tcp_port_last = (uint16_t)last;
        return UCS_OK;
    }

    if (first > 0 || last > 0) {
        uint64_t low = nearest_port(ucs_min(first, last));
        uint64_t high = nearest_port(ucs_max(first, last));

        snprintf(choice, sizeof(choice), "%" PRIu64, low);
        if (high > low) {
            ucs_text_append(choice, sizeof(choice), "-%" PRIu64, high);
        }
    }
    return ucs_reason_suggest(why, "not 0, a port, or FIRST-LAST within 1-65535", choice);
}
