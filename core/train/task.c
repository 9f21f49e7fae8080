#include "train/task.h"

#include "data/class_counts.h"
#include "plugin/defaults.h"
#include "train/model_file.h"

static const split *main_split(const job *work)
{
    return job_split(&work->train) ? &work->train : &work->eval;
}

/* The width of a row, or the channels of an image. */
static int64_t outputs_for(const th_shape *target)
{
    return target->rank == 0 ? 1 : target->dims[target->rank == 3 ? 0 : target->rank - 1];
}

static th_status settle_classes(job *work, th_error *error)
{
    const options *model = work->config.model.options;
    const split *data = main_split(work);
    if (options_integer(model, "classes"))
        work->classes = options_integer(model, "classes");
    if (work->classes <= 0)
        work->classes = data->target.type == TH_FLOAT32 ? outputs_for(&data->target)
                                                        : data->source.info.classes;
    if (work->classes <= 0)
        work->classes = work->config.model_file.info.classes;
    if (work->classes > 0 || work->config.train.target_kind == TH_TARGET_ANY)
        return TH_OK;
    return th_fail(error, TH_INVALID, "%s: [model] needs `classes`: the data set declares none",
                   origin_text(model->origin).text);
}

static void fill_context(job *work)
{
    const run_config *config = &work->config;
    const split *data = main_split(work);
    work->task = (bound_task){
        .table = &config->task.plugin->task,
        .context = {.size = sizeof(th_task_context),
                    .input_count = (uint32_t)data->input_count,
                    .options = &config->task.options->reader,
                    .inputs = data->inputs,
                    .target = &data->target,
                    .classes = work->classes,
                    .vocabulary = data->source.info.is_text ? data->source.info.classes : 0,
                    .label_smoothing = options_real(config->model.options, "label_smoothing")},
        .plan.size = sizeof(th_task_plan)};
}

/* A model that cannot be described fails again, with its message, when the engine opens. */
static bool scores_each_position(const job *work)
{
    const split *data = main_split(work);
    if (data->target.rank != 1 || data->target.type != TH_INT64)
        return false;
    const model_recipe recipe = engine_recipe(&work->config, &work->task, data);
    variables all = {0};
    model_program made;
    th_error ignored;
    const bool does =
        model_program_build(&recipe, TH_PROGRAM_EVALUATE, 1, &all, &made, &ignored) == TH_OK &&
        made.outputs.items[0].shape.rank == 3;
    model_program_free(&made);
    variables_free(&all);
    return does;
}

th_status task_bind(job *work, th_error *error)
{
    run_config *config = &work->config;
    TH_TRY(model_file_load(work, error));
    TH_TRY(settle_classes(work, error));
    fill_context(work);
    if (options_find(config->task.options, "plugin")->given)
        return TH_OK;
    const char *usual = scores_each_position(work) ? SEQUENCE_TASK : DEFAULT_TASK;
    if (text_equal(config->task.plugin->name, usual))
        return TH_OK;
    run_config_read_task(config, config->run->owner, work->plugins, usual);
    TH_TRY(settings_report(config->run->owner, error));
    fill_context(work);
    return TH_OK;
}

/* A run that has begun keeps its counts, which spares reading all the data at each start. */
static th_status count_classes(job *work, th_error *error)
{
    int64_t *counts = pool_keep(&work->names, memory_new((size_t)work->classes * sizeof *counts));
    work->task.context.class_counts = counts;
    if ((int64_t)json_array_size(work->kept_class_counts) == work->classes) {
        for (int64_t k = 0; k < work->classes; k++)
            counts[k] = json_integer_value(json_array_get(work->kept_class_counts, (size_t)k));
        return TH_OK;
    }
    th_status status = class_counts_find(&work->train, work->classes, counts, error);
    if (status != TH_UNSUPPORTED)
        return status;
    th_error_set(error,
                 "it cannot count the classes of [train] to balance them: %s; give the "
                 "weights as numbers",
                 error->message);
    return component_blame(&work->config.task, TH_INVALID, error);
}

th_status task_ask_for_plan(bound_task *task, th_error *error)
{
    if (task->table->plan)
        TH_TRY(task->table->plan(&task->context, &task->plan, error));
    const uint32_t type = task->plan.mixed_target.type;
    if (task->plan.mixes && (!task->table->mix || (type != TH_FLOAT32 && type != TH_INT64)))
        return th_fail(error, TH_INVALID, "its plan mixes, but it lacks `mix` or `mixed_target`");
    return TH_OK;
}

static void pass_ignored_label(job *work)
{
    const th_task_plan *plan = &work->task.plan;
    if (!plan->has_ignored_label)
        return;
    split_ignore_label(&work->train, plan->ignored_label);
    split_ignore_label(&work->eval, plan->ignored_label);
}

void task_find_ignored_label(job *work)
{
    th_error ignored;
    if (settle_classes(work, &ignored) != TH_OK)
        work->classes = 2; /* the user may be reading the data to learn their number */
    if (task_bind(work, &ignored) == TH_OK)
        task_ask_for_plan(&work->task, &ignored);
    pass_ignored_label(work);
}

th_status task_plan(job *work, th_error *error)
{
    const th_task_plan *plan = &work->task.plan;
    th_status status = task_ask_for_plan(&work->task, error);
    if (status != TH_OK)
        return component_blame(&work->config.task, status, error);
    pass_ignored_label(work);
    return plan->counts_classes && job_split(&work->train) ? count_classes(work, error) : TH_OK;
}

/* Integers in the shape of the scores. */
static bool targets_are_weights(const job *work, const split *data)
{
    const th_shape *target = &data->target;
    const th_shape *scores = &work->engine.programs.items[0].made.outputs.items[0].shape;
    return work->config.train.target_kind == TH_TARGET_CLASSES && target->type == TH_INT64 &&
           target->rank == 1 && scores->rank == 2 && scores->dims[1] == target->dims[0];
}

th_status task_check_targets(job *work, th_error *error)
{
    split *const both[] = {&work->train, &work->eval};
    for (size_t i = 0; i < TH_COUNT(both); i++)
        if (job_split(both[i]))
            TH_TRY(targets_are_weights(work, both[i])
                       ? split_expect_weights(both[i], &work->config, error)
                       : split_set_classes(both[i], work->classes, error));
    return TH_OK;
}
