/* cuDNN's fused attention in bf16, against the decomposition on the reference. */
#include "cuda_suite.h"

#define ALLOWED (5 * 0x1p-9) /* a few roundings */

typedef struct attention_case {
    test_case described; /* its x is the query, [N, H, T, D] */
    int64_t key_heads, keys, value_width;
    th_attend how;
    bool is_masked, is_refused;
} attention_case;

static th_value parameter(th_scope root, const char *name, th_shape shape)
{
    const th_initializer first = th_init_normal(1);
    return root.graph->variable(root, name, TH_ROLE_PARAMETER, &shape, &first);
}

static th_value attention(th_scope root, th_value x, const test_case *described)
{
    const attention_case *given = (const attention_case *)described;
    th_shape shape = {TH_FLOAT32, 4, {th_dim(x, 0), given->key_heads, given->keys, th_dim(x, 3)}};
    const th_value key = parameter(root, "key", shape);
    shape.dims[3] = given->value_width;
    th_attend how = given->how;
    if (given->is_masked)
        how.mask = th_sin(th_arange(root.graph, given->keys));
    return th_attention(x, key, parameter(root, "value", shape), how);
}

#define QUERY(title, ...)                                                                          \
    .described = {.name = "attention: " title, .layers = attention, __VA_ARGS__}

static const attention_case attention_cases[] = {
    {QUERY("causal", .dims = {2, 2, 128, 16}), 2, 128, 16, .how = {.causal = 1}},
    {QUERY("shared keys", .dims = {3, 6, 9, 8}), 2, 128, 24, .how = {.scale = 0.5}},
    {QUERY("one key head", .dims = {1, 3, 37, 64}), 1, 37, 64, .how = {.causal = 1}},
    {QUERY("more keys", .dims = {2, 1, 5, 8}), 1, 11, 8, .how = {.causal = 1}},
    {QUERY("frozen keys", .dims = {2, 2, 7, 8}, .freeze = "key"), 2, 7, .value_width = 8},
    {QUERY("dropout", .dims = {2, 2, 7, 8}), 2, 7, 8, {.dropout = 0.3}, .is_refused = true},
    {QUERY("mask", .dims = {2, 2, 7, 8}), 2, 7, 8, .is_masked = true, .is_refused = true},
    {QUERY("narrow", .dims = {2, 2, 7, 4}), 2, 7, 4, .is_refused = true},
};

static claim_rule *claims;

static bool claims_in_bf16(const th_program *program, const th_node *node, uint32_t given)
{
    (void)given;
    return claims(program, node, TH_PRECISION_BF16);
}

static void assert_each_close(const trial *tried, const outcome *got, const outcome *expected)
{
    assert_true(distance(got->outputs, expected->outputs, trial_output_at(tried, 1)) <= ALLOWED);
    for (size_t i = 0; i < tried->all.list.count; i++) {
        const variable *each = &tried->all.list.items[i];
        if (each->gradient_at != NO_GRADIENT &&
            !(distance(got->gradients + each->gradient_at, expected->gradients + each->gradient_at,
                       th_shape_count(&each->shape)) <= ALLOWED))
            fail_msg("the gradient of %s differs", each->name);
    }
}

/* The last runs are replays of a CUDA graph. */
static void test_attention(void **state)
{
    attention_case parts = *(const attention_case *)*state, whole = parts;
    parts.described.is_decomposed = true;
    whole.described.claims = claims_in_bf16;
    trial *plain = trial_new(&parts.described, TH_PROGRAM_TRAIN, 0, 1);
    trial *tried = trial_new(&whole.described, TH_PROGRAM_TRAIN, 0, 1);
    const bool is_fused = has_operation(tried, TH_OP_ATTEND_BACKWARD);
    runner on;
    open_cuda(&on, tried);
    const bool is_emulated = strstr(on.table->variant(on.backend), "emulated");
    outcome expected = trial_run(plain, &reference, false), first = run_on(&on, tried, false);
    assert_each_close(tried, &first, &expected);
    poison(&on, tried);
    outcome second = run_on(&on, tried, false);
    assert_outcomes_identical(tried, &first, &second);
    runner_close(&on);
    outcome_free(&second);
    outcome_free(&first);
    outcome_free(&expected);
    trial_free(tried);
    trial_free(plain);
    if (!is_fused && !whole.is_refused && !is_emulated)
        skip(); /* this GPU or this cuDNN has no engine */
    assert_true(is_fused != whole.is_refused);
}

int run_attention_tests(void)
{
    claims = cuda_claims();
    struct CMUnitTest tests[TH_COUNT(attention_cases)];
    for (size_t i = 0; i < TH_COUNT(tests); i++)
        tests[i] = (struct CMUnitTest){.name = attention_cases[i].described.name,
                                       .test_func = test_attention,
                                       .initial_state = (void *)&attention_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
