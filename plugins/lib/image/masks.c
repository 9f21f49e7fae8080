#include "masks.h"

#include <string.h>

/* Sets offsets[at] to how far into a plane the source of `at` lies, in values, or to FILLED. */
static void find_offsets(axis_map map, int64_t length, int64_t step, int64_t *offsets)
{
    for (int64_t at = 0; at < length; at++) {
        int64_t source = map.source(map.rule, at);
        offsets[at] = source == FILLED ? FILLED : source * step;
    }
}

/* offsets: the rows', then the columns'. `bytes` are those of a value. */
INLINED void gather_plane(const char *plane, const int64_t *offsets, th_extent size,
                          const void *fill, size_t bytes, char *out)
{
    const int64_t *columns = offsets + size.height;
    for (int64_t y = 0; y < size.height; y++)
        for (int64_t x = 0; x < size.width; x++, out += bytes) {
            bool is_filled = offsets[y] == FILLED || columns[x] == FILLED;
            memcpy(out, is_filled ? fill : plane + (offsets[y] + columns[x]) * bytes, bytes);
        }
}

static void gather_planes(const th_sample_field *mask, const int64_t *offsets, th_extent size,
                          char *out)
{
    const th_shape *shape = &mask->array.shape;
    int64_t pixels = shape->dims[shape->rank - 2] * shape->dims[shape->rank - 1];
    int64_t planes = th_shape_count(shape) / pixels, plane_bytes = th_shape_bytes(shape) / planes;
    int64_t new_bytes = plane_bytes / pixels * size.height * size.width;
    const char *plane = mask->array.data;
    for (; planes > 0; planes--, plane += plane_bytes, out += new_bytes)
        if (shape->type == TH_INT64)
            gather_plane(plane, offsets, size, &(int64_t){(int64_t)mask->fill}, sizeof(int64_t),
                         out);
        else
            gather_plane(plane, offsets, size, &(float){(float)mask->fill}, sizeof(float), out);
}

th_status masks_move(th_sample *sample, axis_map rows, axis_map columns, bool is_transposed,
                     th_error *error)
{
    const th_extent size = image_extent(&sample->input);
    for (uint64_t index = 0; index < sample->field_count; index++) {
        th_sample_field *mask = &sample->fields[index];
        if (!mask->is_mask)
            continue;
        th_shape shape = mask->array.shape;
        int64_t old_width = shape.dims[shape.rank - 1];
        shape.dims[shape.rank - 2] = size.height;
        shape.dims[shape.rank - 1] = size.width;
        int64_t *offsets = sample->allocate(sample, (size.height + size.width) * sizeof *offsets);
        void *values = sample->allocate(sample, th_shape_bytes(&shape));
        if (!offsets || !values)
            return th_fail(error, TH_NO_MEMORY, "no memory for a mask");
        find_offsets(rows, size.height, is_transposed ? 1 : old_width, offsets);
        find_offsets(columns, size.width, is_transposed ? old_width : 1, offsets + size.height);
        gather_planes(mask, offsets, size, values);
        mask->array = (th_array){.shape = shape, .data = values};
    }
    return TH_OK;
}
