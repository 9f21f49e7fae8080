/* Products with another tensor, and with random factors. */
#include "ir/dropout.h"
#include "ir/shapes.h"
#include "operations.h"

#include <string.h>

/* a, b -> y. b is a vector of padded channels, for each sample if it is sliced. */
static void run_scale_channels(const frame *at)
{
    const extent size = at->step->extent;
    for (int64_t n = 0; n < span_length(at->samples); n++)
        at->kernels->pointwise->scale_channels(
            frame_sample(at, 2, n), frame_sample(at, 0, n),
            operand_is_sliced(at->step->operands[1]) ? frame_sample(at, 1, n) : at->operands[1],
            size.height * size.width, frame_channels(at));
}

/* plain [C, 1, 1] -> a vector of padded channels */
static void run_pad(const frame *at)
{
    memset(at->operands[1], 0, frame_value(at, 1)->floats * sizeof(float));
    memcpy(at->operands[1], at->operands[0], frame_value(at, 0)->floats * sizeof(float));
}

static operand factors_of(builder *b, int32_t tensor)
{
    const th_shape *shape = builder_shape(b, tensor);
    if (shape->rank == 4)
        return (operand){READ_SLICE, builder_input(b, tensor, PIXELS)};
    value_id plain = builder_input(b, tensor, PLAIN);
    value_id padded = builder_temporary(b, builder_padded(b, shape->dims[0]));
    builder_emit(b, &(step){.run = run_pad, .operands = {{READ, plain}, {WRITE, padded}}});
    return (operand){READ, padded};
}

static void run_multiply(const frame *at)
{
    at->kernels->pointwise->multiply(at->operands[2], at->operands[0], at->operands[1],
                                     frame_floats(at, 2));
}

void lower_multiply(builder *b, const th_node *node)
{
    if (shape_equal(builder_shape(b, node->inputs[0]), builder_shape(b, node->inputs[1]))) {
        step equal = elementwise_step(b, node, run_multiply);
        builder_emit(b, &equal);
        return;
    }
    extent size = builder_extent(b, node->inputs[0]);
    step made = {
        .run = run_scale_channels, .samples = size.batch, .is_cheap = true, .extent = size};
    made.operands[0] = (operand){READ_SLICE, builder_input(b, node->inputs[0], PIXELS)};
    made.operands[1] = factors_of(b, node->inputs[1]);
    made.spared_floats = b->plan->values[made.operands[1].value].floats;
    made.operands[2] = (operand){WRITE_SLICE, builder_output(b, node->outputs[0], PIXELS)};
    builder_emit(b, &made);
}

/* dy, a -> sums */
static void run_batch_sums(const frame *at)
{
    at->kernels->channel->product_sum(frame_sums(at, 2), at->operands[0], at->operands[1],
                                      frame_pixels(at), frame_channels(at));
}

/* dy, a -> scratch for the sums, db */
static void run_sample_sums(const frame *at)
{
    const int64_t channels = frame_channels(at);
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        double *sums = memset(at->operands[2], 0, channels * sizeof *sums);
        at->kernels->channel->product_sum(sums, frame_sample(at, 0, n), frame_sample(at, 1, n),
                                          at->step->extent.height * at->step->extent.width,
                                          channels);
        float *db = frame_sample(at, 3, n);
        for (int64_t c = 0; c < channels; c++)
            db[c] = (float)sums[c];
    }
}

void lower_multiply_backward(builder *b, const th_node *node)
{
    const int32_t db = node->outputs[0];
    const bool by_sample = builder_shape(b, db)->rank == 4;
    extent size = builder_extent(b, node->inputs[0]);
    step made = {
        .run = by_sample ? run_sample_sums : run_batch_sums, .samples = size.batch, .extent = size};
    for (int i = 0; i < 2; i++)
        made.operands[i] = (operand){READ_SLICE, builder_input(b, node->inputs[i], PIXELS)};
    value_id sums = builder_sums(b, builder_padded(b, size.channels));
    made.operands[2] = (operand){by_sample ? SCRATCH : WRITE_PART, sums};
    if (by_sample)
        made.operands[3] = (operand){WRITE_SLICE, builder_output(b, db, PIXELS)};
    builder_emit(b, &made);
    if (!by_sample)
        emit_totals(b, sums, size.channels, db, TH_NO_TENSOR);
}

/* The sample of the n-th piece at hand, of a step that may have several for each. */
static int64_t sample_at(const frame *at, int64_t n)
{
    return (at->samples.begin + n) / (at->step->samples / at->step->extent.batch);
}

static void run_stochastic_depth(const frame *at)
{
    for (int64_t n = 0; n < span_length(at->samples); n++)
        at->kernels->pointwise->scale(
            frame_sample(at, 2, n), frame_sample(at, 0, n),
            stochastic_depth_factor(at->host, at->run, at->step->node, sample_at(at, n)),
            step_sample_floats(at->step, frame_value(at, 0)));
}

void lower_stochastic_depth(builder *b, const th_node *node)
{
    step made = elementwise_step(b, node, run_stochastic_depth);
    builder_emit(b, &made);
}

/* A plain sample counts as one pixel. */
static void run_dropout(const frame *at, bool is_plain)
{
    const extent size = at->step->extent;
    const int64_t pixels = is_plain ? 1 : size.height * size.width;
    const int64_t channels = step_sample_floats(at->step, frame_value(at, 0)) / pixels;
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        const dropout_draws draws =
            dropout_draws_of(at->host, at->run, at->step->node, sample_at(at, n));
        const int64_t piece = (at->samples.begin + n) % (at->step->samples / size.batch);
        at->kernels->pointwise->drop(frame_sample(at, 2, n), frame_sample(at, 0, n), &draws,
                                     piece * channels, pixels, channels);
    }
}

static void run_plain_dropout(const frame *at)
{
    run_dropout(at, true);
}

static void run_pixels_dropout(const frame *at)
{
    run_dropout(at, false);
}

void lower_dropout(builder *b, const th_node *node)
{
    const bool is_plain = b->tensors[node->inputs[0]].layout == PLAIN;
    step made = elementwise_step(b, node, is_plain ? run_plain_dropout : run_pixels_dropout);
    made.is_cheap = false;
    builder_emit(b, &made);
}
