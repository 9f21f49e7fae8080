/* Batch norm's gradients, with those of what follows it.
 *
 * Where dy comes through the activation of this very batch norm, the steps apply its gradient
 * themselves, from x, so the activation's operands are not stored. A ReLU's gate is found in both
 * steps. Any other gradient costs more, so the step that sums passes the product on.
 */
#include "normalization.h"

#include <string.h>

static norm_gradient gradient_of(const frame *at)
{
    return (norm_gradient){norm_input_of(at), norm_operand(at, NORM_DY),
                           at->operands[NORM_BATCH_MEAN], NULL, NULL};
}

static void run_gradient_sums(const frame *at)
{
    norm_gradient given = gradient_of(at);
    double *sums = frame_sums(at, NORM_RESULT);
    if (!at->operands[NORM_FACTORS]) {
        at->kernels->channel->gradient_sums(sums, at->operands[NORM_PASSED], &given);
        return;
    }
    given.input.pixels /= span_length(at->samples);
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        given.factors = frame_sample(at, NORM_FACTORS, n);
        given.offsets = frame_sample(at, NORM_OFFSETS, n);
        at->kernels->channel->gradient_sums(sums, frame_sample(at, NORM_PASSED, n), &given);
        given.input.x.values += given.input.pixels * given.input.x.stride;
        given.dy.values += given.input.pixels * given.dy.stride;
    }
}

void run_normalize_backward(const frame *at)
{
    norm_gradient given = gradient_of(at);
    at->kernels->channel->normalize_backward(at->operands[NORM_RESULT], &given,
                                             at->operands[NORM_SLOPES],
                                             norm_operand(at, NORM_ADDEND));
}

enum {
    SUMS, /* absent if nothing needs them */
    WEIGHT,
    INVERSE,
    SLOPES,
    DWEIGHT,
    DBIAS
};

static void run_gradient_terms(const frame *at)
{
    const int64_t channels = frame_channels(at);
    const double share = 1 / values_per_channel(at->step->extent);
    const double *sums = at->operands[SUMS] ? frame_totals(at, SUMS) : NULL;
    const bool from_batch = uses_batch(at->step->node);
    float *rows = memset(at->operands[SLOPES], 0, GRADIENT_ROWS * channels * sizeof(float));
    for (int64_t c = 0; c < at->step->extent.channels; c++) {
        double inverse = at->operands[INVERSE][c], scale = inverse * at->operands[WEIGHT][c];
        double dbias = sums ? sums[c] : 0, dweight = sums ? sums[channels + c] * inverse : 0;
        rows[GRADIENT_OF_DY * channels + c] = (float)scale;
        if (from_batch) {
            rows[GRADIENT_OF_X * channels + c] = (float)(-scale * inverse * dweight * share);
            rows[GRADIENT_OFFSET * channels + c] = (float)(-scale * dbias * share);
        }
        frame_put(at, DWEIGHT, c, dweight);
        frame_put(at, DBIAS, c, dbias);
    }
}

/* Returns the gradient_terms. */
static value_id emit_gradient_terms(builder *b, const th_node *node, value_id sums)
{
    step made = {
        .run = run_gradient_terms, .node = node, .extent = builder_extent(b, node->inputs[1])};
    value_id gradient_terms =
        builder_temporary(b, GRADIENT_ROWS * builder_padded(b, made.extent.channels));
    made.operands[SUMS] = (operand){WRITE, sums};
    made.operands[WEIGHT] = (operand){READ, builder_input(b, node->inputs[2], PLAIN)};
    made.operands[INVERSE] = (operand){READ, builder_input(b, node->inputs[4], PLAIN)};
    made.operands[SLOPES] = (operand){WRITE, gradient_terms};
    made.operands[DWEIGHT] = (operand){WRITE, builder_output(b, node->outputs[1], PLAIN)};
    made.operands[DBIAS] = (operand){WRITE, builder_output(b, node->outputs[2], PLAIN)};
    builder_emit(b, &made);
    return gradient_terms;
}

static bool needs_sums(const th_node *node)
{
    return uses_batch(node) || node->outputs[1] != TH_NO_TENSOR || node->outputs[2] != TH_NO_TENSOR;
}

