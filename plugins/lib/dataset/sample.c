#include "sample.h"

#include <inttypes.h>
#include <strings.h>

#include "location.h"
#include "target.h"

#define USUAL_SAMPLE_BYTES (UINT64_C(256) << 20) /* the largest image takes 192 MiB unpacked */
#define MOST_SAMPLE_BYTES (UINT64_C(1) << 30)
#define MOST_IDLE_BYTES (UINT64_C(64) << 20) /* of the fields' memory, between two samples */

enum {
    MOST_LISTED = 12,
    MOST_INPUTS = 8, /* that the host takes */
    READERS = 8,     /* of the host, which may each hold a sample */
};

sample_rules sample_rules_read(const th_dataset_context *context, const usual_fields *usual,
                               label_rules *labels)
{
    const th_options *options = context->options;
    sample_rules rules = {.input = th_option_text(options, "input"),
                          .target = th_option_text(options, "target"),
                          .kind = context->target_kind,
                          .shape.rank = options->count(options, "shape"),
                          .most_bytes = sample_limit(context),
                          .labels = labels};
    for (uint32_t axis = 0; axis < rules.shape.rank; axis++)
        rules.shape.dims[axis] = options->integer(options, "shape", axis);
    rules.has_usual_input = strcmp(rules.input, usual->input) == 0;
    rules.has_usual_target = strcmp(rules.target, usual->target) == 0;
    if (rules.has_usual_target && rules.kind == TH_TARGET_MASK)
        rules.target = usual->mask;
    return rules;
}

bool names_cut(name_list *names, char separator, name_list *first)
{
    while (names->at < names->end && (*names->at == ' ' || *names->at == separator))
        names->at++;
    first->at = names->at;
    while (names->at < names->end && *names->at != separator)
        names->at++;
    first->end = names->at;
    while (first->end > first->at && first->end[-1] == ' ')
        first->end--;
    return first->at < first->end;
}

uint64_t sample_limit(const th_dataset_context *context)
{
    uint64_t cache = context->memory_limit, share = context->has_begun ? cache : cache / READERS;
    return share > USUAL_SAMPLE_BYTES ? smaller(share, MOST_SAMPLE_BYTES)
                                      : smaller(cache, USUAL_SAMPLE_BYTES);
}

th_status sample_fail_size(uint64_t bytes, uint64_t limit, th_error *error)
{
    if (bytes > MOST_SAMPLE_BYTES)
        return th_fail(error, TH_FAILED,
                       "takes %s bytes, but a sample may take %s at the very most",
                       grouped(bytes).text, grouped(MOST_SAMPLE_BYTES).text);
    if (bytes <= USUAL_SAMPLE_BYTES)
        return th_fail(error, TH_INVALID,
                       "takes %s bytes, but [cache] limit is %s; raise the limit",
                       grouped(bytes).text, grouped(limit).text);
    return th_fail(error, TH_INVALID,
                   "takes %s bytes, but a sample may take %s; if it is meant to be so large, raise "
                   "[cache] limit to %d times its size",
                   grouped(bytes).text, grouped(limit).text, READERS);
}

th_status sample_new(const sample_rules *rules, const char *url, th_emit emit, void *user,
                     sample **made, th_error *error)
{
    sample *record = *made = calloc(1, sizeof *record);
    if (!record)
        return fail_memory(error);
    record->rules = rules;
    record->url = url;
    record->advice = "set `input` and `target` to the fields to use";
    record->emit = emit;
    record->user = user;
    return TH_OK;
}

static void release_fields(sample *record)
{
    for (sample_field *one = record->fields; one < record->fields + record->most_used; one++) {
        free(one->name.data);
        free(one->stored.data);
        free(one->converted.data);
        free(one->prepared.data);
        *one = (sample_field){0};
    }
    record->most_used = 0;
}

void sample_free(sample *record)
{
    if (!record)
        return;
    release_fields(record);
    free(record->key.data);
    free(record->joined.data);
    free(record);
}

th_status sample_begin(sample *record, const char *key, size_t bytes, th_error *error)
{
    uint64_t idle = 0;
    for (sample_field *one = record->fields; one < record->fields + record->most_used; one++)
        idle += one->stored.capacity + one->converted.capacity + one->prepared.capacity;
    if (idle > MOST_IDLE_BYTES)
        release_fields(record);
    record->count = 0;
    return bytes_assign(&record->key, key, bytes, error);
}

th_status sample_begin_row(sample *record, int64_t row, th_error *error)
{
    const char *end = record->url + location_path_bytes(record->url);
    const char *slash = memrchr(record->url, '/', end - record->url);
    const char *name = slash ? slash + 1 : record->url;
    char number[24];
    int digits = snprintf(number, sizeof number, "/%" PRId64, row);
    TH_TRY(sample_begin(record, name, end - name, error));
    return bytes_append(&record->key, number, digits, error);
}

