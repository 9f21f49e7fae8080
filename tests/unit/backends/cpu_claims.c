#include "cpu_claims.h"

#include "comparison.h"

static subject cpu;

static th_value project(th_scope root, const char *name, th_value x, int64_t features)
{
    return th_linear_with(root, name, x, (th_dense){.features = features, .no_bias = true});
}

/* `kernel` has the heads of queries and of keys, and `stride` the widths of a key and a value.
 * `channels` is the number of keys, if they are not as many as the queries. */
static th_value attend(th_scope root, th_value x, const test_case *given, th_attend how)
{
    const int64_t heads = (int64_t)given->kernel.rows, key_heads = (int64_t)given->kernel.columns;
    const int64_t width = (int64_t)given->stride.rows, value_width = (int64_t)given->stride.columns;
    const th_value known = given->channels ? th_narrow(x, 1, 0, given->channels) : x;
    const th_value query = th_split_heads(project(root, "q", x, heads * width), heads);
    const th_value key = th_split_heads(project(root, "k", known, key_heads * width), key_heads);
    const th_value value = project(root, "v", known, key_heads * value_width);
    return th_join_heads(th_attention(query, key, th_split_heads(value, key_heads), how));
}

static th_value plain(th_scope root, th_value x, const test_case *given)
{
    return attend(root, x, given, (th_attend){0});
}

static th_value causal(th_scope root, th_value x, const test_case *given)
{
    return attend(root, x, given, (th_attend){.causal = 1, .scale = 0.7});
}

static th_value dropped(th_scope root, th_value x, const test_case *given)
{
    return th_dropout(attend(root, x, given, (th_attend){.causal = 1, .dropout = 0.3}), 0.2);
}

/* Sample n sees its first 3 n keys: the first sees none. */
static th_value padded(th_scope root, th_value x, const test_case *given)
{
    const th_value ends = th_reshape(th_scale(th_arange(root.graph, th_dim(x, 0)), 3), -1, 1, 1, 1);
    const th_value is_seen = th_greater(ends, th_arange(root.graph, th_dim(x, 1)));
    const th_value mask = th_select(is_seen, th_number(x, 0), th_number(x, -INFINITY));
    return attend(root, x, given, (th_attend){.mask = mask});
}

/* The mask is [H, T, S], or [T, 1] with `no_bias`. */
static th_value biased(th_scope root, th_value x, const test_case *given)
{
    const int64_t steps = th_dim(x, 1), heads = (int64_t)given->kernel.rows;
    const th_value mask =
        given->no_bias
            ? th_reshape(th_sin(th_arange(root.graph, steps)), steps, 1)
            : th_reshape(th_sin(th_arange(root.graph, heads * steps * steps)), heads, steps, steps);
    return attend(root, x, given, (th_attend){.causal = 1, .mask = mask});
}

static th_value learnt_mask(th_scope root, th_value x, const test_case *given)
{
    const th_value table = th_matrix(root, "table", th_dim(x, 1), th_dim(x, 1), th_init_normal(1));
    return attend(root, x, given, (th_attend){.mask = th_scale(table, 2)});
}

static th_value rms_norm(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    return th_rms_norm(root, "norm", x, 1e-6);
}

static th_value softmax(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_softmax(x, -1);
}

static th_value rotary(th_scope root, th_value x, const test_case *given)
{
    (void)root, (void)given;
    return th_rotary(x, 50);
}

static th_value activation(th_scope root, th_value x, const test_case *given)
{
    (void)root;
    return th_unary(given->operation, x);
}

/* As in MobileNetV3. */
static th_value excited(th_scope root, th_value x, const test_case *given)
{
    x = th_unary(given->operation, th_batch_norm(root, "norm", x));
    const th_conv squeeze = {.channels = th_dim(x, 1), .kernel = 1};
    const th_value gate = th_conv2d(root, "gate", th_adaptive_avg_pool2d(x, 1, 1), squeeze);
    return th_multiply(x, th_hardsigmoid(th_scale(gate, 8)));
}

