/* The pjrt backend against the reference, on the library that TPU_LIBRARY_PATH names.
 *
 *     backends_pjrt MODULE [REFERENCE_MODULE]
 *
 * XLA compiles slowly, so it takes every case only with TRAINHOST_ALL_MODELS. */
#include "comparison.h"
#include "graphs.h"
#include "plugin/module.h"

#define MARGIN 1e-5
#define BF16_TOLERANCE 0.02

static subject pjrt = {.name = "pjrt", .devices = 1};
static claim_rule *claims;
static bool takes_all;

static outcome run_on(const runner *on, const trial *tried, bool accumulate)
{
    outcome result;
    th_error error;
    assert_ok(runner_run(on, tried, accumulate, &result, &error), &error);
    return result;
}

/* A second run follows one on NaNs, and a third accumulates. */
static void check_program(const subject *which, test_case described, uint32_t kind, uint64_t seed)
{
    const double tolerance = which->precision == TH_PRECISION_BF16 ? BF16_TOLERANCE : TOLERANCE;
    described.claims = claims;
    trial *tried = trial_new(&described, kind, 0, seed);
    runner on;
    th_error error;
    assert_ok(runner_open(&on, which, tried, &error), &error);
    outcome expected = trial_run(tried, &reference, false), first = run_on(&on, tried, false);
    assert_outcomes_close(tried, &first, &expected, tolerance);
    poison(&on, tried);
    outcome second = run_on(&on, tried, false);
    assert_outcomes_identical(tried, &first, &second);
    if (tried->built->program.kind == TH_PROGRAM_TRAIN) {
        outcome sum = accumulated(tried, &expected), third = run_on(&on, tried, true);
        assert_outcomes_close(tried, &third, &sum, tolerance);
        free(sum.gradients);
        outcome_free(&third);
    }
    outcome_free(&expected);
    outcome_free(&first);
    outcome_free(&second);
    runner_close(&on);
    trial_free(tried);
}

static void test_agreement(void **state)
{
    const test_case *described = *state;
    if (described->is_forward_only)
        check_program(&pjrt, *described, TH_PROGRAM_EVALUATE, 1);
    else
        check_program(&pjrt, *described, TH_PROGRAM_TRAIN, seed_with_margin(described, MARGIN));
}

/* Those whose values or windows try the translation itself, and not the decompositions. */
static bool is_taken(const test_case *described)
{
    case_layers *layers = described->layers;
    return takes_all || described->update || layers == plain_network ||
           (described->is_small &&
            (layers == conv || layers == embedding || layers == concat || layers == dropout ||
             layers == window_pool || layers == max_pool)) ||
           ((described->values == VALUES_LARGE_MEAN || described->values == VALUES_CORNERS) &&
            (layers == norm || layers == layer_norm)) ||
           (layers == max_pool && described->values);
}

static void test_random_graphs(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= (takes_all ? 100 : 8); seed++)
        check_program(&pjrt, random_case(seed), TH_PROGRAM_TRAIN, seed);
}

static void test_bf16(void **state)
{
    (void)state;
    subject rounding = pjrt;
    rounding.precision = TH_PRECISION_BF16;
    const test_case described = {.layers = conv,
                                 .dims = {2, 6, 7, 7},
                                 .channels = 4,
                                 .kernel = {3, 3},
                                 .stride = {2, 2},
                                 .groups = 2};
    check_program(&rounding, described, TH_PROGRAM_TRAIN, 1);
}

/* The host's pieces may begin and end anywhere: inside a tensor, or between two. */
static void test_pieces_of_the_state(void **state)
{
    (void)state;
    enum {
        WRITTEN = 7,
        READ = 11
    };
    const test_case described = {
        .layers = linear, .dims = {3, 5}, .channels = 9, .is_decomposed = true};
    trial *tried = trial_new(&described, TH_PROGRAM_EVALUATE, 0, 1);
    const int64_t floats = tried->all.state_floats;
    runner on;
    th_error error;
    assert_ok(runner_open(&on, &pjrt, tried, &error), &error);
    outcome expected = run_on(&on, tried, false), got;
    poison(&on, tried);
    for (int64_t at = 0; at < floats; at += WRITTEN)
        assert_ok(on.table->write(on.backend, TH_PLACE_STATE, at, MIN(WRITTEN, floats - at),
                                  tried->state + at, &error),
                  &error);
    assert_ok(runner_run_on(&on, tried, false, &got, &error), &error);
    memset(got.state, 0, (size_t)floats * sizeof(float));
    for (int64_t at = 0; at < floats; at += READ)
        assert_ok(on.table->read(on.backend, TH_PLACE_STATE, at, MIN(READ, floats - at),
                                 got.state + at, &error),
                  &error);
    assert_outcomes_identical(tried, &got, &expected);
    outcome_free(&got);
    outcome_free(&expected);
    runner_close(&on);
    trial_free(tried);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    pjrt.module = arguments[1];
    reference.module = count > 2 ? arguments[2] : reference.module;
    pool owner = {0};
    const plugin *loaded;
    th_error error;
    if (module_load(pjrt.module, TH_KIND_BACKEND, pjrt.name, &owner, &loaded, &error) != TH_OK) {
        puts(error.message);
        return 2;
    }
    claims = loaded->backend.claims;
    pool_free(&owner);
    takes_all = getenv("TRAINHOST_ALL_MODELS");
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_pieces_of_the_state),
                                       cmocka_unit_test(test_bf16),
                                       cmocka_unit_test(test_random_graphs)};
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + cases_run("agreement", test_agreement, is_taken) != 0;
}
