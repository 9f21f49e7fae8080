#include "cross_entropy.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define KEY "class_weights"

static bool is_balanced(const th_options *given)
{
    return given->count(given, KEY) == 1 && strcasecmp(th_option_text(given, KEY), "balanced") == 0;
}

/* NaN where the item is no weight. */
static double given_weight(const th_options *given, uint32_t item)
{
    const char *text = given->text(given, KEY, item);
    char *end;
    const double weight = strtod(text, &end);
    return end > text && !*end && weight >= 0 && weight <= FLT_MAX ? weight : NAN;
}

th_status class_weights_plan(const th_task_context *context, th_task_plan *plan, th_error *error)
{
    const th_options *given = context->options;
    const uint32_t count = given->count(given, KEY);
    plan->counts_classes = is_balanced(given);
    if (count == 0 || plan->counts_classes)
        return TH_OK;
    double sum = 0;
    for (uint32_t item = 0; item < count; item++)
        if (isnan(sum += given_weight(given, item)))
            return th_fail(error, TH_INVALID,
                           KEY ": expected `balanced`, or numbers from 0, but item %u is neither",
                           item + 1);
    if (count != context->classes)
        return th_fail(error, TH_INVALID,
                       KEY " has %u number%s, but there are %" PRId64 " classes; give one a class",
                       count, count == 1 ? "" : "s", context->classes);
    return sum > 0 ? TH_OK : th_fail(error, TH_INVALID, KEY " are all 0, so nothing is learnt");
}

/* As scikit-learn's: each class that occurs weighs the same in all. The others get 0. */
static void balance(const th_task_context *context, float *weights)
{
    double samples = 0, occurring = 0;
    for (int64_t k = 0; k < context->classes; k++) {
        samples += (double)context->class_counts[k];
        occurring += context->class_counts[k] > 0;
    }
    for (int64_t k = 0; k < context->classes; k++)
        if (context->class_counts[k] > 0)
            weights[k] = (float)(samples / (occurring * (double)context->class_counts[k]));
}

/* [classes] */
static th_value class_weights(const th_objective *objective)
{
    const th_task_context *context = objective->context;
    float *weights = calloc((size_t)context->classes, sizeof *weights);
    if (!weights) {
        objective_refuse(objective, "no memory for " KEY);
        return objective->target;
    }
    if (is_balanced(context->options))
        balance(context, weights);
    else
        for (uint32_t k = 0; k < context->classes; k++)
            weights[k] = (float)given_weight(context->options, k);
    const th_shape shape = {TH_FLOAT32, 1, {context->classes}};
    const th_value made = objective->graph->constant(objective->graph, &shape, weights);
    free(weights);
    return made;
}

static th_value count_scored(th_value target, scoring how)
{
    const th_shape shape = th_shape_of(how.scores);
    const int64_t all = th_shape_count(&shape) / th_dim(how.scores, (uint32_t)how.axis);
    const th_value rows = th_number(target, (double)all);
    if (!how.has_ignored_label)
        return rows;
    return th_subtract(rows, th_sum(th_equal(target, th_number(rows, (double)how.ignored_label))));
}

static th_value weigh_scored(th_value target, scoring how, th_value weights)
{
    const th_value classes = th_reshape(target, -1), zero = th_number(target, 0);
    if (!how.has_ignored_label)
        return th_sum(th_gather(weights, 0, classes));
    const th_value ignored = th_equal(classes, th_number(target, (double)how.ignored_label));
    return th_sum(
        th_select(ignored, zero, th_gather(weights, 0, th_select(ignored, zero, classes))));
}

void cross_entropy_describe(const th_objective *objective, scoring how)
{
    const th_task_context *context = objective->context;
    const th_value target = objective->target;
    const bool is_weighted = objective->training && th_option_is_set(context->options, KEY);
    const bool is_soft = has_dims(target, th_shape_of(how.scores));
    const th_value inputs[] = {how.scores, target, is_weighted ? class_weights(objective) : target};
    const th_attribute attributes[] = {
        {TH_ATTRIBUTE_AXIS, (double)how.axis},
        {TH_ATTRIBUTE_LABEL_SMOOTHING, objective->training ? context->label_smoothing : 0},
        {TH_ATTRIBUTE_IGNORE_INDEX, (double)how.ignored_label}};
    const th_value loss =
        objective->graph->apply(objective->graph, TH_OP_CROSS_ENTROPY, inputs, is_weighted ? 3 : 2,
                                attributes, how.has_ignored_label ? 3 : 2);
    const th_value scored = count_scored(target, how);
    objective->loss(objective, loss,
                    is_weighted && !is_soft ? weigh_scored(target, how, inputs[2]) : scored);
    objective->sum(objective, "correct", objective->graph->output(loss, 1));
    objective->sum(objective, "scored", scored);
    objective->metric(objective, "accuracy", TH_HIGHER_IS_BETTER);
}

double cross_entropy_measure(const char *metric, const th_totals *totals)
{
    return strcmp(metric, "perplexity") == 0
               ? exp(th_mean_loss(totals))
               : th_total(totals, "correct") / th_total(totals, "scored");
}

th_value sum_by_class(th_value amounts, th_value classes, int64_t count)
{
    return th_sum_over(th_scatter_add(amounts, 1, classes, count), 0);
}
