#include "record.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

/* The tool never leaves the C locale, so these classes are ASCII's. */
void doctor_copy(doctor_field_kind_t kind, char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    for (size_t i = 0; i < length; i++) {
        unsigned char letter = (unsigned char)text[i];

        if (kind == DOCTOR_NAME) {
            to[i] = isalnum(letter) || strchr("_.:@+-", letter) != NULL ? text[i] : '_';
        } else {
            to[i] = isprint(letter) ? text[i] : '?';
        }
    }
    to[length] = '\0';
}

static json_t *pack_field(doctor_field_kind_t kind, const void *member)
{
    switch (kind) {
    case DOCTOR_FLAG:
        return json_boolean(*(const bool *)member);
    case DOCTOR_COUNT:
        return json_integer(*(const unsigned *)member);
    case DOCTOR_REAL:
        return json_real(*(const double *)member);
    default:
        return tool_json_text(member);
    }
}

json_t *doctor_record_pack(const doctor_field_t *fields, const void *record)
{
    json_t *object = json_object();

    for (const doctor_field_t *field = fields; field->key != NULL; field++) {
        json_object_set_new(object, field->key,
                            pack_field(field->kind, (const char *)record + field->offset));
    }
    return object;
}

void doctor_record_unpack(const doctor_field_t *fields, const json_t *object, void *record)
{
    for (const doctor_field_t *field = fields; field->key != NULL; field++) {
        double number = tool_json_get_number(object, field->key);
        void *member = (char *)record + field->offset;

        if (field->kind == DOCTOR_FLAG) {
            *(bool *)member = json_is_true(json_object_get(object, field->key));
        } else if (field->kind == DOCTOR_COUNT) {
            *(unsigned *)member = number >= 0 && number <= UINT_MAX ? (unsigned)number : 0;
        } else if (field->kind == DOCTOR_REAL) {
            *(double *)member = number >= 0 ? number : 0;
        } else {
            doctor_copy(field->kind, member, field->size, tool_json_get_text(object, field->key));
        }
    }
}
