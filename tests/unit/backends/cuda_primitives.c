/* The primitives on the cuda backend: random graphs, decompositions, and what neither reaches. */
#include "cuda_suite.h"
#include "graphs.h"

#include <float.h>

static uint64_t seeds = 100;

static th_value parameter(th_scope root, const char *name, th_shape shape)
{
    const th_initializer first = th_init_normal(0.3);
    shape.type = TH_FLOAT32;
    return root.graph->variable(root, name, TH_ROLE_PARAMETER, &shape, &first);
}

/* An input, with values below the case's `vocabulary`. */
static th_value integers(th_scope root, th_shape shape)
{
    graph *built = (graph *)root.graph;
    shape.type = TH_INT64;
    return graph_value(built, graph_add_tensor(built, shape, TH_PLACE_INPUT, INPUT_SAMPLES));
}

static th_value joined(th_value a, th_value b)
{
    return th_cat(th_reshape(a, -1), th_reshape(b, -1), 0);
}

/* Over the axes whose bits `channels` has. */
static th_value reduction(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    int64_t axes[4];
    uint32_t count = 0;
    for (int64_t axis = 0; axis < 4; axis++)
        if (given->channels >> axis & 1)
            axes[count++] = axis;
    return th_unary_listed(given->operation,
                           th_shift(x, given->operation == TH_OP_REDUCE_MAX ? -9 : 1),
                           TH_ATTRIBUTE_AXES, axes, count);
}

/* Into `channels` bins, outside which some indices fall. */
static th_value histogram(th_scope root, th_value x, const test_case *given)
{
    const th_shape shape = {.rank = 3, .dims = {given->dims[0], given->dims[1], 1}};
    return th_scatter_add(x, 1, th_shift(integers(root, shape), -1), given->channels);
}

static th_value stray_gather(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    return th_gather(x, 1, th_shift(integers(root, th_shape_of(x)), -1));
}

static th_value padded_loss(th_scope root, th_value x, const test_case *given)
{
    const th_value inputs[] = {x, integers(root, (th_shape){.rank = 1, .dims = {given->dims[0]}})};
    const th_attribute attributes[] = {{TH_ATTRIBUTE_IGNORE_INDEX, (double)given->channels},
                                       {TH_ATTRIBUTE_LABEL_SMOOTHING, 0.1}};
    return root.graph->apply(root.graph, TH_OP_CROSS_ENTROPY, inputs, 2, attributes, 2);
}

/* Later nodes read both outputs, and compute the backward pass's dy from them. */
static th_value squared_loss(th_scope root, th_value x, const test_case *given)
{
    const th_value loss = padded_loss(root, x, given);
    return th_multiply(loss, th_add(loss, root.graph->output(loss, 1)));
}

/* One kernel is a constant, one a sum, and the last has the image as its weight. */
static th_value unusual_operands(th_scope root, th_value x, const test_case *given)
{
    const int64_t channels = given->dims[1];
    const th_shape shape = {TH_FLOAT32, 4, {channels, channels, 3, 3}};
    const th_value weight = parameter(root, "weight", shape);
    const th_value fixed =
        th_sin(th_reshape_to(th_arange(root.graph, th_shape_count(&shape)), shape));
    const th_value weights[] = {th_scale(fixed, 0.2), th_add(weight, th_tanh(weight)), weight};
    const th_attribute padding[] = {{TH_ATTRIBUTE_PADDING_H, 1}, {TH_ATTRIBUTE_PADDING_W, 1}};
    th_value y = x;
    for (size_t i = 0; i < TH_COUNT(weights); i++)
        y = root.graph->apply(root.graph, TH_OP_CONV2D, (th_value[]){y, weights[i]}, 2, padding, 2);
    return root.graph->apply(root.graph, TH_OP_CONV2D, (th_value[]){y, y}, 2, padding, 2);
}

