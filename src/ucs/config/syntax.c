#include "syntax.h"

#include <ucs/sys/text.h>

#include <string.h>

#define BLANKS          " \t\v\f"
#define COMMENT_MARKS   "#;"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

ucs_syntax_reader_t ucs_syntax_reader(char *text, size_t length)
{
    text[length] = '\0';
    return (ucs_syntax_reader_t){.next = text, .end = text + length};
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static void end_before_blanks(const char *start, char *end)
{
    while (end > start && strchr(BLANKS, end[-1]) != NULL) {
        end--;
    }
    *end = '\0';
}

static bool has_nothing_more(char *text)
{
    text = skip_blanks(text);
    return text[0] == '\0' || strchr(COMMENT_MARKS, text[0]) != NULL;
}

/* Returns NULL if the line holds a zero byte. Joined files have a byte-order mark on any line. */
static char *take_line(ucs_syntax_reader_t *reader)
{
    char *line = reader->next;
    char *end = line + strcspn(line, "\r\n");

    reader->line++;
    if (end[0] == '\0' && end != reader->end) {
        return NULL;
    }
    reader->next = end + (end != reader->end) + (end[0] == '\r' && end[1] == '\n');
    end[0] = '\0';
    if (ucs_starts_with(line, BYTE_ORDER_MARK)) {
        line += strlen(BYTE_ORDER_MARK);
    }
    return skip_blanks(line);
}

static ucs_status_t read_section(ucs_syntax_reader_t *reader, char *line, ucs_reason_t *why)
{
    char *close = strchr(line, ']');

    if (close == NULL || !has_nothing_more(close + 1)) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "expected [SECTION] alone on its line");
    }
    reader->in_section = true;
    reader->under_condition = false;
    return UCS_OK;
}

/* "A=1; B=2" is two commands to a shell, and "A=x;y" a list to some. Neither holds a comment. */
static bool continues_after_semicolon(char *end)
{
    return end[0] == ';' && strchr(BLANKS, end[-1]) == NULL && !has_nothing_more(end + 1);
}

static ucs_status_t refuse_semicolon(ucs_reason_t *why)
{
    return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                          "text follows a ';': use a comma in a list, a line for each setting, and "
                          "a space before a comment");
}

/* @a text follows the sign, so the byte before it may be read. */
static ucs_status_t read_value(char *text, const char **value, ucs_reason_t *why)
{
    char *end = text + strcspn(text, COMMENT_MARKS);

    if (text[0] == '"' || text[0] == '\'') {
        char *close = strchr(text + 1, text[0]);

        if (close == NULL) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "the quote is not closed");
        }
        if (!has_nothing_more(close + 1)) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "text follows the closing quote");
        }
        if (continues_after_semicolon(close + 1)) {
            return refuse_semicolon(why);
        }
        *close = '\0';
        *value = text + 1;
        return UCS_OK;
    }

    if (continues_after_semicolon(end)) {
        return refuse_semicolon(why);
    }
    end_before_blanks(text, end);
    /* Or the second of "export A=1 B=2" would vanish into a value that nothing looks at. */
    if (strchr(text + strcspn(text, BLANKS), '=') != NULL) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "put each setting on a line of its own");
    }
    *value = text;
    return UCS_OK;
}

static char *skip_export(char *line)
{
    ucs_word_t rest = ucs_word(line);

    if (ucs_word_take_prefix(&rest, "export") && strspn(rest.start, BLANKS) > 0) {
        return skip_blanks(line + (rest.start - line));
    }
    return line;
}

static ucs_status_t read_assignment(char *line, ucs_assignment_t *assignment, ucs_reason_t *why)
{
    char *key = skip_export(line);
    char *sign = key + strcspn(key, "=:" COMMENT_MARKS);

    if (sign == key || (sign[0] != '=' && sign[0] != ':')) {
        return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "expected KEY=value");
    }
    end_before_blanks(key, sign);
    assignment->key = key;
    return read_value(skip_blanks(sign + 1), &assignment->value, why);
}

ucs_status_t ucs_syntax_next(ucs_syntax_reader_t *reader, ucs_assignment_t *assignment,
                             ucs_reason_t *why)
{
    ucs_status_t status = UCS_OK;

    while (status == UCS_OK && reader->next != reader->end) {
        char *line = take_line(reader);

        if (line == NULL) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM,
                                  "there is a zero byte; save the file as UTF-8 text");
        }
        if (has_nothing_more(line)) {
            continue;
        }
        if (line[0] == '[') {
            status = read_section(reader, line, why);
            continue;
        }

        status = read_assignment(line, assignment, why);
        if (status != UCS_OK || strpbrk(assignment->key, BLANKS) == NULL) {
            return status;
        }
        if (!reader->in_section) {
            return ucs_reason_set(why, UCS_ERR_INVALID_PARAM, "a key cannot have a space");
        }
        reader->under_condition = true;
    }
    return status == UCS_OK ? UCS_ERR_NO_ELEM : status;
}
