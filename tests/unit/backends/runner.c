/* Running a trial on a backend. */
#include "plugin/module.h"
#include "plugin/services.h"
#include "trial.h"

subject reference = {REFERENCE_MODULE, "reference", NULL, 1, TH_PRECISION_FP32, 0};

#ifdef __SANITIZE_ADDRESS__
/* GCC 12's sanitizer guesses the size of a loaded library's thread-local block from its address,
 * and the leak check crashes where it guesses wrong. Without the guess it still finds the block. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

typedef struct choice_options {
    th_options reader;
    int64_t index;
} choice_options;

static int64_t read_choice(const th_options *options, const char *name, uint32_t item)
{
    (void)name, (void)item;
    return ((const choice_options *)options)->index;
}

static const char *read_no_text(const th_options *options, const char *name, uint32_t item)
{
    (void)options, (void)name, (void)item;
    return NULL;
}

static int64_t choice_index(const char *choices, const char *choice)
{
    const char *found = strstr(choices, choice);
    assert_non_null(found);
    int64_t index = 0;
    for (; choices < found; choices++)
        index += *choices == '|';
    return index;
}

th_status runner_open(runner *opened, const subject *which, const trial *tried, th_error *error)
{
    *opened = (runner){0};
    const plugin *loaded;
    TH_TRY(
        module_load(which->module, TH_KIND_BACKEND, which->name, &opened->owner, &loaded, error));
    opened->table = &loaded->backend;
    const choice_options options = {
        .reader = {.integer = read_choice, .text = read_no_text},
        .index = which->instruction_set
                     ? choice_index(loaded->options[0]->choices, which->instruction_set)
                     : which->devices};
    const th_backend_context context = {.size = sizeof context,
                                        .threads = which->threads,
                                        .host = &host_services,
                                        .options = &options.reader,
                                        .state_floats = tried->all.state_floats,
                                        .gradient_floats = tried->all.gradient_floats,
                                        .precision = which->precision};
    TH_TRY(opened->table->create(&context, &opened->backend, error));
    TH_TRY(opened->table->compile(opened->backend, &tried->built->program, &opened->plan, error));
    if (tried->update)
        TH_TRY(opened->table->compile(opened->backend, &tried->update->program,
                                      &opened->update_plan, error));
    return opened->table->reserve(opened->backend, error);
}

void runner_close(runner *opened)
{
    if (opened->backend)
        opened->table->destroy(opened->backend);
    pool_free(&opened->owner);
}

static th_status run_with(const runner *on, const trial *tried, const th_run *run,
                          const outcome *result, th_error *error)
{
    const th_backend *table = on->table;
    int64_t state = tried->all.state_floats, gradients = tried->all.gradient_floats;
    TH_TRY(table->run(on->backend, on->plan, run, error));
    TH_TRY(table->read(on->backend, TH_PLACE_STATE, 0, state, result->state, error));
    return table->read(on->backend, TH_PLACE_GRADIENT, 0, gradients, result->gradients, error);
}

th_status runner_run_on(const runner *on, const trial *tried, bool accumulate, outcome *result,
                        th_error *error)
{
    int64_t count = (int64_t)tried->output_ends.count;
    *result = (outcome){memory_new((tried->all.state_floats + 1) * sizeof(float)),
                        memory_new((tried->all.gradient_floats + 1) * sizeof(float)),
                        memory_new((trial_output_at(tried, count) + 1) * sizeof(float))};
    void **outputs = memory_new((count + 1) * sizeof *outputs);
    for (int64_t i = 0; i < count; i++)
        outputs[i] = result->outputs + trial_output_at(tried, i);
    const th_run run = {.size = sizeof run,
                        .accumulate = accumulate,
                        .inputs = (const void *const *)tried->inputs,
                        .outputs = outputs,
                        .scalars = (const double[]){LOSS_WEIGHT},
                        .random_key = RANDOM_KEY,
                        .first_sample = FIRST_SAMPLE};
    th_status status = run_with(on, tried, &run, result, error);
    free(outputs);
    return status;
}

th_status runner_run(const runner *on, const trial *tried, bool accumulate, outcome *result,
                     th_error *error)
{
    const th_backend *table = on->table;
    int64_t state = tried->all.state_floats, gradients = tried->all.gradient_floats;
    *result = (outcome){0};
    TH_TRY(table->write(on->backend, TH_PLACE_STATE, 0, state, tried->state, error));
    TH_TRY(table->write(on->backend, TH_PLACE_GRADIENT, 0, gradients, tried->gradients, error));
    return runner_run_on(on, tried, accumulate, result, error);
}

outcome trial_run(const trial *tried, const subject *which, bool accumulate)
{
    runner on;
    outcome result = {0};
    th_error error;
    assert_ok(runner_open(&on, which, tried, &error), &error);
    assert_ok(runner_run(&on, tried, accumulate, &result, &error), &error);
    runner_close(&on);
    return result;
}

void outcome_free(outcome *result)
{
    free(result->state);
    free(result->gradients);
    free(result->outputs);
}
