/* trainhost eval: the metrics of stored weights on [eval], as one JSON object. */
#include "base/message.h"
#include "commands.h"
#include "data/classes.h"
#include "report.h"
#include "stored_model.h"
#include "train/evaluate.h"
#include "train/pitfalls.h"

static th_status load(job *work, const char *choice, checkpoint *saved, th_error *error)
{
    if (!work->config.eval.section)
        return th_fail(error, TH_INVALID, "%s: has no [eval] section to say what to evaluate on",
                       work->config.run->owner->source);
    TH_TRY(stored_weights_find(work, choice, saved, error));
    message_info("evaluating %s", saved->model.url);
    TH_TRY(pitfalls_of_scoring(work, saved->model.file.metadata, saved->model.url, error));
    job_take_classes(work, saved->model.file.metadata);
    TH_TRY(job_read_data(work, false, true, NULL, error));
    classes_check_numbering(&work->eval.source);
    TH_TRY(job_build(work, error));
    TH_TRY(engine_reserve(&work->engine, error));
    return weights_load(&saved->model, &work->engine, false, error);
}

static th_status refuse_classes(const job *work, const arguments *given, th_error *error)
{
    return th_fail(error, TH_INVALID,
                   "%s: the task %s gives this run's classes no scores of their own; without it, "
                   "`eval` prints the task's metrics",
                   given->flags[FLAG_REPORT] ? "--report" : "--per-class",
                   work->config.task.plugin->name);
}

static void print_scores(const job *work, const evaluation *scored, bool per_class)
{
    json_t *result = json_object();
    evaluate_to_json(scored, result);
    if (per_class)
        json_object_set_new(result, "per_class", class_scores_to_json(&scored->classes, work));
    json_print(result, 0);
}

static th_status score(job *work, const arguments *given, checkpoint *saved, review *seen,
                       th_error *error)
{
    const char *page = given->flags[FLAG_REPORT];
    const bool by_class = page || given->flags[FLAG_PER_CLASS];
    if (page) {
        TH_TRY(report_check_place(work->stores, page, error));
        review_watch(seen, work);
    }
    TH_TRY(load(work, given->flags[FLAG_CHECKPOINT], saved, error));
    if (by_class && !task_scores_classes(work->task.table))
        return refuse_classes(work, given, error);
    evaluation scored;
    TH_TRY(evaluate(work, &scored, error));
    th_status status =
        by_class && !scored.classes.count ? refuse_classes(work, given, error) : TH_OK;
    if (status == TH_OK)
        print_scores(work, &scored, given->flags[FLAG_PER_CLASS]);
    if (status == TH_OK && page)
        status = report_write(seen, &scored, saved->model.url, page, error);
    free(scored.classes.items);
    return status;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    job work;
    checkpoint saved = {0};
    review seen = {0};
    th_status status = job_open(&work, space, error);
    if (status == TH_OK)
        status = score(&work, given, &saved, &seen, error);
    review_free(&seen);
    checkpoint_close(&saved);
    job_close(&work);
    return status;
}

const command eval_command = {
    .name = "eval",
    .usage = "eval -c run.ini",
    .summary = "print the metrics of a checkpoint as JSON",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT) | FLAG_BIT(FLAG_PER_CLASS) |
             FLAG_BIT(FLAG_REPORT),
    .needs_config = true,
    .run = run,
};
