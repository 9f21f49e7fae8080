#include "engine/rounds.h"

#include "engine/programs.h"

void rounds_begin(rounds *all, const engine *model, uint32_t kind, const batch *samples)
{
    all->model = model;
    all->kind = kind;
    all->samples = samples;
    all->done = 0;
    for (uint32_t device = 0; device < model->devices; device++) {
        all->next[device] = device * samples->count / model->devices;
        all->end[device] = (device + 1) * samples->count / model->devices;
        all->shares[device] =
            (float)(all->end[device] - all->next[device]) / (float)MAX(samples->count, 1);
    }
}

static void point_inputs(const rounds *all, int64_t first, const void **inputs)
{
    const engine *model = all->model;
    const split *data = programs_data(model, all->kind);
    const th_task_plan *plan = &model->task->plan;
    for (int i = 0; i < data->input_count; i++)
        inputs[i] = all->samples->inputs[i] + first * th_shape_bytes(&data->inputs[i]);
    const void **target = &inputs[data->input_count];
    if (all->kind == TH_PROGRAM_TRAIN && plan->mixes)
        *target = model->mixed_targets + first * th_shape_bytes(&plan->mixed_target);
    else if (all->samples->targets)
        *target = (const char *)all->samples->targets + first * split_target_bytes(data);
    else
        *target = NULL;
}

static int64_t next_size(const rounds *all, uint32_t device)
{
    return MIN(all->model->microbatch, all->end[device] - all->next[device]);
}

bool rounds_next(rounds *all, const th_run *like)
{
    int64_t size = 0;
    for (uint32_t device = 0; device < all->model->devices; device++)
        size = MAX(size, next_size(all, device));
    if (!size)
        return false;
    all->chosen = programs_find(all->model, all->kind, size);
    all->count = 0;
    for (uint32_t device = 0; device < all->model->devices; device++) {
        if (next_size(all, device) != size)
            continue;
        th_run *run = &all->runs[all->count++];
        *run = *like;
        run->device = device;
        run->inputs = all->inputs[device];
        run->byte_values = all->samples->byte_values;
        run->first_sample = all->samples->before + all->next[device];
        point_inputs(all, all->next[device], all->inputs[device]);
        if (run > all->runs)
            run[-1].beside = run;
        all->next[device] += size;
        all->done += size;
    }
    return true;
}
