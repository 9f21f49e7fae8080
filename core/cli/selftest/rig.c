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
                                        .gradient_floats = all->gradient_floats};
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

/* Floats in 0..1, or ids below `ids`. */
static void *make_batch(const th_shape *sample, int64_t batch_size, int64_t ids, uint64_t key)
{
    int64_t count = th_shape_count(sample) * batch_size;
    void *values = kept(memory_new((size_t)count * sizeof(int64_t)));
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_bits(key, (uint64_t)i);
        if (ids)
            ((int64_t *)values)[i] = (int64_t)(bits % (uint64_t)ids);
        else
            ((float *)values)[i] = (float)(bits % 256) / 255;
    }
    return values;
}

float rig_run_model(const rig *on, const model_recipe *recipe, int64_t batch_size, uint64_t key,
                    bool accumulate)
{
    float loss = NAN;
    float correct;
    const void *inputs[INPUT_COUNT] = {
        [INPUT_SAMPLES] = make_batch(&recipe->sample, batch_size, recipe->vocabulary, 1),
        [INPUT_TARGETS] = make_batch(&recipe->target, batch_size, recipe->classes, 2)};
    void *outputs[OUTPUT_COUNT] = {
        [OUTPUT_LOSS_SUM] = &loss,
        [OUTPUT_CORRECT] = &correct,
        [OUTPUT_SCORES] = kept(memory_new((size_t)(batch_size * recipe->classes) * sizeof(float)))};
    const th_run run = {.size = sizeof run,
                        .accumulate = accumulate,
                        .inputs = inputs,
                        .outputs = outputs,
                        .scalars = (const double[]){[SCALAR_LOSS_WEIGHT] = 1},
                        .random_key = key};
    require_ok(on->backend->backend.run(on->instance, on->plan, &run, &check_error));
    return loss;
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
