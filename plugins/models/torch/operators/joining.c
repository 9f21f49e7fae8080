/* Joining, repeating, padding and rearranging. */
#include "operators.h"

/* Backends keep a chain of channels in one buffer. Along other axes halves are joined, so that each
 * part is copied few times. */
static th_value join(call *op, int64_t axis, size_t first, size_t end)
{
    if (end - first > 1) {
        const size_t middle = axis == 1 && end - first < 1000 ? end - 1 : (first + end) / 2;
        const th_value a = join(op, axis, first, middle), b = join(op, axis, middle, end);
        return a.graph && b.graph ? th_cat(a, b, axis) : a.graph ? a : b;
    }
    tensor *part = list_tensor(op, "tensors", first);
    th_shape layer = op->shape;
    layer.dims[axis] = 1;
    const th_value value = part ? tensor_read(part) : (th_value){0};
    return value.graph && is_named(op, "stack") ? th_reshape_to(value, layer) : value;
}

static th_value concatenate(call *op)
{
    return join(op, axis_among(op, integer(op, "dim", 0), op->shape.rank), 0,
                list_length(op, "tensors"));
}

/* Each element, or else the whole axis, so many times. */
static th_value repeated(th_value x, int64_t axis, int64_t times, bool is_interleaved)
{
    th_shape shape = th_shape_of(x);
    const int64_t outer = count_between(&shape, 0, axis + is_interleaved);
    x = th_reshape(x, outer, 1, -1);
    shape.dims[axis] *= times;
    return th_reshape_to(th_expand(x, outer, times, th_dim(x, 2)), shape);
}

static th_value repeat(call *op)
{
    th_shape shape = {TH_FLOAT32, op->shape.rank, {1, 1, 1, 1, 1, 1}};
    for (uint32_t back = 1; back <= op->from.rank && back <= shape.rank; back++)
        shape.dims[shape.rank - back] = op->from.dims[op->from.rank - back];
    th_value x = th_reshape_to(op->x, shape);
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        if (op->shape.dims[axis] > shape.dims[axis])
            x = repeated(x, axis, op->shape.dims[axis] / shape.dims[axis], false);
    return x;
}

static th_value repeat_each(call *op)
{
    const bool has_axis = argument(op->node, "dim");
    return repeated(has_axis ? op->x : th_reshape(op->x, -1), has_axis ? axis_of(op, "dim", 0) : 0,
                    integer(op, "repeats", 1), true);
}

static th_value roll(call *op)
{
    const uint32_t count = number_list(op, "dims").count;
    th_value x = count ? op->x : th_reshape(op->x, -1);
    for (uint32_t i = 0; i == 0 || i < count; i++) {
        const int64_t axis = axis_among(op, list_item(op, "dims", i, 0), op->from.rank);
        const int64_t length = th_dim(x, (uint32_t)axis),
                      shift = (list_item(op, "shifts", i, 0) % length + length) % length;
        const th_value front = shift ? th_narrow(x, axis, length - shift, shift) : x;
        x = shift ? th_cat(front, th_narrow(x, axis, 0, length - shift), axis) : x;
    }
    return th_reshape_to(x, op->shape);
}

th_value flipped(th_value x, int64_t axis)
{
    const int64_t length = th_dim(x, (uint32_t)axis);
    return picked(x, axis, th_shift(negated(th_arange(x.graph, length)), (double)length - 1));
}

static th_value flip(call *op)
{
    th_value x = op->x;
    for (uint32_t i = 0; i < number_list(op, "dims").count; i++)
        x = flipped(x, axis_among(op, list_item(op, "dims", i, 0), op->from.rank));
    return x;
}

/* Where positions outside 0 .. last take their values from. */
static th_value positions_inside(th_value at, double last, const char *mode)
{
    const th_value zero = th_number(at, 0), end = th_number(at, last);
    if (strstr(mode, "reflect"))
        return th_subtract(end, th_abs(th_subtract(end, th_abs(at))));
    if (strstr(mode, "replicat"))
        return th_minimum(th_maximum(at, zero), end);
    return th_add_scaled(th_add_scaled(at, th_greater(zero, at), last + 1), th_greater(at, end),
                         -last - 1);
}

