#include "operations/operations.h"

#include <string.h>

#define MOST_THREAD_PIXELS 16 /* for the mean of a whole image; more are shared out */
#define MOST_BF16_TAPS 256    /* it holds whole numbers up to this exactly */

static pooling pooling_of(const builder *b)
{
    const window w = window_of(b->program, b->node);
    return (pooling){.rows = kernel_axis_of(&w.rows),
                     .columns = kernel_axis_of(&w.columns),
                     .batch = w.batch,
                     .channels = w.input_channels,
                     .is_max = b->node->operation == TH_OP_MAX_POOL2D ||
                               b->node->operation == TH_OP_MAX_POOL2D_BACKWARD};
}

/* Pools the tensor x into y, which may be absent. */
static void pool(builder *b, int32_t x, view y)
{
    pooling op = pooling_of(b);
    op.x = read_any(b, x);
    op.y = y;
    if (op.is_max && b->program->kind == TH_PROGRAM_TRAIN) {
        bool is_small = op.rows.kernel * op.columns.kernel <= MOST_BF16_TAPS;
        int64_t count = (int64_t)op.batch * op.rows.output * op.columns.output * op.channels;
        op.winners = builder_scratch(b, count, is_small ? ELEMENT_BF16 : ELEMENT_FP32);
        b->tensors[x].winners = op.winners;
        b->tensors[x].winners_of = b->node;
    }
    builder_emit(b, &pooling_method, &op);
}

/* The mean of one pixel is that pixel, and likewise backward. */
static bool passes_on(builder *b, const pooling *size)
{
    if (size->rows.kernel ||
        size->rows.input * size->columns.input * size->rows.output * size->columns.output > 1)
        return false;
    emit_reshape(b);
    return true;
}

void emit_pooling(builder *b)
{
    const pooling size = pooling_of(b);
    const int32_t x = b->node->inputs[0];
    if (passes_on(b, &size))
        return;
    view y = write_activation(b, b->node->outputs[0]);
    if (size.rows.kernel || size.rows.output * size.columns.output > 1 ||
        size.rows.input * size.columns.input <= MOST_THREAD_PIXELS) {
        pool(b, x, y);
        return;
    }
    const partial_sums sums = sums_of_tensor(b, x, size.batch);
    sums_finish(b, &sums, (whole_sums){.first = y, .factor = 1 / (float)sums.size.rows});
}

static bool knows_winners(const builder *b, int32_t x)
{
    if (!b->tensors[x].winners_of)
        return false;
    const window ours = window_of(b->program, b->node);
    const window theirs = window_of(b->program, b->tensors[x].winners_of);
    return !memcmp(&ours, &theirs, sizeof ours);
}

void emit_pooling_backward(builder *b)
{
    const int32_t *in = b->node->inputs;
    pooling op = pooling_of(b);
    if (passes_on(b, &op))
        return;
    if (op.is_max) {
        if (!knows_winners(b, in[1]))
            pool(b, in[1], (view){0});
        op.winners = b->tensors[in[1]].winners;
    }
    op.y = read_any(b, in[0]);
    op.x = write_activation(b, b->node->outputs[0]);
    builder_emit(b, &pooling_backward_method, &op);
}
