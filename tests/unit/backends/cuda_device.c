/* What the backend's interface promises of a device, besides the numbers. */
#include "cuda_suite.h"
#include "graphs.h"

typedef struct hearing {
    const runner *on;
    const float *expected;
    int64_t from, reports, intervals;
} hearing;

/* Takes the gradients away, as a collective might. */
static void hear_gradients(void *listener, int64_t from)
{
    hearing *heard = listener;
    const runner *on = heard->on;
    assert_in_range(from, 0, heard->from);
    int64_t count = heard->from - from;
    float *ready = memory_new((count + 1) * sizeof *ready);
    th_error error;
    assert_ok(on->table->read(on->backend, TH_PLACE_GRADIENT, from, count, ready, &error), &error);
    assert_memory_equal(ready, heard->expected + from, count * sizeof *ready);
    memset(ready, 0xFF, count * sizeof *ready);
    assert_ok(on->table->write(on->backend, TH_PLACE_GRADIENT, from, count, ready, &error), &error);
    free(ready);
    heard->from = from;
    heard->reports++;
}

static void hear_interval(void *listener, const th_interval *spent)
{
    assert_true(spent->seconds >= 0 && spent->method);
    ((hearing *)listener)->intervals += spent->node != NULL;
}

static void check_reports(const test_case *described)
{
    trial *tried = trial_new(described, TH_PROGRAM_TRAIN, 0, 1);
    runner on;
    open_cuda(&on, tried);
    outcome plain = run_on(&on, tried, false);
    hearing heard = {.on = &on, .expected = plain.gradients, .from = tried->all.gradient_floats};
    th_run run = {.size = sizeof run,
                  .inputs = (const void *const *)tried->inputs,
                  .outputs = (void *[]){plain.outputs, plain.outputs + 1},
                  .scalars = (const double[]){LOSS_WEIGHT},
                  .listener = &heard,
                  .gradients_ready = hear_gradients,
                  .interval = hear_interval};
    th_error error;
    assert_ok(on.table->run(on.backend, on.plan, &run, &error), &error);
    assert_int_equal(heard.from, 0);
    assert_true(heard.reports > 1 && heard.intervals > 0);
    run.interval = NULL;
    for (int replay = 0; replay < 3; replay++) {
        heard.from = tried->all.gradient_floats;
        assert_ok(
            on.table->write(on.backend, TH_PLACE_GRADIENT, 0, heard.from, tried->gradients, &error),
            &error);
        assert_ok(on.table->run(on.backend, on.plan, &run, &error), &error);
        assert_int_equal(heard.from, 0);
    }
    runner_close(&on);
    outcome_free(&plain);
    trial_free(tried);
}

/* Each parameter's gradient is one and the same tensor, in another shape. */
static th_value many_addends(th_scope root, th_value x, const test_case *given)
{
    const th_shape flat = {TH_FLOAT32, 1, {given->dims[0] * given->dims[1]}};
    const th_initializer first = th_init_normal(0.1);
    for (int i = 0; i < 30; i++) {
        const th_value addend = root.graph->variable(th_child(root, "%d", i), "weight",
                                                     TH_ROLE_PARAMETER, &flat, &first);
        x = th_add(x, th_reshape_to(addend, th_shape_of(x)));
    }
    return th_sin(x);
}

static void test_gradients_are_reported_early_and_final(void **state)
{
    (void)state;
    check_reports(case_named("network: residual"));
    check_reports(&(test_case){.layers = many_addends, .dims = {4, 8}});
}

/* Runs that nothing waits for, on a batch in pinned memory. From the second on they are replayed.
 */
static void test_fetches_give_their_own_runs_gradients(void **state)
{
    (void)state;
    trial *tried = trial_new(case_named("network: residual"), TH_PROGRAM_TRAIN, 0, 1);
    runner on;
    open_cuda(&on, tried);
    const th_backend *table = on.table;
    outcome plain = run_on(&on, tried, false);
    const int64_t *dims = case_named("network: residual")->dims;
    const size_t bytes = dims[0] * dims[1] * dims[2] * dims[3] * sizeof(float);
    float *batch = memcpy(memory_new(bytes), tried->inputs[0], bytes), results[2];
    th_error error;
    assert_ok(table->pin(on.backend, batch, bytes, &error), &error);
    for (int i = 1; i <= TH_FETCHES; i++) {
        const th_run run = {.size = sizeof run,
                            .inputs = (const void *[]){batch, tried->inputs[1]},
                            .outputs = (void *[]){&results[0], &results[1]},
                            .scalars = (const double[]){i * LOSS_WEIGHT}};
        assert_ok(table->run(on.backend, on.plan, &run, &error), &error);
        assert_ok(table->fetch_begin(on.backend, 0, TH_FETCH_FLOATS, &error), &error);
    }
    assert_ok(table->inputs_wait(on.backend, &error), &error);
    for (int i = 1; i <= TH_FETCHES; i++) {
        float fetched[TH_FETCH_FLOATS];
        assert_ok(table->fetch_end(on.backend, fetched, TH_FETCH_FLOATS, &error), &error);
        for (int j = 0; j < TH_FETCH_FLOATS; j++)
            assert_true(fetched[j] != 0 && fetched[j] == (float)i * plain.gradients[j]);
    }
    runner_close(&on);
    free(batch);
    outcome_free(&plain);
    trial_free(tried);
}

