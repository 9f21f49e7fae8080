/* Convolutions and pooling, in PyTorch's order of dimensions; XLA chooses the layouts. */
#include "operations.h"

#include <math.h>

/* The padding after the last window's end. It is negative where no window reaches the last input.
 */
static int64_t padding_after(const window_axis *along)
{
    return axis_source(along, along->output - 1, along->kernel) - along->input;
}

/* For the way back, on the output with stride - 1 zeros between its elements. */
static int64_t padding_back_before(const window_axis *along)
{
    return along->kernel - 1 - along->padding;
}

static int64_t padding_back_after(const window_axis *along)
{
    return along->kernel - 1 - padding_after(along);
}

static int64_t at_least_0(int64_t padding)
{
    return padding > 0 ? padding : 0;
}

/* In StableHLO's terms. Lists are of the rows and the columns. */
typedef struct convolving {
    const char *dimensions;
    th_shape strides, before, after, input_dilation, kernel_dilation;
    int64_t feature_groups, batch_groups;
} convolving;

static convolving plainly(const window *w, const char *dimensions)
{
    return (convolving){dimensions,
                        SHAPE(1, 1),
                        SHAPE(w->rows.padding, w->columns.padding),
                        SHAPE(padding_after(&w->rows), padding_after(&w->columns)),
                        SHAPE(1, 1),
                        SHAPE(1, 1),
                        1,
                        1};
}

static hlo convolve(const call *op, hlo input, hlo kernel, const convolving *how)
{
    return hlo_apply(
        "convolution", OPERANDS(call_factor(op, input), call_factor(op, kernel)),
        (hlo_type){HLO_F32, op->shape},
        "{dimension_numbers = #stablehlo.conv<%s>, window_strides = %s, "
        "padding = dense<[[%s], [%s]]> : tensor<2x2xi64>, lhs_dilation = %s, rhs_dilation = %s, "
        "feature_group_count = %d : i64, batch_group_count = %d : i64, %s}",
        how->dimensions, hlo_array(how->strides).text,
        hlo_list(SHAPE(how->before.dims[0], how->after.dims[0])).text,
        hlo_list(SHAPE(how->before.dims[1], how->after.dims[1])).text,
        hlo_array(how->input_dilation).text, hlo_array(how->kernel_dilation).text,
        (int)how->feature_groups, (int)how->batch_groups, call_precision(op));
}

hlo convolution(const call *op)
{
    const window w = window_of(op->program, op->node);
    convolving how = plainly(&w, "[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]");
    how.strides = SHAPE(w.rows.stride, w.columns.stride);
    how.after = how.before;
    how.feature_groups = w.groups;
    const hlo y = convolve(op, op->in[0], op->in[1], &how);
    if (!op->in[2].body)
        return y;
    const hlo bias = hlo_reshape(op->in[2], SHAPE(w.output_channels, 1, 1));
    return hlo_binary("add", y, hlo_expand(bias, op->shape));
}

hlo convolution_backward_data(const call *op)
{
    const window w = window_of(op->program, op->node);
    const int64_t outputs = w.output_channels / w.groups, inputs = w.input_channels / w.groups;
    hlo weight = op->in[1];
    if (w.groups > 1) { /* the groups move from the outputs' axis to the inputs' */
        weight =
            hlo_reshape(weight, SHAPE(w.groups, outputs, inputs, w.rows.kernel, w.columns.kernel));
        weight = hlo_reshape(hlo_transpose(weight, SHAPE(1, 0, 2, 3, 4)),
                             SHAPE(outputs, w.input_channels, w.rows.kernel, w.columns.kernel));
    }
    weight = hlo_apply("reverse", OPERANDS(weight), weight.type, "{dimensions = array<i64: 2, 3>}");
    convolving how = plainly(&w, "[b, f, 0, 1]x[i, o, 0, 1]->[b, f, 0, 1]");
    how.before = SHAPE(padding_back_before(&w.rows), padding_back_before(&w.columns));
    how.after = SHAPE(padding_back_after(&w.rows), padding_back_after(&w.columns));
    how.input_dilation = SHAPE(w.rows.stride, w.columns.stride);
    how.feature_groups = w.groups;
    return convolve(op, op->in[0], weight, &how);
}

