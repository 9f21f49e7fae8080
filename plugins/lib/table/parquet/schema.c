#include "schema.h"

#include "table/file.h"

enum {
    MOST_DEPTH = 64,
    MOST_NAME_BYTES = 64 << 20, /* of all the leaves */
    REPETITION_OPTIONAL = 1,
    REPETITION_REPEATED = 2,
};

enum converted_type {
    CONVERTED_UTF8 = 0,
    CONVERTED_LIST = 3,
    CONVERTED_ENUM = 4,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE = 6,
    CONVERTED_TIMESTAMP_MICROS = 10,
    CONVERTED_UINT_8 = 11,
    CONVERTED_UINT_64 = 14,
    CONVERTED_JSON = 19,
    CONVERTED_INTERVAL = 21,
};

/* The members of the union LogicalType that no converted type need stand for. */
enum logical_type {
    LOGICAL_STRING = 1,
    LOGICAL_TIME = 7,
    LOGICAL_TIMESTAMP = 8,
    LOGICAL_FLOAT16 = 15,
};

typedef struct element {
    int64_t type, length, repetition, children, converted, scale, logical;
    cursor name;
} element;

static element read_element(cursor *in)
{
    element made = {.type = -1, .converted = -1, .name.at = (const uint8_t *)""};
    int64_t *const numbers[] = {[1] = &made.type,     [2] = &made.length,    [3] = &made.repetition,
                                [5] = &made.children, [6] = &made.converted, [7] = &made.scale};
    for (thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id < TH_COUNT(numbers) && numbers[field.id]) {
            *numbers[field.id] = thrift_count(in, &field);
        } else if (field.id == 4) {
            made.name = thrift_bytes(in, &field);
        } else if (field.id == 10) {
            for (thrift_field member = {0}; thrift_next(in, &member); thrift_skip(in, &member))
                made.logical = member.id;
        } else {
            thrift_skip(in, &field);
        }
    }
    return made;
}

static leaf_meaning meaning_of(const element *leaf)
{
    int64_t converted = leaf->converted;
    bool is_integer = leaf->type == PARQUET_INT32 || leaf->type == PARQUET_INT64;
    bool is_bytes = leaf->type == PARQUET_BYTE_ARRAY || leaf->type == PARQUET_FIXED_BYTES;
    if (leaf->type == PARQUET_INT96 || converted == CONVERTED_INTERVAL ||
        (converted >= CONVERTED_DATE && converted <= CONVERTED_TIMESTAMP_MICROS) ||
        leaf->logical == LOGICAL_TIME || leaf->logical == LOGICAL_TIMESTAMP)
        return MEANS_TIME;
    if (converted == CONVERTED_DECIMAL && (is_integer || is_bytes))
        return MEANS_DECIMAL;
    if (is_integer && converted >= CONVERTED_UINT_8 && converted <= CONVERTED_UINT_64)
        return MEANS_UNSIGNED;
    if (leaf->logical == LOGICAL_FLOAT16 && leaf->type == PARQUET_FIXED_BYTES && leaf->length == 2)
        return MEANS_FLOAT16;
    bool is_text = converted == CONVERTED_UTF8 || converted == CONVERTED_ENUM ||
                   converted == CONVERTED_JSON || leaf->logical == LOGICAL_STRING;
    return is_bytes && is_text ? MEANS_TEXT : MEANS_ITS_TYPE;
}

typedef struct schema_walk {
    cursor *in;
    int64_t left; /* of the elements */
    byte_buffer path;
    byte_buffer *leaves;
    string_list *names;
} schema_walk;

static th_status add_leaf(schema_walk *walk, const element *own, schema_leaf leaf, th_error *error)
{
    static const uint32_t widths[] = {0, 4, 8, 12, 4, 8, 0};
    bool is_fixed = own->type == PARQUET_FIXED_BYTES;
    if (own->type > PARQUET_FIXED_BYTES || own->scale > 1000 ||
        (is_fixed && (own->length < 1 || own->length > INT32_MAX))) {
        cursor_fail(walk->in);
        return TH_OK;
    }
    if (walk->names->count == MOST_FILE_COLUMNS || walk->names->bytes > MOST_NAME_BYTES)
        return th_fail(error, TH_FAILED, "has more than %s columns, or 64 MiB of their names",
                       grouped(MOST_FILE_COLUMNS).text);
    leaf.type = own->type;
    leaf.width = is_fixed ? own->length : widths[own->type];
    leaf.meaning = meaning_of(own);
    leaf.scale = (int32_t)own->scale;
    TH_TRY(bytes_append(walk->leaves, &leaf, sizeof leaf, error));
    return strings_add(walk->names, error, "%s", (const char *)walk->path.data);
}

/* `leaf` has the levels of the groups above. `unnamed` counts the elements from here down that wrap
 * a list's item, or are it.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH */
static th_status walk_element(schema_walk *walk, schema_leaf leaf, int depth, int unnamed,
                              th_error *error)
{
    if (walk->left-- == 0 || depth == MOST_DEPTH)
        cursor_fail(walk->in);
    const element own = read_element(walk->in);
    uint64_t path_bytes = walk->path.bytes;
    TH_TRY(bytes_append(&walk->path, ".", path_bytes > 0 && unnamed == 0, error));
    TH_TRY(bytes_append(&walk->path, own.name.at, unnamed == 0 ? own.name.left : 0, error));
    bool repeats = depth > 0 && own.repetition == REPETITION_REPEATED;
    leaf.value_level += repeats || (depth > 0 && own.repetition == REPETITION_OPTIONAL);
    if (repeats && leaf.depth++ < MOST_LIST_DEPTH)
        leaf.item_levels[leaf.depth - 1] = leaf.value_level;
    if (depth > 0 && own.children == 0 && own.type >= 0)
        TH_TRY(add_leaf(walk, &own, leaf, error));
    int below = own.converted == CONVERTED_LIST ? 2 : unnamed == 2 && own.children == 1;
    for (int64_t child = 0; child < own.children && !walk->in->failed; child++)
        TH_TRY(walk_element(walk, leaf, depth + 1, below, error));
    return bytes_resize(&walk->path, path_bytes, error);
}

th_status schema_read(cursor *in, int64_t count, byte_buffer *leaves, string_list *names,
                      th_error *error)
{
    schema_walk walk = {in, count, .leaves = leaves, .names = names};
    th_status status = walk_element(&walk, (schema_leaf){0}, 0, 1, error);
    if (walk.left != 0)
        cursor_fail(in);
    free(walk.path.data);
    return status;
}
