#include "engine/device.h"

bool device_is_used(const engine *model)
{
    return model->config->backend.plugin->backend.fetch_begin != NULL;
}

/* Mixing and a watcher read the floats. */
bool engine_takes_bytes(const engine *model, uint32_t kind)
{
    return (model->table->flags & TH_BACKEND_TAKES_BYTES) &&
           !(kind == TH_PROGRAM_TRAIN ? model->task->plan.mixes : model->watcher != NULL);
}

th_status engine_pin(engine *model, void *batches, uint64_t bytes, th_error *error)
{
    return model->table && model->table->pin
               ? model->table->pin(model->backend, batches, bytes, error)
               : TH_OK;
}

/* Other ranks may still need this one's part of the last sums. */
static th_status let_sums_end(const engine *model, th_error *error)
{
    float first;
    all_reduce_watch(&model->reduce);
    th_status status = model->table->read(model->backend, TH_PLACE_GRADIENT, 0, 1, &first, error);
    return all_reduce_end_watch(&model->reduce, status, error);
}

/* Unpinning may wait for the device, which a sum with a lost rank would keep busy. */
void engine_end_training(engine *model)
{
    th_error ignored;
    if (model->table && all_reduce_is_on_device(&model->reduce))
        let_sums_end(model, &ignored);
    all_reduce_close(&model->reduce);
    engine_pin(model, NULL, 0, &ignored);
}

th_status engine_release_batch(const engine *model, th_error *error)
{
    if (!model->table->inputs_wait)
        return TH_OK;
    all_reduce_watch(&model->reduce);
    return all_reduce_end_watch(&model->reduce, model->table->inputs_wait(model->backend, error),
                                error);
}

/* The task's sums, and the gradients' norm. */
static int64_t fetched_floats(const engine *model)
{
    return engine_objective(model, TH_PROGRAM_TRAIN)->summed_floats + 1;
}

th_status device_request_sums(const engine *model, th_error *error)
{
    return device_is_used(model)
               ? model->table->fetch_begin(model->backend, model->variables.gradient_floats,
                                           fetched_floats(model), error)
               : TH_OK;
}

static th_status receive_sums(const engine *model, float *values, int64_t count, th_error *error)
{
    if (!device_is_used(model))
        return model->table->read(model->backend, TH_PLACE_GRADIENT,
                                  model->variables.gradient_floats, count, values, error);
    all_reduce_watch(&model->reduce);
    th_status status = model->table->fetch_end(model->backend, values, count, error);
    return all_reduce_end_watch(&model->reduce, status, error);
}

bool engine_runs_ahead(const engine *model)
{
    return device_is_used(model) && !model->profiler;
}

th_status engine_complete(engine *model, double *totals, double *norm, th_error *error)
{
    const objective *described = engine_objective(model, TH_PROGRAM_TRAIN);
    float values[TH_FETCH_FLOATS];
    TH_TRY(receive_sums(model, values, fetched_floats(model), error));
    *norm = values[described->summed_floats];
    objective_take_summed(described, values, totals);
    return TH_OK;
}
