/* Cross-entropy. `plan_run` has checked the classes. */
#include "operations.h"

#include <string.h>

enum {
    SCORES,
    TARGETS,
    RESULT,
    SCALE
};
enum {
    LOSS,
    CORRECT,
    TOTAL_COUNT
};

/* Its `extent` is that of one sample's rows. */
static step loss_step(builder *b, const th_node *node, void (*run)(const frame *at))
{
    const th_shape *scores = builder_shape(b, node->inputs[0]);
    step made = {.run = run,
                 .node = node,
                 .samples = scores->dims[0],
                 .extent = extent_of_rows(scores),
                 .is_soft = has_soft_targets(b->plan->program, node)};
    made.extent.batch /= made.samples;
    made.operands[SCORES] = (operand){READ_SLICE, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[TARGETS] = (operand){READ_SLICE, builder_input(b, node->inputs[1], PLAIN)};
    return made;
}

static int64_t rows_at_hand(const frame *at)
{
    return span_length(at->samples) * at->step->extent.batch;
}

static loss_row row_at(const frame *at, int64_t row)
{
    const int64_t count = at->step->extent.channels, *targets = (const void *)at->operands[TARGETS];
    return (loss_row){.scores = at->operands[SCORES] + row * count,
                      .count = count,
                      .target = targets + (at->step->is_soft ? row * count : row),
                      .is_soft = at->step->is_soft,
                      .smoothing = th_node_attribute(at->step->node, TH_ATTRIBUTE_LABEL_SMOOTHING)};
}

static bool is_ignored(const frame *at, const loss_row *row)
{
    return !row->is_soft &&
           *row->target == (int64_t)th_node_attribute(at->step->node, TH_ATTRIBUTE_IGNORE_INDEX);
}

/* scores, targets -> sums of LOSS and CORRECT */
static void run_rows(const frame *at)
{
    double *sums = frame_sums(at, RESULT);
    for (int64_t n = 0; n < rows_at_hand(at); n++) {
        const loss_row row = row_at(at, n);
        if (is_ignored(at, &row))
            continue;
        bool is_correct;
        sums[LOSS] += at->kernels->loss->cross_entropy(&row, &is_correct, NULL, 0);
        sums[CORRECT] += is_correct;
    }
}

/* sums -> loss, correct */
static void run_totals(const frame *at)
{
    const double *totals = frame_totals(at, 0);
    frame_put(at, 1, 0, totals[LOSS]);
    frame_put(at, 2, 0, totals[CORRECT]);
}

void lower_cross_entropy(builder *b, const th_node *node)
{
    step rows = loss_step(b, node, run_rows);
    value_id sums = builder_sums(b, TOTAL_COUNT);
    rows.operands[RESULT] = (operand){WRITE_PART, sums};
    builder_emit(b, &rows);
    value_id loss = builder_output(b, node->outputs[0], PLAIN);
    value_id correct = builder_output(b, node->outputs[1], PLAIN);
    builder_emit(b, &(step){.run = run_totals,
                            .operands = {{WRITE, sums}, {WRITE, loss}, {WRITE, correct}}});
}

/* scores, targets -> gradient; scale */
static void run_backward(const frame *at)
{
    for (int64_t n = 0; n < rows_at_hand(at); n++) {
        const loss_row row = row_at(at, n);
        float *gradient = at->operands[RESULT] + n * row.count;
        if (is_ignored(at, &row))
            memset(gradient, 0, row.count * sizeof *gradient);
        else
            at->kernels->loss->cross_entropy(&row, &(bool){0}, gradient, *at->operands[SCALE]);
    }
}

void lower_cross_entropy_backward(builder *b, const th_node *node)
{
    step rows = loss_step(b, node, run_backward);
    rows.operands[SCALE] = (operand){READ, builder_input(b, node->inputs[2], PLAIN)};
    rows.operands[RESULT] =
        (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &rows);
}
