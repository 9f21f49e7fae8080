#include "json_cell.h"

#include <internal/json_weight.h>

#define MOST_WEIGHT (UINT64_C(1) << 30)

static th_status fail_list(th_error *error)
{
    return th_fail(error, TH_DAMAGED,
                   "holds a list that is neither of texts, nor of numbers in lists of one length");
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a shape */
static th_status add_numbers(const json_t *value, uint32_t depth, byte_buffer *memory,
                             th_shape *shape, th_error *error)
{
    if (depth == shape->rank) {
        double number = json_is_true(value) ? 1 : json_number_value(value);
        if (json_is_real(value))
            shape->type = TH_FLOAT32;
        return json_is_number(value) || json_is_boolean(value)
                   ? bytes_append(memory, &number, sizeof number, error)
                   : fail_list(error);
    }
    if (!json_is_array(value) || (int64_t)json_array_size(value) != shape->dims[depth])
        return fail_list(error);
    for (size_t index = 0; index < json_array_size(value); index++)
        TH_TRY(add_numbers(json_array_get(value, index), depth + 1, memory, shape, error));
    return TH_OK;
}

static th_status take_list(const json_t *list, byte_buffer *memory, table_cell *cell,
                           th_error *error)
{
    if (json_is_string(json_array_get(list, 0))) {
        *cell = (table_cell){CELL_TEXTS, .count = json_array_size(list)};
        for (size_t index = 0; index < cell->count; index++) {
            const char *text = json_string_value(json_array_get(list, index));
            TH_TRY(text ? bytes_append(memory, text, strlen(text) + 1, error) : fail_list(error));
        }
        return TH_OK;
    }
    *cell = (table_cell){CELL_NUMBERS, .shape.type = TH_INT64};
    for (const json_t *inner = list; json_is_array(inner) && cell->shape.rank < TH_MAX_RANK - 1;
         inner = json_array_get(inner, 0))
        cell->shape.dims[cell->shape.rank++] = (int64_t)json_array_size(inner);
    TH_TRY(add_numbers(list, 0, memory, &cell->shape, error));
    cell->count = memory->bytes / sizeof(double);
    return TH_OK;
}

static th_status take_value(const json_t *value, byte_buffer *memory, table_cell *cell,
                            th_error *error)
{
    if (json_is_array(value))
        return take_list(value, memory, cell, error);
    if (json_is_object(value)) {
        value = json_object_get(value, "path");
        if (!json_is_string(value))
            return th_fail(error, TH_DAMAGED,
                           "holds an object, but a cell is a text, a number or a "
                           "list; give its members columns of their own");
    }
    if (json_is_string(value)) {
        *cell = (table_cell){CELL_TEXT, .count = json_string_length(value)};
        return bytes_assign(memory, json_string_value(value), cell->count, error);
    }
    int64_t integer = json_is_true(value) ? 1 : json_integer_value(value);
    if (json_is_real(value))
        *cell = (table_cell){CELL_REAL, .real = json_real_value(value)};
    else if (!json_is_null(value))
        *cell = (table_cell){CELL_INTEGER, .integer = integer, .real = (double)integer};
    return TH_OK;
}

th_status json_cell_parse(json_span text, byte_buffer *memory, table_cell *cell, th_error *error)
{
    size_t bytes = json_span_bytes(text);
    *cell = (table_cell){.kind = CELL_NULL};
    if (bytes == 3 && memcmp(text.at, "NaN", 3) == 0)
        return TH_OK;
    if (bytes > 0 && *text.at != '"' && json_weight(text.at, bytes) > MOST_WEIGHT)
        return th_fail(error, TH_FAILED, "holds too long a list for JSON; write it as Parquet");
    TH_TRY(bytes_resize(memory, 0, error));
    json_error_t problem;
    json_t *value = json_loadb(text.at, bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value && json_error_code(&problem) == json_error_invalid_utf8)
        return th_fail(error, TH_DAMAGED, "is not UTF-8; save the file as UTF-8");
    if (!value)
        return th_fail(error, TH_DAMAGED, "is not JSON: %s", problem.text);
    th_status status = take_value(value, memory, cell, error);
    cell->data = memory->data;
    json_decref(value);
    return status;
}
