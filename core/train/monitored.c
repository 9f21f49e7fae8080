#include "train/monitored.h"

#include "train/evaluate.h"

static bool gives_top5(const job *work)
{
    bool gives_scores = false;
    for (size_t i = 0; i < work->engine.programs.count; i++)
        gives_scores |= work->engine.programs.items[i].graph->gives_scores;
    return gives_scores && work->classes > 5;
}

static void check_key(const job *work, const options *section, const char *key)
{
    const char *name = options_text(section, key);
    enum eval_metric metric = evaluate_find_metric(name);
    if (name && metric == EVAL_METRICS)
        options_problem(section, key, "no evaluation gives that; use a metric such as %s",
                        eval_metric_names[EVAL_LOSS]);
    if (metric == EVAL_TOP5_ACCURACY && !gives_top5(work))
        options_problem(
            section, key,
            "it exists only where each sample has one of more than five classes; use %s",
            eval_metric_names[EVAL_ACCURACY]);
}

th_status check_monitored_metrics(const job *work, th_error *error)
{
    check_key(work, work->config.checkpoint, "best");
    check_key(work, work->config.schedule.options, "monitor");
    return settings_report(work->config.run->owner, error);
}
