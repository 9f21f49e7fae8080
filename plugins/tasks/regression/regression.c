/* Reals, in the output's shape. */
#include <math.h>
#include <string.h>
#include <task/scores.h>

enum loss {
    MSE,
    L1,
    HUBER
};

static const th_option *const options[] = {
    TH_OPTION("loss", TH_OPTION_CHOICE, "the squared error, the absolute one, or Huber's",
              .fallback = "mse", .choices = "mse|l1|huber"),
    TH_OPTION("delta", TH_OPTION_REAL, "the error at which huber turns from square to line",
              .fallback = "1", .range = "(0, 1e18]"),
    NULL,
};

/* A sample's shape without its dimensions of 1, so that one number fits [N, 1]. */
static th_shape squeezed(th_shape batch)
{
    th_shape kept = {TH_FLOAT32, 1, {batch.dims[0]}};
    for (uint32_t axis = 1; axis < batch.rank; axis++)
        if (batch.dims[axis] != 1)
            kept.dims[kept.rank++] = batch.dims[axis];
    return kept;
}

static th_value huber(th_value distance, double delta)
{
    const th_value near = th_minimum(distance, th_number(distance, delta));
    return th_multiply(near, th_add_scaled(distance, near, -0.5));
}

static void describe(const th_objective *objective)
{
    const th_options *given = objective->context->options;
    const th_value output = objective->output(objective, NULL);
    const th_shape shape = th_shape_of(output), wanted = th_shape_of(objective->target);
    const th_shape own = squeezed(shape), other = squeezed(wanted);
    if (memcmp(&own, &other, sizeof own) != 0)
        objective_refuse(objective, "the model's output is %s, but the targets are %s",
                         shape_text(&shape).text, shape_text(&wanted).text);
    const th_value error = th_subtract(output, th_reshape_to(objective->target, shape));
    const th_value distance = th_abs(error);
    const th_value distances = th_sum(distance), squares = th_sum(th_multiply(error, error));
    const int64_t loss = th_option_integer(given, "loss");
    objective->loss(objective,
                    loss == HUBER ? th_sum(huber(distance, th_option_real(given, "delta")))
                    : loss == L1  ? distances
                                  : squares,
                    th_number(error, (double)th_shape_count(&shape)));
    objective->sum(objective, "distances", distances);
    objective->metric(objective, "mae", TH_LOWER_IS_BETTER);
    if (objective->training)
        return;
    objective->sum(objective, "squares", squares);
    objective->metric(objective, "rmse", TH_LOWER_IS_BETTER);
}

static double measure(const char *metric, const th_totals *totals)
{
    const double count = th_total(totals, "count");
    return strcmp(metric, "mae") == 0 ? th_total(totals, "distances") / count
                                      : sqrt(th_total(totals, "squares") / count);
}

static th_status predict(const th_prediction *prediction, th_error *error)
{
    (void)error;
    prediction->array(prediction, "values", prediction->output(prediction, NULL));
    return TH_OK;
}

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_REALS,
                             .describe = describe,
                             .measure = measure,
                             .predict = predict};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "regression", .options = options, .table = &task,
                    .summary = "reals, by the squared, absolute or Huber loss"))