/* The samples are the channels that it sums over, and dy is the kernel. */
hlo convolution_backward_weights(const call *op)
{
    const window w = window_of(op->program, op->node);
    convolving how = plainly(&w, "[f, b, 0, 1]x[i, o, 0, 1]->[f, b, 0, 1]");
    how.kernel_dilation = SHAPE(w.rows.stride, w.columns.stride);
    how.batch_groups = w.groups;
    return convolve(op, op->in[1], op->in[0], &how);
}

typedef struct pooling {
    char attributes[4 * sizeof(hlo_phrase) + 128];
} pooling;

static pooling pooling_of(const window *w)
{
    pooling made;
    snprintf(made.attributes, sizeof made.attributes,
             "{window_dimensions = %s, window_strides = %s, "
             "padding = dense<[[0, 0], [0, 0], [%s], [%s]]> : tensor<4x2xi64>}",
             hlo_array(SHAPE(1, 1, w->rows.kernel, w->columns.kernel)).text,
             hlo_array(SHAPE(1, 1, w->rows.stride, w->columns.stride)).text,
             hlo_list(SHAPE(w->rows.padding, at_least_0(padding_after(&w->rows)))).text,
             hlo_list(SHAPE(w->columns.padding, at_least_0(padding_after(&w->columns)))).text);
    return made;
}

hlo max_pool(const call *op)
{
    const window w = window_of(op->program, op->node);
    return hlo_apply("reduce_window", OPERANDS(op->in[0], hlo_scalar(op->body, -INFINITY)),
                     (hlo_type){HLO_F32, op->shape}, COMBINING("maximum") "%s",
                     pooling_of(&w).attributes);
}

/* The earlier of two stays the winner unless the later is greater, or a NaN. */
#define KEEPS_EARLIER                                                                              \
    REGION("%%d = stablehlo.compare GT, %%b, %%a : (tensor<f32>, tensor<f32>) -> tensor<i1> "      \
           "%%e = stablehlo.compare NE, %%b, %%b : (tensor<f32>, tensor<f32>) -> tensor<i1> "      \
           "%%f = stablehlo.or %%d, %%e : tensor<i1> %%c = stablehlo.not %%f : tensor<i1>",        \
           "tensor<i1>")

hlo max_pool_backward(const call *op)
{
    const window w = window_of(op->program, op->node);
    return hlo_apply("select_and_scatter", OPERANDS(op->in[1], op->in[0], hlo_scalar(op->body, 0)),
                     op->in[1].type, "(" KEEPS_EARLIER ", " COMBINER("add") ") %s",
                     pooling_of(&w).attributes);
}

static hlo window_means(const call *op, hlo x, const window *w)
{
    const hlo sums =
        hlo_apply("reduce_window", OPERANDS(x, hlo_scalar(op->body, 0)),
                  (hlo_type){HLO_F32, op->shape}, COMBINING("add") "%s", pooling_of(w).attributes);
    return hlo_binary("divide", sums,
                      hlo_filled(sums, (float)(w->rows.kernel * w->columns.kernel)));
}

hlo average_pool(const call *op)
{
    const window w = window_of(op->program, op->node);
    return window_means(op, op->in[0], &w);
}

static window_axis without_stride(const window_axis *along)
{
    return (window_axis){along->input + along->kernel - 1, along->input, along->kernel, 1, 0};
}

hlo average_pool_backward(const call *op)
{
    const window w = window_of(op->program, op->node);
    const hlo spread = hlo_pad(
        op->in[0], 0, SHAPE(0, 0, padding_back_before(&w.rows), padding_back_before(&w.columns)),
        SHAPE(0, 0, padding_back_after(&w.rows), padding_back_after(&w.columns)),
        SHAPE(0, 0, w.rows.stride - 1, w.columns.stride - 1));
    const window back = {.rows = without_stride(&w.rows), .columns = without_stride(&w.columns)};
    return window_means(op, spread, &back);
}
