#include "scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool has_dims(th_value value, th_shape shape)
{
    const th_shape own = th_shape_of(value);
    return own.rank == shape.rank && memcmp(own.dims, shape.dims, own.rank * sizeof *own.dims) == 0;
}

void objective_refuse(const th_objective *objective, const char *format, ...)
{
    th_error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    objective->graph->refuse(objective->graph, error.message);
}

void scores_expect(const th_objective *objective, th_value scores, th_shape shape,
                   const char *advice)
{
    const th_shape given = th_shape_of(scores);
    if (!has_dims(scores, shape))
        objective_refuse(objective, "the model must compute scores of shape %s, but gives %s%s",
                         shape_text(&shape).text, shape_text(&given).text, advice);
}

void prediction_open_class(const th_prediction *prediction, int64_t number)
{
    const char *name = prediction->class_name(prediction, number);
    prediction->open_object(prediction, NULL);
    prediction->integer(prediction, "class", number);
    if (name)
        prediction->text(prediction, "name", name);
}

typedef struct ranked {
    double score;
    int64_t number;
} ranked;

static int compare_ranks(const void *first, const void *second)
{
    const ranked *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

th_status prediction_list_best(const th_prediction *prediction, const char *key,
                               const th_array *logits, int64_t most, bool is_exclusive,
                               th_error *error)
{
    if (logits->shape.rank != 1)
        return th_fail(error, TH_INVALID, "the model must give one score a class, but gives %s",
                       shape_text(&logits->shape).text);
    const int64_t classes = logits->shape.dims[0];
    ranked *order = malloc((size_t)classes * sizeof *order);
    if (!order)
        return th_fail(error, TH_NO_MEMORY, "no memory for ranking the classes");
    for (int64_t k = 0; k < classes; k++)
        order[k] = (ranked){((const float *)logits->data)[k], k};
    qsort(order, (size_t)classes, sizeof *order, compare_ranks);
    double sum = 0;
    for (int64_t k = 0; k < classes; k++)
        sum += exp(order[k].score - order[0].score);

    prediction->open_list(prediction, key);
    for (int64_t k = 0; k < classes && k < most; k++) {
        const double score = order[k].score;
        prediction_open_class(prediction, order[k].number);
        prediction->real(prediction, "probability",
                         is_exclusive ? exp(score - order[0].score) / sum : 1 / (1 + exp(-score)));
        prediction->real(prediction, "logit", score);
        prediction->close(prediction);
    }
    prediction->close(prediction);
    free(order);
    return TH_OK;
}
