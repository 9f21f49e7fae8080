/* One class a sample. The scores are [N, K], and the target is a class or the classes' weights. */
#include "mix.h"

#include <math.h>
#include <string.h>
#include <task/by_class.h>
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
    const th_value predicted = th_reshape(th_argmax(scores, 1), 1, samples);
    const th_value ones = th_expand(th_number(scores, 1), 1, samples);
    labels = th_reshape(labels, 1, samples);
    const th_value hits = sum_by_class(th_equal(predicted, labels), labels, classes);
    const th_value actual = sum_by_class(ones, labels, classes);
    by_class_describe(objective, hits, actual, sum_by_class(ones, predicted, classes));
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
    for (int64_t k = 0; (samples = by_class_measure(TH_CLASS_SUPPORT, k, totals)) >= 0; k++) {
        recalls += by_class_measure("recall", k, totals);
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

/* Of weights, the one with the highest. */
static int64_t class_of(const th_array *target)
{
    const int64_t *integers = target->data, count = th_shape_count(&target->shape);
    if (target->shape.type == TH_FLOAT32)
        return best_class(target->data, count, 1);
    if (target->shape.rank == 0)
        return *integers;
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        best = integers[k] > integers[best] ? k : best;
    return best;
}

/* A mistake is as bad as its cross-entropy. */
static th_status review(const th_review *sample, th_error *error)
{
    (void)error;
    const float *scores = sample->output->data;
    const int64_t classes = sample->output->shape.dims[0];
    const int64_t actual = class_of(sample->target), predicted = best_class(scores, classes, 1);
    sample->count(sample, actual, predicted, 1);
    if (actual == predicted)
        return TH_OK;
    double sum = 0;
    for (int64_t k = 0; k < classes; k++)
        sum += exp((double)scores[k] - scores[predicted]);
    const double loss = log(sum) + scores[predicted] - scores[actual];
    char remark[64];
    snprintf(remark, sizeof remark, "%.0f%% sure, loss %.2f", 100 / sum, loss);
    sample->mistake(sample, loss, remark, (int64_t[]){actual, TH_NO_CLASS},
                    (int64_t[]){predicted, TH_NO_CLASS}, NULL);
    return TH_OK;
}

static const char *const class_metrics[] = {"recall", "precision", "f1", NULL};

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_CLASSES,
                             .flags = TH_TASK_SMOOTHS_LABELS,
                             .plan = make_plan,
                             .describe = describe,
                             .measure = measure,
                             .mix = mix_batch,
                             .predict = predict,
                             .class_metrics = class_metrics,
                             .measure_class = by_class_measure,
                             .review = review};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "classification", .options = options,
                    .table = &task, .summary = "one class a sample, by cross-entropy"))
