#include "shapes.h"

#include <inttypes.h>
#include <string.h>

bool shape_equal(const th_shape *a, const th_shape *b)
{
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

th_status shape_check(const th_shape *shape, th_error *error)
{
    if (shape->rank > TH_MAX_RANK)
        return th_fail(error, TH_INVALID, "a tensor has at most %d dimensions", TH_MAX_RANK);
    int64_t count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        int64_t length = shape->dims[axis];
        if (length < 1)
            return th_fail(error, TH_INVALID, "the shape %s is empty", shape_text(shape).text);
        if (length > MAX_DIMENSION || count > MAX_TENSOR_VALUES / length)
            return th_fail(error, TH_INVALID,
                           "the shape %s is too large: a tensor has at most 2^40 values, and a "
                           "dimension fewer than 2^31",
                           shape_text(shape).text);
        count *= length;
    }
    return TH_OK;
}

bool shape_broadcast(const th_shape *a, const th_shape *b, th_shape *both)
{
    th_shape longer = a->rank < b->rank ? *b : *a;
    const th_shape shorter = a->rank < b->rank ? *a : *b;
    for (uint32_t axis = 0; axis < shorter.rank; axis++) {
        int64_t *length = &longer.dims[axis + longer.rank - shorter.rank];
        if (*length == 1)
            *length = shorter.dims[axis];
        else if (shorter.dims[axis] != 1 && shorter.dims[axis] != *length)
            return false;
    }
    *both = longer;
    return true;
}

int64_t shape_span(const th_shape *shape, uint32_t first, uint32_t end)
{
    int64_t count = 1;
    for (uint32_t axis = first; axis < end; axis++)
        count *= shape->dims[axis];
    return count;
}

bool shape_scales_channels(const th_shape *images, const th_shape *scale)
{
    const th_shape by_sample = {TH_FLOAT32, 4, {images->dims[0], images->dims[1], 1, 1}};
    const th_shape by_channel = {TH_FLOAT32, 3, {images->dims[1], 1, 1}};
    return images->rank == 4 && !shape_equal(images, scale) &&
           (shape_equal(&by_sample, scale) || shape_equal(&by_channel, scale));
}

printed_shape shape_text(const th_shape *shape)
{
    printed_shape result = {"["};
    size_t at = 1;
    for (uint32_t axis = 0; axis < shape->rank && axis < TH_MAX_RANK; axis++)
        at += (size_t)snprintf(result.text + at, sizeof result.text - at, "%s%" PRId64,
                               axis ? ", " : "", shape->dims[axis]);
    result.text[at] = ']';
    return result;
}
