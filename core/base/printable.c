#include "base/printable.h"

#include "base/nonce.h"

#include <pthread.h>

static char marked_break[sizeof "\n123456789abc"];

static void draw_break(void)
{
    snprintf(marked_break, sizeof marked_break, "\n%.12s", nonce_new().text);
}

const char *printable_break(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_break);
    return marked_break;
}

char *printable_mark_breaks(const char *text)
{
    buffer marked = {0};
    for (const char *end; (end = strchr(text, '\n')); text = end + 1)
        buffer_print(&marked, "%.*s%s", (int)(end - text), text, printable_break());
    buffer_add(&marked, text, strlen(text));
    return buffer_take(&marked);
}

char *printable_format_list(const char *format, va_list arguments)
{
    char *marked = printable_mark_breaks(format);
    char *text = text_format_list(marked, arguments);
    free(marked);
    return text;
}

void printable_set_error(th_error *error, const char *format, ...)
{
    char *marked = strchr(format, '\n') ? printable_mark_breaks(format) : NULL;
    th_error fresh; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, marked ? marked : format, arguments);
    va_end(arguments);
    *error = fresh;
    free(marked);
}

bool printable_steers(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0, 0x1F},        {0x7F, 0x9F},     {0x61C, 0x61C},
                                         {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
    for (size_t i = 0; i < TH_COUNT(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

char *printable_escape(const char *text, bool (*unwanted)(uint32_t code))
{
    buffer result = {0};
    for (size_t bytes; *text; text += bytes) {
        uint32_t code;
        if (*text == '\n' && text_after(text, printable_break())) {
            buffer_add(&result, "\n", 1);
            bytes = strlen(printable_break());
        } else if ((bytes = text_character(text, &code)) && !unwanted(code)) {
            buffer_add(&result, text, bytes);
        } else { /* the character's further bytes are malformed by themselves */
            buffer_print(&result, "\\x%02x", (unsigned char)*text);
            bytes = 1;
        }
    }
    return buffer_take(&result);
}
