/* Reading JSON where any member may be missing. */
#ifndef WEB_JSON_H
#define WEB_JSON_H

#include "arena.h"

#include <jansson.h>

/* The object that the text holds, owned by the arena, or NULL. */
const json_t *web_json_parse(web_arena *arena, const char *text);

/* The same for an array. */
const json_t *web_json_parse_array(web_arena *arena, const char *text);

/* "" where `object` is NULL or the member is no string. */
const char *web_json_text(const json_t *object, const char *name);

/* Builds a value as json_pack does, and writes it out; "" where a string is not UTF-8. */
const char *web_json_format(web_arena *arena, const char *format, ...);

#endif