/* Makes the step apply the gradient of the activation that its dy has come through, if it can.
 * Returns the gradient that the step then starts from. */
static int32_t take_activation(const builder *b, const th_node *node, step *made)
{
    const th_node *gate = b->tensors[node->inputs[0]].node;
    const activation kind = activation_of(gate);
    const step *forward = kind == ACTIVATION_NONE ? NULL : normalizing_step(b, gate->inputs[1]);
    if (!forward || forward->owner->inputs[0] != node->inputs[1] ||
        forward->operands[NORM_ADDEND].value || forward->relu != (kind == ACTIVATION_RELU) ||
        (kind != ACTIVATION_RELU && !needs_sums(node)))
        return node->inputs[0];
    made->node = gate;
    made->operands[NORM_COEFFICIENTS] = forward->operands[NORM_COEFFICIENTS];
    return gate->inputs[0];
}

/* Whether `node` is that operation, and its input `index` has one pixel for each sample. */
static bool spreads_pixel(const builder *b, const th_node *node, uint32_t operation, int index)
{
    if (!node || node->operation != operation)
        return false;
    const th_shape *shape = builder_shape(b, node->inputs[index]);
    return shape->rank == 4 && shape->dims[2] == 1 && shape->dims[3] == 1;
}

/* An image that is both averaged and scaled by channel, as in a squeeze-and-excitation, has a
 * gradient of the form dy * factors + offsets, which the step can compute as it goes. */
static int32_t take_excitation(builder *b, int32_t dy, step *made)
{
    const th_node *sum = b->tensors[dy].node;
    if (!sum || sum->operation != TH_OP_ADD)
        return dy;
    const th_node *scaled = b->tensors[sum->inputs[0]].node;
    const th_node *averaged = b->tensors[sum->inputs[1]].node;
    if (!spreads_pixel(b, scaled, TH_OP_MULTIPLY, 1) ||
        !spreads_pixel(b, averaged, TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD, 0))
        return dy;
    made->operands[NORM_FACTORS] =
        (operand){READ_SLICE, builder_input(b, scaled->inputs[1], PIXELS)};
    made->operands[NORM_OFFSETS] =
        (operand){READ_SLICE, builder_input(b, averaged->inputs[0], PIXELS)};
    return scaled->inputs[0];
}

/* `over_samples` becomes the step that finds dx. Returns the sums. */
static value_id emit_gradient_sums(builder *b, const th_node *node, int32_t dy, step *over_samples)
{
    step made = *over_samples;
    const value_id sums = builder_sums(b, 2 * builder_padded(b, made.extent.channels));
    made.run = run_gradient_sums;
    made.method = "sums";
    made.operands[NORM_RESULT] = (operand){WRITE_PART, sums};
    if (activation_of(made.node) > ACTIVATION_RELU) {
        dy = take_excitation(b, dy, &made);
        made.operands[NORM_PASSED] =
            (operand){WRITE_SLICE, builder_output(b, node->inputs[0], PIXELS)};
        over_samples->node = NULL;
    }
    norm_step_read(b, &made, NORM_DY, dy);
    builder_emit(b, &made);
    return sums;
}

void lower_batch_norm_backward(builder *b, const th_node *node)
{
    step made = {.run = run_normalize_backward, .extent = builder_extent(b, node->inputs[1])};
    made.samples = made.extent.batch;
    norm_step_read(b, &made, NORM_X, node->inputs[1]);
    made.operands[NORM_BATCH_MEAN] = (operand){READ, builder_input(b, node->inputs[3], PIXELS)};
    const int32_t dy = take_activation(b, node, &made);
    const value_id sums = needs_sums(node) ? emit_gradient_sums(b, node, dy, &made) : 0;
    made.operands[NORM_SLOPES] = (operand){READ, emit_gradient_terms(b, node, sums)};
    if (node->outputs[0] == TH_NO_TENSOR)
        return;
    norm_step_read(b, &made, NORM_DY, made.node ? dy : node->inputs[0]);
    made.operands[NORM_RESULT] =
        (operand){WRITE_SLICE, builder_output(b, node->outputs[0], PIXELS)};
    builder_emit_fusable(b, &made, node->outputs[0]);
}
