/* Batched products, and layers as one matrix product of cuBLAS. */
#include "operations/layers.h"

#include <string.h>

/* The forward pass keeps its patches for the weight's gradient, if they are no more than this many,
 * and not many times its output. */
#define MOST_KEPT_ELEMENTS (INT64_C(1) << 26)
#define MOST_KEPT_PER_OUTPUT 3

static th_status dense_product_launch(const void *arguments, const pass *now, th_error *error)
{
    const dense_product *op = arguments;
    const product sizes = {
        .a = {op->a, 0, op->a_is_transposed ? op->rows : op->depth, op->a_is_transposed},
        .b = {op->b, 0, op->b_is_transposed ? op->depth : op->columns, op->b_is_transposed},
        .c = {op->c, 0, op->columns, false},
        .rows = op->rows,
        .columns = op->columns,
        .depth = op->depth,
        .count = op->count};
    return device_multiply(now, &sizes, error);
}

METHOD(dense_product, dense_product, c, dense_product_launch);

/* The result is fp32 in every precision, since it may be a sum that a task reports. */
void emit_batched_product(builder *b)
{
    const batched_product size = batched_product_of(b->program, b->node);
    dense_product op = {.rows = size.rows,
                        .columns = size.columns,
                        .depth = size.depth,
                        .a_is_transposed = size.transposes_a,
                        .b_is_transposed = size.transposes_b,
                        .count = size.count};
    op.a = tensor_read(b, b->node->inputs[0], PLAIN, b->activation_type);
    op.b = tensor_read(b, b->node->inputs[1], PLAIN, b->activation_type);
    op.c = tensor_write(b, b->node->outputs[0], PLAIN, ELEMENT_FP32);
    builder_emit(b, &dense_product_method, &op);
}

void layer_multiply(builder *b, enum convolution_result result, layer_product of)
{
    const dense_product products[] = {[COMPUTES_X] = {of.y, of.weight, of.x, of.rows, of.inputs,
                                                      of.outputs, false, false, of.count},
                                      [COMPUTES_WEIGHT] = {of.y, of.x, of.weight, of.outputs,
                                                           of.inputs, of.rows, true, false,
                                                           of.count},
                                      [COMPUTES_Y] = {of.x, of.weight, of.y, of.rows, of.outputs,
                                                      of.inputs, false, true, of.count}};
    builder_emit(b, &dense_product_method, &products[result]);
}

static int64_t output_pixels(const window *w)
{
    return w->batch * w->rows.output * w->columns.output;
}

static int64_t patch_elements(const window *w)
{
    return w->rows.kernel * w->columns.kernel * w->input_channels;
}

/* Tensor cores need aligned rows. */
static int64_t patch_width(const window *w)
{
    return (patch_elements(w) + WIDE - 1) / WIDE * WIDE;
}

int64_t patches_elements(const window *sizes)
{
    return output_pixels(sizes) * patch_width(sizes);
}

/* With the weight as it is in channels-last order. */
static void multiply_windows(builder *b, const layer *job, view windows)
{
    const window *w = &job->sizes;
    view weight = job->result == COMPUTES_WEIGHT ? write_fp32(b, job->weight_id)
                                                 : read_operand(b, job->weight_id);
    layer_multiply(b, job->result,
                   (layer_product){windows, weight, job->y, output_pixels(w), patch_elements(w),
                                   w->output_channels, 1});
}

void layer_by_pixels(builder *b, const layer *job)
{
    multiply_windows(b, job, job->x);
}

static view known_matrix(const lowering *last, const window *sizes)
{
    return memcmp(&last->sizes, sizes, sizeof *sizes) ? (view){0} : last->matrix;
}

/* With the weight spread as `op` says, over `rows` images. */
static void multiply_spread(builder *b, const layer *job, spreading op, view images, int64_t rows)
{
    op.inputs = job->sizes.input_channels;
    op.outputs = job->sizes.output_channels;
    const int64_t outputs = (int64_t)op.rows.output * op.columns.output * op.outputs;
    if (job->result == COMPUTES_WEIGHT) {
        op.matrix = builder_scratch(b, outputs * op.width, ELEMENT_FP32);
    } else if (!(op.matrix = known_matrix(&b->tensors[job->weight_id].spread, &job->sizes)).value) {
        op.matrix = builder_scratch(b, outputs * op.width, b->activation_type);
        op.weight = tensor_read(b, job->weight_id, PLAIN, ELEMENT_FP32);
        builder_prepare(b, job->weight_id, &spreading_method, &op);
        b->tensors[job->weight_id].spread = (lowering){op.matrix, job->sizes};
    }
    layer_multiply(b, job->result,
                   (layer_product){images, op.matrix, job->y, rows, op.width, outputs, 1});
    if (job->result == COMPUTES_WEIGHT) {
        op.weight = tensor_write(b, job->weight_id, PLAIN, ELEMENT_FP32);
        builder_emit(b, &spreading_backward_method, &op);
    }
}

void layer_by_images(builder *b, const layer *job)
{
    const window *w = &job->sizes;
    const spreading op = {.rows = kernel_axis_of(&w->rows),
                          .columns = kernel_axis_of(&w->columns),
                          .width = w->rows.input * w->columns.input * w->input_channels};
    multiply_spread(b, job, op, job->x, w->batch);
}

/* A patch is an image that one window covers. */
static kernel_axis one_window(const window_axis *along)
{
    return (kernel_axis){.input = along->kernel, .output = 1, .kernel = along->kernel};
}

void layer_by_patches(builder *b, const layer *job)
{
    const window *w = &job->sizes;
    patches op = {.image = job->x,
                  .matrix = job->result == COMPUTES_X
                                ? (view){0}
                                : known_matrix(&b->tensors[job->x_id].patches, w),
                  .rows = kernel_axis_of(&w->rows),
                  .columns = kernel_axis_of(&w->columns),
                  .batch = w->batch,
                  .channels = w->input_channels,
                  .width = patch_width(w)};
    if (!op.matrix.value) {
        op.matrix = builder_scratch(b, patches_elements(w), b->activation_type);
        if (job->result != COMPUTES_X)
            builder_emit(b, &patches_method, &op);
    }
    if (job->result == COMPUTES_Y && patches_elements(w) <= MOST_KEPT_ELEMENTS &&
        op.width <= MOST_KEPT_PER_OUTPUT * w->output_channels)
        b->tensors[job->x_id].patches = (lowering){op.matrix, *w};

    const spreading padded = {
        .rows = one_window(&w->rows), .columns = one_window(&w->columns), .width = op.width};
    if (op.width == patch_elements(w))
        multiply_windows(b, job, op.matrix);
    else
        multiply_spread(b, job, padded, op.matrix, output_pixels(w));
    if (job->result == COMPUTES_X)
        builder_emit(b, &patches_backward_method, &op);
}
