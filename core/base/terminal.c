#include "base/terminal.h"

#include "base/text.h"

#include <utf8proc.h>

#define INDENT 2

static size_t width_of(const char *text, const char *end)
{
    size_t width = 0;
    for (size_t bytes; text < end; text += MAX(bytes, 1)) {
        uint32_t code;
        bytes = text_character(text, &code);
        width += bytes ? (size_t)utf8proc_charwidth((utf8proc_int32_t)code) : 1;
    }
    return width;
}

size_t terminal_width(const char *text)
{
    return width_of(text, strchr(text, 0));
}

/* Of what goes on a line together: a field, which two spaces end, if it fits in `room`; else a
 * word. */
static const char *end_of_piece(const char *text, size_t room)
{
    const char *gap = strstr(text, "  "), *end = gap ? gap : strchr(text, 0);
    return width_of(text, end) <= room ? end : text + strcspn(text, " ");
}

static void wrap_line(const char *line, size_t columns, buffer *into)
{
    const size_t indent = MIN(strspn(line, " ") + INDENT, columns / 2);
    for (size_t used = 0; *line;) {
        const size_t spaces = strspn(line, " ");
        const char *start = line + spaces;
        if (!*start)
            return;
        line = spaces > 1 ? end_of_piece(start, columns - indent) : start + strcspn(start, " ");
        const size_t width = width_of(start, line);
        const bool breaks = used > indent && used + spaces + width > columns;
        buffer_print(into, "%s%*s%.*s", breaks ? "\n" : "", (int)(breaks ? indent : spaces), "",
                     (int)(line - start), start);
        used = (breaks ? indent : used + spaces) + width;
    }
}

char *terminal_wrap(const char *text, size_t columns)
{
    char *copy = text_copy(text);
    if (!columns)
        return copy;
    buffer wrapped = {0};
    for (char *rest = copy; rest;) {
        wrap_line(strsep(&rest, "\n"), columns, &wrapped);
        if (rest)
            buffer_print(&wrapped, "\n");
    }
    free(copy);
    return buffer_take(&wrapped);
}

bool terminal_has_colour(int descriptor)
{
    const char *refusal = getenv("NO_COLOR");
    return terminal_is_smart(descriptor) && !(refusal && *refusal);
}
