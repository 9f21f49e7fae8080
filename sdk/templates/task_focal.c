/* A task: classification by the focal loss, -(1 - p)^gamma * log(p), where p is the probability of
 * the sample's class. The host derives the backward pass. */
#define TH_TARGET_SDK 2
#include <trainhost/plugin.h>

static const th_option *const options[] = {
    TH_OPTION("gamma", TH_OPTION_REAL, "how much less the easy samples count", .fallback = "2",
              .range = "[0, 10]"),
    NULL,
};

/* Sums over the N samples at hand. The host adds them up over microbatches and ranks. */
static void describe(const th_objective *objective)
{
    const th_task_context *context = objective->context;
    th_value scores = objective->output(objective, NULL);
    if (th_shape_of(scores).rank != 2 || th_dim(scores, 1) != context->classes ||
        context->target->rank != 0)
        objective->graph->refuse(objective->graph, "it needs scores [N, K] and a class a sample");

    th_value labels = th_reshape(objective->target, objective->samples, 1);
    th_value log_p = th_gather(th_log_softmax(scores, 1), 1, labels);
    th_value missing = th_subtract(th_number(scores, 1), th_exp(log_p));
    missing = th_maximum(missing, th_number(scores, 1e-12)); /* a power's gradient is steep at 0 */
    th_value focus = th_pow(missing, th_number(scores, th_option_real(context->options, "gamma")));
    objective->loss(objective, th_scale(th_sum(th_multiply(focus, log_p)), -1),
                    th_number(scores, (double)objective->samples));

    objective->sum(objective, "correct", th_sum(th_equal(th_argmax(scores, 1), labels)));
    objective->metric(objective, "accuracy", TH_HIGHER_IS_BETTER);
}

/* With several metrics, `metric` says which. */
static double measure(const char *metric, const th_totals *totals)
{
    (void)metric;
    return th_total(totals, "correct") / (double)totals->samples;
}

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_CLASSES,
                             .describe = describe,
                             .measure = measure};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "focal", .options = options, .table = &task,
                    .summary = "one class a sample, by the focal loss"))
