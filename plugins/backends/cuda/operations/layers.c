/* Convolutions, which are cuDNN's, and linear layers, which are cuBLAS's. */
#include "convolver.h"
#include "operations/operations.h"

static th_status dense_product_launch(const void *arguments, const pass *now, th_error *error)
{
    const dense_product *op = arguments;
    const product sizes = {
        .a = {op->a, 0, op->a_is_transposed ? op->rows : op->depth, op->a_is_transposed},
        .b = {op->b, 0, op->b_is_transposed ? op->depth : op->columns, op->b_is_transposed},
        .c = {op->c, 0, op->columns, false},
        .rows = op->rows,
        .columns = op->columns,
        .depth = op->depth};
    return device_multiply(now, &sizes, error);
}

METHOD(dense_product, dense_product, c, dense_product_launch);

static bool is_linear(const th_node *node)
{
    return node->operation == TH_OP_LINEAR || node->operation == TH_OP_LINEAR_BACKWARD_DATA ||
           node->operation == TH_OP_LINEAR_BACKWARD_WEIGHTS;
}

static void multiply(builder *b, const window *w, enum convolution_result result, view x,
                     view weight, view y)
{
    const int64_t rows = w->batch * w->rows.input * w->columns.input;
    const int64_t inputs = w->input_channels, outputs = w->output_channels;
    const dense_product products[] = {
        [COMPUTES_X] = {y, weight, x, rows, inputs, outputs, false, false},
        [COMPUTES_WEIGHT] = {y, x, weight, outputs, inputs, rows, true, false},
        [COMPUTES_Y] = {x, weight, y, rows, outputs, inputs, false, true}};
    builder_emit(b, &dense_product_method, &products[result]);
}

/* One of the three, or its gradient, from the two others. */
static void compute(builder *b, enum convolution_result result, view x, view weight, view y)
{
    const window w = window_of(b->program, b->node);
    if (is_linear(b->node)) {
        multiply(b, &w, result, x, weight, y);
        return;
    }
    convolution op = {.operands = {x, weight, y}};
    if (b->status == TH_OK)
        b->status = convolver_find(b->gpu, &w, result, &op.chosen, b->error);
    if (b->status != TH_OK)
        return;
    op.workspace =
        builder_scratch(b, convolver_workspace_bytes(op.chosen) / sizeof(float) + 1, ELEMENT_FP32);
    builder_emit(b, &convolution_method, &op);
}

/* The bias joins whatever reads y. */
void emit_layer(builder *b)
{
    const int32_t *in = b->node->inputs, y = b->node->outputs[0];
    view x = read_operand(b, in[0]), weight = read_operand(b, in[1]);
    view bare = builder_scratch(b, th_shape_count(tensor_shape(b, y)), b->activation_type);
    compute(b, COMPUTES_Y, x, weight, bare);
    if (b->node->input_count < 3) {
        tensor_define(b, y, CHANNELS_LAST, bare);
        return;
    }
    formula biased = tensor_formula(b, y, bare);
    biased.shift = read_fp32(b, in[2]);
    tensor_defer(b, y, CHANNELS_LAST, b->activation_type, biased);
}

void emit_layer_backward_data(builder *b)
{
    view dy = read_operand(b, b->node->inputs[0]), weight = read_operand(b, b->node->inputs[1]);
    compute(b, COMPUTES_X, write_activation(b, b->node->outputs[0]), weight, dy);
}

void emit_layer_backward_weights(builder *b)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    if (out[1] != TH_NO_TENSOR) {
        const partial_sums sums = sums_of_tensor(b, in[0], 1);
        b->is_aside = !sums.stored.value;
        sums_finish(b, &sums, (whole_sums){.first = write_fp32(b, out[1]), .factor = 1});
        b->is_aside = false;
    }
    if (out[0] == TH_NO_TENSOR)
        return;
    view dy = read_operand(b, in[0]), x = read_operand(b, in[1]);
    /* cuDNN writes the type that it reads. */
    view dweight = is_linear(b->node) ? write_fp32(b, out[0]) : write_activation(b, out[0]);
    b->is_aside = true;
    compute(b, COMPUTES_WEIGHT, x, dweight, dy);
    b->is_aside = false;
}
