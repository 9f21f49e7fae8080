/* The cpu backend against the reference, on every case.
 *
 *     backends_agreement [INSTRUCTION_SET [MODULE]]
 *
 * By default avx512. Each instruction set needs a process, since oneDNN can be held to one only
 * once. */
#include "comparison.h"
#include "cpu_claims.h"
#include "graphs.h"

#include <glob.h>
#include <sched.h>

#define SKIPPED 77

/* bf16 rounds by up to 2^-8, and Winograd's F(4x4) magnifies that about tenfold. */
#define BF16_TOLERANCE 0.04
#define MARGIN 1e-5

static subject cpu = {CPU_MODULE, "cpu", "avx512", 1, TH_PRECISION_FP32, 0};

static void confine_threads(const cpu_set_t *cores)
{
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        sched_setaffinity((pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10),
                          sizeof *cores, cores);
    globfree(&threads);
}

/* The second run follows one on NaNs, and has a single core, so its tasks fall to other threads. */
static void check_run(const runner *on, const trial *tried, bool accumulate,
                      const outcome *expected)
{
    outcome first, second;
    th_error error;
    assert_ok(runner_run(on, tried, accumulate, &first, &error), &error);
    assert_outcomes_close(tried, &first, expected,
                          cpu.precision == TH_PRECISION_BF16 ? BF16_TOLERANCE : TOLERANCE);
    cpu_set_t all, one = {0};
    sched_getaffinity(0, sizeof all, &all);
    CPU_SET(sched_getcpu(), &one);
    confine_threads(&one);
    poison(on, tried);
    th_status status = runner_run(on, tried, accumulate, &second, &error);
    confine_threads(&all);
    assert_ok(status, &error);
    assert_outcomes_identical(tried, &first, &second);
    outcome_free(&first);
    outcome_free(&second);
}

static void check_program(const test_case *described, uint32_t kind, int exposed, uint64_t seed)
{
    trial *tried = trial_new(described, kind, exposed, seed);
    outcome expected = trial_run(tried, &reference, false), sum = accumulated(tried, &expected);
    for (cpu.threads = 1; cpu.threads <= 3; cpu.threads++) {
        runner on;
        th_error error;
        assert_ok(runner_open(&on, &cpu, tried, &error), &error);
        check_run(&on, tried, false, &expected);
        if (tried->built->program.kind == TH_PROGRAM_TRAIN)
            check_run(&on, tried, true, &sum);
        runner_close(&on);
    }
    free(sum.gradients);
    outcome_free(&expected);
    trial_free(tried);
}

/* Temporaries that are outputs, all or every other one, stand in the way of fusion. */
static void test_agreement(void **state)
{
    const test_case *described = *state;
    uint64_t seed = described->is_forward_only ? 1 : seed_with_margin(described, MARGIN);
    uint32_t kind = described->is_forward_only ? TH_PROGRAM_EVALUATE : TH_PROGRAM_TRAIN;
    trial *probe = trial_new(described, TH_PROGRAM_EVALUATE, 0, seed);
    bool has_temporaries = probe->built->program.node_count > 1;
    trial_free(probe);
    for (int exposed = 0; exposed <= (has_temporaries ? 2 : 0); exposed++)
        check_program(described, kind, exposed, seed);
    if (kind == TH_PROGRAM_TRAIN && !described->update)
        check_program(described, TH_PROGRAM_EVALUATE, 0, seed);
}

/* Those with products, and with no corner at which rounding would turn a gradient. */
static bool suits_bf16(const test_case *described)
{
    if (described->update || described->is_forward_only || described->values != VALUES_NORMAL)
        return false;
    trial *probe = trial_new(described, TH_PROGRAM_EVALUATE, 0, 1);
    bool multiplies = false, has_corner = false;
    for (int32_t i = 0; i < probe->built->program.node_count; i++) {
        uint32_t operation = probe->built->program.nodes[i].operation;
        multiplies |=
            operation == TH_OP_CONV2D || operation == TH_OP_LINEAR || operation == TH_OP_LSTM;
        has_corner |= operation == TH_OP_RELU || operation == TH_OP_MAX_POOL2D;
    }
    trial_free(probe);
    return multiplies && !has_corner && !described->classes;
}

static void test_bf16(void **state)
{
    check_program(*state, TH_PROGRAM_TRAIN, 0, 1);
}

static void descend(const th_update *update)
{
    update->assign(update, update->parameter,
                   th_add_scaled(update->parameter, update->gradient, -0.01));
}

/* A pass must give what a new backend gives from the same state, which packs every weight anew. */
static void check_next_pass(const runner *on, trial *tried)
{
    outcome got;
    th_error error;
    assert_ok(on->table->read(on->backend, TH_PLACE_STATE, 0, tried->all.state_floats, tried->state,
                              &error),
              &error);
    assert_ok(runner_run_on(on, tried, false, &got, &error), &error);
    memcpy(tried->gradients, got.gradients, tried->all.gradient_floats * sizeof(float));
    outcome expected = trial_run(tried, &cpu, false);
    assert_outcomes_identical(tried, &got, &expected);
    outcome_free(&got);
    outcome_free(&expected);
}

static void run_updates(const runner *on, int count)
{
    const th_run run = {.size = sizeof run, .scalars = (const double[]){LOSS_WEIGHT}};
    th_error error;
    while (count--)
        assert_ok(on->table->run(on->backend, on->update_plan, &run, &error), &error);
}