/* With the sums that products take over, and regions that are cut into tokens. */
static th_value block(th_scope root, th_value x, const test_case *given)
{
    const int64_t width = th_last_dim(x);
    th_value y = th_rms_norm(root, "first", x, 1e-6);
    y = th_join_heads(th_rotary(th_split_heads(y, 2), 100));
    x = th_add(x, project(root, "o", causal(root, y, given), width));
    y = th_layer_norm(root, "second", x, 1e-5);
    const th_value up = th_matmul(y, th_matrix(root, "up", width, 40, th_init_normal(0.3)));
    y = th_multiply(th_gelu_tanh(th_linear(root, "gate", y, 40)), th_dropout(up, 0.25));
    return th_add(th_stochastic_depth(x, 0.4), th_linear(root, "down", y, width));
}

/* Rolls each of three axes, and then swaps the last two. */
static th_value rolled(th_scope root, th_value x, const test_case *given)
{
    (void)given;
    for (int axis = 1; axis <= 3; axis++) {
        const int64_t length = th_dim(x, axis), cut = length / 3;
        x = th_cat(th_narrow(x, axis, cut, length - cut), th_narrow(x, axis, 0, cut), axis);
    }
    x = th_multiply(x,
                    th_vector(root, "scale", TH_ROLE_PARAMETER, th_dim(x, 3), th_init_normal(1)));
    return th_permute(x, 0, 1, 3, 2);
}

static th_value tied(th_scope root, th_value ids, const test_case *given)
{
    const th_value words = th_matrix(root, "words", given->classes, 3, th_init_normal(1));
    const th_value x = th_tanh(th_binary(TH_OP_EMBEDDING, ids, words));
    const th_value bias =
        th_vector(root, "bias", TH_ROLE_PARAMETER, given->classes, th_init_normal(1));
    return root.graph->apply(root.graph, TH_OP_LINEAR, (th_value[]){x, words, bias}, 3, NULL, 0);
}

static th_value wide(th_scope root, th_value x, const test_case *given)
{
    return th_add(th_linear(root, "first", x, given->channels),
                  th_linear(root, "second", x, given->channels));
}

/* `operation` is what must stay whole, and `is_decomposed` says that it must not. */
#define ATTENTION(title, function, ...)                                                            \
    {                                                                                              \
        .name = "attention: " title, .layers = (function), .operation = TH_OP_ATTEND, __VA_ARGS__  \
    }
#define ACTIVATION(code)                                                                           \
    {.name = #code,                                                                                \
     .layers = activation,                                                                         \
     .dims = {3, 5, 23},                                                                           \
     .operation = TH_OP_##code,                                                                    \
     .values = VALUES_WIDE},                                                                       \
        {.name = #code ": corners",                                                                \
         .layers = activation,                                                                     \
         .dims = {9, 99},                                                                          \
         .operation = TH_OP_##code,                                                                \
         .values = VALUES_TIED},                                                                   \
    {                                                                                              \
        .name = #code ": after a batch norm", .layers = excited, .dims = {3, 21, 5, 4},            \
        .operation = TH_OP_##code                                                                  \
    }

