#include "characters.h"

#include "tokenizer.h"

int32_t character_previous(text_view text, uint64_t *at)
{
    uint64_t end = *at;
    do
        --*at;
    while (*at > 0 && end - *at < 4 && byte_continues(text.at[*at]));
    uint64_t next = *at;
    int32_t character = character_next(text, &next);
    return next == end ? character : -1;
}

bool character_is_space(int32_t character)
{
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           character_is_between(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

/* The bytes 0 to 32, 127 to 160 and 173 show nothing in Latin-1, and move to 256 and on. */
int32_t character_of_byte(uint8_t byte)
{
    if (byte <= 32)
        return 256 + byte;
    if (byte >= 127 && byte <= 160)
        return 289 + byte - 127;
    return byte == 173 ? 323 : byte;
}

int character_to_byte(int32_t character)
{
    if (character < 0 || character >= BYTE_CHARACTERS_END)
        return -1;
    if (character < 256)
        return character_of_byte((uint8_t)character) == character ? character : -1;
    return character < 289 ? character - 256 : character < 323 ? character - 289 + 127 : 173;
}

uint64_t tokenizer_valid_bytes(const char *text, uint64_t bytes)
{
    const text_view all = {(const uint8_t *)text, bytes};
    uint64_t valid = 0;
    for (uint64_t next = 0; next < bytes && character_next(all, &next) >= 0;)
        valid = next;
    return valid;
}
