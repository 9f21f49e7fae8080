#include "data/sample.h"

#include "base/random.h"
#include "data/target.h"
#include "ir/shapes.h"

#include <internal/image_layout.h>

/* The decoder shows the first bytes of what is no file that it knows. */
static bool may_be_raw_pixels(const split *data, const th_error *failure)
{
    return options_find(data->config->dataset.options, "shape") &&
           strstr(failure->message, "bytes begin with");
}

static th_status decode_record(const split *data, const pipeline_pass *pass, record *one,
                               th_error *error)
{
    for (int i = 0; i < one->input_count; i++) {
        th_status status = pipeline_decode(pass, &one->inputs[i], error);
        if (status == TH_DAMAGED && i == 0 && may_be_raw_pixels(data, error))
            th_error_set(
                error,
                "%s; if they are raw pixels, set `shape` to their height, width and channels",
                error->message);
        if (status != TH_OK && one->input_count > 1)
            th_error_set(error, "input %d: %s", i + 1, error->message);
        TH_TRY(status);
    }
    return array_is_file(&one->target) ? pipeline_decode_mask(pass, &one->target, error) : TH_OK;
}

/* The input that the other fields go with: the first image, or else the first. */
static th_array *find_leading_input(record *one)
{
    for (int i = 0; i < one->input_count; i++)
        if (one->inputs[i].form == TH_FORM_IMAGE)
            return &one->inputs[i];
    return one->inputs;
}

static th_status prepare_target(const split *data, scratch *memory, record *one, th_error *error)
{
    const th_array *input = find_leading_input(one);
    const th_extent size = image_extent(input);
    TH_TRY(target_convert(data, input->form == TH_FORM_IMAGE ? &size : NULL, memory, &one->target,
                          error));
    return data->checks_targets ? target_check(data, &one->target, error) : TH_OK;
}

/* Whatever has a value for each pixel is a mask: a map of depths too. */
static th_sample_field describe_field(const split *data, const th_array *input,
                                      const th_array *array, bool is_target)
{
    uint32_t kind = data->config->target_kind;
    bool covers = input->form == TH_FORM_IMAGE && array->shape.type != TH_UINT8 &&
                  tensor_covers(&array->shape, image_extent(input));
    bool is_mask =
        is_target ? kind == TH_TARGET_MASK || (covers && kind != TH_TARGET_CLASSES) : covers;
    bool is_ignored = is_target && data->has_ignored_label;
    return (th_sample_field){*array, is_target, is_mask,
                             is_ignored ? (double)data->ignored_label : 0};
}

/* All images get the same transforms with the same draws. */
static th_status transform_record(const split *data, const pipeline_pass *pass, record *one,
                                  th_error *error)
{
    th_array *leading = find_leading_input(one), *homes[MAX_INPUTS];
    th_sample_field fields[MAX_INPUTS];
    size_t count = 0;
    for (th_array *input = one->inputs; input < one->inputs + one->input_count; input++) {
        if (input != leading && input->form == TH_FORM_IMAGE)
            TH_TRY(pipeline_transform(pass, input, NULL, 0, error));
        else if (input != leading)
            homes[count++] = input;
    }
    if (one->target.shape.type)
        homes[count++] = &one->target;
    for (size_t i = 0; i < count; i++)
        fields[i] = describe_field(data, leading, homes[i], homes[i] == &one->target);
    TH_TRY(pipeline_transform(pass, leading, fields, count, error));
    for (size_t i = 0; i < count; i++)
        *homes[i] = fields[i].array;
    return TH_OK;
}

