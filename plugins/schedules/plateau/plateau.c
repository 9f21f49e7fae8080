/* ReduceLROnPlateau, stepped after each evaluation. */
#include <stdbool.h>
#include <strings.h>
#include <trainhost/helpers/random.h>
#include <trainhost/plugin.h>

enum state {
    BEST,
    BEST_OF, /* the metric and the direction that BEST is for; 0 while there is none */
    BAD_EVALUATIONS,
    COOLDOWN_LEFT,
    SCALE, /* of the optimizer's rate; 0 until the first reduction */
};

static const th_option *const options[] = {
    TH_OPTION("monitor", TH_OPTION_TEXT, "the task's metric to watch", .fallback = "eval/loss"),
    TH_OPTION("mode", TH_OPTION_CHOICE, "which is better; by default what the task says",
              .choices = "min|max"),
    TH_OPTION("factor", TH_OPTION_REAL, "multiplies the rate each time", .fallback = "0.1",
              .range = "(0, 1)"),
    TH_OPTION("patience", TH_OPTION_EVALUATIONS, "how many without a new best are let pass",
              .fallback = "10"),
    TH_OPTION("threshold", TH_OPTION_REAL, "by how much a new best must be better",
              .fallback = "1e-4", .range = "[0, inf)"),
    TH_OPTION("threshold_mode", TH_OPTION_CHOICE, "the threshold as a fraction, or as an amount",
              .fallback = "rel", .choices = "rel|abs"),
    TH_OPTION("cooldown", TH_OPTION_EVALUATIONS, "how many do not count after a reduction",
              .fallback = "0"),
    TH_OPTION("min_lr", TH_OPTION_REAL, "the lowest rate", .fallback = "0", .range = "[0, inf)"),
    TH_OPTION("eps", TH_OPTION_REAL, "a smaller reduction is not made", .fallback = "1e-8",
              .range = "[0, inf)"),
    NULL,
};

static double rate(const th_schedule_context *context, int64_t step)
{
    (void)step;
    return context->base_rate * (context->state[SCALE] > 0 ? context->state[SCALE] : 1);
}

static void reduce(const th_schedule_context *context)
{
    const th_options *given = context->options;
    double old = rate(context, 0);
    double next = fmax(old * th_option_real(given, "factor"), th_option_real(given, "min_lr"));
    if (old - next > th_option_real(given, "eps") && next > 0)
        context->state[SCALE] = next / context->base_rate;
}

/* A number for a metric's name. Checkpoints hold it, so none may change. */
static uint64_t number_of(const char *metric)
{
    static const char *const first[] = {"eval/loss", "eval/accuracy", "eval/top5_accuracy",
                                        "eval/perplexity"};
    for (size_t i = 0; i < TH_COUNT(first); i++)
        if (strcasecmp(metric, first[i]) == 0)
            return i;
    uint64_t hash = 0;
    for (; *metric; metric++)
        hash = th_random(hash, (unsigned char)*metric);
    return TH_COUNT(first) + (hash >> 16);
}

/* Keeps the value if it is a new best. A resume may have changed what is watched. */
static bool note_best(const th_schedule_context *context, double value)
{
    const th_options *given = context->options;
    double *state = context->state;
    bool maximum = th_option_is_set(given, "mode") ? th_option_integer(given, "mode") == 1
                                                   : context->higher_is_better != 0;
    double watched = (double)(1 + 2 * number_of(th_option_text(given, "monitor")) + maximum);
    double margin = (maximum ? 1 : -1) * th_option_real(given, "threshold");
    double goal = th_option_integer(given, "threshold_mode") ? state[BEST] + margin
                                                             : state[BEST] * (1 + margin);
    if (!isfinite(value) ||
        (state[BEST_OF] == watched && (maximum ? value <= goal : value >= goal)))
        return false;
    state[BEST] = value;
    state[BEST_OF] = watched;
    return true;
}

static void observe(const th_schedule_context *context, double value)
{
    const th_options *given = context->options;
    double *state = context->state;
    state[BAD_EVALUATIONS] = note_best(context, value) ? 0 : state[BAD_EVALUATIONS] + 1;
    if (state[COOLDOWN_LEFT] > 0) {
        state[COOLDOWN_LEFT]--;
        state[BAD_EVALUATIONS] = 0;
    }
    if (state[BAD_EVALUATIONS] > (double)th_option_integer(given, "patience")) {
        reduce(context);
        state[COOLDOWN_LEFT] = (double)th_option_integer(given, "cooldown");
        state[BAD_EVALUATIONS] = 0;
    }
}

static const th_schedule schedule = {.size = sizeof schedule, .rate = rate, .observe = observe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_SCHEDULE, .name = "plateau", .options = options,
                    .table = &schedule, .summary = "a lower rate when evaluations stop improving"))
