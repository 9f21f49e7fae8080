/* The syntax inside a value: quotes, comments, lists and ${NAME}. */
#ifndef CORE_CONFIG_SYNTAX_H
#define CORE_CONFIG_SYNTAX_H

#include "base/text.h"

/* In place: ends the line before a ';' or '#' that follows a space outside quotes, and trims it. */
void syntax_cut_comment(char *line);

/* Names a character that cannot be seen, and that stands outside quotes where a space or nothing
 * was probably meant: anywhere but within a word. NULL where there is none. */
const char *syntax_find_invisible(const char *line);

/* In place: trims the text and drops a pair of quotes around all of it. */
char *syntax_unquote(char *text);

/* Replaces ${NAME} and ${NAME:-default} from the environment, and $${ with ${. */
th_status syntax_expand(const char *text, buffer *into, th_error *error);

/* Of a text that expands: the same with the defaults filled in that are used, and no others. */
char *syntax_keep_variables(const char *text);

/* The text that expands to the value. */
char *syntax_escape(const char *value);

/* Whether the text's first character is a bracket that its last one closes. */
bool syntax_is_enclosed(const char *text);

/* Cuts `a, f(b, c)` or `[a, b]` at its outermost commas, and unquotes the items. A last comma is
 * allowed. The caller frees `items`, also after a failure. */
th_status syntax_split(const char *text, text_list *items, th_error *error);

/* The value in quotes, where a file needs them to give the same text again. */
char *syntax_quote(const char *value);

#endif
