/* Convolutions, pooling and upsampling, in one or two dimensions. One is an image of one row. */
#include "operators.h"

/* Of an operator over that many dimensions; a tensor without the batch's gets one. */
static th_value as_images(call *op, th_value x, uint32_t dimensions)
{
    const th_shape shape = th_shape_of(x);
    if (dimensions < 1 || dimensions > 2 || shape.rank <= dimensions)
        return refuse(op, "trainhost has it only in one and two dimensions");
    const int64_t *last = shape.dims + shape.rank - 1;
    return th_reshape(x, -1, last[-(int64_t)dimensions], dimensions == 2 ? last[-1] : 1, *last);
}

static uint32_t dimensions_of(const call *op)
{
    return strstr(op->name, "1d") ? 1 : 2;
}

typedef struct settings {
    th_attribute items[10];
    uint32_t count;
} settings;

typedef struct pair {
    int64_t along[2];
} pair;

/* In one dimension the rows get what changes nothing. */
static pair pair_of(call *op, const char *name, uint32_t dimensions, int64_t neutral)
{
    return (pair){{dimensions == 2 ? list_item(op, name, 0, neutral) : neutral,
                   list_item(op, name, dimensions - 1, neutral)}};
}

static void add_pair(settings *to, int64_t key_h, pair values)
{
    for (int axis = 0; axis < 2; axis++)
        to->items[to->count++] = (th_attribute){key_h + axis, (double)values.along[axis]};
}

/* padding="same": what is odd goes after. */
static pair same_padding(th_value *x, th_value weight, pair dilation)
{
    pair half;
    for (uint32_t axis = 0; axis < 2; axis++) {
        const int64_t total = dilation.along[axis] * (th_dim(weight, 2 + axis) - 1);
        half.along[axis] = total / 2;
        *x = th_pad(*x, 2 + axis, 0, total % 2, 0);
    }
    return half;
}

static th_value convolution(call *op)
{
    const uint32_t dimensions = th_shape_of(operand(op, "weight")).rank - 2;
    th_value inputs[] = {as_images(op, op->x, dimensions),
                         as_images(op, operand(op, "weight"), dimensions), optional(op, "bias")};
    const bool is_transposed = flag(op, "transposed", strstr(op->name, "transpose") != NULL);
    const pair dilation = pair_of(op, "dilation", dimensions, 1);
    const bool is_dilated = dilation.along[0] != 1 || dilation.along[1] != 1;
    const char *rule = text(op, "padding", "");
    settings how = {{{TH_ATTRIBUTE_GROUPS, (double)integer(op, "groups", 1)}}, 1};
    add_pair(&how, TH_ATTRIBUTE_STRIDE_H, pair_of(op, "stride", dimensions, 1));
    add_pair(&how, TH_ATTRIBUTE_PADDING_H,
             *rule == 's' ? same_padding(&inputs[0], inputs[1], dilation)
             : *rule      ? (pair){{0}}
                          : pair_of(op, "padding", dimensions, 0));
    if (is_transposed && is_dilated)
        return refuse(op, "trainhost has it only without dilation");
    if (is_transposed)
        add_pair(&how, TH_ATTRIBUTE_OUTPUT_PADDING_H, pair_of(op, "output_padding", dimensions, 0));
    if (is_dilated)
        add_pair(&how, TH_ATTRIBUTE_DILATION_H, dilation);
    const uint32_t code = is_transposed ? TH_OP_CONV_TRANSPOSE2D
                          : is_dilated  ? TH_OP_DILATED_CONV2D
                                        : TH_OP_CONV2D;
    return th_reshape_to(
        op->graph->apply(op->graph, code, inputs, inputs[2].graph ? 3 : 2, how.items, how.count),
        op->shape);
}

typedef struct pooling {
    pair kernel, stride, padding;
    settings how;
} pooling;

