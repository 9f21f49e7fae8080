#include "values.h"

#include <inttypes.h>

static th_status fail_page(th_error *error)
{
    return th_fail(error, TH_DAMAGED, DAMAGED_PAGE);
}

static cursor take_plain(const schema_leaf *leaf, cursor *in)
{
    return cursor_take(in, leaf->width ? leaf->width : cursor_number(in, 4));
}

th_status values_set_dictionary(value_reader *values, cursor page, uint64_t count, th_error *error)
{
    const schema_leaf *leaf = values->leaf;
    if (leaf->type == PARQUET_BOOLEAN || count > page.left / (leaf->width ? leaf->width : 4))
        return fail_page(error);
    values->dictionary = page;
    values->dictionary_count = count;
    if (leaf->width)
        return TH_OK;
    TH_TRY(bytes_resize(&values->entry_starts, count * sizeof(uint32_t), error));
    for (uint64_t entry = 0; entry < count; entry++) {
        ((uint32_t *)values->entry_starts.data)[entry] = page.at - values->dictionary.at;
        take_plain(leaf, &page);
    }
    return page.failed ? fail_page(error) : TH_OK;
}

static bool suits_type(int64_t encoding, const schema_leaf *leaf)
{
    switch (encoding) {
    case ENCODING_PLAIN:
    case ENCODING_PLAIN_DICTIONARY:
    case ENCODING_DICTIONARY:
        return true;
    case ENCODING_RLE:
        return leaf->type == PARQUET_BOOLEAN;
    case ENCODING_DELTA:
        return leaf->type == PARQUET_INT32 || leaf->type == PARQUET_INT64;
    case ENCODING_DELTA_LENGTHS:
    case ENCODING_DELTA_BYTES:
        return leaf->type == PARQUET_BYTE_ARRAY || leaf->type == PARQUET_FIXED_BYTES;
    case ENCODING_STREAM_SPLIT:
        return leaf->width > 0;
    default:
        return false;
    }
}

/* A page of nulls may lack even its encoding's header, so damage shows only in values_next. */
th_status values_begin_page(value_reader *values, int64_t encoding, cursor page, th_error *error)
{
    if (!suits_type(encoding, values->leaf))
        return th_fail(error, TH_UNSUPPORTED,
                       "has Parquet's encoding number %" PRId64
                       ", which cannot be read; write it with pyarrow's defaults",
                       encoding);
    values->encoding = encoding;
    values->index = values->made.bytes = 0;
    values->booleans = (packed_bits){page, 0, 1};
    values->runs = (run_reader){0};
    values->numbers = values->prefixes = (delta_reader){0};
    if (encoding_needs_dictionary(encoding)) {
        uint32_t width = cursor_number(&page, 1);
        values->runs = runs_open(page, width);
    } else if (encoding == ENCODING_RLE) {
        values->runs = runs_open(cursor_take(&page, cursor_number(&page, 4)), 1);
    } else if (encoding == ENCODING_DELTA_BYTES) {
        values->prefixes = deltas_open(page);
        page = deltas_rest(values->prefixes);
    }
    if (encoding >= ENCODING_DELTA && encoding <= ENCODING_DELTA_BYTES) {
        values->numbers = deltas_open(page);
        page = deltas_rest(values->numbers);
    }
    values->in = page;
    return TH_OK;
}

static cursor look_up(value_reader *values)
{
    uint64_t entry = runs_next(&values->runs), width = values->leaf->width;
    cursor rest = values->dictionary;
    if (entry >= values->dictionary_count)
        cursor_fail(&rest);
    else
        cursor_take(&rest, width ? entry * width : ((uint32_t *)values->entry_starts.data)[entry]);
    return take_plain(values->leaf, &rest);
}

/* The start of the value before, and an ending of its own. */
static th_status join_prefix(value_reader *values, th_error *error)
{
    uint32_t kept = deltas_next(&values->prefixes);
    cursor ending = cursor_take(&values->in, (uint32_t)deltas_next(&values->numbers));
    if (kept > values->made.bytes)
        return fail_page(error);
    values->made.bytes = kept;
    return bytes_append(&values->made, ending.at, ending.left, error);
}

/* All the values' first bytes come first, then their second ones, and so on. */
static th_status gather_streams(value_reader *values, th_error *error)
{
    uint64_t width = values->leaf->width, count = values->in.left / width;
    if (values->index == count)
        return fail_page(error);
    TH_TRY(bytes_resize(&values->made, width, error));
    for (uint64_t byte = 0; byte < width; byte++)
        values->made.data[byte] = values->in.at[byte * count + values->index];
    values->index++;
    return TH_OK;
}

static th_status make_number(value_reader *values, uint64_t number, uint32_t width, th_error *error)
{
    TH_TRY(bytes_resize(&values->made, width, error));
    for (uint32_t byte = 0; byte < width; byte++)
        values->made.data[byte] = number >> 8 * byte;
    return TH_OK;
}

static th_status make_value(value_reader *values, th_error *error)
{
    switch (values->encoding) {
    case ENCODING_PLAIN:
        return make_number(values, packed_next(&values->booleans), 1, error);
    case ENCODING_RLE:
        return make_number(values, runs_next(&values->runs) != 0, 1, error);
    case ENCODING_DELTA:
        return make_number(values, deltas_next(&values->numbers), values->leaf->width, error);
    case ENCODING_DELTA_BYTES:
        return join_prefix(values, error);
    default:
        return gather_streams(values, error);
    }
}

th_status values_next(value_reader *values, cursor *value, th_error *error)
{
    const schema_leaf *leaf = values->leaf;
    if (encoding_needs_dictionary(values->encoding)) {
        *value = look_up(values);
    } else if (values->encoding == ENCODING_PLAIN && leaf->type != PARQUET_BOOLEAN) {
        *value = take_plain(leaf, &values->in);
    } else if (values->encoding == ENCODING_DELTA_LENGTHS) {
        *value = cursor_take(&values->in, (uint32_t)deltas_next(&values->numbers));
    } else {
        TH_TRY(make_value(values, error));
        *value = (cursor){values->made.data, values->made.bytes, false};
    }
    bool failed = value->failed || values->in.failed || values->booleans.bytes.failed ||
                  values->runs.in.failed || values->numbers.in.failed || values->prefixes.in.failed;
    return failed || (leaf->width && value->left != leaf->width) ? fail_page(error) : TH_OK;
}

void values_free(value_reader *values)
{
    free(values->entry_starts.data);
    free(values->made.data);
}