/* With a causal mask, rotation, dropout and two queries for each key. */
static th_value attention(th_scope root, th_value x, const test_case *given)
{
    const th_shape weight = {.rank = 2, .dims = {given->dims[2], given->dims[2] / 2}};
    const th_value key = th_split_heads(th_matmul(x, parameter(root, "key", weight)), 2);
    const th_value value = th_split_heads(th_matmul(x, parameter(root, "value", weight)), 2);
    return th_join_heads(th_attention(th_rotary(th_split_heads(x, 4), 100), th_rotary(key, 100),
                                      value, (th_attend){.causal = 1, .dropout = 0.2}));
}

static th_value resampled(th_scope root, th_value x, const test_case *given)
{
    const int64_t channels = given->dims[1];
    const th_value weight =
        parameter(root, "weight", (th_shape){.rank = 4, .dims = {channels, channels, 3, 3}});
    const th_attribute up[] = {{TH_ATTRIBUTE_STRIDE_H, 2},
                               {TH_ATTRIBUTE_STRIDE_W, 2},
                               {TH_ATTRIBUTE_PADDING_H, 1},
                               {TH_ATTRIBUTE_OUTPUT_PADDING_W, 1}};
    const th_attribute dilation = {TH_ATTRIBUTE_DILATION_H, 2};
    x = root.graph->apply(root.graph, TH_OP_CONV_TRANSPOSE2D, (th_value[]){x, weight}, 2, up, 4);
    x = root.graph->apply(root.graph, TH_OP_DILATED_CONV2D, (th_value[]){x, weight}, 2, &dilation,
                          1);
    return th_interpolate(TH_OP_UPSAMPLE_BILINEAR2D,
                          th_interpolate(TH_OP_UPSAMPLE_NEAREST2D, x, 7, 9), 9, 5);
}

/* As with a mean's denominator, which lies among the gradients. */
static void divided_gradients(const th_update *update)
{
    graph *built = (graph *)update->gradient.graph;
    const th_value count = graph_value(
        built, graph_add_tensor(built, (th_shape){.type = TH_FLOAT32}, TH_PLACE_GRADIENT, 3));
    update->assign(update, update->parameter,
                   th_add(th_multiply(update->gradient, th_abs(count)), count));
}

#define SUM .layers = reduction, .operation = TH_OP_REDUCE_SUM
#define HIGHEST .layers = reduction, .operation = TH_OP_REDUCE_MAX

/* The long reductions and the histograms are split. */
static const test_case own_cases[] = {
    {.name = "sum: of all", SUM, .dims = {3, 7001}, .channels = 3},
    {.name = "sum: of long rows", SUM, .dims = {3, 4500}, .channels = 2},
    {.name = "sum: of long columns", SUM, .dims = {300, 37}, .channels = 1},
    {.name = "sum: by channel", SUM, .dims = {5, 3, 30, 31}, .channels = 13},
    {.name = "max: of all", HIGHEST, .dims = {2, 4100}, .channels = 3},
    {.name = "max: of the middle", HIGHEST, .dims = {2, 1100, 3}, .channels = 2},
    {.name = "max: NaN",
     HIGHEST,
     .dims = {40, 20},
     .channels = 2,
     .values = VALUES_NAN,
     .is_forward_only = true},
    {.name = "histogram: few bins",
     .layers = histogram,
     .dims = {2, 700, 3},
     .channels = 5,
     .vocabulary = 7},
    {.name = "histogram: many bins",
     .layers = histogram,
     .dims = {1, 90, 5},
     .channels = 75,
     .vocabulary = 77},
    {.name = "gather: outside",
     .layers = stray_gather,
     .dims = {9, 4},
     .vocabulary = 6,
     .values = VALUES_TIED,
     .is_forward_only = true},
    {.name = "loss: ignores a class",
     .layers = padded_loss,
     .dims = {30, 4},
     .channels = 2,
     .vocabulary = 4},
    {.name = "loss: ignores padding",
     .layers = squared_loss,
     .dims = {30, 3},
     .channels = 3,
     .vocabulary = 4},
    {.name = "operands: few channels", .layers = unusual_operands, .dims = {2, 3, 4, 5}},
    {.name = "operands: many channels", .layers = unusual_operands, .dims = {2, 16, 4, 5}},
    {.name = "attention", .layers = attention, .dims = {2, 7, 16}},
    {.name = "resampling", .layers = resampled, .dims = {2, 8, 4, 3}},
    {.name = "update: by one gradient", .update = divided_gradients},
};

