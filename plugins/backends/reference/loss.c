/* Cross-entropy. */
#include "definitions.h"

#include <math.h>

/* The first highest score, where a NaN counts as highest. */
static int64_t predicted(const float *scores, int64_t count)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        if (!isnan(scores[best]) && (scores[k] > scores[best] || isnan(scores[k])))
            best = k;
    return best;
}

static double log_sum_exp(const float *scores, int64_t count)
{
    double highest = scores[predicted(scores, count)], sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += exp(scores[k] - highest);
    return highest + log(sum);
}

/* The weight that row n's target gives to class k, of `count`. */
static double weight(const call *op, int64_t n, int64_t k, int64_t count)
{
    const int64_t *targets = (const void *)op->inputs[1];
    return has_soft_targets(op->program, op->node) ? (float)targets[n * count + k]
                                                   : (float)(k == targets[n]);
}

static double smoothed_weight(const call *op, int64_t n, int64_t k, int64_t count)
{
    double smoothing = th_node_attribute(op->node, TH_ATTRIBUTE_LABEL_SMOOTHING);
    return (1 - smoothing) * weight(op, n, k, count) + smoothing / (double)count;
}

static int64_t first_heaviest(const call *op, int64_t n, int64_t count)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        if (weight(op, n, k, count) > weight(op, n, best, count))
            best = k;
    return best;
}

static bool is_ignored(const call *op, int64_t n)
{
    return !has_soft_targets(op->program, op->node) &&
           ((const int64_t *)op->inputs[1])[n] ==
               (int64_t)th_node_attribute(op->node, TH_ATTRIBUTE_IGNORE_INDEX);
}

void cross_entropy(const call *op)
{
    extent size = extent_of_rows(input_shape(op, 0));
    bool is_soft = has_soft_targets(op->program, op->node);
    double loss = 0, correct = 0;
    for (int64_t n = 0; n < size.batch; n++) {
        if (is_ignored(op, n))
            continue;
        const float *scores = op->inputs[0] + n * size.channels;
        double normalizer = log_sum_exp(scores, size.channels);
        for (int64_t k = 0; k < size.channels; k++) {
            double share = smoothed_weight(op, n, k, size.channels);
            if (is_soft || share > 0)
                loss += share * (normalizer - scores[k]);
        }
        correct += predicted(scores, size.channels) == first_heaviest(op, n, size.channels);
    }
    if (op->outputs[0])
        *op->outputs[0] = (float)loss;
    if (op->outputs[1])
        *op->outputs[1] = (float)correct;
}

void cross_entropy_backward(const call *op)
{
    extent size = extent_of_rows(input_shape(op, 0));
    float *gradient = op->outputs[0];
    for (int64_t n = 0; n < size.batch; n++) {
        const float *scores = op->inputs[0] + n * size.channels;
        double normalizer = log_sum_exp(scores, size.channels), total = 0;
        for (int64_t k = 0; k < size.channels; k++)
            total += smoothed_weight(op, n, k, size.channels);
        for (int64_t k = 0; k < size.channels; k++)
            *gradient++ =
                is_ignored(op, n)
                    ? 0
                    : (float)(*op->inputs[2] * (total * exp(scores[k] - normalizer) -
                                                smoothed_weight(op, n, k, size.channels)));
    }
}
