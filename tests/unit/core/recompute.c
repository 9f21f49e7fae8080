/* A program that recomputes still has the patterns that backends look for, wherever it is cut. */
#include "graph/recompute.h"

#include "check.h"
#include "graph/model_program.h"
#include "ir/loss_head.h"

#include <stdio.h>

#define MOST_BLOCKS 24

static int blocks;
static bool uses_relu;

/* The first loss's layer stands in the middle. */
static th_value describe_model(th_scope root, th_value x, const th_model_context *context)
{
    for (int i = 0; i < blocks; i++) {
        char layer[16], norm[16];
        snprintf(layer, sizeof layer, "layer%d", i);
        snprintf(norm, sizeof norm, "norm%d", i);
        x = th_batch_norm(root, norm, th_linear(root, layer, x, 32));
        x = uses_relu ? th_relu(x) : th_silu(x);
        if (i == blocks / 2)
            context->output(context, "early", th_linear(root, "early", x, 100));
    }
    return th_linear(root, "last", x, 100);
}

static th_value loss_of(const th_objective *goal, const char *output)
{
    const th_value inputs[] = {goal->output(goal, output), goal->target};
    return goal->graph->apply(goal->graph, TH_OP_CROSS_ENTROPY, inputs, 2, NULL, 0);
}

static void describe_task(const th_objective *goal)
{
    const th_value early = loss_of(goal, "early");
    goal->loss(goal, th_add(early, loss_of(goal, NULL)), th_number(early, 2));
}

static const th_node *writer_of(const th_program *program, int32_t tensor)
{
    const th_node *node = program->nodes;
    while (node->outputs[0] != tensor)
        node++;
    return node;
}

static void assert_gate_follows_norm(const th_program *program, const th_node *norm_backward)
{
    const th_node *gate = writer_of(program, norm_backward->inputs[0]);
    const th_node *norm = writer_of(program, gate->inputs[1]);
    if (uses_relu)
        norm = writer_of(program, norm->inputs[0]);
    assert_int_equal(norm->operation, TH_OP_BATCH_NORM);
    assert_int_equal(norm->inputs[0], norm_backward->inputs[1]);
}

static void assert_patterns(const th_program *program)
{
    int heads = 0, norms = 0;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        loss_head head;
        if (loss_head_find(program, node, &head)) {
            assert_int_equal(head.weights_backward->inputs[1], node->inputs[0]);
            heads++;
        }
        if (node->operation == TH_OP_BATCH_NORM_BACKWARD)
            assert_gate_follows_norm(program, node);
        norms += node->operation == TH_OP_BATCH_NORM;
    }
    assert_int_equal(heads, 2);
    assert_true(blocks < 4 || norms > blocks);
}

static void the_patterns_stay_whole(void **state)
{
    (void)state;
    const bound_task task = {.table = &(th_task){.describe = describe_task}};
    const model_recipe recipe = {.model = &(th_model){.describe = describe_model},
                                 .input_count = 1,
                                 .inputs = {{.shape = {TH_FLOAT32, 1, {3}}}},
                                 .target = {.type = TH_INT64},
                                 .task = &task};
    for (int i = 0; i < 2 * MOST_BLOCKS; i++) {
        blocks = 1 + i / 2;
        uses_relu = i % 2;
        variables all = {0};
        th_error error = {""};
        model_program made;
        model_program_build(&recipe, TH_PROGRAM_TRAIN, 64, &all, &made, &error);
        assert_string_equal(error.message, "");
        recompute_activations(made.graph);
        assert_patterns(&made.graph->program);
        model_program_free(&made);
        variables_free(&all);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_patterns_stay_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
