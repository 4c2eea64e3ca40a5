/* Reports are gathered as JSON, then printed as such or as text, so both say the same. */
#ifndef TOOLS_JSON_H
#define TOOLS_JSON_H

#include <jansson.h>

/** Makes jansson end the process when memory runs out, so that no report is silently cut. */
void tool_json_init(void);

/** A JSON string of outside text. If it is not valid UTF-8, bytes past ASCII become '?'. */
json_t *tool_json_text(const char *text);

/** The string under @a key; empty if there is none. */
const char *tool_json_get_text(const json_t *object, const char *key);

/** The number under @a key; 0 if there is none. */
double tool_json_get_number(const json_t *object, const char *key);

/** Writes @a document to stdout. */
void tool_json_print(const json_t *document);

#endif
