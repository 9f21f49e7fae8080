/* Growing memory and texts. Their lack is an ordinary error. */
#ifndef DATASETS_BYTES_H
#define DATASETS_BYTES_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <trainhost/plugin.h>

#define fail_memory(error) th_fail(error, TH_NO_MEMORY, "out of memory")

/* Returns `status` for the message in `error`; a run that has begun only gets it as a warning. */
static inline th_status refuse_unless_begun(const th_host *host, bool has_begun, th_status status,
                                            const th_error *error)
{
    if (has_begun)
        host->say(TH_LEVEL_WARNING, error->message);
    return has_begun ? TH_OK : status;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The little-endian number in the `width` bytes at `at`, which need no alignment. */
static inline uint64_t little_endian(const uint8_t *at, uint32_t width)
{
    uint64_t number = 0;
    while (width > 0)
        number = number << 8 | at[--width];
    return number;
}

/* FNV-1a. `hash` is 0, or the result for the bytes that came before. Fingerprints store it. */
static inline uint64_t bytes_hash(uint64_t hash, const void *data, uint64_t bytes)
{
    hash = hash ? hash : UINT64_C(0xCBF29CE484222325);
    for (uint64_t at = 0; at < bytes; at++)
        hash = (hash ^ ((const uint8_t *)data)[at]) * UINT64_C(0x100000001B3);
    return hash;
}

/* Protocol Buffers' variable-length integer at `*at`, which moves past it. */
static inline bool varint_read(const uint8_t **at, const uint8_t *end, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        *number |= (uint64_t)(**at & 0x7F) << shift;
        if (*(*at)++ < 0x80)
            return true;
    }
    return false;
}

/* Zeroed, it is empty. Once it has a size, a NUL follows its bytes. Use free(data). */
typedef struct byte_buffer {
    uint8_t *data;
    uint64_t bytes;
    uint64_t capacity;
} byte_buffer;

/* Keeps the content, and does not clear what it adds. */
th_status bytes_resize(byte_buffer *buffer, uint64_t bytes, th_error *error);
th_status bytes_append(byte_buffer *buffer, const void *data, uint64_t bytes, th_error *error);
th_status bytes_assign(byte_buffer *buffer, const void *data, uint64_t bytes, th_error *error);

/* Zeroed, it is empty. It owns its texts. */
typedef struct string_list {
    char **items;
    int64_t count;
    int64_t capacity;
    uint64_t bytes; /* of the texts, as they were added */
} string_list;

TH_PRINTF(3, 4) th_status strings_add(string_list *list, th_error *error, const char *format, ...);
void strings_free(string_list *list);

/* The caller frees `*text`, which is NULL after a failure. */
TH_PRINTF(3, 4) th_status string_format(char **text, th_error *error, const char *format, ...);

/* Ignoring case. `suffixes` are separated by ';'. */
bool string_ends_with(const char *text, const char *suffixes);

/* A number as "8,391,168", to be used within one statement: grouped(n).text */
typedef struct grouped_number {
    char text[32];
} grouped_number;

grouped_number grouped(uint64_t number);

#endif
