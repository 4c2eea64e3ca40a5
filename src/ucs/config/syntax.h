/* The syntax of a settings file: KEY=value lines, comments and sections. No I/O. */
#ifndef UCS_SYNTAX_H
#define UCS_SYNTAX_H

#include "words.h"

typedef struct ucs_syntax_reader {
    char *next;
    char *end;
    unsigned line; /* The last one read, from 1 */
    bool in_section;
    bool under_condition; /* The section is for some machines only, as in "CPU model=Grace". */
} ucs_syntax_reader_t;

/* The strings lie in the reader's text. */
typedef struct ucs_assignment {
    const char *key;
    const char *value;
} ucs_assignment_t;

/** The reader writes to @a text, which must have room for a terminator after @a length bytes. */
ucs_syntax_reader_t ucs_syntax_reader(char *text, size_t length);

/**
 * Reads on to the next assignment.
 *
 * @return UCS_ERR_NO_ELEM at the end; UCS_ERR_INVALID_PARAM if reader->line is malformed.
 */
ucs_status_t ucs_syntax_next(ucs_syntax_reader_t *reader, ucs_assignment_t *assignment,
                             ucs_reason_t *why);

#endif
