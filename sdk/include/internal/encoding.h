/* From a text file's bytes to UTF-8. A byte order mark names the encoding, and without one it is
 * UTF-8: nothing is guessed, and no character is changed. */
#ifndef INTERNAL_ENCODING_H
#define INTERNAL_ENCODING_H

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include <trainhost/base.h>

#define ENCODING_ZERO_BYTES                                                                        \
    "has zero bytes: it is not text, or is UTF-16 or UTF-32 without a byte order mark; save it "   \
    "as UTF-8"

typedef struct encoding_mark {
    const char *start;
    size_t bytes;
    const char *encoding; /* NULL for UTF-8 */
} encoding_mark;

/* Of 0 bytes where there is none. */
static inline const encoding_mark *encoding_find_mark(const void *data, size_t bytes)
{
    static const encoding_mark marks[] = {
        {"\xFF\xFE\0\0", 4, "UTF-32LE"}, {"\0\0\xFE\xFF", 4, "UTF-32BE"},
        {"\xFF\xFE", 2, "UTF-16LE"},     {"\xFE\xFF", 2, "UTF-16BE"},
        {"\xEF\xBB\xBF", 3, NULL},       {"", 0, NULL}};
    const encoding_mark *mark = marks;
    while (mark->bytes > bytes || (mark->bytes && memcmp(data, mark->start, mark->bytes) != 0))
        mark++;
    return mark;
}

typedef struct decoded_text {
    const char *data; /* without the mark; no NUL is in it, and none need follow */
    size_t bytes;
    char *converted; /* to be freed, also after a failure; NULL where `data` is within the input */
} decoded_text;

static inline th_status encoding_convert(const char *encoding, decoded_text *text, th_error *error)
{
    size_t room = text->bytes / 2 * 3;
    char *from = (char *)text->data, *to = text->converted = malloc(room + 1);
    if (!to)
        return th_fail(error, TH_NO_MEMORY, "is too large for the memory");
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return th_fail(error, TH_FAILED, "is %s, which iconv lacks; save it as UTF-8", encoding);
    size_t result = iconv(converter, &from, &text->bytes, &to, &room);
    iconv_close(converter);
    text->data = text->converted;
    text->bytes = (size_t)(to - text->converted);
    if (result == (size_t)-1)
        return th_fail(error, TH_DAMAGED,
                       "is not the %s that its byte order mark names; save it as UTF-8", encoding);
    return TH_OK;
}

/* What is taken for UTF-8 is not validated. The messages complete "the file ...". */
static inline th_status encoding_decode(const void *data, size_t bytes, decoded_text *text,
                                        th_error *error)
{
    const encoding_mark *mark = encoding_find_mark(data, bytes);
    *text =
        (decoded_text){bytes ? (const char *)data + mark->bytes : "", bytes - mark->bytes, NULL};
    if (mark->encoding)
        TH_TRY(encoding_convert(mark->encoding, text, error));
    if (memchr(text->data, 0, text->bytes))
        return th_fail(error, TH_DAMAGED, ENCODING_ZERO_BYTES);
    return TH_OK;
}

#endif
