#include "inference.h"

th_status inference_fit(stored_model *model, const th_shape *shapes, int input_count, int64_t count,
                        th_error *error)
{
    job *work = &model->work;
    split *data = &work->eval;
    bool fits = work->engine.table && count <= data->samples && input_count == data->input_count;
    for (int i = 0; i < input_count; i++)
        fits &= shape_equal(&shapes[i], &data->inputs[i]);
    if (fits)
        return TH_OK;
    if (work->engine.table) /* where shapes vary, the weights are loaded again and again */
        TH_TRY(weights_hold(&model->saved.model, error));
    engine_close(&work->engine);
    memcpy(data->inputs, shapes, (size_t)input_count * sizeof *shapes);
    data->input_count = input_count;
    data->samples = count;
    data->pace = (pace){count, count, 1};
    th_status status = job_build_to_predict(work, error);
    if (status == TH_OK)
        status = engine_reserve(&work->engine, error);
    if (status == TH_OK)
        status = weights_load(&model->saved.model, &work->engine, false, error);
    if (status != TH_OK)
        engine_close(&work->engine);
    return status;
}

th_status inference_run(stored_model *model, const batch *samples, float ***outputs,
                        th_error *error)
{
    const program *first = model->work.engine.programs.items;
    const size_t count = first->made.outputs.count;
    int64_t *ends = memory_new((count + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[i + 1] = ends[i] + samples->count *
                                    divide_up(th_shape_count(&first->made.outputs.items[i].shape),
                                              first->batch_size);
    *outputs = NULL;
    th_status status =
        memory_large(count * sizeof **outputs + (uint64_t)ends[count] * sizeof(float),
                     "the outputs", (void **)outputs, error);
    for (size_t i = 0; i < count && status == TH_OK; i++)
        (*outputs)[i] = (float *)(*outputs + count) + ends[i];
    free(ends);
    return status == TH_OK ? engine_predict(&model->work.engine, samples, *outputs, error) : status;
}

int64_t inference_length(const stored_model *model, int64_t tokens)
{
    const options *own = model->work.config.model.options;
    const int64_t positions =
        MAX(options_integer(own, POSITIONS_KEY), options_integer(own, GPT2_POSITIONS_KEY));
    if (positions)
        return MIN(tokens, positions);
    return model->knows_shapes ? model->work.eval.inputs[0].dims[0] : 0;
}
