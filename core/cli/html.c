#include "html.h"

#include "base/json.h"

void html_add_text(buffer *page, const char *before, const char *text, const char *after)
{
    json_t *printable = json_printable(text);
    buffer_print(page, "%s", before);
    for (const char *at = json_string_value(printable); at && *at; at++)
        if (strchr("<>&\"'", *at))
            buffer_print(page, "&#%d;", *at);
        else
            buffer_add(page, at, 1);
    buffer_print(page, "%s", after);
    json_decref(printable);
}

static void add_base64(buffer *page, const uint8_t *data, size_t bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes; at += 3) {
        const size_t taken = MIN(bytes - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < taken; i++)
            bits |= (uint32_t)data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            buffer_add(page, i <= taken ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
    }
}

void html_add_picture(buffer *page, const buffer *png, const char *title)
{
    html_add_text(page, "<img alt=\"", title, "\" src=\"data:image/png;base64,");
    add_base64(page, (const uint8_t *)png->data, png->bytes);
    buffer_print(page, "\">");
}
