/* OneCycleLR, over the steps that follow the warm-up. */
#include <trainhost/plugin.h>

static const th_option *const options[] = {
    TH_OPTION("max_lr", TH_OPTION_REAL, "the rate at the peak; by default the optimizer's",
              .range = "[0, inf)"),
    TH_OPTION("pct_start", TH_OPTION_REAL, "the fraction of the cycle in which the rate rises",
              .fallback = "0.3", .range = "[0, 1]"),
    TH_OPTION("anneal_strategy", TH_OPTION_CHOICE, "the shape of each phase", .fallback = "cos",
              .choices = "cos|linear"),
    TH_OPTION("div_factor", TH_OPTION_REAL, "the peak over the first rate", .fallback = "25",
              .range = "(0, inf)"),
    TH_OPTION("final_div_factor", TH_OPTION_REAL, "the first rate over the last", .fallback = "1e4",
              .range = "(0, inf)"),
    TH_OPTION("three_phase", TH_OPTION_BOOL, "fall to the first rate as fast as it rose, then on",
              .fallback = "false"),
    TH_OPTION("cycle_momentum", TH_OPTION_BOOL,
              "set the momentum or first beta, which falls as the rate rises", .fallback = "false"),
    TH_OPTION("base_momentum", TH_OPTION_REAL, "with cycle_momentum: at the rate's peak",
              .fallback = "0.85", .range = "[0, 1)"),
    TH_OPTION("max_momentum", TH_OPTION_REAL, "with cycle_momentum: at the start and the end",
              .fallback = "0.95", .range = "[0, 1)"),
    NULL,
};

/* Where one phase ends and the next begins. */
typedef struct corner {
    double step;
    double value;
} corner;

static double anneal(const th_options *given, corner from, corner to, double step)
{
    if (to.step == from.step)
        return to.value;
    double done = (step - from.step) / (to.step - from.step);
    double left =
        th_option_integer(given, "anneal_strategy") ? 1 - done : (1 + cos(M_PI * done)) / 2;
    return to.value + (from.value - to.value) * left;
}

static double cycle(const th_schedule_context *context, int64_t step, double at_first,
                    double at_peak, double at_last)
{
    const th_options *given = context->options;
    const corner first = {0, at_first};
    double now = fmax((double)(step - context->warmup_steps), 0);
    double span = fmax((double)(context->total_steps - context->warmup_steps), 1);
    const corner peak = {th_option_real(given, "pct_start") * span - 1, at_peak};
    const corner back =
        th_option_integer(given, "three_phase") ? (corner){2 * peak.step, at_first} : peak;
    const corner last = {span - 1, at_last};
    return now <= peak.step   ? anneal(given, first, peak, now)
           : now <= back.step ? anneal(given, peak, back, now)
                              : anneal(given, back, last, now);
}

static double rate(const th_schedule_context *context, int64_t step)
{
    const th_options *given = context->options;
    double highest =
        th_option_is_set(given, "max_lr") ? th_option_real(given, "max_lr") : context->base_rate;
    double first = highest / th_option_real(given, "div_factor");
    return cycle(context, step, first, highest, first / th_option_real(given, "final_div_factor"));
}

static double momentum(const th_schedule_context *context, int64_t step)
{
    double highest = th_option_real(context->options, "max_momentum");
    return cycle(context, step, highest, th_option_real(context->options, "base_momentum"),
                 highest);
}

static const th_schedule schedule = {.size = sizeof schedule, .rate = rate, .momentum = momentum};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_SCHEDULE, .name = "onecycle", .options = options,
                    .table = &schedule, .summary = "up to a peak and far down"))
