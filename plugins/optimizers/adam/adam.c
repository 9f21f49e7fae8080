/* torch.optim.Adam and AdamW. */
#include <trainhost/plugin.h>

enum scalar {
    STEP_SIZE,         /* the rate over the first moment's bias correction */
    SECOND_CORRECTION, /* 1 / sqrt(the second moment's bias correction) */
    DECAY,             /* the fraction of itself that AdamW takes from a parameter */
    BETA1,
    ONE_MINUS_BETA1,
};

#define SHARED_OPTIONS                                                                             \
    TH_OPTION("lr", TH_OPTION_REAL, "learning rate", .fallback = "0.001", .range = "[0, inf)"),    \
        TH_OPTION("betas", TH_OPTION_REAL, "decay of the gradient's mean and of its square's",     \
                  .fallback = "0.9, 0.999", .range = "[0, 1)", .min_items = 2, .max_items = 2),    \
        TH_OPTION("eps", TH_OPTION_REAL, "added to the denominator", .fallback = "1e-8",           \
                  .range = "[0, inf)"),                                                            \
        TH_OPTION("amsgrad", TH_OPTION_BOOL, "divide by the largest second moment so far",         \
                  .fallback = "false")

static const th_option *const adam_options[] = {
    SHARED_OPTIONS,
    TH_OPTION("weight_decay", TH_OPTION_REAL, "L2 penalty", .fallback = "0", .range = "[0, inf)"),
    NULL,
};

static const th_option *const adamw_options[] = {
    SHARED_OPTIONS,
    TH_OPTION("weight_decay", TH_OPTION_REAL, "times the rate, what a weight loses in a step",
              .fallback = "0.01", .range = "[0, inf)"),
    NULL,
};

/* Moves the moments, and returns what is to be subtracted from the parameter. */
static th_value adaptive_step(const th_update *update, th_value gradient)
{
    const th_options *given = update->options;
    double beta1 = given->real(given, "betas", 0);
    double beta2 = given->real(given, "betas", 1);
    th_value share = th_multiply(gradient, th_cycled(update, ONE_MINUS_BETA1, 1 - beta1));
    th_value first = th_accumulate_by(update, "exp_avg", th_cycled(update, BETA1, beta1), share);
    th_value second =
        th_accumulate(update, "exp_avg_sq", beta2, th_multiply(gradient, gradient), 1 - beta2);
    if (th_option_integer(given, "amsgrad")) {
        th_value largest = update->state(update, "max_exp_avg_sq", 0);
        second = th_maximum(largest, second);
        update->assign(update, largest, second);
    }
    th_value deviation = th_multiply(th_sqrt(second), update->scalar(update, SECOND_CORRECTION));
    deviation = th_add(deviation, th_constant(gradient.graph, th_option_real(given, "eps")));
    return th_multiply(th_divide(first, deviation), update->scalar(update, STEP_SIZE));
}

static void describe_adam(const th_update *update)
{
    th_value gradient = th_add_scaled(update->gradient, update->parameter, update->weight_decay);
    th_value step = adaptive_step(update, gradient);
    update->assign(update, update->parameter, th_subtract(update->parameter, step));
}

/* The decay joins the step, since 1 - DECAY would lose most of its digits in fp32. */
static void describe_adamw(const th_update *update)
{
    th_value step = adaptive_step(update, update->gradient);
    if (update->weight_decay != 0)
        step = th_add(step, th_multiply(update->parameter, update->scalar(update, DECAY)));
    update->assign(update, update->parameter, th_subtract(update->parameter, step));
}

static void compute_scalars(const th_optimizer_step *step, double *scalars)
{
    const th_options *given = step->options;
    double steps = (double)step->step;
    scalars[BETA1] = step->cycles_momentum ? step->momentum : given->real(given, "betas", 0);
    scalars[ONE_MINUS_BETA1] = 1 - scalars[BETA1];
    scalars[STEP_SIZE] = step->rate / (1 - pow(scalars[BETA1], steps));
    scalars[SECOND_CORRECTION] = 1 / sqrt(1 - pow(given->real(given, "betas", 1), steps));
    scalars[DECAY] = step->rate * th_option_real(given, "weight_decay");
}

static const th_optimizer adam = {.size = sizeof adam,
                                  .describe = describe_adam,
                                  .compute_scalars = compute_scalars,
                                  .flags = TH_OPTIMIZER_CYCLES_MOMENTUM};
static const th_optimizer adamw = {.size = sizeof adamw,
                                   .describe = describe_adamw,
                                   .compute_scalars = compute_scalars,
                                   .flags = TH_OPTIMIZER_CYCLES_MOMENTUM};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "adam", .options = adam_options,
                    .table = &adam, .summary = "Adam"),
          TH_PLUGIN(.kind = TH_KIND_OPTIMIZER, .name = "adamw", .options = adamw_options,
                    .table = &adamw, .summary = "Adam with decoupled weight decay"))
