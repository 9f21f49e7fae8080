#include "data/target.h"

#include "ir/shapes.h"

#include <inttypes.h>
#include <math.h>

static int64_t whole_at(const th_array *array, int64_t index)
{
    return array->shape.type == TH_UINT8 ? ((const uint8_t *)array->data)[index]
                                         : ((const int64_t *)array->data)[index];
}

/* Makes `*array` a new one of that shape, whose values the caller fills in. */
static th_status renew(th_array *array, th_shape shape, scratch *memory, void **values,
                       th_error *error)
{
    TH_TRY(scratch_take(memory, (uint64_t)th_shape_bytes(&shape), values, error));
    *array = (th_array){.shape = shape, .data = *values};
    return TH_OK;
}

static th_status make_reals(th_array *array, scratch *memory, th_error *error)
{
    const th_array old = *array;
    if (old.shape.type == TH_FLOAT32)
        return TH_OK;
    th_shape shape = old.shape;
    shape.type = TH_FLOAT32;
    float *values;
    TH_TRY(renew(array, shape, memory, (void **)&values, error));
    for (int64_t i = 0, count = th_shape_count(&shape); i < count; i++)
        values[i] = (float)whole_at(&old, i);
    return TH_OK;
}

static th_status make_integers(th_array *array, scratch *memory, th_error *error)
{
    const th_array old = *array;
    if (old.shape.type == TH_INT64)
        return TH_OK;
    th_shape shape = old.shape;
    shape.type = TH_INT64;
    int64_t *values, count = th_shape_count(&shape);
    TH_TRY(renew(array, shape, memory, (void **)&values, error));
    for (int64_t i = 0; old.shape.type == TH_UINT8 && i < count; i++)
        values[i] = ((const uint8_t *)old.data)[i];
    for (int64_t i = 0; old.shape.type == TH_FLOAT32 && i < count; i++) {
        float real = ((const float *)old.data)[i];
        if (real != floorf(real) || fabsf(real) > 0x1p24F)
            return th_fail(error, TH_DAMAGED, "its mask holds %g, which is no class's number",
                           (double)real);
        values[i] = (int64_t)real;
    }
    return TH_OK;
}

static th_status mark_one_class(th_array *target, int64_t classes, scratch *memory, th_error *error)
{
    int64_t label = whole_at(target, 0);
    if (label < 0 || label >= classes)
        return th_fail(error, TH_DAMAGED,
                       "its label is %" PRId64 ", but the data set names %" PRId64 " classes",
                       label, classes);
    float *marks;
    TH_TRY(renew(target, (th_shape){TH_FLOAT32, 1, {classes}}, memory, (void **)&marks, error));
    for (int64_t i = 0; i < classes; i++)
        marks[i] = i == label ? 1 : 0;
    return TH_OK;
}

static th_status make_labels(const th_dataset_info *info, th_array *target, scratch *memory,
                             th_error *error)
{
    int64_t named = info->class_names ? info->classes : 0, count = th_shape_count(&target->shape);
    if (named > 1 && count == 1 && target->shape.type != TH_FLOAT32)
        return mark_one_class(target, named, memory, error);
    if (target->shape.rank > 1)
        return th_fail(error, TH_DAMAGED, "its target is %s, but labels are a list of 0 and 1",
                       shape_text(&target->shape).text);
    if (named && count != named)
        return th_fail(error, TH_DAMAGED,
                       "its target has %" PRId64 " values, but %" PRId64 " classes are named; "
                       "labels are 0 or 1 for each class, or a list of names",
                       count, named);
    target->shape = (th_shape){target->shape.type, 1, {count}};
    return make_reals(target, memory, error);
}

/* Takes away an axis of one channel, and gives a flat list its image's rows. */
static th_status shape_mask(th_shape *shape, const th_extent *image, th_error *error)
{
    const int64_t *dims = shape->dims;
    if (shape->rank == 3 && dims[2] == 1)
        *shape = (th_shape){shape->type, 2, {dims[0], dims[1]}};
    else if (shape->rank == 3 && dims[0] == 1)
        *shape = (th_shape){shape->type, 2, {dims[1], dims[2]}};
    else if (shape->rank == 1 && image && dims[0] == image->height * image->width)
        *shape = (th_shape){shape->type, 2, {image->height, image->width}};
    if (shape->rank != 2)
        return th_fail(error, TH_DAMAGED,
                       "its target is %s, but a mask has a class's number for each pixel; see "
                       "`target`",
                       shape_text(shape).text);
    if (image && (dims[0] != image->height || dims[1] != image->width))
        return th_fail(
            error, TH_DAMAGED,
            "its mask has %" PRId64 "x%" PRId64 " pixels, but its image %" PRId64 "x%" PRId64 "%s",
            dims[0], dims[1], image->height, image->width,
            dims[0] == image->width && dims[1] == image->height
                ? "; if the mask was drawn on a photo as it is stored, set `exif = false`"
                : "");
    return TH_OK;
}

/* The class that `mask_values` gives a stored value, or -1. */
static int64_t find_mask_value(const th_options *keys, int64_t stored)
{
    for (uint32_t item = 0, count = keys->count(keys, "mask_values"); item < count; item++)
        if (keys->integer(keys, "mask_values", item) == stored)
            return item;
    return -1;
}

static th_status renumber_mask(const split *data, th_array *mask, scratch *memory, th_error *error)
{
    const th_options *keys = &data->config->dataset.options->reader;
    if (keys->count(keys, "mask_values") == 0)
        return TH_OK;
    const int64_t *stored = mask->data;
    int64_t *labels, label = 0;
    TH_TRY(renew(mask, mask->shape, memory, (void **)&labels, error));
    for (int64_t i = 0, count = th_shape_count(&mask->shape); i < count; i++) {
        if (i == 0 || stored[i] != stored[i - 1])
            label = find_mask_value(keys, stored[i]);
        if (label < 0 && data->checks_targets && !split_ignores(data, stored[i]))
            return th_fail(error, TH_DAMAGED,
                           "its mask holds %" PRId64 ", which is not among `mask_values`",
                           stored[i]);
        labels[i] = label < 0 ? stored[i] : label;
    }
    return TH_OK;
}

th_status target_convert(const split *data, const th_extent *image, scratch *memory,
                         th_array *target, th_error *error)
{
    th_shape *shape = &target->shape;
    if (shape->type && th_shape_count(shape) == 0)
        return th_fail(error, TH_DAMAGED, "its target is empty");
    target->form = TH_FORM_TENSOR;
    switch (data->config->target_kind) {
    case TH_TARGET_REALS:
        if (shape->rank == 0)
            *shape = (th_shape){shape->type, 1, {1}};
        return make_reals(target, memory, error);
    case TH_TARGET_LABELS:
        return make_labels(&data->source.info, target, memory, error);
    case TH_TARGET_MASK:
        TH_TRY(shape_mask(shape, image, error));
        TH_TRY(make_integers(target, memory, error));
        return renumber_mask(data, target, memory, error);
    default:
        return shape->type == TH_UINT8 ? make_integers(target, memory, error) : TH_OK;
    }
}

th_status target_read_mask(const split *data, scratch *memory, th_array *mask, th_error *error)
{
    TH_TRY(pipeline_decode_mask(&(pipeline_pass){&data->transforms, 0, memory, NULL}, mask, error));
    const th_extent one_row = {1, mask->shape.dims[0]};
    return target_convert(data, mask->shape.rank == 1 ? &one_row : NULL, memory, mask, error);
}
