/* The cuda backend against the reference, on every case: on the emulated GPU, or on a real one.
 *
 *     backends_cuda MODULE [fp32|tf32|bf16|nccl|load [REFERENCE_MODULE]]
 *
 * `load` only opens the backend, and prints its variant. RANDOM_GRAPHS in the environment sets how
 * many of those are run. */
#include "cuda_suite.h"
#include "plugin/module.h"
#include "plugin/services.h"

#include <float.h>

#define MARGIN 1e-5

const char *module_path;
uint32_t local_rank;
uint32_t precision;

static int64_t read_true(const th_options *options, const char *name, uint32_t item)
{
    (void)options, (void)name, (void)item;
    return 1;
}

static th_backend_context context_for(const variables *all)
{
    static const th_options all_true = {.integer = read_true};
    return (th_backend_context){.size = sizeof(th_backend_context),
                                .host = &host_services,
                                .options = &all_true,
                                .state_floats = all->state_floats,
                                .gradient_floats = all->gradient_floats,
                                .precision = precision,
                                .local_rank = local_rank};
}

static th_status load_cuda(runner *on, th_error *error)
{
    *on = (runner){0};
    const plugin *loaded;
    TH_TRY(module_load(module_path, TH_KIND_BACKEND, "cuda", &on->owner, &loaded, error));
    on->table = &loaded->backend;
    return on->table->probe(error);
}

th_status create_cuda(runner *on, const variables *all, th_error *error)
{
    const th_backend_context context = context_for(all);
    TH_TRY(load_cuda(on, error));
    return on->table->create(&context, &on->backend, error);
}

claim_rule *cuda_claims(void)
{
    runner on;
    th_error error;
    const th_backend_context context = context_for(&(variables){0});
    assert_ok(load_cuda(&on, &error), &error);
    on.table->prepare_claims(&context);
    claim_rule *claims = on.table->claims;
    runner_close(&on);
    return claims;
}

static int try_loading(void)
{
    runner on;
    th_error error;
    th_status status = create_cuda(&on, &(variables){0}, &error);
    puts(status == TH_OK ? on.table->variant(on.backend) : error.message);
    runner_close(&on);
    return status == TH_NOT_FOUND ? NOT_RUN : status != TH_OK;
}

void open_cuda(runner *on, const trial *tried)
{
    th_error error;
    assert_ok(create_cuda(on, &tried->all, &error), &error);
    assert_ok(on->table->compile(on->backend, &tried->built->program, &on->plan, &error), &error);
    assert_ok(on->table->reserve(on->backend, &error), &error);
}

outcome run_on(const runner *on, const trial *tried, bool accumulate)
{
    outcome result;
    th_error error;
    assert_ok(runner_run(on, tried, accumulate, &result, &error), &error);
    return result;
}

/* With all fusion, a second run follows one on NaNs, and a third accumulates. */
void check_program(const test_case *described, uint32_t kind, int exposed, uint64_t seed)
{
    trial *tried = trial_new(described, kind, exposed, seed);
    runner on;
    open_cuda(&on, tried);
    outcome expected = trial_run(tried, &reference, false), first = run_on(&on, tried, false);
    assert_outcomes_close(tried, &first, &expected, TOLERANCE);
    if (!exposed) {
        poison(&on, tried);
        outcome second = run_on(&on, tried, false);
        assert_outcomes_identical(tried, &first, &second);
        outcome_free(&second);
    }
    if (!exposed && tried->built->program.kind == TH_PROGRAM_TRAIN) {
        outcome sum = accumulated(tried, &expected), third = run_on(&on, tried, true);
        assert_outcomes_close(tried, &third, &sum, TOLERANCE);
        free(sum.gradients);
        outcome_free(&third);
    }
    runner_close(&on);
    outcome_free(&first);
    outcome_free(&expected);
    trial_free(tried);
}

uint32_t kind_of(const test_case *described)
{
    return described->is_forward_only ? TH_PROGRAM_EVALUATE : TH_PROGRAM_TRAIN;
}

