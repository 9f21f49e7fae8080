/* Most of these only add to a formula, which one kernel computes when it is complete. */
#include "operations/operations.h"

#include <math.h>

/* The parts of a formula that follow its scale and shift, in the order in which they apply. */
enum stage {
    STAGE_ADDEND,
    STAGE_ACTIVATION,
    STAGE_GATE
};

/* Whether the tensor is a formula that nothing else needs, and that ends before `stage`. */
static bool can_grow(const builder *b, int32_t id, enum stage stage)
{
    const formula *so_far = &b->tensors[id].pending;
    return so_far->x.value && b->tensors[id].readers == 1 && !so_far->gate.value &&
           (stage > STAGE_ACTIVATION || !so_far->activation) &&
           (stage > STAGE_ADDEND || !so_far->addend.value);
}

/* A formula for the tensor that leaves room from `stage` on. */
static formula to_grow(builder *b, int32_t id, enum stage stage)
{
    return can_grow(b, id, stage) ? b->tensors[id].pending : tensor_formula(b, id, read_any(b, id));
}

/* The node's result is a formula that has grown from input `from`, and keeps its type. */
static void defer_result(builder *b, int32_t from, formula result)
{
    tensor_defer(b, b->node->outputs[0], b->tensors[from].type, result);
}

static enum activation activation_of(const th_node *node)
{
    switch (node->operation) {
    case TH_OP_RELU:
    case TH_OP_RELU_BACKWARD:
        return ACTIVATION_RELU;
    case TH_OP_GELU:
    case TH_OP_GELU_BACKWARD:
        return ACTIVATION_GELU;
    case TH_OP_SILU:
    case TH_OP_SILU_BACKWARD:
        return ACTIVATION_SILU;
    case TH_OP_SIGMOID:
    case TH_OP_SIGMOID_BACKWARD:
        return ACTIVATION_SIGMOID;
    default:
        return ACTIVATION_NONE;
    }
}

/* A smooth activation's backward pass needs its input too. If that is only a bias or a batch norm
 * away from another tensor, both passes work it out, and it is never stored. */
static bool is_recomputed(const builder *b, int32_t id)
{
    const formula *of = &b->tensors[id].pending;
    return activation_of(b->node) > ACTIVATION_RELU && of->shift.value && !of->addend.value &&
           !of->activation && !of->gate.value;
}

void emit_activation(builder *b)
{
    const int32_t x = b->node->inputs[0];
    formula y = is_recomputed(b, x) ? b->tensors[x].pending : to_grow(b, x, STAGE_ACTIVATION);
    y.activation = activation_of(b->node);
    defer_result(b, x, y);
}

/* An activation's backward pass, or a product of two tensors of one shape. */
void emit_gate(builder *b)
{
    const int32_t *in = b->node->inputs;
    formula y = to_grow(b, in[0], STAGE_GATE);
    const formula gate =
        is_recomputed(b, in[1]) ? b->tensors[in[1]].pending : (formula){.x = read_any(b, in[1])};
    y.gate = gate.x;
    y.gate_centre = gate.centre;
    y.gate_scale = gate.scale;
    y.gate_shift = gate.shift;
    y.gradient = activation_of(b->node);
    defer_result(b, in[0], y);
}

void emit_add(builder *b)
{
    const int32_t *in = b->node->inputs;
    /* Of two formulas the later is computed at once, where it can merge with its statistics. */
    int grown =
        can_grow(b, in[1], STAGE_ADDEND) && !(in[0] < in[1] && can_grow(b, in[0], STAGE_ADDEND));
    formula y = to_grow(b, in[grown], STAGE_ADDEND);
    y.addend = read_any(b, in[!grown]);
    defer_result(b, in[grown], y);
}

/* Of `part`, which is broadcast over `whole`: how many samples have values of their own. */
static int64_t broadcast_samples(const builder *b, int32_t part, int32_t whole)
{
    return th_shape_count(tensor_shape(b, part)) / tensor_shape(b, whole)->dims[1];
}

static bool is_broadcast(const builder *b, int32_t part, int32_t whole)
{
    return th_shape_count(tensor_shape(b, part)) != th_shape_count(tensor_shape(b, whole)) ||
           tensor_shape(b, part)->rank != tensor_shape(b, whole)->rank;
}

/* The node's result is its first input times `factors` [samples, channels], which for one sample
 * are in fp32. */
static void defer_scaled(builder *b, view factors, int64_t samples)
{
    const int32_t x = b->node->inputs[0];
    formula y = tensor_formula(b, x, read_any(b, x));
    y.scale = factors;
    y.scale_period = samples > 1 ? y.rows / samples * y.channels : 0;
    defer_result(b, x, y);
}

void emit_multiply(builder *b)
{
    const int32_t *in = b->node->inputs;
    if (!is_broadcast(b, in[1], in[0])) {
        emit_gate(b);
        return;
    }
    const int64_t samples = broadcast_samples(b, in[1], in[0]);
    defer_scaled(b, samples > 1 ? read_any(b, in[1]) : read_fp32(b, in[1]), samples);
}

void emit_multiply_backward(builder *b)
{
    const int32_t *in = b->node->inputs, db = b->node->outputs[0];
    if (!is_broadcast(b, db, in[0])) {
        emit_gate(b);
        return;
    }
    view factor = read_any(b, in[1]);
    partial_sums sums = sums_of_tensor(b, in[0], broadcast_samples(b, db, in[0]));
    sums.other = factor;
    sums_finish(b, &sums, (whole_sums){.second = write_fp32(b, db), .factor = 1});
}

static dropout dropout_of(builder *b)
{
    const double probability = th_node_attribute(b->node, TH_ATTRIBUTE_PROBABILITY);
    return (dropout){.run = builder_run_values(b),
                     .batch = tensor_shape(b, b->node->inputs[0])->dims[0],
                     .pixels = 1,
                     .kept_factor = probability < 1 ? (float)(1 / (1 - probability)) : 0,
                     .threshold = (uint64_t)ceil(probability * 0x1p32),
                     .stream = (uint64_t)th_node_attribute(b->node, TH_ATTRIBUTE_RANDOM_STREAM)};
}

void emit_dropout(builder *b)
{
    const int32_t x = b->node->inputs[0];
    const th_shape *shape = tensor_shape(b, x);
    const enum layout layout = b->tensors[x].layout;
    dropout op = dropout_of(b);
    op.x = tensor_read(b, x, layout, ANY_TYPE);
    op.y = tensor_write(b, b->node->outputs[0], layout, b->activation_type);
    if (shape->rank == 4 && layout == CHANNELS_LAST)
        op.pixels = shape->dims[2] * shape->dims[3];
    op.channels = th_shape_count(shape) / op.batch / op.pixels;
    builder_emit(b, &dropout_method, &op);
}

void emit_stochastic_depth(builder *b)
{
    dropout op = dropout_of(b);
    op.by_sample = true;
    op.channels = tensor_formula(b, b->node->inputs[0], (view){0}).channels;
    op.y = builder_scratch(b, (int64_t)op.batch * op.channels, ELEMENT_FP32);
    builder_emit(b, &dropout_method, &op);
    defer_scaled(b, op.y, op.batch);
}
