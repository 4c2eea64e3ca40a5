/*
 * UCX's settings that mean nothing to Laneway. They are remembered only because programs read their
 * configuration back, and expect to find what they set.
 */
#ifndef UCS_IGNORED_H
#define UCS_IGNORED_H

#include <ucs/debug/reason.h>

typedef struct ucs_ignored {
    struct ucs_ignored *next;
    const char *value; /* In the same allocation */
    char name[];       /* In capitals, without a prefix */
} ucs_ignored_t;

/** Adds those in the environment to @a list. It never fails for a value, which has no effect. */
ucs_status_t ucs_ignored_read(ucs_ignored_t **list, const char *prefix, ucs_reason_t *why);

/**
 * Remembers one that the program sets, or forgets it if @a value is empty.
 *
 * @return UCS_ERR_INVALID_PARAM if the value is not of the kind that the name is known to take.
 */
ucs_status_t ucs_ignored_set(ucs_ignored_t **list, const char *name, const char *value,
                             ucs_reason_t *why);

void ucs_ignored_free(ucs_ignored_t *list);

#endif