th_status sample_place_error(const sample *record, const sample_field *one, th_status status,
                             th_error *error)
{
    if (one)
        th_error_set(error, "its field \"%.80s\" %s", one->field.name, error->message);
    return th_fail(error, status, "%s: sample \"%.200s\": %s", record->url,
                   (const char *)record->key.data, error->message);
}

th_status sample_fail_fields(const sample *record, th_error *error)
{
    for (uint32_t index = 0; index < record->count && index < MOST_LISTED; index++)
        th_error_set(error, "%s%s \"%.80s\"", error->message, index ? "," : "; its fields are",
                     record->fields[index].field.name);
    th_error_set(error, "%s%s; %s", error->message, record->count > MOST_LISTED ? " ..." : "",
                 record->advice);
    return sample_place_error(record, NULL, TH_DAMAGED, error);
}

static int64_t find_field(const sample *record, const char *name, size_t bytes,
                          int (*compare)(const char *, const char *, size_t))
{
    for (uint32_t index = 0; index < record->count; index++) {
        const sample_field *one = &record->fields[index];
        if (one->name.bytes == bytes && compare(one->field.name, name, bytes) == 0)
            return index;
    }
    return -1;
}

th_status sample_add(sample *record, const char *name, size_t bytes, sample_field **added,
                     th_error *error)
{
    if (find_field(record, name, bytes, strncmp) >= 0) {
        th_error_set(error, "has the field \"%.*s\" twice", (int)smaller(bytes, 80), name);
        return sample_fail_fields(record, error);
    }
    if (record->count == MOST_FIELDS) {
        th_error_set(error, "has more than %d fields", MOST_FIELDS);
        return sample_fail_fields(record, error);
    }
    sample_field *one = *added = &record->fields[record->count++];
    if (record->count > record->most_used)
        record->most_used = record->count;
    TH_TRY(bytes_assign(&one->name, name, bytes, error));
    one->field = (th_field){.size = sizeof one->field, .name = (const char *)one->name.data};
    one->is_decoded = one->is_input = one->is_mask = false;
    sample_set_bytes(one, "", 0);
    return TH_OK;
}

sample_field *sample_find(sample *record, const char *name, size_t bytes)
{
    int64_t index = find_field(record, name, bytes, strncmp);
    if (index < 0)
        index = find_field(record, name, bytes, strncasecmp);
    return index < 0 ? NULL : &record->fields[index];
}

typedef struct input_list {
    uint32_t count;
    uint32_t indices[MOST_INPUTS];
} input_list;

/* input1.jpg, input2.npy and so on, as `pack` writes several inputs. */
static void choose_numbered_inputs(const sample *record, input_list *chosen)
{
    for (uint32_t index = 0; index < record->count && chosen->count < MOST_INPUTS; index++) {
        char start[24];
        int bytes = snprintf(start, sizeof start, "input%" PRIu32 ".", chosen->count + 1);
        if (strncmp(record->fields[index].field.name, start, bytes) == 0)
            chosen->indices[chosen->count++] = index;
    }
}

static th_status choose_inputs(sample *record, input_list *chosen, th_error *error)
{
    name_list parts = names_of(record->rules->input), part = parts;
    sample_field *found = NULL;
    while (names_cut(&parts, ',', &part)) {
        if (chosen->count == MOST_INPUTS)
            return th_fail(error, TH_INVALID, "`input` names more than %d fields", MOST_INPUTS);
        found = NULL;
        for (name_list names = part, name; !found && names_cut(&names, ';', &name);)
            found = sample_find(record, name.at, name.end - name.at);
        if (!found)
            break;
        chosen->indices[chosen->count++] = found - record->fields;
    }
    if (!found && record->rules->has_usual_input)
        choose_numbered_inputs(record, chosen);
    if (found || (record->rules->has_usual_input && chosen->count > 1))
        return TH_OK;
    th_error_set(error, "has no field \"%.*s\"", (int)smaller(part.end - part.at, 200), part.at);
    sample_fail_fields(record, error);
    return TH_DAMAGED;
}

static th_status widen_bytes(th_array *array, byte_buffer *memory, th_error *error)
{
    int64_t count = th_shape_count(&array->shape);
    TH_TRY(bytes_resize(memory, count * sizeof(int64_t), error));
    for (int64_t index = 0; index < count; index++)
        ((int64_t *)memory->data)[index] = ((const uint8_t *)array->data)[index];
    *array = (th_array){.shape = array->shape, .data = memory->data};
    array->shape.type = TH_INT64;
    return TH_OK;
}

