/* torch.optim.RMSprop. */
#include <trainhost/plugin.h>

enum scalar {
    RATE,
    MOMENTUM,
};

static const th_option *const options[] = {
    TH_OPTION("lr", TH_OPTION_REAL, "learning rate", .fallback = "0.01", .range = "[0, inf)"),
    TH_OPTION("alpha", TH_OPTION_REAL, "decay of the mean of the gradient's square",
              .fallback = "0.99", .range = "[0, 1)"),
    TH_OPTION("eps", TH_OPTION_REAL, "added to the denominator", .fallback = "1e-8",
              .range = "[0, inf)"),
    TH_OPTION("weight_decay", TH_OPTION_REAL, "L2 penalty", .fallback = "0", .range = "[0, inf)"),
    TH_OPTION("momentum", TH_OPTION_REAL, "momentum factor", .fallback = "0", .range = "[0, inf)"),
    TH_OPTION("centered", TH_OPTION_BOOL, "divide by the gradient's deviation from its mean",
              .fallback = "false"),
    NULL,
};

static void describe(const th_update *update)
{
    const th_options *given = update->options;
    double alpha = th_option_real(given, "alpha");
    double momentum = th_option_real(given, "momentum");
    th_value gradient = th_add_scaled(update->gradient, update->parameter, update->weight_decay);
    th_value square =
        th_accumulate(update, "square_avg", alpha, th_multiply(gradient, gradient), 1 - alpha);
    if (th_option_integer(given, "centered")) {
        th_value mean = th_accumulate(update, "grad_avg", alpha, gradient, 1 - alpha);
        square = th_subtract(square, th_multiply(mean, mean));
    }
    th_value eps = th_constant(gradient.graph, th_option_real(given, "eps"));
    th_value step = th_divide(gradient, th_add(th_sqrt(square), eps));
    if (momentum != 0 || update->cycles_momentum)
        step = th_accumulate_by(update, "momentum_buffer", th_cycled(update, MOMENTUM, momentum),
                                step);
    step = th_multiply(step, update->scalar(update, RATE));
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

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "rmsprop", .options = options,
                    .table = &optimizer, .summary = "RMSprop"))
