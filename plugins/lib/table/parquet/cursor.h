/* Reads bytes in memory. Past their end it gives zeros and remembers that it has failed, so that a
 * parser checks once. */
#ifndef TABLE_PARQUET_CURSOR_H
#define TABLE_PARQUET_CURSOR_H

#include "dataset/bytes.h"

typedef struct cursor {
    const uint8_t *at;
    uint64_t left;
    bool failed;
} cursor;

static inline void cursor_fail(cursor *in)
{
    in->left = 0;
    in->failed = true;
}

/* The next `bytes`, as a cursor of their own. */
static inline cursor cursor_take(cursor *in, uint64_t bytes)
{
    if (bytes > in->left)
        cursor_fail(in);
    if (in->failed)
        return (cursor){(const uint8_t *)"", 0, true};
    in->at += bytes;
    in->left -= bytes;
    return (cursor){in->at - bytes, bytes, false};
}

/* Little-endian, of up to 8 bytes. */
static inline uint64_t cursor_number(cursor *in, uint32_t bytes)
{
    cursor taken = cursor_take(in, bytes);
    return little_endian(taken.at, taken.left);
}

static inline uint64_t cursor_varint(cursor *in)
{
    uint64_t number;
    const uint8_t *after = in->at;
    bool is_whole = varint_read(&after, in->at + in->left, &number);
    cursor_take(in, is_whole ? (uint64_t)(after - in->at) : UINT64_MAX);
    return is_whole ? number : 0;
}

static inline int64_t cursor_zigzag(cursor *in)
{
    uint64_t number = cursor_varint(in);
    return (int64_t)((number >> 1) ^ (0 - (number & 1)));
}

#endif
