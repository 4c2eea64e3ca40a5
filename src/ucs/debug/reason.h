/* A failure's cause in words, written where it is discovered and carried beside its status. */
#ifndef UCS_REASON_H
#define UCS_REASON_H

#include <ucs/type/status.h>

#include <stddef.h>

#define UCS_REASON_MAX 256

typedef struct ucs_reason {
    char text[UCS_REASON_MAX];
} ucs_reason_t;

/** Formats the cause into @a why (`%m` works), cut to fit. Keeps errno. */
void ucs_reason_format(ucs_reason_t *why, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/** Records the cause and yields @a status: `return ucs_reason_set(why, UCS_ERR_..., "...");` */
#define ucs_reason_set(why, status, ...) (ucs_reason_format(why, __VA_ARGS__), (status))

/** Appends to the string in @a text, a buffer of @a size bytes, as much as fits. */
void ucs_text_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
