/* From texts to numbers. */
#ifndef TOKENIZER_TOKEN_MAP_H
#define TOKENIZER_TOKEN_MAP_H

#include "characters.h"

typedef struct token_entry {
    uint32_t start, bytes; /* among the texts; an empty slot has no bytes */
    int32_t value;
} token_entry;

/* Zeroed, it is empty and has no room. */
typedef struct token_map {
    token_entry *slots;
    uint64_t slot_count; /* a power of two */
    byte_buffer texts;
    uint64_t longest;
} token_map;

/* Makes room for that many texts, once. */
th_status token_map_reserve(token_map *map, uint64_t count, th_error *error);
void token_map_free(token_map *map);

/* Replaces an earlier value. An empty text is left out. */
th_status token_map_set(token_map *map, text_view text, int32_t value, th_error *error);

/* The value, or -1. */
int32_t token_map_get(const token_map *map, text_view text);

/* It lives until the next text is set. */
static inline text_view token_map_text(const token_map *map, const token_entry *entry)
{
    return (text_view){map->texts.data + entry->start, entry->bytes};
}

#endif
