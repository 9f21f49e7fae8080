/* Layer-wise adaptive rate scaling (You, Gitman and Ginsburg, 2017), with each tensor as a layer:
 *     local = trust_coefficient * |w| / (|g| + weight_decay * |w|)
 *     v = momentum * v + lr * local * (g + weight_decay * w)
 *     w = w - v
 */
#include <trainhost/plugin.h>

enum scalar {
    RATE,
    MOMENTUM,
};

static const th_option *const options[] = {
    TH_OPTION("lr", TH_OPTION_REAL, "the global learning rate", .fallback = "1",
              .range = "[0, inf)"),
    TH_OPTION("momentum", TH_OPTION_REAL, "momentum factor", .fallback = "0.9",
              .range = "[0, inf)"),
    TH_OPTION("weight_decay", TH_OPTION_REAL, "L2 penalty", .fallback = "0", .range = "[0, inf)"),
    TH_OPTION("trust_coefficient", TH_OPTION_REAL, "a step's size as a fraction of its tensor's",
              .fallback = "0.001", .range = "(0, inf)"),
    NULL,
};

static th_value norm(th_value a)
{
    return th_sqrt(th_sum(th_multiply(a, a)));
}

/* It is 1 where either norm is 0, or else a bias that starts at zero could never leave it. */
static th_value local_rate(const th_update *update)
{
    th_value weights = norm(update->parameter);
    th_value gradient = norm(update->gradient);
    th_value trusted = th_scale(weights, th_option_real(update->options, "trust_coefficient"));
    th_value ratio = th_divide(trusted, th_add_scaled(gradient, weights, update->weight_decay));
    return th_select(th_minimum(weights, gradient), ratio, th_constant(ratio.graph, 1));
}

static void describe(const th_update *update)
{
    double momentum = th_option_real(update->options, "momentum");
    th_value rate = th_multiply(local_rate(update), update->scalar(update, RATE));
    th_value step = th_add_scaled(update->gradient, update->parameter, update->weight_decay);
    step = th_multiply(step, rate);
    if (momentum != 0 || update->cycles_momentum)
        step = th_accumulate_by(update, "momentum_buffer", th_cycled(update, MOMENTUM, momentum),
                                step);
    update->assign(update, update->parameter, th_subtract(update->parameter, step));
}

static void compute_scalars(const th_optimizer_step *step, double *scalars)
{
    scalars[RATE] = step->rate;
    scalars[MOMENTUM] = step->momentum;
}

static const th_optimizer optimizer = {.size = sizeof optimizer,
                                       .describe = describe,
                                       .compute_scalars = compute_scalars,
                                       .flags = TH_OPTIMIZER_CYCLES_MOMENTUM};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "lars", .options = options,
                    .table = &optimizer,
                    .summary = "SGD with a rate for each tensor, for large batches"))
