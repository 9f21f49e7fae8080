#include "engine/engine.h"

#include "base/message.h"
#include "engine/crosscheck.h"
#include "engine/programs.h"
#include "graph/recompute.h"
#include "plugin/services.h"

#include <malloc.h>

#define NORM_FLOATS 16 /* one aligned place, which the ranks do not sum */

static int64_t summed_floats(const engine *model)
{
    return model_program_gradient_floats(&model->programs.items[0].made);
}

static th_backend_context context_without_sizes(const engine *model)
{
    return (th_backend_context){.size = sizeof(th_backend_context),
                                .threads = (uint32_t)model->config->threads,
                                .host = &host_services,
                                .options = &model->config->backend.options->reader,
                                .local_rank = team_place()->local_rank,
                                .precision =
                                    (uint32_t)options_integer(model->config->run, "precision")};
}

static th_backend_context context_of(const engine *model)
{
    th_backend_context context = context_without_sizes(model);
    context.state_floats = model->variables.state_floats;
    context.gradient_floats = summed_floats(model) + NORM_FLOATS;
    return context;
}

static void prepare_claims(const engine *model)
{
    const th_backend *table = &model->config->backend.plugin->backend;
    const th_backend_context context = context_without_sizes(model);
    if (table->prepare_claims)
        table->prepare_claims(&context);
}

static th_status open_backend(engine *model, th_error *error)
{
    const component *part = &model->config->backend;
    const th_backend_context context = context_of(model);
    const th_status status = part->plugin->backend.create(&context, &model->backend, error);
    if (status != TH_OK)
        return component_blame(part, status, error);
    model->table = &part->plugin->backend;
    return programs_compile(model, error);
}

th_status engine_open(engine *model, th_error *error)
{
    const run_config *config = model->config;
    const int64_t microbatch = options_integer(config->run, "microbatch");
    model->microbatch = microbatch ? microbatch : INT64_MAX;
    if (config->automatic.wastes_gpu) /* training has refused that */
        message_warning("using the CPU, since the GPU cannot be used: %s",
                        config->automatic.reason);
    if (options_integer(config->run, "profile"))
        model->profiler = profiler_new();
    th_status status = run_config_count_devices(config, &model->devices, error);
    if (status != TH_OK)
        return component_blame(&config->backend, status, error);
    prepare_claims(model);
    TH_TRY(programs_describe(model, error));
    model->counters = memory_new((size_t)model->variables.counters * sizeof *model->counters);
    return open_backend(model, error);
}

/* A backend frees no plan, and its work space only grows, so another takes its place. */
th_status engine_recompute(engine *model, th_error *error)
{
    model->table->destroy(model->backend);
    model->table = NULL;
    model->recomputes = true;
    for (size_t i = 0; i < model->programs.count; i++) {
        program *each = &model->programs.items[i];
        each->plan = NULL;
        if (each->made.graph->kind == TH_PROGRAM_TRAIN)
            recompute_activations(each->made.graph);
    }
    return open_backend(model, error);
}

void engine_close(engine *model)
{
    all_reduce_close(&model->reduce);
    if (model->table)
        model->table->destroy(model->backend);
    for (size_t i = 0; i < model->programs.count; i++)
        model_program_free(&model->programs.items[i].made);
    free(model->programs.items);
    free(model->counters);
    free(model->mixed_targets);
    free(model->evaluated);
    profiler_free(model->profiler);
    variables_free(&model->variables);
    *model = (engine){0};
}

static th_status check_backend(engine *model, th_error *error)
{
    if (!model->config->reference_backend.plugin)
        return TH_OK;
    const uint32_t kind = model->programs.items[0].made.graph->kind;
    const th_backend_context context = context_of(model);
    th_status status = crosscheck(model->config, &context, programs_recipe(model, kind), kind,
                                  &model->variables, error);
    return status == TH_OK ? TH_OK : component_blame(&model->config->backend, status, error);
}

static th_status reserve_for_task(engine *model, th_error *error)
{
    const th_task_plan *plan = &model->task->plan;
    if (model->train && plan->mixes)
        TH_TRY(memory_large(
            (uint64_t)(split_most_samples(model->train) * th_shape_bytes(&plan->mixed_target)),
            "the mixed targets", (void **)&model->mixed_targets, error));
    if (!model->eval || model->predicts)
        return TH_OK;
    return memory_large((uint64_t)engine_objective(model, TH_PROGRAM_EVALUATE)->totals *
                            model->devices * sizeof *model->evaluated,
                        "the task's sums", (void **)&model->evaluated, error);
}

th_status engine_reserve(engine *model, th_error *error)
{
    TH_TRY(check_backend(model, error));
    TH_TRY(reserve_for_task(model, error));
    malloc_trim(0); /* compiling has left tens of megabytes free between the plans */
    TH_TRY(model->table->reserve(model->backend, error));
    return team_count() == 1 ? TH_OK
                             : all_reduce_open(&model->reduce, summed_floats(model), model->table,
                                               model->backend, error);
}

th_status engine_read(const engine *model, const variable *stored, void *values, th_error *error)
{
    if (stored->role != TH_ROLE_COUNTER)
        return model->table->read(model->backend, TH_PLACE_STATE, stored->at,
                                  th_shape_count(&stored->shape), values, error);
    memcpy(values, &model->counters[stored->at], sizeof(int64_t));
    return TH_OK;
}

th_status engine_write(engine *model, const variable *stored, const void *values, th_error *error)
{
    if (stored->is_averaged)
        TH_TRY(model->table->write(model->backend, TH_PLACE_STATE, stored->training_at,
                                   th_shape_count(&stored->shape), values, error));
    if (stored->role != TH_ROLE_COUNTER)
        return model->table->write(model->backend, TH_PLACE_STATE, stored->at,
                                   th_shape_count(&stored->shape), values, error);
    memcpy(&model->counters[stored->at], values, sizeof(int64_t));
    return TH_OK;
}

th_status engine_initialize_one(engine *model, const variable *fresh, th_error *error)
{
    void *values;
    TH_TRY(memory_large((uint64_t)th_shape_bytes(&fresh->shape), "the weights", &values, error));
    variable_initialize_on(model->config->threads, fresh,
                           (uint64_t)options_integer(model->config->run, "seed"), values);
    const th_status status = engine_write(model, fresh, values, error);
    free(values);
    return status;
}

th_status engine_initialize(engine *model, bool optimizer, th_error *error)
{
    for (size_t i = 0; i < model->variables.list.count; i++) {
        const variable *each = &model->variables.list.items[i];
        if (variable_is_optimizers(each) == optimizer && each->role != ROLE_TIED &&
            !each->is_unaveraged)
            TH_TRY(engine_initialize_one(model, each, error));
    }
    return TH_OK;
}

int64_t engine_parameter_count(const engine *model)
{
    int64_t count = 0;
    for (size_t i = 0; i < model->variables.list.count; i++)
        if (model->variables.list.items[i].role == TH_ROLE_PARAMETER)
            count += th_shape_count(&model->variables.list.items[i].shape);
    return count;
}

int64_t engine_trained_count(const engine *model)
{
    int64_t count = 0;
    for (size_t i = 0; i < model->variables.list.count; i++)
        if (model->variables.list.items[i].gradient_at != NO_GRADIENT)
            count += th_shape_count(&model->variables.list.items[i].shape);
    return count;
}
