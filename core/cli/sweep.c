/* trainhost sweep: a run for each combination of some settings, and then their table. */
#include "runs/sweep.h"
#include "base/stop.h"
#include "commands.h"
#include "config/syntax.h"
#include "config/url.h"
#include "named_run.h"
#include "ranks/launcher.h"
#include "ranks/team.h"
#include "runs/comparison.h"
#include "runs/grid.h"
#include "train/job.h"

typedef struct sweep_plan {
    const arguments *given;
    grid combinations;
    char *name; /* of the run that the settings describe, below whose folder the sweep's go */
    char *folder;
    run_records runs;
    text_list *commands;
} sweep_plan;

static text_list overrides_of(const sweep_plan *plan, size_t index)
{
    text_list all = {0};
    for (size_t i = 0; i < plan->given->overrides.count; i++)
        *list_add(&all) = text_copy(plan->given->overrides.items[i]);
    grid_assign(&plan->combinations, index, &all);
    return all;
}

static th_status check_combination(sweep_plan *plan, size_t index, th_error *error)
{
    settings_source from = {plan->given->flags[FLAG_CONFIG], overrides_of(plan, index), "sweep"};
    workspace space;
    job work;
    th_status status = workspace_open(&space, &from, error);
    if (status == TH_OK) {
        status = job_open(&work, &space, error);
        if (status == TH_OK && !plan->name) {
            plan->name = text_copy(options_text(work.config.run, "name"));
            plan->folder = text_copy(work.config.folder);
        }
        job_close(&work);
    }
    workspace_close(&space);
    text_list_free(&from.overrides);
    return status;
}

/* Each value once, so that a slip in the last does not show only after hours. */
static th_status check_values(sweep_plan *plan, th_error *error)
{
    TH_TRY(check_combination(plan, 0, error));
    for (size_t i = 0; i < plan->combinations.axes.count; i++) {
        const grid_axis *axis = &plan->combinations.axes.items[i];
        for (size_t place = 1; place < axis->values.count; place++)
            TH_TRY(check_combination(plan, place * axis->stride, error));
    }
    return TH_OK;
}

static void add_flag(text_list *words, const char *flag, const char *text)
{
    *list_add(words) = text_copy(flag);
    *list_add(words) = text_copy(text);
}

static text_list command_of(const sweep_plan *plan, size_t index, const char *name)
{
    const arguments *given = plan->given;
    text_list words = {0}, overrides = overrides_of(plan, index);
    char *base = syntax_escape(plan->name);
    *list_add(&overrides) = text_format("run.name=%s/%s", base, name);
    *list_add(&words) = text_copy(given->line[0]);
    add_flag(&words, "-c", given->flags[FLAG_CONFIG]);
    if (given->flags[FLAG_RANKS])
        add_flag(&words, "-n", given->flags[FLAG_RANKS]);
    for (size_t i = 0; i < overrides.count; i++)
        add_flag(&words, "--set", overrides.items[i]);
    *list_add(&words) = NULL;
    text_list_free(&overrides);
    free(base);
    return words;
}

static th_status name_runs(sweep_plan *plan, storage *stores, th_error *error)
{
    plan->commands = memory_new(plan->combinations.count * sizeof *plan->commands);
    json_t *names = json_object();
    th_status status = TH_OK;
    for (size_t i = 0; i < plan->combinations.count && status == TH_OK; i++) {
        char *name = grid_name(&plan->combinations, i);
        if (json_object_get(names, name))
            status = th_fail(error, TH_INVALID, "%s: comes twice; give each value once", name);
        json_object_set_new(names, name, json_true());
        plan->commands[i] = command_of(plan, i, name);
        records_add(&plan->runs, stores, name, url_join(plan->folder, name));
    }
    json_decref(names);
    return status;
}

/* `worst` is of this sweep's own starts; the table also has those of others. */
static th_status conclude(const sweep_plan *plan, int worst, th_error *error)
{
    size_t unfinished = 0;
    for (size_t i = 0; i < plan->runs.count; i++) {
        const char *state = record_status(&plan->runs.items[i]);
        unfinished += !text_equal(state, FINISHED);
        if (text_equal(state, FAILED))
            worst = EXIT_FAILED;
    }
    if (worst == EXIT_FAILED || worst == EXIT_USAGE)
        return th_fail(error, STATUS_PASSED_ON + worst,
                       "some runs have failed or were refused; their errors are above, or in "
                       "`trainhost status`");
    if (unfinished)
        return th_fail(error, STATUS_STOPPED,
                       "%zu of %zu runs are not finished; the same command resumes", unfinished,
                       plan->runs.count);
    return worst ? th_fail(error, STATUS_STOPPED, "a run was stopped; the same command resumes")
                 : TH_OK;
}

static th_status sweep(sweep_plan *plan, workspace *space, th_error *error)
{
    if (launcher_find().count > 1 && team_expected() > 1)
        return th_fail(error, TH_INVALID,
                       "a sweep starts its runs itself; under a launcher add -n 1, and each task "
                       "trains runs of its own");
    TH_TRY(arguments_need_lasting_config(plan->given, "each run of a sweep", error));
    TH_TRY(grid_parse(&plan->given->words, &plan->combinations, error));
    TH_TRY(stop_catch_signals(error));
    TH_TRY(check_values(plan, error));
    TH_TRY(name_runs(plan, space->stores, error));
    int worst;
    TH_TRY(sweep_train(&plan->runs, plan->commands, &worst, error));
    TH_TRY(records_read(&plan->runs, error));
    comparison_print(&plan->runs, plan->given->flags[FLAG_JSON]);
    return conclude(plan, worst, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    sweep_plan plan = {.given = given};
    th_status status = sweep(&plan, space, error);
    for (size_t i = 0; i < plan.runs.count; i++)
        text_list_free(&plan.commands[i]);
    free(plan.commands);
    records_free(&plan.runs);
    free(plan.folder);
    free(plan.name);
    grid_free(&plan.combinations);
    return status;
}

const command sweep_command = {
    .name = "sweep",
    .usage = "sweep -c run.ini KEY=A,B...",
    .summary = "train each combination; several machines share the work",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_RANKS) | FLAG_BIT(FLAG_JSON),
    .needs_config = true,
    .most_words = SIZE_MAX,
    .run = run,
};
