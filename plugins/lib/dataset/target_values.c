#include "target_values.h"

#include <internal/encoding.h>
#include <inttypes.h>
#include <math.h>

#include "number_text.h"
#include "numbers.h"

enum {
    MOST_MEMBER_BYTES = 1 << 15,
};

th_status target_from_class(int64_t label, sample_field *one, th_error *error)
{
    TH_TRY(bytes_assign(&one->converted, &label, sizeof label, error));
    one->field.array = (th_array){.shape.type = TH_INT64, .data = one->converted.data};
    return TH_OK;
}

/* Of integers. One of them is a class, unless it goes with one token. */
static th_status classes_from_numbers(const sample *record, const th_array *input,
                                      sample_field *one, th_error *error)
{
    th_array *array = &one->field.array;
    int64_t count = th_shape_count(&array->shape);
    TH_TRY(bytes_resize(&one->prepared, count * sizeof(int64_t), error));
    for (int64_t index = 0; index < count; index++)
        TH_TRY(labels_find_number(record->rules->labels, numbers_integer_at(array, index),
                                  (int64_t *)one->prepared.data + index, error));
    bool per_token = input->shape.type == TH_INT64 && th_shape_count(&input->shape) == 1;
    *array = (th_array){.shape = count == 1 && !per_token ? (th_shape){0} : array->shape,
                        .data = one->prepared.data};
    array->shape.type = TH_INT64;
    return TH_OK;
}

/* pandas writes the integers of a column with gaps as reals. */
static th_status class_of_json(const sample *record, json_span text, int64_t *label,
                               th_error *error)
{
    size_t bytes = json_span_bytes(text);
    json_t *value =
        bytes <= MOST_MEMBER_BYTES ? json_loadb(text.at, bytes, JSON_DECODE_ANY, NULL) : NULL;
    double number = json_number_value(value);
    th_status status;
    if (json_is_string(value))
        status = labels_find_text(record->rules->labels, json_string_value(value),
                                  json_string_length(value), label, error);
    else if (json_is_boolean(value))
        status = labels_find_number(record->rules->labels, json_is_true(value), label, error);
    else if (json_is_number(value) && number == floor(number) && fabs(number) <= 0x1p53)
        status = labels_find_number(record->rules->labels, (int64_t)number, label, error);
    else
        status =
            th_fail(error, TH_DAMAGED, "holds %.*s, which is neither a class's number nor a name",
                    (int)smaller(bytes, 40), text.at);
    json_decref(value);
    return status;
}

/* Makes the field a 0 for each class that has a name. */
static th_status clear_marks(const sample *record, sample_field *one, th_error *error)
{
    int64_t classes = record->rules->labels->count;
    if (classes == 0)
        return th_fail(error, TH_DAMAGED,
                       "holds no 0 or 1 for each class; where labels are names, list them all, as "
                       "in `class_names = cat, dog`");
    TH_TRY(bytes_resize(&one->prepared, classes * sizeof(float), error));
    memset(one->prepared.data, 0, one->prepared.bytes);
    one->field.array = (th_array){{TH_FLOAT32, 1, {classes}}, .data = one->prepared.data};
    return TH_OK;
}

static th_status mark_name(const sample *record, const char *name, size_t bytes, sample_field *one,
                           th_error *error)
{
    label_rules *labels = record->rules->labels;
    int64_t label;
    TH_TRY(labels_find_text(labels, name, bytes, &label, error));
    if (label < 0 || label >= labels->count)
        return th_fail(error, TH_DAMAGED, "holds \"%.*s\", which is not a class's name",
                       (int)smaller(bytes, 40), name);
    ((float *)one->prepared.data)[label] = 1;
    return TH_OK;
}

/* Where the classes are named by numerals, integers are names. */
static th_status marks_from_numerals(const sample *record, sample_field *one, th_error *error)
{
    const th_array listed = one->field.array;
    TH_TRY(clear_marks(record, one, error));
    for (int64_t index = 0; index < th_shape_count(&listed.shape); index++) {
        char name[24];
        int bytes = snprintf(name, sizeof name, "%" PRId64, numbers_integer_at(&listed, index));
        TH_TRY(mark_name(record, name, bytes, one, error));
    }
    return TH_OK;
}

static th_status mark_json(const sample *record, json_span item, sample_field *one, th_error *error)
{
    size_t bytes = json_span_bytes(item);
    json_t *name =
        bytes <= MOST_MEMBER_BYTES ? json_loadb(item.at, bytes, JSON_DECODE_ANY, NULL) : NULL;
    th_status status = json_is_string(name) ? mark_name(record, json_string_value(name),
                                                        json_string_length(name), one, error)
                                            : mark_name(record, item.at, bytes, one, error);
    json_decref(name);
    return status;
}

