#include "columns.h"

#include "pictures.h"

enum {
    SIZE_BYTES = 4
};

bool columns_read(const json_t *entry, const th_host *host, columns *schema)
{
    *schema = (columns){json_object_get(entry, "column_names"),
                        json_object_get(entry, "column_encodings"),
                        json_object_get(entry, "column_sizes"), host};
    size_t count = json_array_size(schema->names);
    for (size_t index = 0; index < count; index++) {
        const json_t *size = json_array_get(schema->sizes, index);
        if (!json_is_string(json_array_get(schema->names, index)) ||
            !json_is_string(json_array_get(schema->encodings, index)) ||
            !(json_is_integer(size) || json_is_null(size)))
            return false;
    }
    return count > 0;
}

static th_status fail_short(th_error *error)
{
    return th_fail(error, TH_DAMAGED, "ends inside its header");
}

/* Takes a number off the front of the data. */
static bool take_number(stored_numbers *numbers, uint32_t width, int64_t *number)
{
    if (numbers->bytes < width)
        return false;
    *number = (int64_t)little_endian(numbers->data, width);
    numbers->data += width;
    numbers->bytes -= width;
    return true;
}

/* "uint8", "float32" ...; a plain "int" has 64 bits. Gives what follows, or NULL for no type. */
static const char *read_type(const char *text, stored_numbers *numbers)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    if (strncmp(text, "int", 3) != 0 && strncmp(text, "uint", 4) != 0 &&
        strncmp(text, "float", 5) != 0)
        return NULL;
    char *end;
    unsigned long bits = strtoul(text + letters, &end, 10);
    numbers->kind = *text;
    numbers->width = bits ? smaller(bits / 8, UINT32_MAX) : 8;
    return end;
}

/* What `detail`, as in ":uint8:32,32,3", leaves open stands before the values. */
static th_status read_ndarray(const char *detail, stored_numbers *numbers, th_error *error)
{
    th_shape *shape = &numbers->shape;
    int64_t code;
    if (*detail) {
        detail = read_type(detail + 1, numbers);
    } else if (take_number(numbers, 1, &code)) {
        numbers->kind = "uif?"[code & 3];
        numbers->width = code / 8;
    }
    if (!detail)
        return th_fail(error, TH_DAMAGED, "is an array of an unknown type");
    for (char *end; *detail && shape->rank < TH_MAX_RANK; detail = end)
        shape->dims[shape->rank++] = strtoll(detail + 1, &end, 10);
    if (shape->rank > 0)
        return TH_OK;
    if (!take_number(numbers, 1, &code))
        return fail_short(error);
    if (code / 4 > TH_MAX_RANK)
        return th_fail(error, TH_DAMAGED, "has more than %d dimensions", TH_MAX_RANK);
    while (shape->rank < code / 4)
        if (!take_number(numbers, 1U << code % 4, &shape->dims[shape->rank++]))
            return fail_short(error);
    return TH_OK;
}

static th_status read_pil(const th_host *host, sample_field *one, stored_numbers *numbers,
                          th_error *error)
{
    int64_t width, height, length;
    if (!take_number(numbers, SIZE_BYTES, &width) || !take_number(numbers, SIZE_BYTES, &height) ||
        !take_number(numbers, SIZE_BYTES, &length) || (uint64_t)length > numbers->bytes)
        return fail_short(error);
    const stored_picture picture = {height,
                                    width,
                                    (const char *)numbers->data,
                                    length,
                                    numbers->data + length,
                                    numbers->bytes - length};
    return one->is_mask ? picture_read_numbers(&picture, &one->converted, numbers, error)
                        : picture_convert(&picture, host, &one->converted, numbers, error);
}

static th_status decode_column(const sample *record, sample_field *one, const void *user,
                               th_error *error)
{
    static const char *const plain[] = {"bytes",   "jpeg",      "png",         "str",
                                        "str_int", "str_float", "str_decimal", "json"};
    const columns *schema = user;
    const char *encoding =
        json_string_value(json_array_get(schema->encodings, one - record->fields));
    for (size_t index = 0; index < TH_COUNT(plain); index++)
        if (strcmp(encoding, plain[index]) == 0)
            return TH_OK;

    th_array *array = &one->field.array;
    stored_numbers numbers = {.data = array->data, .bytes = array->shape.dims[0]};
    if (strncmp(encoding, "ndarray", 7) == 0)
        TH_TRY(read_ndarray(encoding + 7, &numbers, error));
    else if (strcmp(encoding, "pil") == 0)
        TH_TRY(read_pil(schema->host, one, &numbers, error));
    else if (!read_type(encoding, &numbers))
        return th_fail(error, TH_FAILED,
                       "has the encoding \"%.40s\", which can be neither input nor target",
                       encoding);
    return numbers_convert(&numbers, &one->converted, array, error);
}

th_status columns_emit(const columns *schema, const byte_buffer *data, sample *record,
                       th_error *error)
{
    size_t count = json_array_size(schema->names), done = 0;
    uint64_t size_at = 0, value_at = 0;
    for (size_t index = 0; index < count; index++)
        value_at += json_is_null(json_array_get(schema->sizes, index)) ? SIZE_BYTES : 0;
    for (; done < count && value_at <= data->bytes; done++) {
        const json_t *name = json_array_get(schema->names, done);
        const json_t *size = json_array_get(schema->sizes, done);
        uint64_t bytes = json_integer_value(size);
        if (json_is_null(size)) {
            bytes = little_endian(data->data + size_at, SIZE_BYTES);
            size_at += SIZE_BYTES;
        }
        if (bytes > data->bytes - value_at)
            break;
        sample_field *one;
        TH_TRY(sample_add(record, json_string_value(name), json_string_length(name), &one, error));
        sample_set_bytes(one, data->data + value_at, bytes);
        value_at += bytes;
    }
    if (done == count && value_at == data->bytes)
        return sample_emit(record, decode_column, schema, error);
    th_error_set(error, "is damaged: its columns do not add up to its size");
    return sample_place_error(record, NULL, TH_DAMAGED, error);
}
