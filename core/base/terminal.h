/* Printable text (base/printable.h), laid out for a terminal. */
#ifndef CORE_BASE_TERMINAL_H
#define CORE_BASE_TERMINAL_H

#include <internal/terminal.h>

/* The columns that a line takes. */
size_t terminal_width(const char *text);

/* A copy with each line broken at spaces to fit, and the rest indented; with 0 columns, as it is.
 * A longer word stays whole, so that a URL can be copied. */
char *terminal_wrap(const char *text, size_t columns);

/* Whether it takes colours, and NO_COLOR does not forbid them. */
bool terminal_has_colour(int descriptor);

#endif
