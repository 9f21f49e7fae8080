/* Finding operands that keep clear of the corners of ReLU and max pooling. */
#include "ir/nodes.h"
#include "trial.h"

#define MOST_SEEDS 200

/* Exact zeros and ties come from a ReLU or from whole numbers, and are alike in every backend. */
static bool is_near(double distance, double margin)
{
    return distance != 0 && fabs(distance) < margin;
}

static bool window_is_near(const window *w, const float *plane, int64_t row, int64_t column,
                           float highest, double margin)
{
    span rows = axis_taps(&w->rows, row), columns = axis_taps(&w->columns, column);
    for (int64_t i = rows.begin; i < rows.end; i++)
        for (int64_t j = columns.begin; j < columns.end; j++)
            if (is_near(highest - plane[axis_source(&w->rows, row, i) * w->columns.input +
                                        axis_source(&w->columns, column, j)],
                        margin))
                return true;
    return false;
}

static const float *values_of(const trial *tried, const outcome *result, int32_t id)
{
    const th_tensor *tensor = &tried->built->program.tensors[id];
    if (tensor->place == TH_PLACE_OUTPUT)
        return result->outputs + trial_output_at(tried, tensor->at);
    return tensor->place == TH_PLACE_INPUT ? tried->inputs[tensor->at] : tried->state + tensor->at;
}

static bool node_is_near(const trial *tried, const outcome *result, const th_node *node,
                         double margin)
{
    const th_program *program = &tried->built->program;
    const float *x = values_of(tried, result, node->inputs[0]);
    const float *y = values_of(tried, result, node->outputs[0]);
    const window w = window_of(program, node);
    const int64_t pixels = w.rows.output * w.columns.output;
    for (int64_t i = 0; i < w.batch * w.output_channels * pixels; i++)
        if (node->operation == TH_OP_RELU
                ? is_near(x[i], margin)
                : window_is_near(&w, x + i / pixels * w.rows.input * w.columns.input,
                                 i % pixels / w.columns.output, i % w.columns.output, y[i], margin))
            return true;
    return false;
}

static bool trial_is_near(const trial *tried, double margin)
{
    const th_program *program = &tried->built->program;
    outcome result = {0};
    bool near = false;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        if (node->operation != TH_OP_RELU && node->operation != TH_OP_MAX_POOL2D)
            continue;
        if (!result.outputs)
            result = trial_run(tried, &reference, false);
        near = near || node_is_near(tried, &result, node, margin);
    }
    outcome_free(&result);
    return near;
}

uint64_t seed_with_margin(const test_case *described, double margin)
{
    for (uint64_t seed = 1; seed <= MOST_SEEDS; seed++) {
        trial *tried = trial_new(described, TH_PROGRAM_TRAIN, 1, seed);
        bool near = trial_is_near(tried, margin);
        trial_free(tried);
        if (!near)
            return seed;
    }
    fail_msg("no seed keeps a margin of %g; make the case smaller", margin);
    return 0;
}
