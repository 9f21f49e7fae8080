/* What holds without a second backend: the reference's gradients are the derivatives of its
 * forward pass, corners are as in PyTorch, and each backend refuses what it does not know. */
#include "base/random.h"
#include "trial.h"

#include <float.h>

/* A step this large outweighs fp32's rounding, and a margin of several keeps it off the corners. */
#define STEP 0x1p-8
#define MARGIN (5 * STEP)
#define TOLERANCE 1e-3 /* of the largest gradient */

static const subject subjects[] = {
    {REFERENCE_MODULE, "reference", NULL, 1, TH_PRECISION_FP32, 0},
#ifdef CPU_MODULE
    {CPU_MODULE, "cpu", "auto", 2, TH_PRECISION_FP32, 0},
#endif
};

/* What the program's gradients are the derivatives of. */
static double objective(const trial *tried)
{
    outcome result = trial_run(tried, &reference, false);
    double sum = tried->described->classes ? LOSS_WEIGHT * result.outputs[OUTPUT_LOSS_SUM] : 0;
    for (int64_t i = 0; !tried->described->classes && i < trial_output_at(tried, 1); i++)
        sum += (double)result.outputs[i] * ((const float *)tried->inputs[INPUT_TARGETS])[i];
    outcome_free(&result);
    return sum;
}

static double derivative(trial *tried, int64_t at)
{
    float middle = tried->state[at], above = middle + STEP, below = middle - STEP;
    tried->state[at] = above;
    double rise = objective(tried);
    tried->state[at] = below;
    rise -= objective(tried);
    tried->state[at] = middle;
    return rise / ((double)above - below);
}

static void test_finite_differences(void **state)
{
    trial *tried = trial_new(*state, TH_PROGRAM_TRAIN, 0, seed_with_margin(*state, MARGIN));
    outcome replaced = trial_run(tried, &reference, false),
            added = trial_run(tried, &reference, true);
    double largest = 0;
    for (int64_t i = 0; i < tried->all.gradient_floats; i++) {
        largest = fmax(largest, fabsf(replaced.gradients[i]));
        assert_true(added.gradients[i] == replaced.gradients[i] + tried->gradients[i]);
    }
    assert_true(largest > 0);
    for (size_t i = 0; i < tried->all.list.count; i++) {
        const variable *each = &tried->all.list.items[i];
        for (int64_t j = 0; each->gradient_at != NO_GRADIENT && j < th_shape_count(&each->shape);
             j++) {
            double expected = derivative(tried, each->at + j),
                   got = replaced.gradients[each->gradient_at + j];
            if (!(fabs(got - expected) <= TOLERANCE * largest))
                fail_msg("%s[%lld] has the gradient %g, but the derivative %g", each->name,
                         (long long)j, got, expected);
        }
    }
    outcome_free(&replaced);
    outcome_free(&added);
    trial_free(tried);
}

static bool is_small(const test_case *described)
{
    return described->is_small;
}

/* Runs a case's layers on four values, with the gradients 1, 2, 3 ... */
static void assert_corner(test_case described, const float x[4], const float y[4],
                          const float dx[4])
{
    memcpy(described.dims, (int64_t[]){1, 1, 2, 2}, sizeof described.dims);
    trial *tried = trial_new(&described, TH_PROGRAM_TRAIN, 0, 1);
    memcpy(tried->state, x, 4 * sizeof *x);
    for (int64_t i = 0; i < trial_output_at(tried, 1); i++)
        ((float *)tried->inputs[INPUT_TARGETS])[i] = (float)i + 1;
    outcome result = trial_run(tried, &reference, false);
    for (int64_t i = 0; i < MIN(trial_output_at(tried, 1), 4); i++)
        assert_true(isnan(y[i]) ? isnan(result.outputs[i]) : result.outputs[i] == y[i]);
    assert_memory_equal(result.gradients, dx, 4 * sizeof *dx);
    outcome_free(&result);
    trial_free(tried);
}

static void test_corners(void **state)
{
    (void)state;
    assert_corner(*case_named("relu"), (float[]){NAN, 0, -1, 2}, (float[]){NAN, 0, 0, 2},
                  (float[]){1, 0, 0, 4});
    test_case pooling = *case_named("max pool: gaps");
    assert_corner(pooling, (float[]){1, 5, 5, 2}, (float[4]){5}, (float[]){0, 1, 0, 0});
    assert_corner(pooling, (float[]){NAN, 9, NAN, 2}, (float[4]){NAN}, (float[]){0, 0, 1, 0});
    assert_corner(pooling, (float[]){-INFINITY, -INFINITY, -INFINITY, -INFINITY},
                  (float[4]){-INFINITY}, (float[]){1, 0, 0, 0});
}

/* Agreement is relative to a tensor's largest value, which says little about an activation's tails.
 * Here each value counts by itself, but for what rounding x would do to it. */