static void test_agreement(void **state)
{
    const test_case *described = *state;
    uint64_t seed = described->is_forward_only ? 1 : seed_with_margin(described, MARGIN);
    trial *probe = trial_new(described, TH_PROGRAM_EVALUATE, 0, seed);
    bool has_temporaries = probe->built->program.node_count > 1;
    trial_free(probe);
    for (int exposed = 0; exposed <= (has_temporaries ? 2 : 0); exposed++)
        check_program(described, kind_of(described), exposed, seed);
    if (!described->is_forward_only && !described->update)
        check_program(described, TH_PROGRAM_EVALUATE, 0, seed);
}

/* The kernels take 8 channels at a time where they can, which few cases allow as they are. */
static test_case widened(const test_case *described)
{
    test_case wide = *described;
    wide.dims[1] = round_up(wide.dims[1], 8);
    wide.channels = round_up(wide.channels, 8);
    wide.groups = wide.groups ? wide.channels : 0;
    return wide;
}

static bool can_be_widened(const test_case *described)
{
    return described->dims[3] && !text_after(described->name, "conv") &&
           !text_after(described->name, "groups");
}

static void test_wide_agreement(void **state)
{
    const test_case wide = widened(*state);
    check_program(&wide, kind_of(&wide), 0,
                  wide.is_forward_only ? 1 : seed_with_margin(&wide, MARGIN));
}

/* Sizes at which a kernel shares out its work differently. */
static void check_large_sizes(void (*check)(const test_case *described, uint64_t seed))
{
    static const struct {
        const char *name;
        int64_t dims[4], channels, classes;
    } variants[] = {
        {"loss: many classes", {3, 2}, 8200, 8200},
        {"loss: smoothed", {300, 2}, 5, 5},
        {"batch norm: images", {4, 8, 80, 70}, 0, 0},
        {"batch norm: rows", {70, 264}, 0, 0},
        {"layer norm: rows", {3, 1030}, 0, 0},
        {"layer norm: rows", {70, 96}, 0, 0},
        {"layer norm: rows", {5, 768}, 0, 0},
        {"layer norm: rows", {3, 2056}, 0, 0},
        {"depthwise: 3x3", {9, 36, 21, 30}, 36, 0},
        {"depthwise: 3x3, strided", {2, 12, 15, 33}, 12, 0},
        {"depthwise: 5x5, strided", {2, 68, 7, 32}, 68, 0},
        {"depthwise: 7x7 on 2x2", {2, 4, 9, 16}, 4, 0},
        {"lstm: odd", {2, 4, 5}, 128, 0},
        {"lstm: odd", {3, 3, 5}, 72, 0},
        {"lstm: odd", {2, 3, 5}, 8, 0},
        {"batch norm: fused ReLU", {6, 24, 9, 9}, 0, 0},
        {"batch norm: fused ReLU", {2, 72, 30, 20}, 0, 0},
        {"batch norm: images", {2, 64, 70, 61}, 0, 0},
        {"average pool: even", {2, 24, 30, 20}, 0, 0},
        {"linear: wide", {2, 1100}, 1000, 0},
    };
    for (size_t i = 0; i < TH_COUNT(variants); i++) {
        test_case large = *case_named(variants[i].name);
        memcpy(large.dims, variants[i].dims, sizeof large.dims);
        large.channels = variants[i].channels;
        large.classes = variants[i].classes;
        large.groups = large.groups ? large.channels : 0;
        check(&large, 1);
    }
}

static void check_exactly(const test_case *described, uint64_t seed)
{
    check_program(described, TH_PROGRAM_TRAIN, 0, seed);
}

static void test_large_sizes(void **state)
{
    (void)state;
    check_large_sizes(check_exactly);
}

/* Agreement is relative to a tensor's largest value. Here each value is within a few roundings of
 * its own input, as with PyTorch's formulas. */
