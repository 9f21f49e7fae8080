/* Text as the protocols spell it. Nothing here takes or gives NULL: what is absent is "". */
#ifndef WEB_TEXT_H
#define WEB_TEXT_H

#include "arena.h"

#define WEB_ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define WEB_BLANKS " \t\r\n"

bool web_equal(const char *a, const char *b);
bool web_starts_with(const char *text, const char *start);
bool web_ends_with(const char *text, const char *end);
bool web_consists_of(const char *text, const char *characters);
bool web_is_one_of(const char *text, const char *const *choices); /* these end with NULL */

/* `first`, unless that is empty. */
const char *web_either(const char *first, const char *second);

const char *web_variable(const char *name);
const char *web_option(const th_options *options, const char *name);

const char *web_trim(web_arena *arena, const char *text, size_t bytes);

/* Percent-encodes, in upper case, all but letters, digits, "-._~" and what `spare` holds. */
const char *web_escape_except(web_arena *arena, const char *text, const char *spare);
const char *web_escape(web_arena *arena, const char *text);

/* The reverse, as for a form: '+' is a space. In a path it stays. */
const char *web_unescape(web_arena *arena, const char *text);
const char *web_unescape_path(web_arena *arena, const char *text);

const char *web_base64(web_arena *arena, const void *data, size_t bytes);
const char *web_hex(web_arena *arena, const void *data, size_t bytes);

/* A CRC as the base64 of its four big-endian bytes. Anything else leaves the object without. */
const char *web_crc_text(web_arena *arena, uint32_t crc);
void web_set_crc(th_object *object, const char *text);
void web_set_version(th_object *object, const char *version);

/* Reads a decimal number; returns what follows it, or NULL where there is none. */
const char *web_parse_count(const char *text, uint64_t *count);

/* RFC 3339, as seconds since 1970; 0 where there is none. */
double web_parse_time(const char *text);

/* As the clouds' tools read a variable: "true" in any case. */
bool web_is_true(const char *text);

/* A small file of settings or credentials, without the blanks around it. TH_INVALID if it cannot
 * be read, for the host would take TH_NOT_FOUND to be about the object. */
th_status web_read_file(web_arena *arena, const char *path, const char **text, th_error *error);

#endif
