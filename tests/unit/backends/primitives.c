/* Random graphs against finite differences and on the cpu backend, and each composite that backends
 * claim against its decomposition.
 *
 *     backends_primitives [SEEDS [FIRST]] */
#include "base/random.h"
#include "comparison.h"
#include "graphs.h"
#include "ir/table.h"

#define STEP 0x1p-8F
#define SLOPE_TOLERANCE 1e-3 /* of the largest gradient */
#define PROBES 6             /* of each parameter */

static uint64_t first_seed = 1, seeds = 150;

static double objective_with(trial *tried, const runner *on, int64_t at, float value)
{
    const float was = tried->state[at];
    outcome result;
    th_error error;
    tried->state[at] = value;
    assert_ok(runner_run(on, tried, false, &result, &error), &error);
    tried->state[at] = was;
    double sum = 0;
    for (int64_t i = 0; i < trial_output_at(tried, 1); i++)
        sum += (double)result.outputs[i] * ((const float *)tried->inputs[INPUT_TARGETS])[i];
    outcome_free(&result);
    return sum;
}

/* False beside a corner or a jump, where the slopes to either side differ and say nothing. */
static bool check_slopes(trial *tried, const runner *on, int64_t at, double gradient,
                         double largest)
{
    const float middle = tried->state[at], above = middle + STEP, below = middle - STEP;
    const double here = objective_with(tried, on, at, middle), allowed = SLOPE_TOLERANCE * largest;
    const double right = (objective_with(tried, on, at, above) - here) / ((double)above - middle);
    const double left = (here - objective_with(tried, on, at, below)) / ((double)middle - below);
    if (fabs(left - right) > 10 * allowed)
        return false;
    if (!(gradient >= fmin(left, right) - allowed && gradient <= fmax(left, right) + allowed))
        fail_msg("seed %llu: the gradient %g is not between the slopes %g and %g",
                 (unsigned long long)tried->described->tangle, gradient, left, right);
    return true;
}

static void test_finite_differences(void **state)
{
    (void)state;
    int64_t probes = 0, telling = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seeds / 3; seed++) {
        const test_case described = random_case(seed);
        trial *tried = trial_new(&described, TH_PROGRAM_TRAIN, 0, seed);
        outcome result = trial_run(tried, &reference, false);
        double largest = 0;
        for (int64_t i = 0; i < tried->all.gradient_floats; i++)
            largest = fmax(largest, fabsf(result.gradients[i]));
        runner on;
        th_error error;
        assert_ok(runner_open(&on, &reference, tried, &error), &error);
        for (size_t i = 0; i < tried->all.list.count * PROBES; i++, probes++) {
            const variable *each = &tried->all.list.items[i / PROBES];
            const int64_t j = (int64_t)(random_bits(seed, i) % th_shape_count(&each->shape));
            const bool is_trained = each->gradient_at != NO_GRADIENT;
            telling +=
                check_slopes(tried, &on, each->at + j,
                             is_trained ? result.gradients[each->gradient_at + j] : 0, largest);
        }
        runner_close(&on);
        outcome_free(&result);
        trial_free(tried);
    }
    assert_true(telling > probes * 9 / 10);
}

#ifdef CPU_MODULE
static void check_on_cpu(const trial *tried, const outcome *expected, uint32_t threads)
{
    const subject cpu = {CPU_MODULE,        "cpu", threads == 2 ? "baseline" : "auto", threads,
                         TH_PRECISION_FP32, 0};
    const outcome sum = accumulated(tried, expected);
    for (int accumulates = 0; accumulates <= 1; accumulates++) {
        outcome got = trial_run(tried, &cpu, accumulates);
        assert_outcomes_close(tried, &got, accumulates ? &sum : expected, TOLERANCE);
        outcome_free(&got);
    }
    free(sum.gradients);
}

static void test_random_graphs_on_cpu(void **state)
{
    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        const test_case described = random_case(seed);
        trial *tried = trial_new(&described, TH_PROGRAM_TRAIN, 0, seed);
        outcome expected = trial_run(tried, &reference, false);
        check_on_cpu(tried, &expected, 1 + seed % 3);
        outcome_free(&expected);
        trial_free(tried);
    }
}
#endif

static bool is_composite(const th_node *node)
{
    const operation *row = operation_find(node->operation);
    return row->decompose && !row->is_plain;
}

/* The composites that some case has had. */
static bool was_compared[TH_OP_BATCHED_PRODUCT];

static void compare_with_decomposition(const test_case *whole, uint32_t kind)
{
    test_case parts = *whole;
    parts.is_decomposed = true;
    trial *claimed = trial_new(whole, kind, 0, 1), *decomposed = trial_new(&parts, kind, 0, 1);
    for (size_t i = 0; i < claimed->built->nodes.count; i++)
        was_compared[claimed->built->nodes.items[i].operation] = true;
    for (size_t i = 0; i < decomposed->built->nodes.count; i++)
        assert_false(is_composite(&decomposed->built->nodes.items[i]));
    outcome expected = trial_run(claimed, &reference, false),
            got = trial_run(decomposed, &reference, false);
    assert_outcomes_close(claimed, &got, &expected, TOLERANCE);
#ifdef CPU_MODULE
    if (kind == TH_PROGRAM_TRAIN)
        check_on_cpu(decomposed, &got, 3);
#endif
    outcome_free(&expected);
    outcome_free(&got);
    trial_free(claimed);
    trial_free(decomposed);
}

static void test_decomposition(void **state)
{
    compare_with_decomposition(*state, TH_PROGRAM_TRAIN);
    compare_with_decomposition(*state, TH_PROGRAM_EVALUATE);
}

static bool is_small(const test_case *described)
{
    return described->is_small;
}

/* The reference has no kernels for these, so cpu_claims.c compares them. */
static bool is_only_decomposed(uint32_t code)
{
    return code == TH_OP_SOFTMAX || code == TH_OP_RMS_NORM || code == TH_OP_GELU_TANH ||
           code == TH_OP_HARDSIGMOID || code == TH_OP_HARDSWISH;
}

static void test_every_claim_was_compared(void **state)
{
    (void)state;
    for (uint32_t code = 0; code < TH_COUNT(was_compared); code++) {
        const operation *row = operation_find(code);
        if (row && row->decompose && operation_may_be_claimed(row) && !was_compared[code] &&
            !is_only_decomposed(code))
            fail_msg("no small case has %s", row->name);
    }
}

int main(int count, char **arguments)
{
    seeds = count > 1 ? strtoull(arguments[1], NULL, 10) : seeds;
    first_seed = count > 2 ? strtoull(arguments[2], NULL, 10) : first_seed;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_claim_was_compared),
        cmocka_unit_test(test_finite_differences),
#ifdef CPU_MODULE
        cmocka_unit_test(test_random_graphs_on_cpu),
#endif
    };
    const int failed = cases_run("decompositions", test_decomposition, is_small);
    return failed + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
