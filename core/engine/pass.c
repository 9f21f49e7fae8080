/* A batch's way through the programs. */
#include "base/random.h"
#include "engine/device.h"
#include "engine/programs.h"

/* A batch that lost bad samples may have a size for which there is no program. */
static th_status make_programs_for(engine *model, uint32_t kind, int64_t count, th_error *error)
{
    const size_t known = model->programs.count;
    TH_TRY(programs_describe_batch(model, kind, count, error));
    if (model->programs.count == known)
        return TH_OK;
    TH_TRY(programs_compile(model, error));
    all_reduce_watch(&model->reduce); /* moving the work space may wait for a device */
    return all_reduce_end_watch(&model->reduce, model->table->reserve(model->backend, error),
                                error);
}

/* A part of a batch, and the program for it. */
typedef struct microbatch {
    const program *chosen;
    int64_t first, count;
    const void *inputs[MAX_INPUTS + 1];
} microbatch;

static microbatch cut_microbatch(const engine *model, uint32_t kind, const batch *samples,
                                 int64_t first)
{
    const split *data = programs_data(model, kind);
    const th_task_plan *plan = &model->task->plan;
    microbatch part = {.first = first, .count = MIN(model->microbatch, samples->count - first)};
    part.chosen = programs_find(model, kind, part.count);
    for (int i = 0; i < data->input_count; i++)
        part.inputs[i] = samples->inputs[i] + first * th_shape_bytes(&data->inputs[i]);
    if (kind == TH_PROGRAM_TRAIN && plan->mixes)
        part.inputs[data->input_count] =
            model->mixed_targets + first * th_shape_bytes(&plan->mixed_target);
    else if (samples->targets)
        part.inputs[data->input_count] =
            (const char *)samples->targets + first * split_target_bytes(data);
    return part;
}

static uint64_t key_of_step(const engine *model, enum random_purpose purpose, int64_t step)
{
    return random_bits(random_bits(model->train->rules.seed, purpose), (uint64_t)step);
}

static void mix(const engine *model, int64_t step, const batch *samples)
{
    const bound_task *task = model->task;
    void *inputs[MAX_INPUTS];
    for (int i = 0; i < MAX_INPUTS; i++)
        inputs[i] = samples->inputs[i];
    task->table->mix(&(th_mixing){.size = sizeof(th_mixing),
                                  .context = &task->context,
                                  .samples = samples->count,
                                  .random_key = key_of_step(model, RANDOM_MIX, step),
                                  .inputs = inputs,
                                  .targets = samples->targets,
                                  .mixed_targets = model->mixed_targets});
}

static void send_gradients(void *listener, int64_t from)
{
    all_reduce_send(listener, from);
}

static th_status train_microbatches(engine *model, int64_t step, const batch *samples,
                                    double *totals, th_error *error)
{
    TH_TRY(make_programs_for(model, TH_PROGRAM_TRAIN, samples->count, error));
    if (model->task->plan.mixes && samples->count)
        mix(model, step, samples);
    const double count =
        (double)samples->total * engine_objective(model, TH_PROGRAM_TRAIN)->count_per_sample;
    const double gradient_of_loss = count != 0 ? 1 / count : 0;
    for (int64_t done = 0; done < samples->count;) {
        const microbatch part = cut_microbatch(model, TH_PROGRAM_TRAIN, samples, done);
        done += part.count;
        const bool is_summed = model->reduce.link && done == samples->count;
        const th_run run = {.size = sizeof run,
                            .accumulate = part.first > 0,
                            .inputs = part.inputs,
                            .scalars = &gradient_of_loss,
                            .random_key = key_of_step(model, RANDOM_MODEL, step),
                            .first_sample = samples->before + part.first,
                            .listener = &model->reduce,
                            .gradients_ready = is_summed ? send_gradients : NULL};
        TH_TRY(programs_run(model, part.chosen, &run, error));
        objective_add_constants(&part.chosen->made.objective, totals);
    }
    return TH_OK;
}

static void count_pass(engine *model)
{
    for (size_t i = 0; i < model->variables.list.count; i++) {
        const variable *each = &model->variables.list.items[i];
        if (each->role == TH_ROLE_COUNTER && !each->frozen && model->counters[each->at] < INT64_MAX)
            model->counters[each->at]++;
    }
}

