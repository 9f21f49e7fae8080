/* Operations that pick rows: embeddings, and the last step of a sequence. `plan_run` has checked
 * the ids. */
#include "operations.h"

#include <string.h>

/* A task clears at least this much of an embedding's gradient. */
#define TASK_FLOATS (1 << 16)

/* ids -> y; weight */
static void run_embedding(const frame *at)
{
    const int64_t features = at->step->extent.channels, *ids = (const void *)at->operands[0];
    for (int64_t row = 0; row < frame_floats(at, 1) / features; row++)
        memcpy(at->operands[1] + row * features, at->operands[2] + ids[row] * features,
               features * sizeof(float));
}

void lower_embedding(builder *b, const th_node *node)
{
    step made = builder_plain_step(b, node, run_embedding);
    made.operands[2] = (operand){READ, builder_input(b, node->inputs[1], PLAIN)};
    made.extent = builder_extent(b, node->inputs[1]);
    builder_emit(b, &made);
}

/* Clears some tiles of dweight. `is_used` is NULL where nothing is known of them. */
static void clear_tiles(float *dweight, int64_t floats, span tiles, bool *is_used)
{
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        span part = span_piece(floats, tile, TILE_FLOATS);
        if (!is_used || is_used[tile])
            memset(dweight + part.begin, 0, span_length(part) * sizeof(float));
        if (is_used)
            is_used[tile] = false;
    }
}

/* dy, ids -> dweight. Tasks share its tiles, so each element's sum is taken in the rows' order. */
static void scatter_rows(const frame *at, bool adds)
{
    const int64_t features = at->step->extent.channels, *ids = (const void *)at->operands[1];
    const value *gradient = frame_value(at, 2);
    const sparse_gradients *all = at->step->detail;
    bool *is_used = all && !all->is_shared ? sparse_find(all, gradient->at)->is_used : NULL;
    span tiles =
        span_share((span){0, divide_up(gradient->floats, TILE_FLOATS)}, at->task, at->step->tasks);
    float *dweight = at->operands[2];
    if (!adds)
        clear_tiles(dweight, gradient->floats, tiles, is_used);
    for (int64_t row = 0, rows = frame_value(at, 0)->floats / features; row < rows; row++) {
        int64_t word = ids[row] * features, first = larger(word, tiles.begin * TILE_FLOATS);
        int64_t end = smaller(word + features, tiles.end * TILE_FLOATS);
        if (first >= end)
            continue;
        at->kernels->elementwise->add(dweight + first, dweight + first,
                                      at->operands[0] + row * features + first - word, end - first,
                                      false);
        for (int64_t tile = first / TILE_FLOATS; is_used && tile * TILE_FLOATS < end; tile++)
            is_used[tile] = true;
    }
}

static void run_embedding_backward(const frame *at)
{
    scatter_rows(at, frame_adds_to(at, 2));
}

static void run_embedding_addition(const frame *at)
{
    scatter_rows(at, true);
}

bool embedding_add_to(builder *b, value_id dweight, value_id other, int32_t sum)
{
    step *scatter = step_writing(b, dweight);
    if (scatter->run != run_embedding_backward || !multiplication_writes(b, other) ||
        step_writing(b, other) > scatter)
        return false;
    scatter->run = run_embedding_addition;
    scatter->operands[2].value = other;
    const th_tensor *result = &b->plan->program->tensors[sum];
    if (result->place == TH_PLACE_GRADIENT) {
        b->plan->values[other].place = result->place;
        b->plan->values[other].at = result->at;
    }
    builder_define(b, sum, PLAIN, other);
    return true;
}

void lower_embedding_backward(builder *b, const th_node *node)
{
    const th_tensor *dweight = &b->plan->program->tensors[node->outputs[0]];
    const int64_t floats = th_shape_count(&dweight->shape);
    step made = {.run = run_embedding_backward,
                 .tasks = smaller(b->machine->threads, divide_up(floats, TASK_FLOATS)),
                 .extent = builder_extent(b, node->outputs[0])};
    if (dweight->place == TH_PLACE_GRADIENT) {
        made.detail = b->machine->sparse;
        b->plan->out_of_memory |= !sparse_add(b->machine->sparse, dweight->at, floats);
    }
    made.operands[0] = (operand){READ, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[1] = (operand){READ, builder_input(b, node->inputs[1], PLAIN)};
    made.operands[2] = (operand){WRITE, builder_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}

/* x -> y */
static void run_last_step(const frame *at)
{
    int64_t features = step_sample_floats(at->step, frame_value(at, 1));
    for (int64_t n = 0; n < span_length(at->samples); n++)
        memcpy(frame_sample(at, 1, n), frame_sample(at, 0, n + 1) - features,
               features * sizeof(float));
}

void lower_last_step(builder *b, const th_node *node)
{
    step made = builder_plain_step(b, node, run_last_step);
    builder_emit(b, &made);
}

/* dy -> dx */
static void run_last_step_backward(const frame *at)
{
    int64_t features = step_sample_floats(at->step, frame_value(at, 0));
    memset(at->operands[1], 0, frame_floats(at, 1) * sizeof(float));
    for (int64_t n = 0; n < span_length(at->samples); n++)
        memcpy(frame_sample(at, 1, n + 1) - features, frame_sample(at, 0, n),
               features * sizeof(float));
}

void lower_last_step_backward(builder *b, const th_node *node)
{
    step made = builder_plain_step(b, node, run_last_step_backward);
    builder_emit(b, &made);
}