/* A JSON list or string, or names on a line each or with commas between them. */
static th_status marks_from_names(const sample *record, json_span text, sample_field *one,
                                  th_error *error)
{
    TH_TRY(clear_marks(record, one, error));
    json_span items = text, item;
    if (json_span_open(text, "[]", &items) || (text.at < text.end && *text.at == '"')) {
        while (json_span_cut(&items, &item))
            TH_TRY(mark_json(record, item, one, error));
        return TH_OK;
    }
    if (text.at == text.end ||
        mark_name(record, text.at, json_span_bytes(text), one, error) == TH_OK)
        return TH_OK;
    char separator = memchr(text.at, '\n', json_span_bytes(text)) ? '\n' : ',';
    while (text.at < text.end) {
        const char *end = memchr(text.at, separator, json_span_bytes(text));
        TH_TRY(mark_name(record, text.at, (end ? end : text.end) - text.at, one, error));
        text.at = end ? end + 1 : text.end;
    }
    return TH_OK;
}

static th_status from_numbers(const sample *record, const th_array *input, sample_field *one,
                              th_error *error)
{
    const sample_rules *rules = record->rules;
    const th_shape *shape = &one->field.array.shape;
    bool are_integers = shape->type != TH_FLOAT32;
    if (rules->kind == TH_TARGET_LABELS && are_integers && rules->labels->has_numerals)
        return marks_from_numerals(record, one, error);
    bool is_one_class =
        rules->kind == TH_TARGET_LABELS && are_integers && th_shape_count(shape) == 1;
    if (rules->kind != TH_TARGET_CLASSES && rules->kind != TH_TARGET_ANY && !is_one_class)
        return TH_OK;
    if (are_integers)
        return classes_from_numbers(record, input, one, error);
    if (rules->kind == TH_TARGET_ANY || (shape->rank == 1 && shape->dims[0] > 1))
        return TH_OK;
    return th_fail(error, TH_DAMAGED,
                   "holds reals, but a target is made of integers, or of a probability for each "
                   "class; to predict reals, set [task] plugin = regression");
}

/* A list of probabilities may happen to be written with integers, so only ids go with ids. */
static th_status read_numbers(const sample *record, const th_array *input, json_span text,
                              sample_field *one, th_error *error)
{
    bool may_be_whole = record->rules->kind != TH_TARGET_CLASSES || input->shape.type == TH_INT64;
    TH_TRY(number_text_read(text, may_be_whole, &one->converted, &one->field.array, error));
    return from_numbers(record, input, one, error);
}

static th_status from_text(const sample *record, const th_array *input, json_span text,
                           bool is_json, sample_field *one, th_error *error)
{
    uint32_t kind = record->rules->kind;
    text = json_span_trim(text);
    if (kind == TH_TARGET_REALS || kind == TH_TARGET_MASK)
        return read_numbers(record, input, text, one, error);
    if (kind == TH_TARGET_LABELS)
        return read_numbers(record, input, text, one, error) == TH_OK
                   ? TH_OK
                   : marks_from_names(record, text, one, error);
    th_error ignored;
    if (kind == TH_TARGET_ANY && !record->rules->labels->has_numerals &&
        read_numbers(record, input, text, one, &ignored) == TH_OK)
        return TH_OK;
    int64_t label;
    th_status status = is_json ? class_of_json(record, text, &label, error)
                               : labels_find_text(record->rules->labels, text.at,
                                                  json_span_bytes(text), &label, error);
    if (status == TH_OK)
        return target_from_class(label, one, error);
    json_span items;
    bool is_list =
        json_span_open(text, "[]", &items) && !memchr(items.at, '"', json_span_bytes(items));
    return is_list ? read_numbers(record, input, text, one, error) : status;
}

th_status target_from_json(const sample *record, const th_array *input, json_span value,
                           sample_field *one, th_error *error)
{
    return from_text(record, input, value, true, one, error);
}

static bool starts_with(const th_array *bytes, const char *sign)
{
    return (size_t)bytes->shape.dims[0] >= strlen(sign) &&
           memcmp(bytes->data, sign, strlen(sign)) == 0;
}

/* Raw bytes go with the raw pixels that `shape` describes. */
static void keep_mask(const sample *record, th_array *bytes)
{
    const th_shape *raw = &record->rules->shape;
    if (raw->rank >= 2 && bytes->shape.dims[0] == raw->dims[0] * raw->dims[1] &&
        !starts_with(bytes, "\x89PNG"))
        bytes->form = TH_FORM_TENSOR;
}

th_status target_from_field(const sample *record, const th_array *input, sample_field *one,
                            th_error *error)
{
    th_array *array = &one->field.array;
    uint32_t kind = record->rules->kind;
    if (kind == TH_TARGET_MASK && record->rules->labels->first)
        return th_fail(
            error, TH_INVALID,
            "is a mask, for which `first_label` does not hold; list what stands for each "
            "class, as in `mask_values = 1, 2, 3`");
    if (array->form != TH_FORM_ENCODED)
        return from_numbers(record, input, one, error);
    if (kind == TH_TARGET_MASK || (kind == TH_TARGET_ANY && starts_with(array, "\x89PNG"))) {
        keep_mask(record, array);
        return TH_OK;
    }
    const th_array stored = *array;
    decoded_text text;
    th_status status = encoding_decode(stored.data, stored.shape.dims[0], &text, error);
    if (status == TH_OK)
        status = from_text(record, input, (json_span){text.data, text.data + text.bytes}, false,
                           one, error);
    free(text.converted);
    if (status != TH_OK)
        *array = stored; /* for the caller's advice */
    return status;
}
