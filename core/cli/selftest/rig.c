#include "rig.h"

#include "base/random.h"
#include "plugin/services.h"

#define TOLERANCE 1e-4

const plugin *rig_backend(const char *name)
{
    const plugin *backend;
    require_ok(registry_load(tested.space->plugins, TH_KIND_BACKEND, name, &backend, &check_error));
    return backend;
}

static int64_t floats_in(const rig *on, uint32_t place)
{
    return place == TH_PLACE_STATE ? on->all->state_floats : on->all->gradient_floats;
}

static void initialize(const rig *on)
{
    float *state = memory_new((size_t)(on->all->state_floats + 1) * sizeof *state);
    for (size_t i = 0; i < on->all->list.count; i++) {
        const variable *each = &on->all->list.items[i];
        if (each->role != TH_ROLE_COUNTER)
            variable_initialize(each, 1, state + each->at);
    }
    rig_write(on, TH_PLACE_STATE, state);
    free(state);
}

bool rig_open(rig *on, const plugin *backend, const variables *all, const graph *built)
{
    *on = (rig){.all = all, .built = built, .backend = backend};
    const options *keys = backend == tested.plugin ? tested.options : options_for(backend);
    require_ok(settings_report(&tested.space->settings, &check_error));
    const th_backend_context context = {.size = sizeof context,
                                        .threads = 1,
                                        .host = &host_services,
                                        .options = &keys->reader,
                                        .state_floats = all->state_floats,
                                        .gradient_floats = all->gradient_floats + TH_FETCH_FLOATS};
    th_status status = backend->backend.create(&context, &on->instance, &check_error);
    if (status == TH_UNSUPPORTED)
        return false;
    require_ok(status);
    require_ok(backend->backend.compile(on->instance, &built->program, &on->plan, &check_error));
    require_ok(backend->backend.reserve(on->instance, &check_error));
    initialize(on);
    return true;
}

void rig_close(rig *on)
{
    on->backend->backend.destroy(on->instance);
}

float *rig_read(const rig *on, uint32_t place)
{
    float *values = memory_new((size_t)(floats_in(on, place) + 1) * sizeof *values);
    th_status status = on->backend->backend.read(on->instance, place, 0, floats_in(on, place),
                                                 values, &check_error);
    if (status != TH_OK)
        kept(values);
    require_ok(status);
    return values;
}

void rig_write(const rig *on, uint32_t place, const float *values)
{
    require_ok(on->backend->backend.write(on->instance, place, 0, floats_in(on, place), values,
                                          &check_error));
}

model_recipe rig_recipe(const th_model *model, th_shape sample, th_shape target, int64_t classes)
{
    return (model_recipe){.model = model,
                          .classes = classes,
                          .vocabulary = sample.type == TH_INT64 ? classes : 0,
                          .input_count = 1,
                          .inputs = {{.shape = sample}},
                          .target = target};
}

void rig_bind_task(model_recipe *recipe, bound_task *task, const plugin *part)
{
    const options *keys = part == tested.plugin ? tested.options : options_for(part);
    *task = (bound_task){.table = &part->task,
                         .context = {.size = sizeof task->context,
                                     .input_count = 1,
                                     .options = &keys->reader,
                                     .inputs = &recipe->inputs[0].shape,
                                     .target = &recipe->target,
                                     .classes = recipe->classes,
                                     .vocabulary = recipe->vocabulary},
                         .plan.size = sizeof task->plan};
    recipe->task = task;
}

/* Integers below `choices`, or so many floats from 0 to 1. */
static void *make_batch(const th_shape *sample, int64_t first, int64_t count, int64_t choices,
                        uint64_t key)
{
    const int64_t each = th_shape_count(sample);
    void *values = kept(memory_new((size_t)(each * count) * sizeof(int64_t)));
    for (int64_t i = 0; i < each * count; i++) {
        const uint64_t drawn = random_bits(key, (uint64_t)(first * each + i)) % (uint64_t)choices;
        if (sample->type == TH_INT64)
            ((int64_t *)values)[i] = (int64_t)drawn;
        else
            ((float *)values)[i] = (float)drawn / (float)(choices - 1);
    }
    return values;
}

void *rig_make_input(const model_recipe *recipe, int64_t first, int64_t count)
{
    return make_batch(&recipe->inputs[0].shape, first, count,
                      recipe->vocabulary ? recipe->vocabulary : 256, 1);
}

void *rig_make_target(const model_recipe *recipe, int64_t first, int64_t count)
{
    return make_batch(&recipe->target, first, count,
                      recipe->target.type == TH_INT64 ? recipe->classes : 2, 2);
}

const double *rig_run_model(const rig *on, const model_recipe *recipe, const model_program *made,
                            int64_t first, uint64_t key, bool accumulate)
{
    const objective *described = &made->objective;
    const bool trains = made->graph->kind == TH_PROGRAM_TRAIN;
    const int64_t count = made->graph->samples;
    float *values =
        kept(memory_new((size_t)(described->totals + described->summed_floats) * sizeof *values));
    void **outputs = kept(memory_new(described->sums.count * sizeof *outputs));
    if (!trains)
        objective_point_outputs(described, values, outputs);
    const void *inputs[] = {rig_make_input(recipe, first, count),
                            rig_make_target(recipe, first, count)};
    const th_run run = {.size = sizeof run,
                        .accumulate = accumulate,
                        .inputs = inputs,
                        .outputs = outputs,
                        .scalars = (const double[]){1},
                        .random_key = key};
    const th_backend *table = &on->backend->backend;
    require_ok(table->run(on->instance, on->plan, &run, &check_error));
    if (trains)
        require_ok(table->read(on->instance, TH_PLACE_GRADIENT, on->all->gradient_floats,
                               described->summed_floats, values, &check_error));
    double *totals = kept(memory_new((size_t)described->totals * sizeof *totals));
    objective_add_constants(described, totals);
    if (trains)
        objective_take_summed(described, values, totals);
    else
        objective_add_outputs(described, outputs, totals);
    return totals;
}

void rig_descend(const rig *on, double length, bool *has_gradient)
{
    float *gradients = rig_read(on, TH_PLACE_GRADIENT);
    float *state = rig_read(on, TH_PLACE_STATE);
    double squares = 0;
    for (int64_t i = 0; i < on->all->gradient_floats; i++)
        squares += (double)gradients[i] * gradients[i];
    float factor = squares > 0 ? (float)(length / sqrt(squares)) : 0;
    for (size_t v = 0; v < on->all->list.count; v++) {
        const variable *each = &on->all->list.items[v];
        int64_t count = each->gradient_at == NO_GRADIENT ? 0 : th_shape_count(&each->shape);
        for (int64_t i = 0; i < count; i++) {
            state[each->at + i] -= factor * gradients[each->gradient_at + i];
            has_gradient[v] |= gradients[each->gradient_at + i] != 0;
        }
    }
    rig_write(on, TH_PLACE_STATE, state);
    free(state);
    free(gradients);
    require(isfinite(squares), "a gradient is not finite; check the initialisers");
}

void require_close(const char *what, const float *got, const float *expected, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(expected[i]));
    for (int64_t i = 0; i < count; i++)
        require(fabs((double)got[i] - expected[i]) <= TOLERANCE * largest,
                "%s has %.7g at [%s], and the reference %.7g", what, got[i], text_number(i).text,
                expected[i]);
}
