/* Users' text stays text: whatever a name holds, it neither starts a line nor steers a terminal.
 *
 * A message is composed in many steps, by plugins too, so it is our own line breaks that are
 * marked, with digits that no name can know. A '\n' in the format of message_say, message_result or
 * the host's th_fail is ours. Any other is shown as \x0a. */
#ifndef CORE_BASE_PRINTABLE_H
#define CORE_BASE_PRINTABLE_H

#include "base/memory.h"

/* The marked line break. It means nothing to another process. */
const char *printable_break(void);

/* A copy with each '\n' marked, of a text that is all ours or has been made printable. */
char *printable_mark_breaks(const char *text);

/* As text_format_list, with the format's line breaks marked. */
char *printable_format_list(const char *format, va_list arguments);

TH_PRINTF(2, 3) void printable_set_error(th_error *error, const char *format, ...);
#define th_error_set printable_set_error

/* Whether a character is a control, a line or paragraph separator, or sets the direction of text.
 */
bool printable_steers(uint32_t code);

/* A copy with the marked breaks as '\n', and malformed UTF-8 and the characters that are `unwanted`
 * as \xNN. */
char *printable_escape(const char *text, bool (*unwanted)(uint32_t code));

#endif
