/* Stretches of UTF-8, and their characters. */
#ifndef TOKENIZER_CHARACTERS_H
#define TOKENIZER_CHARACTERS_H

#include <utf8proc.h>

#include "dataset/bytes.h"

typedef struct text_view {
    const uint8_t *at;
    uint64_t bytes;
} text_view;

static inline text_view view_of(const char *text)
{
    return (text_view){(const uint8_t *)(text ? text : ""), text ? strlen(text) : 0};
}

static inline text_view view_of_buffer(const byte_buffer *buffer)
{
    return buffer->data ? (text_view){buffer->data, buffer->bytes} : view_of("");
}

static inline text_view view_between(text_view text, uint64_t start, uint64_t end)
{
    return (text_view){text.at + start, end - start};
}

static inline bool byte_continues(uint8_t byte)
{
    return (byte & 0xC0) == 0x80;
}

/* The character at `*at`, which moves past it; or -1, and then it moves by a byte. */
static inline int32_t character_next(text_view text, uint64_t *at)
{
    int32_t character = text.at[*at];
    utf8proc_ssize_t bytes =
        character < 0x80
            ? 1
            : utf8proc_iterate(text.at + *at, smaller(text.bytes - *at, 4), &character);
    *at += bytes > 0 ? bytes : 1;
    return bytes > 0 ? character : -1;
}

/* The same for the one that ends at `*at`, which moves to its start. */
int32_t character_previous(text_view text, uint64_t *at);

/* Unicode's White_Space. */
bool character_is_space(int32_t character);

static inline bool character_is_between(int32_t character, utf8proc_category_t first,
                                        utf8proc_category_t last)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category >= first && category <= last;
}

/* Byte-level BPE writes each byte as a visible character, all of them below this one. */
#define BYTE_CHARACTERS_END 0x144

int32_t character_of_byte(uint8_t byte);

/* The byte, or -1. */
int character_to_byte(int32_t character);

#endif