/* clang-format off */
static const test_case own_cases[] = {
    ATTENTION("one tile", plain, .dims = {2, 7, 5}, .kernel = {2, 2}, .stride = {4, 4}),
    ATTENTION("wide heads", plain, .dims = {1, 53, 5}, .kernel = {2, 1}, .stride = {70, 81}),
    ATTENTION("causal, long", causal, .dims = {1, 150, 4}, .kernel = {4, 1}, .stride = {5, 3}),
    ATTENTION("causal, few keys", causal, .dims = {2, 60, 4}, .kernel = {3, 3}, .stride = {8, 8},
              .channels = 19),
    ATTENTION("frozen keys", plain, .dims = {1, 9, 4}, .kernel = {2, 1}, .stride = {8, 8},
              .freeze = "[xk]*"),
    ATTENTION("dropout", dropped, .dims = {3, 55, 4}, .kernel = {4, 2}, .stride = {6, 6}),
    ATTENTION("padding", padded, .dims = {4, 18, 4}, .kernel = {2, 2}, .stride = {6, 6}),
    ATTENTION("bias", biased, .dims = {2, 50, 4}, .kernel = {4, 2}, .stride = {6, 6}),
    ATTENTION("bias by query", biased, .dims = {2, 9, 4}, .kernel = {2, 2}, .stride = {6, 6},
              .no_bias = true),
    ATTENTION("learnt mask", learnt_mask, .dims = {2, 9, 4}, .kernel = {2, 2}, .stride = {6, 6},
              .is_decomposed = true),
    ATTENTION("in a block", block, .dims = {3, 21, 12}, .kernel = {2, 1}, .stride = {6, 6}),
    ATTENTION("in a block of one sample", block, .dims = {1, 64, 16}, .kernel = {2, 2},
              .stride = {8, 8}),
    {.name = "rms norm", .layers = rms_norm, .dims = {2, 11, 37}, .operation = TH_OP_RMS_NORM},
    {.name = "rms norm: heads", .layers = rms_norm, .dims = {2, 3, 5, 16},
     .operation = TH_OP_RMS_NORM, .values = VALUES_WIDE},
    {.name = "softmax", .layers = softmax, .dims = {3, 2, 5, 49}, .operation = TH_OP_SOFTMAX,
     .values = VALUES_WIDE},
    {.name = "softmax: long", .layers = softmax, .dims = {2, 1100}, .operation = TH_OP_SOFTMAX},
    {.name = "softmax: NaN", .layers = softmax, .dims = {40, 9}, .operation = TH_OP_SOFTMAX,
     .values = VALUES_NAN},
    {.name = "regions with long runs", .layers = rolled, .dims = {2, 19, 37, 300},
     .operation = TH_OP_CONCAT, .is_decomposed = true},
    {.name = "rotary", .layers = rotary, .dims = {2, 3, 7, 38}, .operation = TH_OP_ROTATE},
    {.name = "rotary: no heads", .layers = rotary, .dims = {3, 5, 4}, .operation = TH_OP_ROTATE},
    ACTIVATION(GELU_TANH),
    ACTIVATION(HARDSIGMOID),
    ACTIVATION(HARDSWISH),
    {.name = "a tied head in pieces", .layers = tied, .dims = {1, 259}, .classes = 32771,
     .vocabulary = 32771, .target_length = 259, .operation = TH_OP_CROSS_ENTROPY},
    {.name = "products of several blocks", .layers = wide, .dims = {55, 403}, .channels = 421,
     .operation = TH_OP_LINEAR},
};
/* clang-format on */

static bool has_operation(const trial *tried, uint32_t code)
{
    bool found = false;
    for (size_t i = 0; i < tried->built->nodes.count; i++)
        found |= tried->built->nodes.items[i].operation == code;
    return found;
}

static void check(const test_case *given, uint32_t kind)
{
    test_case usual = *given, claimed;
    usual.is_decomposed = false;
    trial *defined = trial_new(&usual, kind, 0, 1);
    outcome expected = trial_run(defined, &reference, false), sum = accumulated(defined, &expected);
    runner on;
    th_error error;
    assert_ok(runner_open(&on, &cpu, defined, &error), &error);
    claimed = usual;
    claimed.claims = on.table->claims;
    runner_close(&on);
    trial *tried = trial_new(&claimed, kind, 0, 1);
    if (kind == TH_PROGRAM_TRAIN)
        assert_true(has_operation(tried, given->operation) != given->is_decomposed);
    for (cpu.threads = given->classes ? 3 : 1; cpu.threads <= 3; cpu.threads++) {
        assert_ok(runner_open(&on, &cpu, tried, &error), &error);
        for (int accumulates = 0; accumulates <= (kind == TH_PROGRAM_TRAIN); accumulates++) {
            outcome got;
            poison(&on, tried);
            assert_ok(runner_run(&on, tried, accumulates, &got, &error), &error);
            assert_outcomes_close(tried, &got, accumulates ? &sum : &expected, TOLERANCE);
            outcome_free(&got);
        }
        runner_close(&on);
    }
    free(sum.gradients);
    outcome_free(&expected);
    trial_free(tried);
    trial_free(defined);
}

static void test_claim(void **state)
{
    const test_case *given = *state;
    check(given, TH_PROGRAM_TRAIN);
    if (!given->classes)
        check(given, TH_PROGRAM_EVALUATE);
}

int cpu_claims_run(subject on)
{
    cpu = on;
    struct CMUnitTest tests[TH_COUNT(own_cases)];
    for (size_t i = 0; i < TH_COUNT(own_cases); i++)
        tests[i] = (struct CMUnitTest){.name = own_cases[i].name,
                                       .test_func = test_claim,
                                       .initial_state = (void *)&own_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