/* Changes one value of each convolution's weight (of 3x3, a middle tap), by `write` or behind the
 * backend's back, as a collective may with what the optimizer leaves alone. */
static void change_weights(const runner *on, const trial *tried, float *shared)
{
    th_error error;
    for (size_t i = 0; i < tried->all.list.count; i++) {
        const variable *each = &tried->all.list.items[i];
        const int64_t at = each->at + th_shape_count(&each->shape) - 5;
        const float changed = each->shape.rank == 4 ? tried->state[at] + 1 : 0;
        if (each->shape.rank == 4 && !shared)
            assert_ok(on->table->write(on->backend, TH_PLACE_STATE, at, 1, &changed, &error),
                      &error);
        else if (each->shape.rank == 4 && each->frozen)
            shared[at] = changed;
    }
}

static void check_steps(const test_case *described, void (*optimizer)(const th_update *))
{
    trial *tried = trial_new(described, TH_PROGRAM_TRAIN, 0, 1);
    trial_add_update(tried, optimizer);
    runner on;
    th_error error;
    assert_ok(runner_open(&on, &cpu, tried, &error), &error);
    poison(&on, tried);
    assert_ok(on.table->write(on.backend, TH_PLACE_STATE, 0, tried->all.state_floats, tried->state,
                              &error),
              &error);
    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        float *shared = is_shared ? on.table->share(on.backend).state : NULL;
        for (int updates = 0; updates <= 2; updates++) {
            run_updates(&on, updates);
            check_next_pass(&on, tried);
        }
        change_weights(&on, tried, shared);
        check_next_pass(&on, tried);
    }
    runner_close(&on);
    trial_free(tried);
}

static void test_packed_weights_follow_the_state(void **state)
{
    (void)state;
    static const char *const names[] = {
        "conv: taps, packed in pieces",         "conv: frozen taps",
        "conv: pixels, one tap, deep and wide", "conv: winograd tiny",
        "conv: patches, wider than a vector",   "fused: shared layers, on one pixel"};
    cpu.threads = 2;
    for (size_t i = 0; i < TH_COUNT(names); i++) {
        check_steps(case_named(names[i]), descend);
        check_steps(case_named(names[i]), scaled_by_sums);
    }
}

static uint64_t memory_for(const test_case *network)
{
    trial *tried = trial_new(network, TH_PROGRAM_TRAIN, 0, 1);
    runner on;
    th_error error;
    cpu.threads = 2;
    assert_ok(runner_open(&on, &cpu, tried, &error), &error);
    uint64_t bytes = on.table->memory_needed(on.backend);
    runner_close(&on);
    trial_free(tried);
    return bytes;
}

/* Of the plain network's activations and their gradients, only what its batch norm reads must be
 * stored: the rest is fused, or computed again. */
static void test_fusion_saves_memory(void **state)
{
    (void)state;
    enum {
        BATCH = 512,
        SIDE = 28,
        CHANNELS = 16
    };
    test_case network = *case_named("network: plain");
    memcpy(network.dims, (int64_t[]){BATCH, 1, SIDE, SIDE}, sizeof network.dims);
    network.channels = CHANNELS;
    uint64_t stored = sizeof(float[BATCH][SIDE - 4][SIDE - 4][2 * CHANNELS]);
    assert_in_range(memory_for(&network), stored, stored * 5 / 4);
}

/* A dense block stores its last concatenation, and three gradients of that size at a time. All its
 * concatenations together are ten times as large. */
static void test_concatenations_share_memory(void **state)
{
    (void)state;
    enum {
        BATCH = 128,
        SIDE = 16,
        LAYERS = 19
    };
    test_case network = *case_named("network: dense");
    memcpy(network.dims, (int64_t[]){BATCH, 5, SIDE, SIDE}, sizeof network.dims);
    network.kernel.rows = LAYERS;
    uint64_t last = sizeof(float[BATCH][SIDE][SIDE][LAYERS + 1]) * network.channels;
    assert_in_range(memory_for(&network), last, 5 * last);
}

/* In the precision asked for. */
static bool processor_runs_it(void)
{
    trial *tried = trial_new(&cases[0], TH_PROGRAM_EVALUATE, 0, 1);
    runner on;
    th_error error;
    th_status status = runner_open(&on, &cpu, tried, &error);
    printf("%s\n", status == TH_OK ? on.table->variant(on.backend) : error.message);
    bool is_granted = status != TH_OK || on.table->precision(on.backend) == cpu.precision;
    runner_close(&on);
    trial_free(tried);
    return status != TH_UNSUPPORTED && is_granted;
}

int main(int count, char **arguments)
{
    cpu.instruction_set = count > 1 ? arguments[1] : cpu.instruction_set;
    cpu.module = count > 2 ? arguments[2] : cpu.module;
    if (!processor_runs_it())
        return SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_fusion_saves_memory),
                                       cmocka_unit_test(test_concatenations_share_memory)};
    int failed = cpu_claims_run(cpu);
    failed += cases_run("agreement", test_agreement, NULL);
    const struct CMUnitTest steps[] = {cmocka_unit_test(test_packed_weights_follow_the_state)};
    failed += cmocka_run_group_tests(tests, NULL, NULL) + cmocka_run_group_tests(steps, NULL, NULL);
    cpu.precision = TH_PRECISION_BF16;
    if (processor_runs_it())
        failed +=
            cases_run("bf16", test_bf16, suits_bf16) + cmocka_run_group_tests(steps, NULL, NULL);
    return failed != 0;
}