static void test_copy_keeps_the_state_of_its_moment(void **state)
{
    (void)state;
    trial *tried = trial_new(case_named("update: sums"), TH_PROGRAM_UPDATE, 0, 1);
    runner on;
    open_cuda(&on, tried);
    const th_backend table = *on.table;
    outcome before = run_on(&on, tried, false);
    const th_run run = {.size = sizeof run, .scalars = (const double[]){LOSS_WEIGHT}};
    void *copy;
    th_error error;
    assert_ok(table.copy_create(on.backend, &copy, &error), &error);
    assert_ok(table.copy_take(on.backend, copy, &error), &error);
    assert_ok(table.run(on.backend, on.plan, &run, &error), &error);
    runner_close(&on);
    assert_ok(table.copy_read(copy, 0, tried->all.state_floats, tried->state, &error), &error);
    assert_memory_equal(tried->state, before.state, tried->all.state_floats * sizeof(float));
    table.copy_destroy(copy);
    outcome_free(&before);
    trial_free(tried);
}

static th_value waved(th_scope root, th_value x, const test_case *given)
{
    const th_value wave = th_sin(th_arange(root.graph, given->dims[1]));
    return th_tanh(th_multiply(th_linear(root, "fc", x, given->dims[1]), wave));
}

/* The same variables in a program that needs more of all that moves. */
static th_value waved_and_widened(th_scope root, th_value x, const test_case *given)
{
    const th_value wave = th_reshape(th_cos(th_arange(root.graph, 300)), -1, 1, 1);
    return th_tanh(th_multiply(waved(root, x, given), wave));
}

static void assert_repeats(const runner *on, const trial *tried, const outcome *expected)
{
    for (int replay = 0; replay < 3; replay++) { /* both landings get their graphs */
        outcome got;
        th_error error;
        assert_ok(runner_run_on(on, tried, false, &got, &error), &error);
        assert_outcomes_close(tried, &got, expected, TOLERANCE);
        outcome_free(&got);
    }
}

static void test_a_further_program_moves_only_the_work_space(void **state)
{
    (void)state;
    const test_case described[] = {{.layers = waved, .dims = {4, 24}},
                                   {.layers = waved_and_widened, .dims = {4, 24}}};
    trial *small = trial_new(&described[0], TH_PROGRAM_TRAIN, 0, 1);
    trial *large = trial_new(&described[1], TH_PROGRAM_TRAIN, 0, 1);
    assert_true(small->all.gradient_floats >= TH_FETCH_FLOATS);
    runner on;
    open_cuda(&on, small);
    const th_backend *table = on.table;
    outcome first = run_on(&on, small, false), expected = trial_run(large, &reference, false);
    assert_repeats(&on, small, &first);
    const th_memory before = table->share(on.backend);
    th_error error;
    assert_ok(table->pin(on.backend, small->inputs[INPUT_TARGETS], sizeof(float[4][24]), &error),
              &error);
    assert_ok(table->fetch_begin(on.backend, 0, TH_FETCH_FLOATS, &error), &error);

    runner further = on;
    assert_ok(table->compile(on.backend, &large->built->program, &further.plan, &error), &error);
    assert_ok(table->reserve(on.backend, &error), &error);
    const th_memory after = table->share(on.backend);
    assert_true(after.state == before.state && after.gradients == before.gradients);
    float kept[2][TH_FETCH_FLOATS];
    assert_ok(table->read(on.backend, TH_PLACE_GRADIENT, 0, TH_FETCH_FLOATS, kept[0], &error),
              &error);
    assert_repeats(&further, large, &expected);
    assert_ok(table->fetch_end(on.backend, kept[1], TH_FETCH_FLOATS, &error), &error);
    assert_memory_equal(kept[0], first.gradients, sizeof kept[0]);
    assert_memory_equal(kept[1], first.gradients, sizeof kept[1]);
    assert_repeats(&on, small, &first);

    runner_close(&on);
    outcome_free(&first);
    outcome_free(&expected);
    trial_free(small);
    trial_free(large);
}

/* The scores are the images' values. The second run reads pinned memory. */
static void test_bytes_become_their_values(void **state)
{
    (void)state;
    enum {
        SAMPLES = 5,
        CHANNELS = 3,
        PIXELS = 9 * 7,
        EACH = CHANNELS * PIXELS
    };
    const test_case described = {
        .layers = flatten, .dims = {SAMPLES, CHANNELS, 9, 7}, .classes = EACH};
    trial *tried = trial_new(&described, TH_PROGRAM_EVALUATE, 0, 1);
    runner on;
    open_cuda(&on, tried);
    const uint8_t *bytes = tried->inputs[INPUT_SAMPLES];
    float table[CHANNELS * 256], sums[2], scores[SAMPLES * EACH];
    const th_run run = {.size = sizeof run,
                        .inputs = (const void *const *)tried->inputs,
                        .outputs = (void *[]){&sums[0], &sums[1], scores},
                        .byte_values = table};
    th_error error;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < CHANNELS * 256; i++)
            table[i] = (float)(i + round);
        if (round)
            assert_ok(
                on.table->pin(on.backend, tried->inputs[INPUT_SAMPLES], sizeof scores, &error),
                &error);
        assert_ok(on.table->run(on.backend, on.plan, &run, &error), &error);
        for (size_t i = 0; i < TH_COUNT(scores); i++) {
            const size_t channel = i / PIXELS % CHANNELS;
            const uint8_t *sample = bytes + i / EACH * EACH * sizeof(float);
            assert_true(scores[i] ==
                        table[channel * 256 + sample[i % PIXELS * CHANNELS + channel]]);
        }
    }
    runner_close(&on);
    trial_free(tried);
}

int run_device_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gradients_are_reported_early_and_final),
        cmocka_unit_test(test_fetches_give_their_own_runs_gradients),
        cmocka_unit_test(test_a_further_program_moves_only_the_work_space),
        cmocka_unit_test(test_bytes_become_their_values),
        cmocka_unit_test(test_copy_keeps_the_state_of_its_moment)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
