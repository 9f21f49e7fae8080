#include "target.h"

#include <internal/encoding.h>
#include <math.h>

#include "json_span.h"

enum {
    MOST_MEMBER_BYTES = 1 << 15,
    MOST_LISTED = 12,
};

static th_status set_class(sample_field *one, int64_t label, th_error *error)
{
    TH_TRY(bytes_assign(&one->converted, &label, sizeof label, error));
    one->field.array = (th_array){.shape.type = TH_INT64, .data = one->converted.data};
    return TH_OK;
}

/* Where the field is a JSON object, adds to the message how to pick from it. */
static bool suggest_members(const sample_field *one, th_error *error)
{
    const th_array *array = &one->field.array;
    json_span members, key;
    if (array->form != TH_FORM_ENCODED ||
        !json_span_open((json_span){array->data, (const char *)array->data + array->shape.dims[0]},
                        "{}", &members))
        return false;
    th_error_set(error, "%s; `target = %.80s.NAME` picks a member", error->message,
                 one->field.name);
    for (int count = 0; count < MOST_LISTED && json_span_cut(&members, &key); count++) {
        th_error_set(error, "%s%s %.*s", error->message, count ? "," : " of",
                     (int)smaller(json_span_bytes(key), 40), key.at);
        json_span_cut(&members, &key);
    }
    return true;
}

static th_status convert_text(const sample *record, sample_field *one, th_error *error)
{
    const th_array *array = &one->field.array;
    int64_t label;
    th_status status =
        labels_find_text(record->rules->labels, array->data, array->shape.dims[0], &label, error);
    if (status == TH_OK)
        return set_class(one, label, error);
    th_error hint = {"holds JSON"};
    if (suggest_members(one, &hint))
        *error = hint;
    return status;
}

static th_status convert_numbers(sample *record, const th_array *input, th_array *array,
                                 th_error *error)
{
    if (array->shape.type == TH_FLOAT32)
        return th_fail(error, TH_DAMAGED, "holds reals, but a target is made of integers");
    int64_t count = th_shape_count(&array->shape);
    byte_buffer *memory = &record->widened[1];
    TH_TRY(bytes_resize(memory, count * sizeof(int64_t), error));
    for (int64_t index = 0; index < count; index++) {
        int64_t number = array->shape.type == TH_UINT8 ? ((const uint8_t *)array->data)[index]
                                                       : ((const int64_t *)array->data)[index];
        TH_TRY(labels_find_number(record->rules->labels, number, (int64_t *)memory->data + index,
                                  error));
    }
    bool per_token = input->shape.type == TH_INT64 && th_shape_count(&input->shape) == 1;
    *array = (th_array){.shape = count == 1 && !per_token ? (th_shape){0} : array->shape,
                        .data = memory->data};
    array->shape.type = TH_INT64;
    return TH_OK;
}

