#include "train/monitored.h"

#include "plugin/defaults.h"
#include "train/evaluate.h"

#define HEADLINE EVAL_PREFIX HEADLINE_METRIC

static phrase suggest(const objective *described, const char *wrong)
{
    speller spelling = {.wrong = wrong};
    for (size_t i = 0; i < described->metrics.count; i++) {
        const metric *each = &described->metrics.items[i];
        if (text_equal(wrong, metric_name(each)))
            return speller_hint(&(speller){.nearest = each->logged});
        speller_consider(&spelling, each->logged);
    }
    return speller_hint(&spelling);
}

static void refuse(const job *work, const options *section, const char *key, const char *fault,
                   const char *hint)
{
    char *known = objective_list_scores(engine_objective(&work->engine, TH_PROGRAM_EVALUATE));
    options_problem(section, key, "%s; here the task %s has %s%s", fault,
                    work->config.task.plugin->name, known, hint);
    free(known);
}

static void check_key(const job *work, const options *section, const char *key)
{
    const objective *described = engine_objective(&work->engine, TH_PROGRAM_EVALUATE);
    const int index = evaluate_find_metric(work, section, key);
    if (options_text(section, key) && index < 0)
        refuse(work, section, key, "no evaluation gives that",
               suggest(described, options_text(section, key)).text);
    else if (index >= 0 && !described->metrics.items[index].better)
        refuse(work, section, key, "that is no score", "");
}

th_status check_monitored_metrics(const job *work, th_error *error)
{
    const run_config *config = &work->config;
    if (options_text(config->run, "target_accuracy") &&
        objective_find_metric(engine_objective(&work->engine, TH_PROGRAM_EVALUATE), HEADLINE) < 0)
        refuse(work, config->run, "target_accuracy", "no evaluation gives " HEADLINE, "");
    else
        check_key(work, config->checkpoint, "best");
    check_key(work, config->schedule.options, "monitor");
    return settings_report(config->run->owner, error);
}