th_status sample_prepare(const split *data, int64_t epoch, sample_place place, bool may_leave_bytes,
                         scratch *memory, record *one, sample_verdict *found, th_error *error)
{
    uint64_t key = random_bits(random_bits(data->rules.seed, RANDOM_TRANSFORM), (uint64_t)epoch);
    key = random_bits(key, (uint64_t)(data->starts[place.shard] + place.index));
    const pipeline_pass pass = {&data->transforms, key, memory,
                                may_leave_bytes ? &found->is_bytes : NULL};
    *found = (sample_verdict){0};
    memory->used = 0;
    th_status status = decode_record(data, &pass, one, error);
    found->is_bad = status == TH_DAMAGED;
    if (status == TH_OK)
        status = prepare_target(data, memory, one, error);
    if (status == TH_OK) {
        status = transform_record(data, &pass, one, error);
        found->is_bad = status == TH_DAMAGED;
    }
    return status == TH_OK ? TH_OK
                           : source_blame(&data->source, place.shard, one->key, status, error);
}

void sample_set_shapes(split *data, const record *one)
{
    const char *name = one->names ? one->names : "input";
    data->input_count = one->input_count;
    for (int i = 0; i < one->input_count; i++, name = strchr(name, 0) + 1) {
        data->inputs[i] = array_model_shape(&one->inputs[i]);
        snprintf(data->input_names[i], INPUT_NAME_BYTES, "%s", name);
    }
    data->target = one->target.shape;
}

typedef struct described_shape {
    char text[192];
} described_shape;

/* With its type, where that sets it apart from the other. */
static described_shape describe_shape(const th_shape *shape, const th_shape *other)
{
    described_shape made = {"absent"};
    const char *type = shape->type == TH_INT64 ? " of integers" : " of reals";
    if (shape->type)
        snprintf(made.text, sizeof made.text, "%.160s%s", shape_text(shape).text,
                 other->type && other->type != shape->type ? type : "");
    return made;
}

static th_status check_shapes(const split *data, const record *one, th_error *error)
{
    if (one->input_count != data->input_count)
        return th_fail(error, TH_DAMAGED, "it has %d inputs, but the first sample %d",
                       one->input_count, data->input_count);
    for (int i = 0; i < one->input_count; i++) {
        const th_shape shape = array_model_shape(&one->inputs[i]);
        if (shape_equal(&shape, &data->inputs[i]))
            continue;
        described_shape subject = {"it"};
        if (one->input_count > 1)
            snprintf(subject.text, sizeof subject.text, "its input %d", i + 1);
        return th_fail(error, TH_INVALID,
                       "%s becomes %s, but the first sample %s; give all one size, as with "
                       "resize([height, width])",
                       subject.text, describe_shape(&shape, &data->inputs[i]).text,
                       describe_shape(&data->inputs[i], &shape).text);
    }
    const th_shape *target = &one->target.shape;
    if (shape_equal(target, &data->target))
        return TH_OK;
    return th_fail(error, TH_DAMAGED, "its target is %s, but the first sample's %s",
                   describe_shape(target, &data->target).text,
                   describe_shape(&data->target, target).text);
}

th_status sample_write(const split *data, sample_place place, const record *one, bool is_bytes,
                       char *const *inputs, void *targets, int64_t row, th_error *error)
{
    th_status status = check_shapes(data, one, error);
    if (status != TH_OK)
        return source_blame(&data->source, place.shard, one->key, status, error);
    for (int i = 0; i < one->input_count; i++) {
        const th_array *input = &one->inputs[i];
        char *into = inputs[i] + row * th_shape_bytes(&data->inputs[i]);
        if (is_bytes)
            memcpy(into, input->data, (size_t)th_shape_bytes(&input->shape));
        else
            array_write_for_model(input, into);
    }
    int64_t bytes = split_target_bytes(data);
    if (bytes)
        memcpy((char *)targets + row * bytes, one->target.data, (size_t)bytes);
    return TH_OK;
}

void sample_widen(const split *data, const float *byte_values, void *row)
{
    const int64_t count = th_shape_count(&data->inputs[0]), channels = data->inputs[0].dims[0];
    uint8_t *bytes = memcpy(memory_new((size_t)count), row, (size_t)count);
    float *next = row;
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t at = channel; at < count; at += channels)
            *next++ = byte_values[channel * BYTE_VALUES + bytes[at]];
    free(bytes);
}
