/* Finds the parts of JSON text without parsing it, so that Jansson gets only what is needed: it
 * takes many times a text's size, and refuses the NaN that Python writes. */
#ifndef DATASETS_JSON_SPAN_H
#define DATASETS_JSON_SPAN_H

#include <jansson.h>

#include "bytes.h"

typedef struct json_span {
    const char *at;
    const char *end;
} json_span;

static inline size_t json_span_bytes(json_span text)
{
    return text.end - text.at;
}

/* Without the white space around it. */
json_span json_span_trim(json_span text);

/* Whether the text is in these `brackets`, "{}" or "[]"; `*items` is then what they hold. */
bool json_span_open(json_span text, const char *brackets, json_span *items);

/* Takes off `*items` what stands before the next ',' or ':' of their own level, and that mark.
 * False where nothing is left. */
bool json_span_cut(json_span *items, json_span *item);

/* The value of an object's last member of that name. False where it has none, or is no object. */
bool json_span_find(json_span object, const char *name, size_t bytes, json_span *value);

#endif