th_status engine_train(engine *model, int64_t step, const batch *samples, bool wants_norm,
                       double *totals, th_error *error)
{
    if (samples->total == 0)
        return TH_OK;
    for (int64_t done = 0; done < samples->most; done += MIN(model->microbatch, samples->most))
        count_pass(model);
    all_reduce_begin(&model->reduce, (double)samples->count / (double)samples->total);
    TH_TRY(all_reduce_finish(&model->reduce,
                             train_microbatches(model, step, samples, totals, error), error));
    for (size_t i = 0; wants_norm && i < model->programs.count; i++)
        if (model->programs.items[i].is_norm)
            TH_TRY(programs_run(model, &model->programs.items[i], &(th_run){.size = sizeof(th_run)},
                                error));
    return device_request_sums(model, error);
}

static th_status run_forward(const engine *model, const microbatch *part, void *const *outputs,
                             th_error *error)
{
    const th_run run = {.size = sizeof run, .inputs = part->inputs, .outputs = outputs};
    return programs_run(model, part->chosen, &run, error);
}

/* `outputs` has room for the model's, before those of the sums. */
static th_status run_watched(const engine *model, const microbatch *part, const batch *samples,
                             void **outputs, th_error *error)
{
    const model_program *made = &part->chosen->made;
    th_status status = TH_OK;
    for (size_t i = 0; i < made->outputs.count && status == TH_OK; i++)
        status =
            memory_large((uint64_t)th_shape_count(&made->outputs.items[i].shape) * sizeof(float),
                         "the outputs", &outputs[i], error);
    if (status == TH_OK)
        status = run_forward(model, part, outputs, error);
    th_array one = {.shape = model_port_sample(made->outputs.items)};
    for (int64_t i = 0; i < part->count && status == TH_OK; i++) {
        one.data = (const float *)outputs[0] + i * th_shape_count(&one.shape);
        status = model->watcher->see(model->watcher->user, samples, part->first + i, &one, error);
    }
    for (size_t i = 0; i < made->outputs.count; i++) {
        free(outputs[i]);
        outputs[i] = NULL;
    }
    return status;
}

th_status engine_evaluate(engine *model, const batch *samples, double *totals, th_error *error)
{
    TH_TRY(make_programs_for(model, TH_PROGRAM_EVALUATE, samples->count, error));
    const objective *usual = engine_objective(model, TH_PROGRAM_EVALUATE);
    void **outputs = memory_new((model->programs.items[0].made.outputs.count + usual->sums.count) *
                                sizeof *outputs);
    objective_point_outputs(usual, model->evaluated, outputs);
    th_status status = TH_OK;
    for (int64_t done = 0; done < samples->count && status == TH_OK;) {
        const microbatch part = cut_microbatch(model, TH_PROGRAM_EVALUATE, samples, done);
        done += part.count;
        status = model->watcher ? run_watched(model, &part, samples, outputs, error)
                                : run_forward(model, &part, outputs, error);
        objective_add_constants(&part.chosen->made.objective, totals);
        if (status == TH_OK)
            objective_add_outputs(usual, outputs, totals);
    }
    free(outputs);
    return status;
}

th_status engine_predict(engine *model, const batch *samples, float *const *outputs,
                         th_error *error)
{
    TH_TRY(make_programs_for(model, TH_PROGRAM_EVALUATE, samples->count, error));
    const size_t count = model->programs.items[0].made.outputs.count;
    void **next = memory_new(count * sizeof *next);
    th_status status = TH_OK;
    for (int64_t done = 0; done < samples->count && status == TH_OK;) {
        const microbatch part = cut_microbatch(model, TH_PROGRAM_EVALUATE, samples, done);
        for (size_t i = 0; i < count && status == TH_OK; i++) {
            const model_port *port = &part.chosen->made.outputs.items[i];
            next[i] = outputs[i] + done * (th_shape_count(&port->shape) / part.count);
            if (port->shape.rank == 0 || port->shape.dims[0] != part.count)
                status = th_fail(error, TH_INVALID, "the output %s is %s, and not one a sample",
                                 port->name, shape_text(&port->shape).text);
        }
        if (status == TH_OK)
            status = run_forward(model, &part, next, error);
        done += part.count;
    }
    free(next);
    return status;
}
