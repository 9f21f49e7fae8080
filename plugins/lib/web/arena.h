/* Memory and resources that end together, and the texts made in them.
 *
 * Running out of memory is remembered and not returned: a function that makes text then gives "",
 * and web_arena_check reports it before the text is relied on.
 */
#ifndef WEB_ARENA_H
#define WEB_ARENA_H

#include <stdbool.h>
#include <trainhost/plugin.h>

typedef struct web_arena {
    struct web_holding *holdings;
    bool failed;
} web_arena;

/* Releases everything, the newest first, and leaves the arena empty. */
void web_arena_free(web_arena *arena);
th_status web_arena_check(const web_arena *arena, th_error *error);

/* Makes the arena release `resource`, and returns it. NULL counts as being out of memory. */
void *web_own(web_arena *arena, void *resource, void (*release)(void *resource));
void web_disown(web_arena *arena, const void *resource);

/* Zeroed, or NULL. */
void *web_allocate(web_arena *arena, size_t bytes);

TH_PRINTF(2, 3) const char *web_format(web_arena *arena, const char *format, ...);
const char *web_copy(web_arena *arena, const char *text, size_t bytes);

/* Bytes that grow, always followed by a zero. The owner frees `data`. */
typedef struct web_buffer {
    char *data;
    size_t bytes;
    size_t capacity;
} web_buffer;

bool web_append(web_buffer *buffer, const void *data, size_t bytes);

#endif
