#include "train/evaluate.h"

#include "base/status.h"
#include "base/stop.h"
#include "checkpoint/heartbeat.h"
#include "train/replicas.h"

static th_status add_batches(job *work, double *totals, th_error *error)
{
    int64_t batches = work->eval.pace.epoch_batches;
    const loader_range range = {0, batches, job_loader_threads(work), work->watcher != NULL,
                                engine_takes_bytes(&work->engine, TH_PROGRAM_EVALUATE)};
    loader *feed;
    th_status status = loader_start(&work->eval, range, &feed, error);
    for (int64_t i = 0; i < batches && status == TH_OK; i++) {
        const batch *samples;
        status = stop_signal() ? STATUS_STOPPED : loader_next(feed, &samples, error);
        if (status == TH_OK)
            status = engine_evaluate(&work->engine, samples, totals, error);
        heartbeat_note_work();
    }
    loader_stop(feed);
    return status;
}

th_status evaluate(job *work, evaluation *scored, th_error *error)
{
    const int64_t count = engine_objective(&work->engine, TH_PROGRAM_EVALUATE)->totals;
    double *totals = memory_new((size_t)count * sizeof *totals);
    th_status status = add_batches(work, totals, error);
    if (status == TH_OK)
        status = replicas_sum(totals, count, error);
    const objective *described = engine_objective(&work->engine, TH_PROGRAM_EVALUATE);
    scored->count = status == TH_OK ? (uint32_t)described->metrics.count : 0;
    for (uint32_t i = 0; i < scored->count; i++) {
        scored->metrics[i] = described->metrics.items[i];
        scored->values[i] = objective_measure(described, i, totals);
    }
    if (status == TH_OK)
        scored->classes = class_scores_measure(described, totals);
    free(totals);
    return status;
}

bool evaluate_is_better(const metric *by, double score, double best)
{
    return by->better && isfinite(score) &&
           (isnan(best) || (by->better == TH_HIGHER_IS_BETTER ? score > best : score < best));
}

int evaluate_find_metric(const job *work, const options *section, const char *key)
{
    return objective_find_metric(engine_objective(&work->engine, TH_PROGRAM_EVALUATE),
                                 options_text(section, key));
}

/* A metric that is neither better nor worse is a count. */
void evaluate_to_json(const evaluation *scored, json_t *into)
{
    for (uint32_t i = 0; i < scored->count; i++)
        json_object_set_new(into, scored->metrics[i].logged,
                            scored->metrics[i].better
                                ? json_number_or_null(scored->values[i])
                                : json_integer((json_int_t)scored->values[i]));
}
