/*
 * Plain structs as JSON, by a table of their fields. What a peer sent comes in only through here,
 * so every string in a record is short, printable ASCII.
 */
#ifndef DOCTOR_RECORD_H
#define DOCTOR_RECORD_H

#include <tools/json.h>

#include <stdbool.h>
#include <stddef.h>

typedef enum doctor_field_kind {
    DOCTOR_TEXT,  /* an array of char */
    DOCTOR_NAME,  /* the same, but safe in a command that the user may paste into a shell */
    DOCTOR_FLAG,  /* a bool */
    DOCTOR_COUNT, /* an unsigned */
    DOCTOR_REAL   /* a double that is not negative */
} doctor_field_kind_t;

/* A table of these ends with a NULL key. */
typedef struct doctor_field {
    const char *key;
    doctor_field_kind_t kind;
    size_t offset;
    size_t size;
} doctor_field_t;

#define DOCTOR_FIELD(type, member, kind)                                                           \
    {                                                                                              \
#member, kind, offsetof(type, member), sizeof(((type *)0)->member)                         \
    }

json_t *doctor_record_pack(const doctor_field_t *fields, const void *record);

/** A field that is missing, out of range or of another type becomes zero. */
void doctor_record_unpack(const doctor_field_t *fields, const json_t *object, void *record);

/** Copies as much of @a text as fits, with '?' or '_' for what @a kind does not allow. */
void doctor_copy(doctor_field_kind_t kind, char *to, size_t size, const char *text);

#define doctor_set_text(array, text) doctor_copy(DOCTOR_TEXT, array, sizeof(array), text)
#define doctor_set_name(array, text) doctor_copy(DOCTOR_NAME, array, sizeof(array), text)

#endif
