/* Building, cutting and comparing text. What these return as `char *` is the caller's to free. */
#ifndef CORE_BASE_TEXT_H
#define CORE_BASE_TEXT_H

#include "base/memory.h"
#include "base/printable.h"
#include "ir/shapes.h"

/* Growing bytes, always followed by a NUL once anything was added; zeroed, it is empty. */
typedef struct buffer {
    char *data;
    size_t bytes;
    size_t capacity;
} buffer;

void buffer_add(buffer *into, const void *data, size_t bytes);
TH_PRINTF(2, 3) void buffer_print(buffer *into, const char *format, ...);
/* Adds `separator` first, unless the buffer is empty. */
void buffer_join(buffer *into, const char *separator, const char *item);
/* Hands over the text, and leaves the buffer empty. */
__attribute__((returns_nonnull)) char *buffer_take(buffer *from);

__attribute__((returns_nonnull)) char *text_copy(const char *text);
__attribute__((returns_nonnull)) char *text_slice(const char *text, size_t bytes);
__attribute__((returns_nonnull)) TH_PRINTF(1, 2) char *text_format(const char *format, ...);
__attribute__((returns_nonnull)) char *text_format_list(const char *format, va_list arguments);

/* In place. */
char *text_trim(char *text);
char *text_lower(char *text);

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix`, or NULL where the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* The length of the UTF-8 character at `text`, or 0 where it is malformed. */
size_t text_character_bytes(const char *text);
size_t text_character(const char *text, uint32_t *code);
bool text_is_utf8(const char *text);

typedef LIST(char *) text_list;

bool text_list_has(const text_list *list, const char *text);
void text_list_sort(text_list *list);
void text_list_free(text_list *list);

/* Finds the nearest right spelling of `wrong` among the candidates that it is shown. */
typedef struct speller {
    const char *wrong;
    const char *nearest; /* NULL while none is near enough */
    size_t distance;
} speller;

void speller_consider(speller *spelling, const char *candidate);

/* A short text by value, to be used within one statement: text_bytes(n).text */
typedef struct phrase {
    char text[160];
} phrase;

phrase text_bytes(uint64_t bytes);     /* 1.5 GiB */
phrase text_number(int64_t number);    /* 60,000 */
phrase text_real(double value);        /* the shortest that reads back as `value` */
phrase text_excerpt(const char *text); /* without secrets; its beginning, where it is long */
/* `; did you mean "x"?`, or nothing. */
phrase speller_hint(const speller *spelling);

#endif
