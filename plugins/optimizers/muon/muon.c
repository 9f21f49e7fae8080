/* torch.optim.Muon, with its Newton-Schulz iteration in fp32 where PyTorch has bf16. */
#include <trainhost/plugin.h>

enum scalar {
    RATE,
    MOMENTUM,
    ONE_MINUS_MOMENTUM,
};

static const th_option *const options[] = {
    TH_OPTION("lr", TH_OPTION_REAL, "learning rate", .fallback = "0.001", .range = "[0, inf)"),
    TH_OPTION("weight_decay", TH_OPTION_REAL, "times the rate, what a weight loses in a step",
              .fallback = "0.1", .range = "[0, inf)"),
    TH_OPTION("momentum", TH_OPTION_REAL, "decay of the gradient's mean", .fallback = "0.95",
              .range = "[0, 1)"),
    TH_OPTION("nesterov", TH_OPTION_BOOL, "use Nesterov's momentum", .fallback = "true"),
    TH_OPTION("ns_coefficients", TH_OPTION_REAL, "of the Newton-Schulz polynomial",
              .fallback = "3.4445, -4.775, 2.0315", .min_items = 3, .max_items = 3),
    TH_OPTION("ns_steps", TH_OPTION_INTEGER, "of the Newton-Schulz iteration", .fallback = "5",
              .range = "[0, 99]"),
    TH_OPTION("eps", TH_OPTION_REAL, "the least that a step's norm is taken to be",
              .fallback = "1e-7", .range = "[0, inf)"),
    TH_OPTION("adjust_lr_fn", TH_OPTION_CHOICE, "how a matrix's shape scales its rate",
              .fallback = "original", .choices = "original|match_rms_adamw"),
    NULL,
};

/* Brings the singular values of x near 1. The Gram matrix is that of its shorter side. */
static th_value orthogonalize(const th_update *update, th_value x, uint32_t is_tall)
{
    const th_options *given = update->options;
    const double a = given->real(given, "ns_coefficients", 0);
    const double b = given->real(given, "ns_coefficients", 1);
    const double c = given->real(given, "ns_coefficients", 2);
    th_value norm = th_sqrt(th_sum(th_multiply(x, x)));
    x = th_divide(x, th_maximum(norm, th_constant(x.graph, th_option_real(given, "eps"))));
    for (int64_t left = th_option_integer(given, "ns_steps"); left > 0; left--) {
        th_value gram = update->product(update, x, is_tall, x, !is_tall);
        th_value squared = update->product(update, gram, 0, gram, 0);
        th_value factor = th_add_scaled(th_scale(gram, b), squared, c);
        th_value moved = update->product(update, is_tall ? x : factor, 0, is_tall ? factor : x, 0);
        x = th_add_scaled(moved, x, a);
    }
    return x;
}

static void describe(const th_update *update)
{
    const th_options *given = update->options;
    const double momentum = th_option_real(given, "momentum");
    th_value keep = th_cycled(update, MOMENTUM, momentum);
    th_value share =
        th_multiply(update->gradient, th_cycled(update, ONE_MINUS_MOMENTUM, 1 - momentum));
    th_value step = th_accumulate_by(update, "momentum_buffer", keep, share);
    if (th_option_integer(given, "nesterov"))
        step = th_add(share, th_multiply(step, keep));

    const th_shape shape = th_shape_of(update->parameter);
    const double rows = (double)shape.dims[0], columns = (double)shape.dims[1];
    const double scale = th_option_integer(given, "adjust_lr_fn") ? 0.2 * sqrt(fmax(rows, columns))
                                                                  : sqrt(fmax(1, rows / columns));
    step = th_scale(orthogonalize(update, step, rows > columns), scale);
    step = th_add_scaled(step, update->parameter, update->weight_decay);
    step = th_multiply(step, update->scalar(update, RATE));
    update->assign(update, update->parameter, th_subtract(update->parameter, step));
}

static void compute_scalars(const th_optimizer_step *step, double *scalars)
{
    scalars[RATE] = step->rate;
    scalars[MOMENTUM] = step->momentum;
    scalars[ONE_MINUS_MOMENTUM] = 1 - step->momentum;
}

static const th_optimizer optimizer = {.size = sizeof optimizer,
                                       .describe = describe,
                                       .compute_scalars = compute_scalars,
                                       .flags =
                                           TH_OPTIMIZER_CYCLES_MOMENTUM | TH_OPTIMIZER_OF_MATRICES};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "muon", .options = options,
                    .table = &optimizer,
                    .summary = "orthogonalized momentum, for a group of matrices"))
