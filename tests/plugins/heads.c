/* Small models for the tasks' tests, and a task for the one with two heads. */
#include <trainhost/plugin.h>

#define HIDDEN 6

/* Of rows, of the positions of a sequence, or of the pixels of an image. */
static th_value dense(th_scope root, const char *name, th_value x, int64_t features)
{
    return th_linear_with(root, name, x, (th_dense){.features = features, .per_pixel = 1});
}

static th_value describe_layers(th_scope root, th_value x, const th_model_context *context)
{
    return dense(root, "scores", th_tanh(dense(root, "hidden", x, HIDDEN)), context->classes);
}

static th_value describe_heads(th_scope root, th_value x, const th_model_context *context)
{
    x = th_tanh(dense(root, "hidden", th_cat(x, context->input(context, 1), 1), HIDDEN));
    context->output(context, "log_deviation", dense(root, "spread", x, context->classes));
    const th_value mean = dense(root, "scores", x, context->classes);
    context->output(context, "mean", mean);
    return mean;
}

/* The likelihood of a normal distribution. */
static void describe_likelihood(const th_objective *objective)
{
    const th_value log_deviation = objective->output(objective, "log_deviation");
    const th_value error = th_subtract(objective->output(objective, NULL), objective->target);
    const th_value z = th_divide(error, th_exp(log_deviation));
    objective->loss(objective, th_sum(th_add_scaled(log_deviation, th_multiply(z, z), 0.5)),
                    th_number(z, (double)objective->samples));
}

/* Its loss is the mean of error^4. */
static th_value describe_with_loss(th_scope root, th_value x, const th_model_context *context)
{
    const th_value estimate = describe_layers(root, th_flatten(x), context);
    context->output(context, "estimate", estimate);
    const th_value error = th_subtract(estimate, context->input(context, context->input_count - 1));
    const th_value square = th_multiply(error, error);
    return th_mean_over(th_multiply(square, square), 0, 1);
}

static const th_model layers = {.size = sizeof layers, .describe = describe_layers};
static const th_model heads = {.size = sizeof heads, .describe = describe_heads};
static const th_model with_loss = {.size = sizeof with_loss, .describe = describe_with_loss};
static const th_task likelihood = {
    .size = sizeof likelihood, .target_kind = TH_TARGET_REALS, .describe = describe_likelihood};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "two_layers", .table = &layers, .summary = "-"),
          TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "two_heads", .table = &heads, .summary = "-"),
          TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "own_loss", .table = &with_loss, .summary = "-"),
          TH_PLUGIN(.kind = TH_KIND_TASK, .name = "two_heads", .table = &likelihood,
                    .summary = "-"))
