#include "train/evaluate.h"

#include "base/status.h"
#include "base/stop.h"
#include "checkpoint/heartbeat.h"
#include "train/replicas.h"

const char *const eval_metric_names[EVAL_METRICS] = {
    [EVAL_LOSS] = "eval/loss",
    [EVAL_ACCURACY] = "eval/accuracy",
    [EVAL_TOP5_ACCURACY] = "eval/top5_accuracy",
    [EVAL_PERPLEXITY] = "eval/perplexity",
    [EVAL_SAMPLES] = "eval/samples",
};

th_status evaluate(job *work, double values[EVAL_METRICS], th_error *error)
{
    int64_t batches = work->eval.pace.epoch_batches;
    loader *feed;
    tally total = {0};
    th_status status = loader_start(
        &work->eval, (loader_range){0, batches, job_loader_threads(work), false}, &feed, error);
    for (int64_t i = 0; i < batches && status == TH_OK; i++) {
        const batch *samples;
        status = stop_signal() ? STATUS_STOPPED : loader_next(feed, &samples, error);
        if (status == TH_OK)
            status = engine_run(&work->engine, TH_PROGRAM_EVALUATE, 0, samples, &total, error);
        heartbeat_note_work();
    }
    loader_stop(feed);
    if (status == TH_OK)
        status = replicas_sum(&total, error);
    values[EVAL_SAMPLES] = (double)total.samples;
    values[EVAL_LOSS] = total.loss / (double)total.rows;
    values[EVAL_ACCURACY] = (double)total.correct / (double)total.rows;
    values[EVAL_TOP5_ACCURACY] =
        work->engine.scores && work->classes > 5 ? (double)total.in_top5 / (double)total.rows : NAN;
    values[EVAL_PERPLEXITY] = exp(values[EVAL_LOSS]);
    return status;
}

bool evaluate_is_better(enum eval_metric metric, double score, double best)
{
    return isfinite(score) &&
           (isnan(best) ||
            (metric == EVAL_ACCURACY || metric == EVAL_TOP5_ACCURACY ? score > best
                                                                     : score < best));
}

enum eval_metric evaluate_find_metric(const char *name)
{
    enum eval_metric metric = 0;
    while (metric < EVAL_METRICS && !(name && text_equal(name, eval_metric_names[metric])))
        metric++;
    return metric;
}

void evaluate_to_json(const double values[EVAL_METRICS], json_t *into)
{
    for (enum eval_metric metric = 0; metric < EVAL_METRICS; metric++)
        if (evaluate_has(values, metric))
            json_object_set_new(into, eval_metric_names[metric],
                                metric == EVAL_SAMPLES ? json_integer((json_int_t)values[metric])
                                                       : json_number_or_null(values[metric]));
}