static th_value pad(call *op)
{
    const numbers amounts = number_list(op, argument(op->node, "pad") ? "pad" : "padding");
    const char *mode = is_named(op, "pad") ? text(op, "mode", "constant") : op->name;
    th_value x = op->x;
    for (uint32_t pair = 0; 2 * pair + 1 < amounts.count; pair++) {
        const int64_t axis = axis_among(op, -1 - (int64_t)pair, op->from.rank),
                      length = op->from.dims[axis];
        const int64_t before = (int64_t)amounts.items[2 * (size_t)pair],
                      after = (int64_t)amounts.items[2 * pair + 1];
        const int64_t cut_before = before < 0 ? -before : 0, cut_after = after < 0 ? -after : 0;
        if (strstr(mode, "constant"))
            x = th_pad(th_narrow(x, axis, cut_before, length - cut_before - cut_after), axis,
                       before + cut_before, after + cut_after, number(op, "value", 0));
        else if (before || after)
            x = picked(x, axis,
                       positions_inside(
                           th_shift(th_arange(op->graph, before + length + after), (double)-before),
                           (double)length - 1, mode));
    }
    return x;
}

static th_value pixel_shuffle(call *op)
{
    const bool spreads = is_named(op, "pixel_shuffle");
    const int64_t factor = integer(op, spreads ? "upscale_factor" : "downscale_factor", 1);
    const th_shape *small = spreads ? &op->from : &op->shape;
    const int64_t height = small->dims[axis_among(op, -2, small->rank)],
                  width = small->dims[axis_among(op, -1, small->rank)];
    const th_value y =
        spreads ? th_permute(th_reshape(op->x, -1, factor, factor, height, width), 0, 3, 1, 4, 2)
                : th_permute(th_reshape(op->x, -1, height, factor, width, factor), 0, 2, 4, 1, 3);
    return th_reshape_to(y, op->shape);
}

static th_value channel_shuffle(call *op)
{
    const th_value groups = th_reshape(op->x, op->from.dims[0], integer(op, "groups", 1), -1,
                                       count_between(&op->from, 2, op->from.rank));
    return th_reshape_to(th_transpose(groups, 1, 2), op->shape);
}

static th_value triangle(call *op)
{
    const th_value rows =
        th_reshape(th_arange(op->graph, op->from.dims[axis_among(op, -2, op->from.rank)]), -1, 1);
    const th_value above = th_subtract(th_arange(op->graph, th_last_dim(op->x)), rows);
    const th_value diagonal = th_number(rows, (double)integer(op, "diagonal", 0));
    const th_value is_outside =
        is_named(op, "tril") ? th_greater(above, diagonal) : th_greater(diagonal, above);
    return th_select(is_outside, th_number(rows, 0), op->x);
}

static th_value meshgrid(call *op)
{
    const bool is_swapped = strcmp(text(op, "indexing", "ij"), "xy") == 0 && result_count(op) > 1;
    for (size_t i = 0; i < result_count(op) && i < op->shape.rank; i++) {
        tensor *line = list_tensor(op, "tensors", i);
        if (line && line->value.graph)
            give(op, i,
                 th_expand_to(along(tensor_read(line), (int64_t)(is_swapped && i < 2 ? 1 - i : i),
                                    op->shape.rank),
                              op->shape));
    }
    return GIVEN;
}

/* clang-format off */
const operator_row joining_operators[] = {
    {"cat concat concatenate stack", .describe = concatenate, .flags = TAKES_NO_VALUE},
    {"repeat tile", .describe = repeat},
    {"repeat_interleave", .describe = repeat_each},
    {"roll", .describe = roll},
    {"flip", .describe = flip},
    {"pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d",
     .describe = pad},
    {"pixel_shuffle pixel_unshuffle", .describe = pixel_shuffle},
    {"channel_shuffle", .describe = channel_shuffle},
    {"tril triu", .describe = triangle},
    {"meshgrid", .describe = meshgrid, .flags = TAKES_NO_VALUE},
    {0},
};
/* clang-format on */
