#include "thrift.h"

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_BYTE = 3,
    THRIFT_I16 = 4,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_DOUBLE = 7,
    THRIFT_BINARY = 8,
    THRIFT_LIST = 9,
    THRIFT_SET = 10,
    THRIFT_MAP = 11,
    THRIFT_STRUCT = 12,
};

enum {
    MOST_DEPTH = 32,
    LONG_LIST = 15, /* in place of a length that follows */
};

bool thrift_next(cursor *in, thrift_field *field)
{
    uint8_t head = cursor_number(in, 1);
    if (head == 0)
        return false;
    field->type = head & 15;
    field->id = (uint16_t)(head >> 4 ? field->id + (head >> 4) : cursor_zigzag(in));
    return !in->failed;
}

static uint64_t read_list_head(cursor *in, uint8_t *type)
{
    uint8_t head = cursor_number(in, 1);
    uint64_t count = head >> 4 == LONG_LIST ? cursor_varint(in) : (uint64_t)head >> 4;
    *type = head & 15;
    if (count > in->left)
        cursor_fail(in);
    return in->failed ? 0 : count;
}

/* In a list or a map, a boolean takes a byte of its own. */
static uint8_t as_item(uint8_t type)
{
    return type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH */
static void skip_value(cursor *in, uint8_t type, int depth)
{
    if (depth == MOST_DEPTH || type == 0 || type > THRIFT_STRUCT) {
        cursor_fail(in);
    } else if (type == THRIFT_BYTE || type == THRIFT_DOUBLE) {
        cursor_take(in, type == THRIFT_BYTE ? 1 : 8);
    } else if (type >= THRIFT_I16 && type <= THRIFT_I64) {
        cursor_varint(in);
    } else if (type == THRIFT_BINARY) {
        cursor_take(in, cursor_varint(in));
    } else if (type == THRIFT_LIST || type == THRIFT_SET) {
        for (uint64_t left = read_list_head(in, &type); left > 0 && !in->failed; left--)
            skip_value(in, as_item(type), depth + 1);
    } else if (type == THRIFT_MAP) {
        uint64_t left = cursor_varint(in);
        for (uint8_t types = left ? cursor_number(in, 1) : 0; left > 0 && !in->failed; left--) {
            skip_value(in, as_item(types >> 4), depth + 1);
            skip_value(in, as_item(types & 15), depth + 1);
        }
    } else if (type == THRIFT_STRUCT) {
        for (thrift_field field = {0}; thrift_next(in, &field);)
            skip_value(in, field.type, depth + 1);
    }
}

void thrift_skip(cursor *in, const thrift_field *field)
{
    skip_value(in, field->type, 0);
}

bool thrift_is_true(const thrift_field *field)
{
    return field->type == THRIFT_TRUE;
}

static bool is_integer(const thrift_field *field)
{
    return field->type >= THRIFT_I16 && field->type <= THRIFT_I64;
}

int64_t thrift_integer(cursor *in, const thrift_field *field)
{
    if (!is_integer(field))
        cursor_fail(in);
    return cursor_zigzag(in);
}

int64_t thrift_count(cursor *in, const thrift_field *field)
{
    int64_t count = thrift_integer(in, field);
    if (count < 0 || count > INT64_C(1) << 56)
        cursor_fail(in);
    return in->failed ? 0 : count;
}

cursor thrift_bytes(cursor *in, const thrift_field *field)
{
    if (field->type != THRIFT_BINARY)
        cursor_fail(in);
    return cursor_take(in, cursor_varint(in));
}

int64_t thrift_structs(cursor *in, const thrift_field *field)
{
    uint8_t type;
    uint64_t count = read_list_head(in, &type);
    if (field->type != THRIFT_LIST || (count > 0 && type != THRIFT_STRUCT))
        cursor_fail(in);
    return in->failed ? 0 : (int64_t)count;
}

void thrift_integers(cursor *in, int64_t *values, uint16_t count)
{
    for (thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id < count && is_integer(&field))
            values[field.id] = cursor_zigzag(in);
        else if (field.id < count && (field.type == THRIFT_TRUE || field.type == THRIFT_FALSE))
            values[field.id] = thrift_is_true(&field);
        else
            thrift_skip(in, &field);
    }
}
