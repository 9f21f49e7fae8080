#ifndef INTERNAL_JSON_WEIGHT_H
#define INTERNAL_JSON_WEIGHT_H

#include <stddef.h>
#include <stdint.h>

/* No less than the memory that Jansson takes to parse the text, which can be 80 times its size. */
static inline uint64_t json_weight(const char *text, size_t bytes)
{
    enum {
        OF_CONTAINER = 240,
        OF_ITEM = 80,
        OF_BYTE = 3,
    };
    uint64_t containers = 0, items = 0;
    for (size_t at = 0; at < bytes; at++) {
        containers += text[at] == '{' || text[at] == '[';
        items += text[at] == ',' || text[at] == ':';
    }
    return containers * OF_CONTAINER + items * OF_ITEM + (uint64_t)bytes * OF_BYTE;
}

#endif