/* pandas writes the integers of a column with gaps as reals. */
static th_status convert_member(const sample *record, json_span text, int64_t *label,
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

/* `path` is a member's name, or several with dots between them. */
static bool find_member(json_span object, const char *path, size_t bytes, json_span *value)
{
    while (!json_span_find(object, path, bytes, value)) {
        const char *dot = memchr(path, '.', bytes);
        if (!dot || !json_span_find(object, path, dot - path, &object))
            return false;
        bytes -= dot + 1 - path;
        path = dot + 1;
    }
    return true;
}

/* One name of `target`, and what comes of it. */
typedef struct attempt {
    const char *name;
    size_t bytes;
    sample_field *found; /* NULL where the sample has no such thing */
} attempt;

/* `holder` has the JSON, and its name starts the attempt's. */
static th_status take_member(sample *record, const sample_field *holder, attempt *one,
                             th_error *error)
{
    const th_array *array = &holder->field.array;
    if (array->form != TH_FORM_ENCODED)
        return TH_OK;
    decoded_text text;
    json_span value;
    size_t skipped = holder->name.bytes + 1;
    th_status status = encoding_decode(array->data, array->shape.dims[0], &text, error);
    if (status != TH_OK)
        status = sample_place_error(record, holder, status, error);
    else if (find_member((json_span){text.data, text.data + text.bytes}, one->name + skipped,
                         one->bytes - skipped, &value))
        status = sample_add(record, one->name, one->bytes, &one->found, error);
    if (status == TH_OK && one->found) {
        int64_t label;
        status = convert_member(record, value, &label, error);
        status = status == TH_OK ? set_class(one->found, label, error)
                                 : sample_place_error(record, one->found, status, error);
    }
    free(text.converted);
    return status;
}

static th_status try_member(sample *record, sample_decoder decode, const void *user, attempt *one,
                            th_error *error)
{
    sample_field *holder = NULL;
    for (const char *dot = one->name + one->bytes;
         !holder && (dot = memrchr(one->name, '.', dot - one->name));)
        holder = sample_find(record, one->name, dot - one->name);
    if (!holder)
        return TH_OK;
    TH_TRY(sample_decode(record, holder, decode, user, error));
    TH_TRY(take_member(record, holder, one, error));
    if (one->found && string_ends_with(holder->field.name, ".gz")) /* as it now is, for `pack` */
        holder->name.data[holder->name.bytes -= strlen(".gz")] = 0;
    return TH_OK;
}

/* Of the key; false where there is none. */
static bool find_folder(const sample *record, const char **name, int *bytes)
{
    const char *key = (const char *)record->key.data, *end = strrchr(key, '/');
    if (!end || !record->has_paths)
        return false;
    const char *slash = memrchr(key, '/', end - key);
    *name = slash ? slash + 1 : key;
    *bytes = (int)(end - *name);
    return *bytes > (**name == '.');
}

static th_status try_folder(sample *record, attempt *one, th_error *error)
{
    const char *name;
    int bytes;
    if (strcmp(record->rules->target, TARGET_FOLDER) != 0 || !find_folder(record, &name, &bytes))
        return TH_OK;
    TH_TRY(sample_add(record, one->name, one->bytes, &one->found, error));
    TH_TRY(bytes_assign(&one->found->stored, name, bytes, error));
    int64_t label;
    th_status status = labels_find_name(record->rules->labels,
                                        (const char *)one->found->stored.data, &label, error);
    return status == TH_OK ? set_class(one->found, label, error)
                           : sample_place_error(record, one->found, status, error);
}

static th_status try_field(sample *record, const sample_field *input, sample_decoder decode,
                           const void *user, attempt *one, th_error *error)
{
    sample_field *field = one->found = sample_find(record, one->name, one->bytes);
    if (!field)
        return TH_OK;
    if (field == input)
        return th_fail(error, TH_INVALID, "%s: `input` and `target` name the same field, \"%s\"",
                       record->url, input->field.name);
    TH_TRY(sample_decode(record, field, decode, user, error));
    th_status status =
        field->field.array.form == TH_FORM_ENCODED
            ? convert_text(record, field, error)
            : convert_numbers(record, &input->field.array, &field->field.array, error);
    return status == TH_OK ? TH_OK : sample_place_error(record, field, status, error);
}

static th_status fail_absent(const sample *record, th_error *error)
{
    const char *target = record->rules->target, *folder;
    int bytes;
    bool wants_folder = strcmp(target, TARGET_FOLDER) == 0;
    th_error_set(error, "has no field \"%.200s\"%s", target,
                 wants_folder ? ", and no folder in its key" : "");
    sample_fail_fields(record, error);
    for (uint32_t index = 0; index < record->count; index++)
        if (suggest_members(&record->fields[index], error))
            break;
    if (find_folder(record, &folder, &bytes))
        th_error_set(error, "%s; if its class is \"%.*s\", set `target = folder`", error->message,
                     (int)smaller(bytes, 80), folder);
    return TH_DAMAGED;
}

th_status target_prepare(sample *record, const sample_field *input, sample_decoder decode,
                         const void *user, uint32_t *chosen, th_error *error)
{
    for (const char *name = record->rules->target; *name; name += strspn(name, "; ")) {
        attempt one = {name, strcspn(name, ";"), NULL};
        TH_TRY(try_field(record, input, decode, user, &one, error));
        if (!one.found)
            TH_TRY(try_member(record, decode, user, &one, error));
        if (!one.found)
            TH_TRY(try_folder(record, &one, error));
        if (one.found) {
            *chosen = one.found - record->fields;
            return TH_OK;
        }
        name += one.bytes;
    }
    return fail_absent(record, error);
}