static void assert_activation_exact(const char *name, const subject *which)
{
    trial *tried = trial_of_activation(name);
    const int64_t count = trial_output_at(tried, 1);
    outcome expected = trial_run(tried, &reference, false), got = trial_run(tried, which, false);
    for (int64_t i = 0; i < count; i++) {
        const double x = tried->state[i], units = 4 + (x < 0 && i ? x * x / 2 : 0);
        assert_true(fabsf(got.outputs[i] - expected.outputs[i]) <=
                    units * FLT_EPSILON * fabsf(expected.outputs[i]));
        assert_true(fabsf(got.gradients[i] - expected.gradients[i]) <= 12 * FLT_EPSILON);
    }
    outcome_free(&expected);
    outcome_free(&got);
    trial_free(tried);
}

static void test_activations_are_exact(void **state)
{
    (void)state;
    static const char *const names[] = {"gelu: tails", "silu: tails", "sigmoid: tails"};
    for (size_t i = 0; i < TH_COUNT(names); i++)
        assert_activation_exact(names[i], &subjects[TH_COUNT(subjects) - 1]);
}

/* Frees the trial. */
static void assert_refused(trial *tried, th_status expected, const char *words)
{
    for (size_t i = 0; i < TH_COUNT(subjects); i++) {
        runner on;
        outcome result = {0};
        th_error error;
        th_status status = runner_open(&on, &subjects[i], tried, &error);
        if (status == TH_OK)
            status = runner_run(&on, tried, false, &result, &error);
        assert_int_equal(status, expected);
        assert_non_null(strstr(error.message, words));
        outcome_free(&result);
        runner_close(&on);
    }
    trial_free(tried);
}

static trial *trial_named(const char *name)
{
    return trial_new(case_named(name), TH_PROGRAM_TRAIN, 0, 1);
}

static void test_unknown_operation(void **state)
{
    (void)state;
    trial *tried = trial_named("relu");
    tried->built->nodes.items[0].operation = 999;
    assert_refused(tried, TH_UNSUPPORTED, "no operation 999");

    tried = trial_named("update: sums");
    tried->built->nodes.items[1].operation = TH_OP_RELU_BACKWARD;
    assert_refused(tried, TH_UNSUPPORTED, "for optimizers");

    tried = trial_named("relu");
    tried->built->nodes.items[0].input_count = 2;
    assert_refused(tried, TH_UNSUPPORTED, "with 2 inputs");
}

static void test_unknown_attribute(void **state)
{
    (void)state;
    static const int64_t keys[] = {777, TH_ATTRIBUTE_EPSILON};
    for (size_t i = 0; i < TH_COUNT(keys); i++) {
        trial *tried = trial_named("conv: small");
        th_node *node = &tried->built->nodes.items[0];
        node->attributes[node->attribute_count++] = (th_attribute){keys[i], 2};
        assert_refused(tried, TH_UNSUPPORTED, "no attribute");
    }
}

static void test_class_out_of_range(void **state)
{
    (void)state;
    static const int64_t classes[] = {-1, 5};
    for (size_t i = 0; i < TH_COUNT(classes); i++) {
        trial *tried = trial_named("loss: small");
        ((int64_t *)tried->inputs[INPUT_TARGETS])[3] = classes[i];
        assert_refused(tried, TH_INVALID, "scores 5 classes");
        tried = trial_named("loss: positions");
        ((int64_t *)tried->inputs[INPUT_TARGETS])[5] = classes[i];
        assert_refused(tried, TH_INVALID, "scores 5 classes");
    }
}

static void test_id_out_of_range(void **state)
{
    (void)state;
    static const int64_t ids[] = {-1, 7, INT64_C(1) << 32};
    for (size_t i = 0; i < TH_COUNT(ids); i++) {
        trial *tried = trial_named("embedding: small");
        ((int64_t *)tried->inputs[INPUT_SAMPLES])[11] = ids[i];
        assert_refused(tried, TH_INVALID, "knows 7 words");
    }
}

static bool is_kept(int64_t sample, int64_t stream, int64_t element, double probability)
{
    uint64_t key = random_bits(random_bits(RANDOM_KEY, FIRST_SAMPLE + sample), stream);
    return (uint32_t)(random_bits(key, element / 2) >> 32 * (element % 2)) >= probability * 0x1p32;
}

/* A resumed run must draw what the first one would have, so the draws are as program.h has them. */
static void test_dropout_draws(void **state)
{
    (void)state;
    trial *tried = trial_named("dropout: many chunks");
    const int64_t each = tried->described->dims[1], count = trial_output_at(tried, 1);
    for (int64_t i = 0; i < count; i++)
        tried->state[i] = 3;
    outcome result = trial_run(tried, &reference, false);
    for (int64_t i = 0; i < count; i++) {
        bool kept = is_kept(i / each, 0, i % each, 0.25) && is_kept(i / each, 1, i % each, 0.5);
        assert_true(result.outputs[i] == (kept ? 8 : 0));
    }
    outcome_free(&result);
    trial_free(tried);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_corners),
        cmocka_unit_test(test_unknown_operation),
        cmocka_unit_test(test_unknown_attribute),
        cmocka_unit_test(test_class_out_of_range),
        cmocka_unit_test(test_id_out_of_range),
        cmocka_unit_test(test_dropout_draws),
        cmocka_unit_test(test_activations_are_exact),
    };
    int failed = cases_run("finite differences", test_finite_differences, is_small);
    return failed + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
