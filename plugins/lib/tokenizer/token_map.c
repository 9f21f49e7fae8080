#include "token_map.h"

th_status token_map_reserve(token_map *map, uint64_t count, th_error *error)
{
    for (map->slot_count = 2; map->slot_count < 2 * count;)
        map->slot_count *= 2;
    map->slots = calloc(map->slot_count, sizeof *map->slots);
    return map->slots ? TH_OK : fail_memory(error);
}

void token_map_free(token_map *map)
{
    free(map->slots);
    free(map->texts.data);
}

static token_entry *find_slot(const token_map *map, text_view text)
{
    uint64_t hash = bytes_hash(0, text.at, text.bytes);
    for (uint64_t slot = hash ^ hash >> 32;; slot++) {
        token_entry *entry = &map->slots[slot & (map->slot_count - 1)];
        if (!entry->bytes || (entry->bytes == text.bytes &&
                              memcmp(map->texts.data + entry->start, text.at, text.bytes) == 0))
            return entry;
    }
}

th_status token_map_set(token_map *map, text_view text, int32_t value, th_error *error)
{
    if (!text.bytes)
        return TH_OK;
    token_entry *entry = find_slot(map, text);
    uint64_t start = map->texts.bytes;
    TH_TRY(bytes_append(&map->texts, text.at, text.bytes, error));
    *entry = (token_entry){(uint32_t)start, (uint32_t)text.bytes, value};
    map->longest = text.bytes > map->longest ? text.bytes : map->longest;
    return TH_OK;
}

int32_t token_map_get(const token_map *map, text_view text)
{
    if (!text.bytes || text.bytes > map->longest)
        return -1;
    const token_entry *entry = find_slot(map, text);
    return entry->bytes ? entry->value : -1;
}
