#include "cells.h"

#include <math.h>

cell_kind cell_kind_of(const schema_leaf *leaf)
{
    if (leaf->meaning == MEANS_TEXT)
        return CELL_TEXT;
    if (leaf->meaning == MEANS_DECIMAL || leaf->meaning == MEANS_FLOAT16 ||
        leaf->type == PARQUET_FLOAT || leaf->type == PARQUET_DOUBLE)
        return CELL_REAL;
    return leaf->type <= PARQUET_INT64 ? CELL_INTEGER : CELL_BYTES;
}

static int64_t integer_of(const schema_leaf *leaf, cursor value)
{
    uint64_t bits = little_endian(value.at, value.left);
    return leaf->type == PARQUET_INT32 && leaf->meaning != MEANS_UNSIGNED ? (int32_t)bits
                                                                          : (int64_t)bits;
}

/* Big-endian, in two's complement. */
static double unscaled_decimal(cursor value)
{
    double number = value.left > 0 && value.at[0] >= 0x80 ? -1 : 0;
    for (uint64_t at = 0; at < value.left; at++)
        number = number * 256 + value.at[at];
    return number;
}

static double half_of(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static double real_of(const schema_leaf *leaf, cursor value)
{
    float single;
    double whole;
    if (leaf->type == PARQUET_FLOAT)
        return *(float *)memcpy(&single, value.at, sizeof single);
    if (leaf->type == PARQUET_DOUBLE)
        return *(double *)memcpy(&whole, value.at, sizeof whole);
    if (leaf->meaning == MEANS_FLOAT16)
        return half_of(little_endian(value.at, 2));
    if (leaf->meaning == MEANS_UNSIGNED)
        return (double)little_endian(value.at, value.left);
    whole = leaf->type <= PARQUET_INT64 ? (double)integer_of(leaf, value) : unscaled_decimal(value);
    return leaf->meaning == MEANS_DECIMAL ? whole / pow(10, leaf->scale) : whole;
}

static th_status check_text(cursor value, th_error *error)
{
    return text_is_utf8(value.at, value.left)
               ? TH_OK
               : th_fail(error, TH_DAMAGED, "holds a text that is not UTF-8");
}

static th_status read_single(entry_reader *reader, table_cell *cell, th_error *error)
{
    const schema_leaf *leaf = reader->values.leaf;
    cursor value = {0};
    TH_TRY(entries_take(reader, &value, error));
    *cell = (table_cell){CELL_NULL, value.at, .count = value.left};
    if (!value.at)
        return TH_OK;
    cell->kind = cell_kind_of(leaf);
    if (cell->kind == CELL_INTEGER || cell->kind == CELL_REAL)
        cell->real = real_of(leaf, value);
    if (cell->kind == CELL_INTEGER)
        cell->integer = integer_of(leaf, value);
    if (cell->kind == CELL_INTEGER && cell->integer < 0 && cell->real > 0)
        cell->kind = CELL_REAL; /* unsigned, and past int64 */
    return cell->kind == CELL_TEXT ? check_text(value, error) : TH_OK;
}

static th_status add_item(const schema_leaf *leaf, cursor value, byte_buffer *memory,
                          table_cell *cell, th_error *error)
{
    if (++cell->count > MOST_LIST_ITEMS || memory->bytes + value.left > MOST_ROW_BYTES + 8)
        return th_fail(error, TH_FAILED, "holds a list of more than %s items or 256 MiB",
                       grouped(MOST_LIST_ITEMS).text);
    if (cell->kind == CELL_NUMBERS)
        return bytes_append(memory, &(double){real_of(leaf, value)}, sizeof(double), error);
    TH_TRY(check_text(value, error));
    TH_TRY(bytes_append(memory, value.at, strnlen((const char *)value.at, value.left), error));
    return bytes_append(memory, "", 1, error);
}

/* An entry of repetition level R ends the lists below depth R, which must be as long as the first
 * of their kind. `lengths` are those of the lists that are open. */
static th_status end_lists(uint32_t level, int64_t *lengths, th_shape *shape, th_error *error)
{
    for (uint32_t axis = level; axis < shape->rank; axis++) {
        if (shape->dims[axis] && shape->dims[axis] != lengths[axis])
            return th_fail(error, TH_DAMAGED, "holds lists that differ in length");
        shape->dims[axis] = lengths[axis];
        lengths[axis] = 1;
    }
    if (level > 0)
        lengths[level - 1]++;
    return TH_OK;
}

static th_status read_list(entry_reader *reader, byte_buffer *memory, table_cell *cell,
                           th_error *error)
{
    const schema_leaf *leaf = reader->values.leaf;
    cell_kind item = cell_kind_of(leaf);
    if (item == CELL_BYTES || (item == CELL_TEXT && leaf->depth > 1))
        return th_fail(error, TH_UNSUPPORTED, "holds lists of %s, which cannot be read",
                       item == CELL_BYTES ? "files or bytes" : "lists of texts");
    *cell = (table_cell){item == CELL_TEXT ? CELL_TEXTS : CELL_NUMBERS,
                         .shape = {item == CELL_INTEGER ? TH_INT64 : TH_FLOAT32, leaf->depth, {0}}};
    int64_t lengths[TH_MAX_RANK] = {1, 1, 1, 1, 1, 1};
    TH_TRY(bytes_resize(memory, 0, error));
    do {
        cursor value = {0};
        TH_TRY(entries_take(reader, &value, error));
        if (reader->repetition == 0 && reader->definition < leaf->item_levels[0]) {
            cell->shape.rank = 1;
            cell->kind = reader->definition + 1 == leaf->item_levels[0] ? cell->kind : CELL_NULL;
            break;
        }
        if (!value.at || (reader->repetition > 0 && cell->count == 0))
            return th_fail(error, TH_DAMAGED, "holds a list with a null or an empty list in it");
        TH_TRY(add_item(leaf, value, memory, cell, error));
        TH_TRY(entries_peek(reader, error));
        TH_TRY(
            end_lists(reader->is_waiting ? reader->repetition : 0, lengths, &cell->shape, error));
    } while (reader->is_waiting && reader->repetition > 0);
    cell->data = memory->data;
    return TH_OK;
}

th_status cell_read(entry_reader *reader, byte_buffer *memory, table_cell *cell, th_error *error)
{
    return reader->values.leaf->depth ? read_list(reader, memory, cell, error)
                                      : read_single(reader, cell, error);
}