static pooling pooling_of(call *op)
{
    const uint32_t dimensions = dimensions_of(op);
    pooling window = {.kernel = pair_of(op, "kernel_size", dimensions, 1),
                      .padding = pair_of(op, "padding", dimensions, 0)};
    window.stride =
        number_list(op, "stride").count ? pair_of(op, "stride", dimensions, 1) : window.kernel;
    add_pair(&window.how, TH_ATTRIBUTE_KERNEL_H, window.kernel);
    add_pair(&window.how, TH_ATTRIBUTE_STRIDE_H, window.stride);
    add_pair(&window.how, TH_ATTRIBUTE_PADDING_H, window.padding);
    return window;
}

static th_value max_pool(call *op)
{
    pooling window = pooling_of(op);
    const th_value x = as_images(op, op->x, dimensions_of(op));
    if (list_item(op, "dilation", 0, 1) != 1 || list_item(op, "dilation", 1, 1) != 1)
        return refuse(op, "trainhost has it only without dilation");
    window.how.items[window.how.count++] =
        (th_attribute){TH_ATTRIBUTE_CEIL_MODE, flag(op, "ceil_mode", false)};
    return th_reshape_to(
        op->graph->apply(op->graph, TH_OP_MAX_POOL2D, &x, 1, window.how.items, window.how.count),
        op->shape);
}

/* The result's height and width. */
static pair result_size(call *op)
{
    const uint32_t rank = op->shape.rank;
    return (pair){{dimensions_of(op) == 2 ? op->shape.dims[axis_among(op, -2, rank)] : 1,
                   op->shape.dims[axis_among(op, -1, rank)]}};
}

/* Ours divides by the whole window. PyTorch leaves out what only the ceiling adds, and perhaps the
 * padding. */
static th_value average_pool(call *op)
{
    const pooling window = pooling_of(op);
    const pair size = result_size(op);
    th_value x = as_images(op, op->x, dimensions_of(op)), factors[2] = {{0}};
    if (argument(op->node, "divisor_override"))
        return refuse(op, "trainhost lacks divisor_override");
    for (uint32_t axis = 0; axis < 2; axis++) {
        const int64_t kernel = window.kernel.along[axis], stride = window.stride.along[axis],
                      padding = window.padding.along[axis];
        const int64_t length = th_dim(x, 2 + axis),
                      counted = flag(op, "count_include_pad", true) ? padding : 0;
        const int64_t beyond = (size.along[axis] - 1) * stride + kernel - length - 2 * padding;
        x = th_pad(x, 2 + axis, 0, beyond > 0 ? beyond : 0, 0);
        if (beyond <= 0 && counted == padding)
            continue;
        const th_value starts = th_shift(
            th_scale(th_arange(op->graph, size.along[axis]), (double)stride), (double)-padding);
        const th_value ends =
            th_minimum(th_shift(starts, (double)kernel), th_number(x, (double)(length + counted)));
        const th_value taps = th_subtract(ends, th_maximum(starts, th_number(x, (double)-counted)));
        factors[axis] = along(th_divide(th_number(x, (double)kernel), taps), 2 + axis, 4);
    }
    x = op->graph->apply(op->graph, TH_OP_AVG_POOL2D, &x, 1, window.how.items, window.how.count);
    for (int axis = 0; axis < 2; axis++)
        x = factors[axis].graph ? th_multiply(x, factors[axis]) : x;
    return th_reshape_to(x, op->shape);
}

static th_value adaptive_pool(call *op)
{
    const pair size = result_size(op);
    const th_value x = as_images(op, op->x, dimensions_of(op));
    if (!strstr(op->name, "max"))
        return th_reshape_to(th_adaptive_avg_pool2d(x, size.along[0], size.along[1]), op->shape);
    if (size.along[0] < 1 || size.along[1] < 1 || th_dim(x, 2) % size.along[0] ||
        th_dim(x, 3) % size.along[1])
        return refuse(op, "trainhost has it only where the windows have one size");
    const pair window = {{th_dim(x, 2) / size.along[0], th_dim(x, 3) / size.along[1]}};
    settings how = {0};
    add_pair(&how, TH_ATTRIBUTE_KERNEL_H, window);
    add_pair(&how, TH_ATTRIBUTE_STRIDE_H, window);
    return th_reshape_to(op->graph->apply(op->graph, TH_OP_MAX_POOL2D, &x, 1, how.items, how.count),
                         op->shape);
}