static void test_activations_are_close_everywhere(void **state)
{
    (void)state;
    static const char *const names[] = {"gelu: tails", "silu: tails", "sigmoid: tails"};
    for (size_t which = 0; which < TH_COUNT(names); which++) {
        trial *tried = trial_of_activation(names[which]);
        runner on;
        open_cuda(&on, tried);
        outcome expected = trial_run(tried, &reference, false), got = run_on(&on, tried, false);
        for (int64_t i = 0; i < trial_output_at(tried, 1); i++) {
            assert_true(fabsf(got.outputs[i] - expected.outputs[i]) <=
                        4 * FLT_EPSILON * fmaxf(fabsf(tried->state[i]), 1));
            assert_true(fabsf(got.gradients[i] - expected.gradients[i]) <= 12 * FLT_EPSILON);
        }
        runner_close(&on);
        outcome_free(&got);
        outcome_free(&expected);
        trial_free(tried);
    }
}

double distance(const float *got, const float *expected, int64_t count)
{
    double difference = 0, whole = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += pow((double)got[i] - expected[i], 2);
        whole += pow(expected[i], 2);
    }
    return difference == 0 ? 0 : sqrt(difference / whole);
}

bool has_operation(const trial *tried, uint32_t operation)
{
    for (size_t i = 0; i < tried->built->nodes.count; i++)
        if (tried->built->nodes.items[i].operation == operation)
            return true;
    return false;
}

/* The gradients of abs, minimum and maximum are made of comparisons. */
static bool has_corners(const trial *tried)
{
    return has_operation(tried, TH_OP_RELU_BACKWARD) ||
           has_operation(tried, TH_OP_MAX_POOL2D_BACKWARD) || has_operation(tried, TH_OP_GREATER) ||
           has_operation(tried, TH_OP_EQUAL);
}

/* A few roundings, each of 2^-9 in bf16 and 2^-11 in TF32. Where that share of the ReLUs flips, a
 * gradient moves by about its square root. */
void check_rounded(const test_case *described, uint64_t seed)
{
    const double rounding = precision == TH_PRECISION_BF16 ? 0x1p-9 : 0x1p-11;
    trial *tried = trial_new(described, kind_of(described), 0, seed);
    runner on;
    open_cuda(&on, tried);
    outcome expected = trial_run(tried, &reference, false), got = run_on(&on, tried, false);
    double outputs = distance(got.outputs, expected.outputs,
                              trial_output_at(tried, (int64_t)tried->output_ends.count));
    double gradients = distance(got.gradients, expected.gradients, tried->all.gradient_floats);
    if (!(outputs <= 10 * rounding &&
          gradients <= (has_corners(tried) ? 5 * sqrt(rounding) : 10 * rounding)))
        fail_msg("%s, seed %llu: the outputs are off by %.3g, and the gradients by %.3g",
                 described->name, (unsigned long long)seed, outputs, gradients);
    runner_close(&on);
    outcome_free(&got);
    outcome_free(&expected);
    trial_free(tried);
}

static void test_rounded_agreement(void **state)
{
    const test_case described = can_be_widened(*state) ? widened(*state) : *(test_case *)*state;
    check_rounded(&described, 1);
}

static void test_rounded_large_sizes(void **state)
{
    (void)state;
    check_large_sizes(check_rounded);
}

bool survives_rounding(const test_case *described)
{
    return described->values == VALUES_NORMAL && !described->update;
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    module_path = arguments[1];
    reference.module = count > 3 ? arguments[3] : reference.module;

    if (count > 2 && text_equal(arguments[2], "load"))
        return try_loading();
    if (count > 2 && text_equal(arguments[2], "nccl"))
        return run_nccl_tests();
    if (count > 2 && !text_equal(arguments[2], "fp32")) {
        precision = text_equal(arguments[2], "bf16") ? TH_PRECISION_BF16 : TH_PRECISION_TF32;
        const struct CMUnitTest large[] = {cmocka_unit_test(test_rounded_large_sizes)};
        int failed = cases_run(arguments[2], test_rounded_agreement, survives_rounding);
        failed += run_loss_head_tests();
        failed += precision == TH_PRECISION_BF16 ? run_attention_tests() : 0;
        return failed + run_primitive_tests() + cmocka_run_group_tests(large, NULL, NULL) != 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_large_sizes),
                                       cmocka_unit_test(test_activations_are_close_everywhere)};
    int failed = cases_run("agreement", test_agreement, NULL);
    failed += cases_run("wide", test_wide_agreement, can_be_widened);
    failed += run_primitive_tests() + run_loss_head_tests();
    return failed + run_device_tests() + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
