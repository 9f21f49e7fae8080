/* Cross-entropy. */
#include "streaming.h"

#include <math.h>

/* Passes over NaNs. */
static float highest_of(const float *scores, int64_t count, bool *has_nan)
{
    enum {
        CHAINS = 4 /* independent, to hide a comparison's latency */
    };
    vector highest[CHAINS];
    integers nans = {0};
    for (int chain = 0; chain < CHAINS; chain++)
        highest[chain] = splat(-INFINITY);
    int64_t k = 0;
    for (; k + CHAINS * LANES <= count; k += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            fetch(scores, k + chain * LANES + AHEAD);
            vector next = load(scores + k + chain * LANES);
            nans |= is_nan(next);
            highest[chain] = choose(next > highest[chain], next, highest[chain]);
        }
    }
    float result = -INFINITY;
    for (int i = 0; k > 0 && i < CHAINS * LANES; i++)
        result = highest[i / LANES][i % LANES] > result ? highest[i / LANES][i % LANES] : result;
    *has_nan = false;
    for (int lane = 0; lane < LANES; lane++)
        *has_nan |= nans[lane] != 0;
    for (; k < count; k++) {
        result = scores[k] > result ? scores[k] : result;
        *has_nan |= isnan(scores[k]) != 0;
    }
    return result;
}

/* Of e^(score - highest), each of which also goes to `terms` unless that is NULL. */
INLINE double exponentials_sum(float *terms, const float *scores, int64_t count, float highest)
{
    enum {
        RUN = 32 * LANES /* bounds the terms of a sum in fp32 */
    };
    double sum = 0;
    for (int64_t first = 0; first < count; first += RUN) {
        vector total = {0};
        for (int64_t k = first; k < smaller(first + RUN, count); k += LANES) {
            vector term = exponential(load_some(scores + k, count - k, -INFINITY) - highest);
            if (terms)
                store_some(terms + k, term, count - k);
            total += term;
        }
        sum += lanes_sum(total);
    }
    return sum;
}

static bool is_predicted(const loss_row *row, int64_t label, float highest, bool has_nan)
{
    for (int64_t k = 0; has_nan && k < row->count; k++)
        if (isnan(row->scores[k]))
            return k == label;
    if (row->scores[label] != highest)
        return false;
    return label == 0 || highest_of(row->scores, label, &has_nan) < highest;
}

/* Of class k in a soft target. */
static double soft_weight(const loss_row *row, int64_t k)
{
    return (1 - row->smoothing) * (float)row->target[k] + row->smoothing / (double)row->count;
}

/* What the loss needs of the scores, before their gradient may take their place. It is
 * weight * log(the sum of e^(score - highest)) + gap. */
typedef struct survey {
    double weight, gap;
    int64_t label;
} survey;

static survey survey_of(const loss_row *row, float highest)
{
    survey found = {.weight = !row->is_soft, .label = row->is_soft ? 0 : *row->target};
    if (!row->is_soft)
        found.gap = (1 - row->smoothing) * ((double)highest - row->scores[found.label]);
    for (int64_t k = 0; row->is_soft && k < row->count; k++) {
        found.weight += soft_weight(row, k);
        found.gap += soft_weight(row, k) * ((double)highest - row->scores[k]);
        if ((float)row->target[k] > (float)row->target[found.label])
            found.label = k;
    }
    for (int64_t k = 0; !row->is_soft && row->smoothing > 0 && k < row->count; k++)
        found.gap += row->smoothing / (double)row->count * ((double)highest - row->scores[k]);
    return found;
}

static double cross_entropy(const loss_row *row, bool *is_correct, float *gradient, float scale)
{
    const int64_t count = row->count;
    bool has_nan;
    const float highest = highest_of(row->scores, count, &has_nan);
    const survey found = survey_of(row, highest);
    const double own = (double)row->scores[found.label] - highest;
    *is_correct = is_predicted(row, found.label, highest, has_nan);
    const double sum = gradient ? exponentials_sum(gradient, row->scores, count, highest)
                                : exponentials_sum(NULL, row->scores, count, highest);
    for (int64_t k = 0; gradient && row->is_soft && k < count; k++)
        gradient[k] = (float)(scale * (found.weight * gradient[k] / sum - soft_weight(row, k)));
    if (gradient && !row->is_soft) {
        const double uniform = row->smoothing / (double)count;
        const float share = (float)(scale / sum), offset = (float)(scale * uniform);
        for (int64_t k = 0; k < count; k += LANES)
            store_some(gradient + k, load_some(gradient + k, count - k, 0) * share - offset,
                       count - k);
        gradient[found.label] = (float)(scale * (exp(own) / sum - uniform - (1 - row->smoothing)));
    }
    return found.weight * log(sum) + found.gap;
}

const loss_kernels VARIANT(loss) = {cross_entropy};
