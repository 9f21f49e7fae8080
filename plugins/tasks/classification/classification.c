/* One class a sample. The scores are [N, K], and the target is a class or the classes' weights. */
#include "mix.h"

#include <string.h>
#include <task/cross_entropy.h>

#define TOP 5

static const th_option *const options[] = {
    CLASS_WEIGHTS_OPTION,
    TH_OPTION("mixup", TH_OPTION_REAL, "MixUp's alpha, such as 0.2; 0 for none", .fallback = "0",
              .range = "[0, 1000]"),
    TH_OPTION("cutmix", TH_OPTION_REAL, "CutMix's alpha, such as 1; with both, one of them a batch",
              .fallback = "0", .range = "[0, 1000]"),
    NULL,
};

static th_status make_plan(const th_task_context *context, th_task_plan *plan, th_error *error)
{
    if (context->target->rank > 1)
        return th_fail(error, TH_INVALID,
                       "a target must be a class or a row of weights, but it is %s; for masks set "
                       "[task] plugin = segmentation",
                       shape_text(context->target).text);
    TH_TRY(class_weights_plan(context, plan, error));
    return mix_plan(context, plan, error);
}

/* scores [N, K], labels [N, 1] -> the samples with fewer than TOP classes before their own, by
 * score and then by number */
static th_value count_in_top(th_value scores, th_value labels)
{
    const int64_t classes = th_dim(scores, 1);
    const th_value own = th_gather(scores, 1, labels);
    const th_value is_later = th_greater(th_arange(scores.graph, classes), labels);
    const th_value is_behind = th_select(th_equal(scores, own), is_later, th_greater(own, scores));
    return th_sum(
        th_greater(th_sum_over(is_behind, 1), th_number(scores, (double)(classes - 1 - TOP))));
}

static void describe_by_class(const th_objective *objective, th_value scores, th_value labels)
{
    const int64_t classes = th_dim(scores, 1), samples = objective->samples;
    if (classes > TOP) {
        objective->sum(objective, "in_top5", count_in_top(scores, labels));
        objective->metric(objective, "top5_accuracy", TH_HIGHER_IS_BETTER);
    }
    const th_value hits = th_reshape(th_equal(th_argmax(scores, 1), labels), 1, samples);
    const th_value ones = th_expand(th_number(scores, 1), 1, samples);
    labels = th_reshape(labels, 1, samples);
    objective->sum(objective, "class_hits", sum_by_class(hits, labels, classes));
    objective->sum(objective, "class_samples", sum_by_class(ones, labels, classes));
    objective->metric(objective, "balanced_accuracy", TH_HIGHER_IS_BETTER);
}

static void describe(const th_objective *objective)
{
    const th_value scores = objective->output(objective, NULL), target = objective->target;
    const bool is_soft = th_shape_of(target).rank > 1;
    const int64_t classes = is_soft ? th_dim(target, 1) : objective->context->classes;
    const uint32_t rank = th_shape_of(scores).rank;
    scores_expect(objective, scores, (th_shape){TH_FLOAT32, 2, {objective->samples, classes}},
                  rank == 3 && is_soft ? "; to score each position set [task] plugin = next_token"
                  : rank == 4          ? "; to score each pixel set [task] plugin = segmentation"
                                       : "");
    cross_entropy_describe(objective, (scoring){.scores = scores, .axis = 1});
    if (objective->training)
        return;
    if (!is_soft)
        describe_by_class(objective, scores, th_reshape(target, objective->samples, 1));
    else if (!objective->context->vocabulary) /* a text's ids mark no class */
        describe_by_class(objective, scores, th_argmax(target, 1));
    objective->metric(objective, "perplexity", TH_LOWER_IS_BETTER);
}

/* The mean recall of the classes that occur. */
static double balanced_accuracy(const th_totals *totals)
{
    double recalls = 0, occurring = 0, samples;
    for (int64_t k = 0; (samples = totals->get(totals, "class_samples", k)) >= 0; k++) {
        recalls += samples > 0 ? totals->get(totals, "class_hits", k) / samples : 0;
        occurring += samples > 0;
    }
    return recalls / occurring;
}

static double measure(const char *metric, const th_totals *totals)
{
    if (strcmp(metric, "top5_accuracy") == 0)
        return th_total(totals, "in_top5") / (double)totals->samples;
    return strcmp(metric, "balanced_accuracy") == 0 ? balanced_accuracy(totals)
                                                    : cross_entropy_measure(metric, totals);
}

static th_status predict(const th_prediction *prediction, th_error *error)
{
    return prediction_list_best(prediction, "top", prediction->output(prediction, NULL),
                                prediction->top, true, error);
}

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_CLASSES,
                             .flags = TH_TASK_SMOOTHS_LABELS,
                             .plan = make_plan,
                             .describe = describe,
                             .measure = measure,
                             .mix = mix_batch,
                             .predict = predict};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "classification", .options = options,
                    .table = &task, .summary = "one class a sample, by cross-entropy"))
