/* summary.json, which marks a finished run. */
#include "base/message.h"
#include "base/status.h"
#include "checkpoint/heartbeat.h"
#include "plugin/defaults.h"
#include "train/trainer.h"

#include <internal/clock.h>

#define BELOW_TARGET "below_target"
#define STOPPED_EARLY "stopped_early"
#define MODEL_STEP "model/step"
#define MODEL_WEAK "model/weak_classes"
#define MODEL_HEADLINE "model/" HEADLINE_METRIC
#define EVAL_HEADLINE EVAL_PREFIX HEADLINE_METRIC

static void set_milliseconds(json_t *summary, const char *key, double seconds)
{
    json_object_set_new(summary, key, json_number_or_null(1000 * seconds));
}

/* Of the model that the run hands over. In a summary of 1.0 that is the last. */
static double headline_of(const json_t *summary)
{
    return json_member_number(summary, json_object_get(summary, MODEL_STEP) ? MODEL_HEADLINE
                                                                            : EVAL_HEADLINE);
}

static bool misses_target(const json_t *summary, const run_config *config)
{
    return options_text(config->run, "target_accuracy") &&
           !(headline_of(summary) >= options_real(config->run, "target_accuracy"));
}

static void describe_model(json_t *summary, const trainer *run)
{
    const position *at = &run->beginning.position;
    bool is_earlier = result_is_earlier(at, run->saved);
    double headline =
        is_earlier ? at->best_headline : json_member_number(at->metrics, EVAL_HEADLINE);
    json_object_set_new(summary, MODEL_STEP, json_integer(is_earlier ? at->best.step : at->step));
    if (!isnan(headline))
        json_object_set_new(summary, MODEL_HEADLINE, json_real(headline));
    const char *weak = (is_earlier ? &at->best_weak : &at->last_weak)->text;
    if (*weak)
        json_object_set_new(summary, MODEL_WEAK, json_printable(weak));
}

json_t *summary_describe(const trainer *run)
{
    const position *at = &run->beginning.position;
    const run_config *config = &run->job.config;
    json_t *summary =
        json_pack("{ss sI sI sf ss si}", "status", FINISHED, "steps", (json_int_t)at->step,
                  "samples", (json_int_t)pace_samples(&run->job.train.pace, at->step), "seconds",
                  at->earlier_seconds + clock_now() - run->launched_at, "backend",
                  config->backend.plugin->name, "ranks", team_count());
    describe_model(summary, run);
    if (at->step < run->total_steps)
        json_object_set_new(summary, STOPPED_EARLY, json_true());
    if (options_text(config->run, "early_stop"))
        json_object_set_new(summary, SINCE_BEST_KEY, json_integer(at->since_best));
    if (misses_target(summary, config))
        json_object_set_new(summary, "status", json_string(BELOW_TARGET));
    json_object_update(summary, at->metrics);
    set_milliseconds(summary, "step_ms_median", timing_step_median(&run->timing));
    set_milliseconds(summary, "checkpoint/stall_ms_mean", timing_stall_mean(&run->timing));
    set_milliseconds(summary, "checkpoint/stall_ms_stdev", timing_stall_deviation(&run->timing));
    set_milliseconds(summary, "checkpoint/store_ms_mean", saver_mean_seconds(run->saver));
    return summary;
}

th_status summary_report(const json_t *summary, const run_config *config, bool earlier,
                         th_error *error)
{
    if (json_member_text(summary, MODEL_WEAK))
        message_info("%s; `trainhost eval --report F.html` shows the mistakes",
                     json_member_text(summary, MODEL_WEAK));
    buffer text = {0};
    double headline = headline_of(summary), step = json_member_number(summary, MODEL_STEP);
    buffer_print(&text, "%s %s steps in %.1f s",
                 earlier ? "this run has already finished:" : "finished",
                 text_number((int64_t)json_member_number(summary, "steps")).text,
                 json_member_number(summary, "seconds"));
    const int64_t since_best = json_integer_value(json_object_get(summary, SINCE_BEST_KEY));
    const bool is_early = early_stop_is_due(config, since_best);
    if (json_is_true(json_object_get(summary, STOPPED_EARLY)))
        buffer_print(&text, ", early: %s evaluation%s found no new best",
                     text_number(since_best).text, since_best == 1 ? "" : "s");
    if (step < json_member_number(summary, "steps"))
        buffer_print(&text, "; the model is the best, of step %s", text_number((int64_t)step).text);
    if (!isnan(headline))
        buffer_print(&text, ", with " HEADLINE_METRIC " %.4f", headline);
    message_info("%s; the results are in %s%s", text.data, config->folder,
                 !earlier   ? ""
                 : is_early ? ". A higher [run] early_stop continues it; another name starts anew"
                            : ". A longer [run] duration continues it; another name starts anew");
    free(text.data);
    if (!misses_target(summary, config))
        return TH_OK;
    if (isnan(headline))
        return th_fail(error, STATUS_BELOW_TARGET,
                       "the model's " HEADLINE_METRIC
                       " is not on record; `trainhost eval` finds it");
    return th_fail(error, STATUS_BELOW_TARGET,
                   "the model's " HEADLINE_METRIC ", %.4f, is under target_accuracy, %g", headline,
                   options_real(config->run, "target_accuracy"));
}