/* Drops an alpha channel, as Pillow's conversions do. */
static th_status keep_colors(th_array *image, byte_buffer *memory, th_error *error)
{
    int64_t *dims = image->shape.dims, channels = dims[2];
    if (channels == 1 || channels == 3)
        return TH_OK;
    if (channels > 4)
        return th_fail(error, TH_DAMAGED,
                       "has %" PRId64 " channels; pixels are stored as height, width, channels",
                       channels);
    dims[2]--;
    TH_TRY(bytes_resize(memory, th_shape_bytes(&image->shape), error));
    for (int64_t pixel = 0; pixel < dims[0] * dims[1]; pixel++)
        memcpy(memory->data + pixel * dims[2], (const uint8_t *)image->data + pixel * channels,
               dims[2]);
    image->data = memory->data;
    return TH_OK;
}

/* Bytes of two or three dimensions are pixels, and so are reals of [H, W, 1] or [H, W, 3]. */
static th_status shape_input(const th_shape *wanted, th_array *array, byte_buffer *memory,
                             th_error *error)
{
    th_shape *shape = &array->shape;
    if (wanted->rank == 0 && array->form != TH_FORM_TENSOR)
        return TH_OK;
    if (wanted->rank > 0) {
        if (th_shape_count(wanted) != th_shape_count(shape))
            return th_fail(error, TH_DAMAGED,
                           "has %s values, but `shape` makes %s; an image file needs no `shape`",
                           grouped(th_shape_count(shape)).text,
                           grouped(th_shape_count(wanted)).text);
        uint32_t type = shape->type;
        *shape = *wanted;
        shape->type = type;
    }
    if (shape->type == TH_UINT8 && shape->rank == 2)
        shape->dims[shape->rank++] = 1;
    bool pixels = shape->type == TH_UINT8 ||
                  (shape->type == TH_FLOAT32 && (shape->dims[2] == 1 || shape->dims[2] == 3));
    array->form = pixels && shape->rank == 3 ? TH_FORM_IMAGE : TH_FORM_TENSOR;
    if (array->form == TH_FORM_IMAGE)
        return keep_colors(array, memory, error);
    return shape->type == TH_UINT8 ? widen_bytes(array, memory, error) : TH_OK;
}

th_status sample_decode(const sample *record, sample_field *one, sample_decoder decode,
                        const void *user, th_error *error)
{
    th_status status = decode && !one->is_decoded ? decode(record, one, user, error) : TH_OK;
    one->is_decoded = true;
    return status == TH_OK ? TH_OK : sample_place_error(record, one, status, error);
}

/* `shape` is the first input's. */
static th_status prepare_inputs(sample *record, const input_list *inputs, sample_decoder decode,
                                const void *user, th_error *error)
{
    for (uint32_t number = 0; number < inputs->count; number++) {
        sample_field *input = &record->fields[inputs->indices[number]];
        if (input->is_input)
            continue;
        input->is_input = true;
        TH_TRY(sample_decode(record, input, decode, user, error));
        th_status status = shape_input(number ? &(th_shape){0} : &record->rules->shape,
                                       &input->field.array, &input->prepared, error);
        if (status != TH_OK)
            return sample_place_error(record, input, status, error);
    }
    return TH_OK;
}

th_status sample_emit(sample *record, sample_decoder decode, const void *user, th_error *error)
{
    input_list inputs = {0};
    TH_TRY(choose_inputs(record, &inputs, error));
    TH_TRY(prepare_inputs(record, &inputs, decode, user, error));
    uint32_t target;
    TH_TRY(target_prepare(record, &record->fields[inputs.indices[0]].field.array, decode, user,
                          &target, error));

    const th_field *fields[MOST_FIELDS];
    const th_record whole = {.size = sizeof whole,
                             .field_count = record->count,
                             .key = (const char *)record->key.data,
                             .fields = fields,
                             .input = inputs.indices[0],
                             .target = target,
                             .further_inputs = inputs.indices + 1,
                             .further_input_count = inputs.count - 1};
    for (uint32_t index = 0; index < record->count; index++) {
        if (!record->fields[index].is_input && index != target)
            record->fields[index].field.array.form = TH_FORM_TENSOR;
        fields[index] = &record->fields[index].field;
    }
    return record->emit(record->user, &whole, error);
}

th_status sample_emit_pair(const char *key, const th_field *input, const th_field *target,
                           th_emit emit, void *user, th_error *error)
{
    const th_field *const fields[] = {input, target};
    const th_record record = {.size = sizeof record,
                              .field_count = TH_COUNT(fields),
                              .key = key,
                              .fields = fields,
                              .input = 0,
                              .target = 1};
    return emit(user, &record, error);
}
