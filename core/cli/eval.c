/* trainhost eval: the metrics of stored weights on [eval], as one JSON object. */
#include "base/message.h"
#include "commands.h"
#include "data/classes.h"
#include "stored_model.h"
#include "train/evaluate.h"
#include "train/pitfalls.h"

static th_status score(job *work, const char *choice, checkpoint *saved, th_error *error)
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
    TH_TRY(weights_load(&saved->model, &work->engine, false, error));
    evaluation scored;
    TH_TRY(evaluate(work, &scored, error));

    json_t *result = json_object();
    evaluate_to_json(&scored, result);
    char *text = json_take_text(result, 0);
    fputs(text, stdout);
    free(text);
    return TH_OK;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    job work;
    checkpoint saved = {0};
    th_status status = job_open(&work, space, error);
    if (status == TH_OK)
        status = score(&work, given->flags[FLAG_CHECKPOINT], &saved, error);
    checkpoint_close(&saved);
    job_close(&work);
    return status;
}

const command eval_command = {
    .name = "eval",
    .usage = "eval -c run.ini",
    .summary = "print the metrics of a checkpoint as JSON",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT),
    .needs_config = true,
    .run = run,
};
