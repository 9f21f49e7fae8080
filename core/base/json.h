/* Small additions to Jansson. */
#ifndef CORE_BASE_JSON_H
#define CORE_BASE_JSON_H

#include "base/text.h"

#include <jansson.h>

/* null where the number is not finite. */
json_t *json_number_or_null(double number);

/* Without secrets, and valid whatever bytes the text holds; null for NULL. */
json_t *json_printable(const char *text);

/* The very text where it is UTF-8, and else as json_printable. */
json_t *json_name(const char *text);

/* A member's text, or NULL; a member's number, or NaN. */
const char *json_member_text(const json_t *object, const char *key);
double json_member_number(const json_t *object, const char *key);

/* About how many values a text holds, without parsing it: the tree of a few megabytes of tiny
 * values takes a gigabyte. It is never too few. */
size_t json_count_values(const char *text, size_t bytes);

/* The items of a list of strings, read without a tree; none where the text is something else. The
 * pool owns all. */
text_list json_parse_texts(const char *text, pool *owner);

/* Releases the value, and returns its text with a final newline. `flags` are Jansson's. */
char *json_take_text(json_t *value, size_t flags);

/* The same to standard output, with \uNNNN for what would steer a terminal. */
void json_print(json_t *value, size_t flags);

#endif
