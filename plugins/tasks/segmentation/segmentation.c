/* A class for each pixel. The scores are [N, K, H, W], and the target is [N, H, W]. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <task/by_class.h>
#include <task/cross_entropy.h>

static const th_option *const options[] = {
    TH_OPTION("ignore_index", TH_OPTION_INTEGER, "the value of the pixels that are not scored",
              .fallback = "255", .range = "[-16777216, 16777216]"),
    CLASS_WEIGHTS_OPTION,
    NULL,
};

static int64_t ignored_label(const th_task_context *context)
{
    return th_option_integer(context->options, "ignore_index");
}

static th_status make_plan(const th_task_context *context, th_task_plan *plan, th_error *error)
{
    plan->has_ignored_label = 1;
    plan->ignored_label = ignored_label(context);
    return class_weights_plan(context, plan, error);
}

static void describe_overlap(const th_objective *objective, th_value scores)
{
    const int64_t classes = objective->context->classes, samples = objective->samples;
    const th_value labels = th_reshape(objective->target, samples, -1);
    const th_value predicted = th_reshape(th_argmax(scores, 1), samples, -1);
    const th_value ignored =
        th_equal(labels, th_number(scores, (double)ignored_label(objective->context)));
    const th_value scored = th_subtract(th_number(scores, 1), ignored);
    const th_value hits =
        sum_by_class(th_multiply(scored, th_equal(predicted, labels)), labels, classes);
    const th_value actual = sum_by_class(scored, labels, classes);
    by_class_describe(objective, hits, actual, sum_by_class(scored, predicted, classes));
    objective->metric(objective, "miou", TH_HIGHER_IS_BETTER);
}

static void describe(const th_objective *objective)
{
    const th_task_context *context = objective->context;
    const th_value scores = objective->output(objective, NULL), mask = objective->target;
    const th_shape shape = {
        TH_FLOAT32, 4, {objective->samples, context->classes, th_dim(mask, 1), th_dim(mask, 2)}};
    scores_expect(objective, scores, shape, "; it must score each pixel of the mask");
    cross_entropy_describe(objective, (scoring){.scores = scores,
                                                .axis = 1,
                                                .has_ignored_label = true,
                                                .ignored_label = ignored_label(context)});
    if (!objective->training)
        describe_overlap(objective, scores);
}

/* The ignored class has no scores, nor has one that is in no mask and in no prediction. */
static double measure_class(const char *metric, int64_t number, const th_totals *totals)
{
    if (number == ignored_label(totals->context) || !by_class_occurs(number, totals))
        return NAN;
    return by_class_measure(metric, number, totals);
}

static double measure(const char *metric, const th_totals *totals)
{
    if (strcmp(metric, "miou") != 0)
        return cross_entropy_measure(metric, totals);
    double ratios = 0, occurring = 0;
    for (int64_t k = 0; k < totals->context->classes; k++) {
        const double ratio = measure_class("iou", k, totals);
        ratios += isnan(ratio) ? 0 : ratio;
        occurring += !isnan(ratio);
    }
    return ratios / occurring;
}

static void list_areas(const th_prediction *prediction, const int64_t *areas, int64_t classes)
{
    prediction->open_list(prediction, "classes");
    for (int64_t k = 0; k < classes; k++) {
        if (areas[k] == 0)
            continue;
        prediction_open_class(prediction, k);
        prediction->integer(prediction, "pixels", areas[k]);
        prediction->close(prediction);
    }
    prediction->close(prediction);
}

static th_status predict(const th_prediction *prediction, th_error *error)
{
    const th_array *logits = prediction->output(prediction, NULL);
    const th_shape shape = logits->shape;
    if (shape.rank != 3)
        return th_fail(error, TH_INVALID, "the model must give scores [K, H, W], but gives %s",
                       shape_text(&shape).text);
    const int64_t classes = shape.dims[0], pixels = shape.dims[1] * shape.dims[2];
    int64_t *mask = calloc((size_t)(pixels + classes), sizeof *mask);
    if (!mask)
        return th_fail(error, TH_NO_MEMORY, "no memory for the mask");
    int64_t *areas = mask + pixels;
    const float *scores = logits->data;
    for (int64_t at = 0; at < pixels; at++) {
        mask[at] = best_class(scores + at, classes, pixels);
        areas[mask[at]]++;
    }
    list_areas(prediction, areas, classes);
    prediction->array(
        prediction, "mask",
        &(th_array){.shape = {TH_INT64, 2, {shape.dims[1], shape.dims[2]}}, .data = mask});
    free(mask);
    return TH_OK;
}

/* A mistake is as bad as its share of wrong pixels. */
static th_status review(const th_review *sample, th_error *error)
{
    const int64_t classes = sample->output->shape.dims[0], *actual = sample->target->data;
    const int64_t pixels = th_shape_count(&sample->target->shape);
    const int64_t ignored = ignored_label(sample->context);
    int64_t *mask = malloc((size_t)pixels * sizeof *mask), scored = 0, wrong = 0;
    if (!mask)
        return th_fail(error, TH_NO_MEMORY, "no memory for the mask");
    for (int64_t at = 0; at < pixels; at++) {
        mask[at] = best_class((const float *)sample->output->data + at, classes, pixels);
        if (actual[at] == ignored)
            continue;
        sample->count(sample, actual[at], mask[at], 1);
        scored++;
        wrong += mask[at] != actual[at];
    }
    if (wrong) {
        const double share = (double)wrong / (double)scored;
        char remark[64];
        snprintf(remark, sizeof remark, "%.1f%% of the pixels are wrong", 100 * share);
        sample->mistake(sample, share, remark, NULL, NULL, mask);
    }
    free(mask);
    return TH_OK;
}

static const char *const class_metrics[] = {"iou", "precision", "recall", NULL};

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_MASK,
                             .flags = TH_TASK_SMOOTHS_LABELS,
                             .plan = make_plan,
                             .describe = describe,
                             .measure = measure,
                             .predict = predict,
                             .class_metrics = class_metrics,
                             .measure_class = measure_class,
                             .review = review};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "segmentation", .options = options,
                    .table = &task, .summary = "a class for each pixel, by cross-entropy"))
