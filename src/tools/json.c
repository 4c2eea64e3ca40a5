#include "json.h"

#include "error.h"

#include <stdlib.h>
#include <string.h>

static void *allocate(size_t size)
{
    void *memory = malloc(size);

    if (memory == NULL) {
        tool_note("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

void tool_json_init(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *tool_json_text(const char *text)
{
    json_t *string = json_string(text);

    if (string != NULL) {
        return string;
    }

    size_t length = strlen(text);
    unsigned char *ascii = allocate(length);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        ascii[i] = byte < 0x80 ? byte : '?';
    }
    string = json_stringn((const char *)ascii, length);
    free(ascii);
    return string;
}

const char *tool_json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "";
}

double tool_json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

void tool_json_print(const json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
}
