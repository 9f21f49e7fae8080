#include "arena.h"

#include <stdlib.h>
#include <string.h>

struct web_holding {
    struct web_holding *next;
    void *resource;
    void (*release)(void *resource);
};

void web_arena_free(web_arena *arena)
{
    while (arena->holdings) {
        struct web_holding *holding = arena->holdings;
        arena->holdings = holding->next;
        if (holding->resource)
            holding->release(holding->resource);
        free(holding);
    }
    arena->failed = false;
}

th_status web_arena_check(const web_arena *arena, th_error *error)
{
    return arena->failed ? th_fail(error, TH_NO_MEMORY, "out of memory") : TH_OK;
}

void *web_own(web_arena *arena, void *resource, void (*release)(void *resource))
{
    struct web_holding *holding = resource ? malloc(sizeof *holding) : NULL;
    if (!holding) {
        if (resource)
            release(resource);
        arena->failed = true;
        return NULL;
    }
    *holding = (struct web_holding){arena->holdings, resource, release};
    arena->holdings = holding;
    return resource;
}

void web_disown(web_arena *arena, const void *resource)
{
    for (struct web_holding *holding = arena->holdings; holding; holding = holding->next)
        if (holding->resource == resource)
            holding->resource = NULL;
}

void *web_allocate(web_arena *arena, size_t bytes)
{
    return web_own(arena, calloc(1, bytes), free);
}

const char *web_format(web_arena *arena, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    char *text;
    text = web_own(arena, vasprintf(&text, format, list) < 0 ? NULL : text, free);
    va_end(list);
    return text ? text : "";
}

const char *web_copy(web_arena *arena, const char *text, size_t bytes)
{
    const char *copy = web_own(arena, strndup(text, bytes), free);
    return copy ? copy : "";
}

bool web_append(web_buffer *buffer, const void *data, size_t bytes)
{
    if (buffer->bytes + bytes >= buffer->capacity) {
        size_t capacity = 2 * buffer->bytes + bytes + 1;
        char *larger = realloc(buffer->data, capacity);
        if (!larger)
            return false;
        buffer->data = larger;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->bytes, data, bytes);
    buffer->bytes += bytes;
    buffer->data[buffer->bytes] = 0;
    return true;
}
