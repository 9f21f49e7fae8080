#include "by_class.h"

#include <string.h>

void by_class_describe(const th_objective *objective, th_value hits, th_value actual,
                       th_value predicted)
{
    objective->sum(objective, "class_hits", hits);
    objective->sum(objective, "class_samples", actual);
    objective->sum(objective, "class_predictions", predicted);
}

double by_class_measure(const char *metric, int64_t number, const th_totals *totals)
{
    const double hits = totals->get(totals, "class_hits", number);
    const double actual = totals->get(totals, "class_samples", number);
    const double predicted = totals->get(totals, "class_predictions", number);
    if (strcmp(metric, TH_CLASS_SUPPORT) == 0)
        return actual;
    const double whole = strcmp(metric, "recall") == 0      ? actual
                         : strcmp(metric, "precision") == 0 ? predicted
                         : strcmp(metric, "f1") == 0        ? (actual + predicted) / 2
                                                            : actual + predicted - hits;
    return whole == 0 ? 0 : hits / whole;
}

bool by_class_occurs(int64_t number, const th_totals *totals)
{
    return totals->get(totals, "class_samples", number) > 0 ||
           totals->get(totals, "class_predictions", number) > 0;
}

int64_t best_class(const float *scores, int64_t count, int64_t stride)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        best = scores[k * stride] > scores[best * stride] ? k : best;
    return best;
}
