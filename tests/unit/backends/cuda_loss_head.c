/* A last layer whose rows go through the loss in pieces. */
#include "cuda_suite.h"

#include <trainhost/helpers/layers.h>

#define PIECE_ROWS 2048

static th_value two_layers(th_scope root, th_value x, const test_case *given)
{
    const th_initializer first = th_init_normal(0.5);
    const th_shape inner = {TH_FLOAT32, 2, {given->channels, th_last_dim(x)}};
    const th_shape outer = {TH_FLOAT32, 2, {given->classes, given->channels}};
    const th_shape bias = {TH_FLOAT32, 1, {given->classes}};
    th_value in[] = {
        x, root.graph->variable(root, "inner", TH_ROLE_PARAMETER, &inner, &first), {0}};
    in[0] = root.graph->apply(root.graph, TH_OP_LINEAR, in, 2, NULL, 0);
    in[1] = root.graph->variable(root, "outer", TH_ROLE_PARAMETER, &outer, &first);
    if (!given->no_bias)
        in[2] = root.graph->variable(root, "bias", TH_ROLE_PARAMETER, &bias, &first);
    return root.graph->apply(root.graph, TH_OP_LINEAR, in, given->no_bias ? 2 : 3, NULL, 0);
}

#define HEAD(title, tokens)                                                                        \
    .name = "head: " title, .layers = two_layers, .dims = {2, tokens, 3},                          \
    .target_length = (tokens), .channels = 4

static const test_case head_cases[] = {
    {HEAD("three pieces", PIECE_ROWS + 3), .classes = 11, .label_smoothing = 0.1},
    {HEAD("no bias", 1030), .classes = 8, .no_bias = true},
    {HEAD("frozen weight", 1030), .classes = 5, .freeze = "outer"},
    {HEAD("frozen body", 1030), .classes = 5, .freeze = "inner"},
    {HEAD("evaluation", 1030), .classes = 5, .is_forward_only = true},
};

static void test_head(void **state)
{
    if (precision == TH_PRECISION_FP32)
        check_program(*state, kind_of(*state), 0, 1);
    else
        check_rounded(*state, 1);
}

/* Whole, they would be too many to count in 32 bits, and with their gradient 32 GiB. */
static void test_a_vocabularys_scores_are_never_whole(void **state)
{
    (void)state;
    trial *tried =
        trial_new(&(test_case){HEAD("large", 1 << 15), .classes = 1 << 16}, TH_PROGRAM_TRAIN, 0, 1);
    runner on;
    th_error error;
    assert_ok(create_cuda(&on, &tried->all, &error), &error);
    assert_ok(on.table->compile(on.backend, &tried->built->program, &on.plan, &error), &error);
    runner_close(&on);
    trial_free(tried);
}

int run_loss_head_tests(void)
{
    struct CMUnitTest tests[1 + TH_COUNT(head_cases)] = {
        cmocka_unit_test(test_a_vocabularys_scores_are_never_whole)};
    for (size_t i = 0; i < TH_COUNT(head_cases); i++)
        tests[1 + i] = (struct CMUnitTest){.name = head_cases[i].name,
                                           .test_func = test_head,
                                           .initial_state = (void *)&head_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
