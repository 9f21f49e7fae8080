/* An id for each position of a sequence. The scores are [N, T, K], and the target is [N, T]. */
#include <task/cross_entropy.h>

#define NOT_SCORED (-100)

static const th_option *const options[] = {CLASS_WEIGHTS_OPTION, NULL};

static th_status make_plan(const th_task_context *context, th_task_plan *plan, th_error *error)
{
    if (context->target->rank != 1 || context->target->type != TH_INT64)
        return th_fail(error, TH_INVALID, "a target must be a row of ids, but it is %s of %s",
                       shape_text(context->target).text,
                       context->target->type == TH_INT64 ? "integers" : "reals");
    plan->has_ignored_label = 1;
    plan->ignored_label = NOT_SCORED;
    return class_weights_plan(context, plan, error);
}

static void describe(const th_objective *objective)
{
    const th_value scores = objective->output(objective, NULL);
    const th_shape shape = {
        TH_FLOAT32,
        3,
        {objective->samples, th_dim(objective->target, 1), objective->context->classes}};
    scores_expect(objective, scores, shape, "");
    cross_entropy_describe(objective, (scoring){.scores = scores,
                                                .axis = 2,
                                                .has_ignored_label = true,
                                                .ignored_label = NOT_SCORED});
    if (!objective->training)
        objective->metric(objective, "perplexity", TH_LOWER_IS_BETTER);
}

static const th_task task = {.size = sizeof task,
                             .target_kind = TH_TARGET_CLASSES,
                             .flags = TH_TASK_SMOOTHS_LABELS,
                             .plan = make_plan,
                             .describe = describe,
                             .measure = cross_entropy_measure};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_TASK, .name = "next_token", .options = options, .table = &task,
                    .summary = "an id for each position, by cross-entropy; -100 is not scored"))
