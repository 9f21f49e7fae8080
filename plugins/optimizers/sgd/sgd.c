/* torch.optim.SGD. */
#include <trainhost/plugin.h>

enum scalar {
    RATE,
    MOMENTUM,
    GRADIENT_SHARE, /* 1 - dampening, but 1 in the first step, which fills the momentum buffer */
};

static const th_option *const options[] = {
    TH_OPTION("lr", TH_OPTION_REAL, "learning rate", .fallback = "0.001", .range = "[0, inf)"),
    TH_OPTION("momentum", TH_OPTION_REAL, "momentum factor", .fallback = "0", .range = "[0, inf)"),
    TH_OPTION("dampening", TH_OPTION_REAL, "dampening of the momentum", .fallback = "0",
              .range = "[0, 1]"),
    TH_OPTION("nesterov", TH_OPTION_BOOL, "use Nesterov's momentum", .fallback = "false"),
    TH_OPTION("weight_decay", TH_OPTION_REAL, "L2 penalty", .fallback = "0", .range = "[0, inf)"),
    NULL,
};

static void describe(const th_update *update)
{
    double momentum = th_option_real(update->options, "momentum");
    double dampening = th_option_real(update->options, "dampening");
    int64_t nesterov = th_option_integer(update->options, "nesterov");
    th_graph *graph = update->parameter.graph;
    if (nesterov && ((momentum == 0 && !update->cycles_momentum) || dampening != 0))
        graph->refuse(graph, "nesterov needs a momentum above 0, and no dampening");

    th_value step = th_add_scaled(update->gradient, update->parameter, update->weight_decay);
    if (momentum != 0 || update->cycles_momentum) {
        th_value share =
            dampening == 0 ? step : th_multiply(step, update->scalar(update, GRADIENT_SHARE));
        th_value keep = th_cycled(update, MOMENTUM, momentum);
        th_value next = th_accumulate_by(update, "momentum_buffer", keep, share);
        step = nesterov ? th_add(step, th_multiply(next, keep)) : next;
    }
    step = th_multiply(step, update->scalar(update, RATE));
    update->assign(update, update->parameter, th_subtract(update->parameter, step));
}

static void compute_scalars(const th_optimizer_step *step, double *scalars)
{
    scalars[RATE] = step->rate;
    scalars[MOMENTUM] = step->momentum;
    scalars[GRADIENT_SHARE] = step->step == 1 ? 1 : 1 - th_option_real(step->options, "dampening");
}

static const th_optimizer optimizer = {.size = sizeof optimizer,
                                       .describe = describe,
                                       .compute_scalars = compute_scalars,
                                       .flags = TH_OPTIMIZER_CYCLES_MOMENTUM};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "sgd", .options = options,
                    .table = &optimizer, .summary = "stochastic gradient descent, with momentum"))
