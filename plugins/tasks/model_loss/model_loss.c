/* The model computes its own loss, the mean over its batch. Each piece counts by its samples. */
#include <task/scores.h>

static void describe(const th_objective *objective)
{
    const th_value mean = objective->output(objective, NULL);
    const th_shape shape = th_shape_of(mean);
    if (th_shape_count(&shape) != 1)
        objective_refuse(objective, "the model must return one number, its loss, but gives %s",
                         shape_text(&shape).text);
    const th_value samples = th_number(mean, (double)objective->samples);
    objective->loss(objective, th_multiply(mean, samples), samples);
}

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_ANY,
                             .flags = TH_TASK_LOSS_IN_MODEL,
                             .describe = describe};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "model_loss", .table = &task,
                    .summary = "the model takes the target, and returns its own loss"))
