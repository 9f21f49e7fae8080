#include "target.h"

#include <internal/encoding.h>

#include "numbers.h"
#include "target_values.h"

enum {
    MOST_LISTED = 12,
};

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
    const th_array *input; /* the sample's first */
    sample_field *found;   /* NULL where the sample has no such thing */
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
        one->found->is_decoded = true; /* it is none of the format's fields */
        status = target_from_json(record, one->input, value, one->found, error);
        if (status != TH_OK)
            sample_place_error(record, one->found, status, error);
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
    one->found->is_decoded = true;
    TH_TRY(bytes_assign(&one->found->stored, name, bytes, error));
    int64_t label;
    th_status status = labels_find_name(record->rules->labels,
                                        (const char *)one->found->stored.data, &label, error);
    return status == TH_OK ? target_from_class(label, one->found, error)
                           : sample_place_error(record, one->found, status, error);
}

static th_status try_field(sample *record, sample_decoder decode, const void *user, attempt *one,
                           th_error *error)
{
    sample_field *field = one->found = sample_find(record, one->name, one->bytes);
    if (!field)
        return TH_OK;
    if (field->is_input)
        return th_fail(error, TH_INVALID, "%s: `input` and `target` name the same field, \"%s\"",
                       record->url, field->field.name);
    field->is_mask = record->rules->kind == TH_TARGET_MASK;
    TH_TRY(sample_decode(record, field, decode, user, error));
    th_status status = target_from_field(record, one->input, field, error);
    if (status == TH_OK)
        return TH_OK;
    th_error hint = {"holds JSON"};
    if (suggest_members(field, &hint))
        *error = hint;
    return sample_place_error(record, field, status, error);
}

static th_status fail_absent(const sample *record, name_list names, th_error *error)
{
    const char *target = record->rules->target, *folder;
    int bytes;
    bool wants_folder = strcmp(target, TARGET_FOLDER) == 0;
    th_error_set(error, "has no field \"%.*s\"%s", (int)smaller(names.end - names.at, 200),
                 names.at, wants_folder ? ", and no folder in its key" : "");
    sample_fail_fields(record, error);
    for (uint32_t index = 0; index < record->count; index++)
        if (suggest_members(&record->fields[index], error))
            break;
    if (record->rules->kind != TH_TARGET_MASK && find_folder(record, &folder, &bytes))
        th_error_set(error, "%s; if its class is \"%.*s\", set `target = folder`", error->message,
                     (int)smaller(bytes, 80), folder);
    return TH_DAMAGED;
}

/* Takes the first of a;b;c that the sample can answer. */
static th_status try_names(sample *record, sample_decoder decode, const void *user, name_list names,
                           attempt *one, th_error *error)
{
    for (name_list name; !one->found && names_cut(&names, ';', &name);) {
        one->name = name.at;
        one->bytes = name.end - name.at;
        TH_TRY(try_field(record, decode, user, one, error));
        if (!one->found)
            TH_TRY(try_member(record, decode, user, one, error));
        if (!one->found)
            TH_TRY(try_folder(record, one, error));
    }
    return TH_OK;
}

/* Adds a part's numbers to a list of reals. */
static th_status join_part(sample *record, const sample_field *part, th_error *error)
{
    const th_array *array = &part->field.array;
    if (array->form == TH_FORM_ENCODED || record->rules->kind == TH_TARGET_MASK) {
        th_error_set(error, "is a mask, so `target` cannot join it with others");
        return sample_place_error(record, part, TH_INVALID, error);
    }
    for (int64_t index = 0; index < th_shape_count(&array->shape); index++) {
        float real = array->shape.type == TH_FLOAT32 ? ((const float *)array->data)[index]
                                                     : (float)numbers_integer_at(array, index);
        TH_TRY(bytes_append(&record->joined, &real, sizeof real, error));
    }
    return TH_OK;
}

static th_status add_joined(sample *record, uint32_t *chosen, th_error *error)
{
    const char *name = record->rules->target;
    sample_field *whole;
    TH_TRY(sample_add(record, name, strlen(name), &whole, error));
    int64_t count = (int64_t)(record->joined.bytes / sizeof(float));
    whole->field.array = (th_array){{TH_FLOAT32, 1, {count}}, .data = record->joined.data};
    *chosen = whole - record->fields;
    return TH_OK;
}

th_status target_prepare(sample *record, const th_array *input, sample_decoder decode,
                         const void *user, uint32_t *chosen, th_error *error)
{
    const sample_rules *rules = record->rules;
    *chosen = TH_NO_TARGET;
    if (rules->kind == TH_TARGET_ANY && strcmp(rules->target, TARGET_NONE) == 0)
        return TH_OK;
    name_list parts = names_of(rules->target), part;
    bool is_joined = strchr(rules->target, ',');
    record->joined.bytes = 0;
    while (names_cut(&parts, ',', &part)) {
        attempt one = {.input = input};
        TH_TRY(try_names(record, decode, user, part, &one, error));
        if (!one.found && rules->kind == TH_TARGET_ANY && rules->has_usual_target)
            return TH_OK;
        if (!one.found)
            return fail_absent(record, part, error);
        if (is_joined)
            TH_TRY(join_part(record, one.found, error));
        *chosen = one.found - record->fields;
    }
    if (*chosen == TH_NO_TARGET)
        return fail_absent(record, parts, error);
    return is_joined ? add_joined(record, chosen, error) : TH_OK;
}
