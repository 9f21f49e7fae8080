/* Any number of classes a sample. The scores and the target, of 0s and 1s, are [N, K]. */
#include <math.h>
#include <stdlib.h>
#include <task/by_class.h>

static void describe(const th_objective *objective)
{
    const th_value scores = objective->output(objective, NULL), target = objective->target;
    const th_shape shape = th_shape_of(target);
    scores_expect(objective, scores, shape, "");
    /* -log(sigmoid(x)) is softplus(-x), and -log(1 - sigmoid(x)) is softplus(x). */
    const th_value losses = th_softplus(th_select(target, th_scale(scores, -1), scores));
    objective->loss(objective, th_sum(losses), th_number(scores, (double)th_shape_count(&shape)));

    const th_value predicted = th_greater(scores, th_number(scores, 0));
    objective->sum(objective, "hits", th_sum(th_multiply(predicted, target)));
    objective->sum(objective, "ones", th_sum(th_add(predicted, target)));
    objective->metric(objective, "f1", TH_HIGHER_IS_BETTER);
    if (objective->training)
        return;
    const th_value hits = th_sum_over(th_multiply(predicted, target), 0);
    const th_value actual = th_sum_over(target, 0);
    by_class_describe(objective, hits, actual, th_sum_over(predicted, 0));
}

static double measure(const char *metric, const th_totals *totals)
{
    (void)metric;
    const double ones = th_total(totals, "ones");
    return ones == 0 ? 0 : 2 * th_total(totals, "hits") / ones;
}

static th_status predict(const th_prediction *prediction, th_error *error)
{
    const th_array *logits = prediction->output(prediction, NULL);
    int64_t present = 0;
    for (int64_t k = 0; k < th_shape_count(&logits->shape); k++)
        present += ((const float *)logits->data)[k] > 0;
    TH_TRY(prediction_list_best(prediction, "labels", logits, present, false, error));
    return prediction_list_best(prediction, "top", logits, prediction->top, false, error);
}

/* A mistake is as bad as its loss. No class is taken for another, so there is no matrix. */
static th_status review(const th_review *sample, th_error *error)
{
    const float *scores = sample->output->data, *target = sample->target->data;
    const int64_t classes = th_shape_count(&sample->target->shape);
    int64_t *actual = malloc(2 * (size_t)(classes + 1) * sizeof *actual);
    if (!actual)
        return th_fail(error, TH_NO_MEMORY, "no memory for the lists of classes");
    int64_t *predicted = actual + classes + 1, actual_count = 0, predicted_count = 0, wrong = 0;
    double loss = 0;
    for (int64_t k = 0; k < classes; k++) {
        if (target[k] > 0)
            actual[actual_count++] = k;
        if (scores[k] > 0)
            predicted[predicted_count++] = k;
        wrong += (target[k] > 0) != (scores[k] > 0);
        const double against = target[k] > 0 ? -scores[k] : scores[k];
        loss += (fmax(against, 0) + log1p(exp(-fabs(against)))) / (double)classes;
    }
    actual[actual_count] = predicted[predicted_count] = TH_NO_CLASS;
    char remark[64];
    snprintf(remark, sizeof remark, "loss %.2f", loss);
    if (wrong)
        sample->mistake(sample, loss, remark, actual, predicted, NULL);
    free(actual);
    return TH_OK;
}

static const char *const class_metrics[] = {"f1", "precision", "recall", NULL};

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_LABELS,
                             .describe = describe,
                             .measure = measure,
                             .predict = predict,
                             .class_metrics = class_metrics,
                             .measure_class = by_class_measure,
                             .review = review};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "multilabel", .table = &task,
                    .summary = "any number of classes a sample, by binary cross-entropy"))
