/* Layer norm and RMS norm. Nothing is kept for the backward pass, which finds each row's moments
 * again. */
#include "operations.h"

#define FEWEST_ROWS 8

enum {
    X,
    WEIGHT,
    BIAS_OR_DY,
    RESULT,
    SUMS
};

static bool is_centred(const th_node *node)
{
    return node->operation == TH_OP_LAYER_NORM || node->operation == TH_OP_LAYER_NORM_BACKWARD;
}

static layout layout_for(const builder *b, const th_node *node)
{
    return is_centred(node) && builder_shape(b, node->inputs[0])->rank == 4 ? PIXELS : PLAIN;
}

/* The step's extent has a row for each pixel. */
static layer_rows rows_at_hand(const frame *at)
{
    return (layer_rows){.x = at->operands[X],
                        .weight = at->operands[WEIGHT],
                        .rows = frame_pixels(at),
                        .channels = at->step->extent.channels,
                        .stride = frame_floats(at, X) / frame_pixels(at),
                        .is_centred = is_centred(at->step->node),
                        .epsilon = (float)th_node_attribute(at->step->node, TH_ATTRIBUTE_EPSILON)};
}

static step rows_step(builder *b, const th_node *node, int32_t x, int32_t weight)
{
    const th_shape *shape = builder_shape(b, x);
    const layout kind = layout_for(b, node);
    const int64_t channels = (kind == PIXELS ? extent_of(shape) : extent_of_rows(shape)).channels;
    const int64_t rows = th_shape_count(shape) / channels;
    if (kind == PLAIN)
        b->tokens = rows;
    const int64_t batch = kind == PIXELS ? shape->dims[0] : rows;
    step made = {.node = node, .samples = batch, .grain = kind == PIXELS ? 1 : FEWEST_ROWS};
    made.extent = (extent){batch, channels, rows / batch, 1};
    made.operands[X] = (operand){READ_SLICE, builder_input(b, x, kind)};
    made.operands[WEIGHT] = (operand){READ, builder_input(b, weight, PIXELS)};
    return made;
}

static void run_forward(const frame *at)
{
    layer_rows given = rows_at_hand(at);
    at->kernels->layer_norm->forward(at->operands[RESULT], &given, at->operands[BIAS_OR_DY]);
}

void lower_layer_norm(builder *b, const th_node *node)
{
    const layout kind = layout_for(b, node);
    step made = rows_step(b, node, node->inputs[0], node->inputs[1]);
    made.run = run_forward;
    made.is_cheap = true;
    if (is_centred(node))
        made.operands[BIAS_OR_DY] = (operand){READ, builder_input(b, node->inputs[2], PIXELS)};
    made.operands[RESULT] = (operand){WRITE_SLICE, builder_output(b, node->outputs[0], kind)};
    builder_emit(b, &made);
}

static void run_backward(const frame *at)
{
    layer_rows given = rows_at_hand(at);
    at->kernels->layer_norm->backward(at->operands[RESULT],
                                      at->operands[SUMS] ? frame_sums(at, SUMS) : NULL, &given,
                                      at->operands[BIAS_OR_DY]);
}

void lower_layer_norm_backward(builder *b, const th_node *node)
{
    const layout kind = layout_for(b, node);
    const int32_t out[] = {node->outputs[0], node->outputs[1],
                           is_centred(node) ? node->outputs[2] : TH_NO_TENSOR};
    step made = rows_step(b, node, node->inputs[1], node->inputs[2]);
    made.run = run_backward;
    made.operands[BIAS_OR_DY] = (operand){READ_SLICE, builder_input(b, node->inputs[0], kind)};
    made.operands[RESULT] = (operand){WRITE_SLICE, builder_fresh_output(b, out[0], kind)};
    if (out[1] != TH_NO_TENSOR || out[2] != TH_NO_TENSOR)
        made.operands[SUMS] =
            (operand){WRITE_PART, builder_sums(b, 2 * builder_padded(b, made.extent.channels))};
    builder_emit(b, &made);
    if (made.operands[SUMS].value)
        emit_totals(b, made.operands[SUMS].value, made.extent.channels, out[1], out[2]);
}