/* Keys's cubic, with PyTorch's a = -0.75, at a distance of up to 1 or else from 1 to 2. */
static th_value cubic_weight(th_value distance, bool is_near)
{
    const double terms[2][4] = {{-0.75, 3.75, -6, 3}, {1.25, -2.25, 0, 1}};
    th_value sum = th_number(distance, terms[is_near][0]);
    for (int i = 1; i < 4; i++)
        sum = th_shift(th_multiply(sum, distance), terms[is_near][i]);
    return sum;
}

static th_value cubic_along(th_value x, int64_t axis, int64_t length, bool aligns_corners)
{
    const double from = (double)th_dim(x, (uint32_t)axis), to = (double)length;
    const th_value steps = th_arange(x.graph, length), zero = th_number(x, 0);
    const th_value source = aligns_corners
                                ? th_scale(steps, to > 1 ? (from - 1) / (to - 1) : 0)
                                : th_shift(th_scale(th_shift(steps, 0.5), from / to), -0.5);
    th_value sum = zero;
    for (int tap = -1; tap <= 2; tap++) {
        const th_value at = th_shift(th_floor(source), tap);
        const th_value weight = cubic_weight(th_abs(th_subtract(source, at)), tap == 0 || tap == 1);
        const th_value line =
            picked(x, axis, th_minimum(th_maximum(at, zero), th_number(x, from - 1)));
        sum = th_add(sum, th_multiply(line, along(weight, axis, 4)));
    }
    return sum;
}

static th_value upsample(call *op)
{
    const pair size = result_size(op);
    const th_value x = as_images(op, op->x, dimensions_of(op));
    const numbers factors = number_list(op, "scale_factors");
    for (uint32_t i = 0; i < factors.count && i < 2 && factors.count <= 2; i++) {
        const uint32_t axis = 2 - factors.count + i;
        if (factors.items[i] * (double)th_dim(x, 2 + axis) != (double)size.along[axis] &&
            !flag(op, "align_corners", false))
            return refuse(
                op, "trainhost takes only a scale_factor that gives whole sizes; give the size");
    }
    const bool aligns = flag(op, "align_corners", false);
    if (strstr(op->name, "cubic"))
        return cubic_along(cubic_along(x, 3, size.along[1], aligns), 2, size.along[0], aligns);
    const bool is_linear = strstr(op->name, "linear");
    settings how = {{{TH_ATTRIBUTE_ALIGN_CORNERS, aligns}}, is_linear};
    add_pair(&how, TH_ATTRIBUTE_OUTPUT_H, size);
    const uint32_t code = is_linear ? TH_OP_UPSAMPLE_BILINEAR2D : TH_OP_UPSAMPLE_NEAREST2D;
    return th_reshape_to(op->graph->apply(op->graph, code, &x, 1, how.items, how.count), op->shape);
}

/* clang-format off */
const operator_row convolution_operators[] = {
    {"conv1d conv2d conv_transpose1d conv_transpose2d convolution", .describe = convolution},
    {"max_pool1d max_pool2d max_pool1d_with_indices max_pool2d_with_indices", .describe = max_pool},
    {"avg_pool1d avg_pool2d", .describe = average_pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_max_pool1d "
     "adaptive_max_pool2d", .describe = adaptive_pool},
    {"upsample_nearest1d upsample_nearest2d upsample_linear1d upsample_bilinear2d "
     "upsample_bicubic2d",
     .describe = upsample},
    {0},
};
/* clang-format on */
