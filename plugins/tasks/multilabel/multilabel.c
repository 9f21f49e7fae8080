/* Any number of classes a sample. The scores and the target, of 0s and 1s, are [N, K]. */
#include <task/scores.h>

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

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_LABELS,
                             .describe = describe,
                             .measure = measure,
                             .predict = predict};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "multilabel", .table = &task,
                    .summary = "any number of classes a sample, by binary cross-entropy"))
