/* A batch's way through the programs. */
#include "base/random.h"
#include "engine/device.h"
#include "engine/programs.h"
#include "engine/rounds.h"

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
    th_run like = {.size = sizeof like,
                   .scalars = &gradient_of_loss,
                   .random_key = key_of_step(model, RANDOM_MODEL, step),
                   .listener = &model->reduce};
    rounds all;
    rounds_begin(&all, model, TH_PROGRAM_TRAIN, samples);
    for (; rounds_next(&all, &like); like.accumulate = true) {
        if (all.done == samples->count) {
            all.runs->shares = all.shares;
            if (model->reduce.link && model->table->share)
                all.runs->gradients_ready = send_gradients;
        }
        TH_TRY(programs_run(model, all.chosen, all.runs, error));
        for (uint32_t i = 0; i < all.count; i++)
            objective_add_constants(&all.chosen->made.objective, totals);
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
    const int64_t most = divide_up(samples->most, model->devices);
    for (int64_t done = 0; done < most; done += MIN(model->microbatch, most))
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

/* `outputs` has `ports` pointers for each run, of which the model's come before the sums'. */
static th_status run_watched(const rounds *all, void **outputs, size_t ports, th_error *error)
{
    const model_program *made = &all->chosen->made;
    const sample_watcher *watcher = all->model->watcher;
    const size_t count = made->outputs.count;
    const int64_t size = all->chosen->batch_size;
    th_status status = TH_OK;
    for (size_t i = 0; i < all->count * count && status == TH_OK; i++)
        status = memory_large((uint64_t)th_shape_bytes(&made->outputs.items[i % count].shape),
                              "the outputs", &outputs[i / count * ports + i % count], error);
    if (status == TH_OK)
        status = programs_run(all->model, all->chosen, all->runs, error);
    th_array one = {.shape = model_port_sample(made->outputs.items)};
    for (int64_t i = 0; i < all->count * size && status == TH_OK; i++) {
        const th_run *run = &all->runs[i / size];
        one.data = (const float *)run->outputs[0] + i % size * th_shape_count(&one.shape);
        status = watcher->see(watcher->user, all->samples, rounds_first(all, run) + i % size, &one,
                              error);
    }
    for (size_t i = 0; i < all->count * count; i++) {
        free(outputs[i / count * ports + i % count]);
        outputs[i / count * ports + i % count] = NULL;
    }
    return status;
}

th_status engine_evaluate(engine *model, const batch *samples, double *totals, th_error *error)
{
    TH_TRY(make_programs_for(model, TH_PROGRAM_EVALUATE, samples->count, error));
    const objective *usual = engine_objective(model, TH_PROGRAM_EVALUATE);
    const size_t ports = model->programs.items[0].made.outputs.count + usual->sums.count;
    void **outputs = memory_new(model->devices * ports * sizeof *outputs);
    for (uint32_t i = 0; i < model->devices; i++)
        objective_point_outputs(usual, model->evaluated + i * usual->totals, outputs + i * ports);
    th_status status = TH_OK;
    rounds all;
    rounds_begin(&all, model, TH_PROGRAM_EVALUATE, samples);
    while (status == TH_OK && rounds_next(&all, &(th_run){.size = sizeof(th_run)})) {
        for (uint32_t i = 0; i < all.count; i++)
            all.runs[i].outputs = outputs + i * ports;
        status = model->watcher ? run_watched(&all, outputs, ports, error)
                                : programs_run(model, all.chosen, all.runs, error);
        for (uint32_t i = 0; i < all.count && status == TH_OK; i++) {
            objective_add_constants(&all.chosen->made.objective, totals);
            objective_add_outputs(usual, all.runs[i].outputs, totals);
        }
    }
    free(outputs);
    return status;
}

/* `pointers` has room for the outputs of each run. */
static th_status predict_round(rounds *all, float *const *outputs, void **pointers, th_error *error)
{
    const model_program *made = &all->chosen->made;
    const int64_t size = all->chosen->batch_size;
    for (th_run *run = all->runs; run < all->runs + all->count; run++) {
        run->outputs = pointers;
        for (size_t i = 0; i < made->outputs.count; i++) {
            const model_port *port = &made->outputs.items[i];
            if (port->shape.rank == 0 || port->shape.dims[0] != size)
                return th_fail(error, TH_INVALID, "the output %s is %s, and not one a sample",
                               port->name, shape_text(&port->shape).text);
            *pointers++ =
                outputs[i] + rounds_first(all, run) * (th_shape_count(&port->shape) / size);
        }
    }
    return programs_run(all->model, all->chosen, all->runs, error);
}

th_status engine_predict(engine *model, const batch *samples, float *const *outputs,
                         th_error *error)
{
    TH_TRY(make_programs_for(model, TH_PROGRAM_EVALUATE, samples->count, error));
    const size_t count = model->programs.items[0].made.outputs.count;
    void **pointers = memory_new(model->devices * count * sizeof *pointers);
    th_status status = TH_OK;
    rounds all;
    rounds_begin(&all, model, TH_PROGRAM_EVALUATE, samples);
    while (status == TH_OK && rounds_next(&all, &(th_run){.size = sizeof(th_run)}))
        status = predict_round(&all, outputs, pointers, error);
    free(pointers);
    return status;
}
