#include "engine/device.h"

#include "graph/model_program.h"

#define TOTAL_SPACING 16
#define TOTALS_FLOATS (2 * TOTAL_SPACING)

bool device_is_used(const engine *model)
{
    return model->config->backend.plugin->backend.fetch_begin != NULL;
}

int64_t device_summed_floats(const engine *model)
{
    return model->variables.gradient_floats + (device_is_used(model) ? TOTALS_FLOATS : 0);
}

void device_move_totals(const engine *model, graph *built)
{
    for (size_t i = 0; i < built->tensors.count; i++) {
        th_tensor *each = &built->tensors.items[i];
        if (each->place == TH_PLACE_OUTPUT)
            *each = (th_tensor){each->shape, TH_PLACE_GRADIENT,
                                model->variables.gradient_floats + each->at * TOTAL_SPACING, NULL};
    }
}

th_status engine_pin(engine *model, void *batches, uint64_t bytes, th_error *error)
{
    model->pinned = batches;
    model->pinned_bytes = bytes;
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
    if (model->table && all_reduce_is_on_device(&model->reduce) && model->reduce.memory.state)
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

/* Ends the fetch of the oldest totals that are on their way. */
static th_status receive_totals(engine *model, th_error *error)
{
    float values[TOTALS_FLOATS];
    all_reduce_watch(&model->reduce);
    th_status status = model->table->fetch_end(model->backend, values, TOTALS_FLOATS, error);
    TH_TRY(all_reduce_end_watch(&model->reduce, status, error));
    model->totals[model->received++ % TH_FETCHES] =
        (tally){.loss = values[OUTPUT_LOSS_SUM * TOTAL_SPACING],
                .correct = (int64_t)values[OUTPUT_CORRECT * TOTAL_SPACING]};
    return TH_OK;
}

th_status device_request_totals(engine *model, th_error *error)
{
    TH_TRY(model->table->fetch_begin(model->backend, model->variables.gradient_floats,
                                     TOTALS_FLOATS, error));
    model->requested++;
    return TH_OK;
}

th_status device_receive_all(engine *model, th_error *error)
{
    while (model->received < model->requested)
        TH_TRY(receive_totals(model, error));
    return TH_OK;
}

bool engine_runs_ahead(const engine *model)
{
    return device_is_used(model) && !model->profiler;
}

th_status engine_complete(engine *model, tally *total, th_error *error)
{
    if (model->completed == model->requested)
        return TH_OK;
    if (model->completed == model->received)
        TH_TRY(receive_totals(model, error));
    const tally *late = &model->totals[model->completed++ % TH_FETCHES];
    total->loss = late->loss;
    total->correct = late->correct;
    return TH_OK;
}