static void check(const test_case *described, uint64_t seed)
{
    if (precision == TH_PRECISION_FP32)
        check_program(described, kind_of(described), 0, seed);
    else if (survives_rounding(described))
        check_rounded(described, seed);
}

static void test_own_case(void **state)
{
    check(*state, 1);
}

static void test_decomposition(void **state)
{
    test_case parts = *(const test_case *)*state;
    parts.is_decomposed = true;
    check(&parts, 1);
}

static bool is_small(const test_case *described)
{
    return described->is_small;
}

/* Beside a jump, no bound on what rounding does to a result holds. */
static bool has_jumps(const test_case *described)
{
    trial *forward = trial_new(described, TH_PROGRAM_EVALUATE, 0, 1);
    const bool jumps = has_operation(forward, TH_OP_FLOOR) || has_operation(forward, TH_OP_GREATER);
    trial_free(forward);
    return jumps;
}

static void test_random_graphs(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        const test_case described = random_case(seed);
        if (precision == TH_PRECISION_FP32 || !has_jumps(&described))
            check(&described, seed);
    }
}

static th_value moved_integers(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    const th_value ids = integers(root, th_shape_of(x)), wide = th_cat(ids, th_shift(ids, 1), 1);
    const th_value back =
        th_reshape(th_subtract(th_number(x, 9), th_arange(root.graph, 10)), 1, 10);
    return joined(th_gather(wide, 1, back), th_transpose(wide, 0, 1));
}

static th_value waves(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    const th_value angles = th_multiply(x, integers(root, th_shape_of(x)));
    return joined(th_sin(angles), th_cos(angles));
}

static void assert_outputs_within(const test_case *described, float allowed)
{
    trial *tried = trial_new(described, TH_PROGRAM_EVALUATE, 0, 1);
    runner on;
    open_cuda(&on, tried);
    outcome expected = trial_run(tried, &reference, false), got = run_on(&on, tried, false);
    for (int64_t i = 0; i < trial_output_at(tried, 1); i++)
        assert_true(fabsf(got.outputs[i] - expected.outputs[i]) <= allowed);
    runner_close(&on);
    outcome_free(&got);
    outcome_free(&expected);
    trial_free(tried);
}

static void test_integers_stay_exact(void **state)
{
    (void)state;
    assert_outputs_within(
        &(test_case){.layers = moved_integers, .dims = {6, 5}, .vocabulary = 1 << 24}, 0);
}

static void test_sines_of_large_angles(void **state)
{
    (void)state;
    assert_outputs_within(&(test_case){.layers = waves, .dims = {2000}, .vocabulary = 1 << 24},
                          2 * FLT_EPSILON);
}

int run_primitive_tests(void)
{
    const char *wanted = getenv("RANDOM_GRAPHS");
    seeds = wanted ? strtoull(wanted, NULL, 10) : seeds;
    struct CMUnitTest tests[3 + TH_COUNT(own_cases)] = {
        cmocka_unit_test(test_random_graphs), cmocka_unit_test(test_integers_stay_exact),
        cmocka_unit_test(test_sines_of_large_angles)};
    for (size_t i = 0; i < TH_COUNT(own_cases); i++)
        tests[3 + i] = (struct CMUnitTest){.name = own_cases[i].name,
                                           .test_func = test_own_case,
                                           .initial_state = (void *)&own_cases[i]};
    return cases_run("decompositions", test_decomposition, is_small) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
