#include "engine/programs.h"

#include "base/message.h"
#include "base/stop.h"
#include "engine/device.h"
#include "engine/update.h"
#include "graph/recompute.h"
#include "ir/attention.h"

#define HASHED_SAMPLES 2
#define ONLY_INPUT "input"

_Static_assert(MAX_INPUTS <= MOST_MODEL_INPUTS, "a model can take all of a sample's inputs");

const program *programs_find(const engine *model, uint32_t kind, int64_t batch_size)
{
    for (size_t i = 0; i < model->programs.count; i++) {
        const program *each = &model->programs.items[i];
        if (each->made.graph->kind == kind && (!batch_size || each->batch_size == batch_size))
            return each;
    }
    return NULL;
}

const objective *engine_objective(const engine *model, uint32_t kind)
{
    return &programs_find(model, kind, 0)->made.objective;
}

th_status programs_run(const engine *model, const program *chosen, const th_run *run,
                       th_error *error)
{
    all_reduce_watch(&model->reduce);
    stop_note_computing(!device_is_used(model));
    th_status status = profiler_run(model->profiler, model->table, model->backend, chosen->plan,
                                    &chosen->made.graph->program, run, error);
    stop_note_computing(false);
    return all_reduce_end_watch(&model->reduce, status, error);
}

model_recipe engine_recipe(const run_config *config, const bound_task *task, const split *data)
{
    const component *part = &config->model;
    model_recipe recipe = {.model = &part->plugin->model,
                           .loaded = config->model_file.model,
                           .options = &part->options->reader,
                           .classes = task->context.classes,
                           .vocabulary = data->source.info.is_text ? data->source.info.classes : 0,
                           .freeze = options_texts(part->options, "freeze"),
                           .input_count = data->input_count,
                           .target = data->target,
                           .task = task,
                           .is_alone = true};
    for (int i = 0; i < data->input_count; i++) {
        model_port *input = &recipe.inputs[i];
        input->shape = data->inputs[i];
        snprintf(input->name, sizeof input->name, "%s",
                 data->input_count > 1 ? data->input_names[i] : ONLY_INPUT);
    }
    return recipe;
}

lora_recipe engine_lora(const run_config *config)
{
    const options *keys = config->model.options;
    const int64_t rank = options_integer(keys, "lora_rank");
    const double alpha = options_real(keys, "lora_alpha");
    return (lora_recipe){options_texts(keys, "lora"), config->trained_whole, rank,
                         alpha > 0 ? alpha : 2 * (double)rank};
}

model_recipe programs_recipe(const engine *model, uint32_t kind)
{
    model_recipe recipe = engine_recipe(model->config, model->task, programs_data(model, kind));
    recipe.is_alone = model->predicts;
    recipe.gives_outputs = model->watcher != NULL;
    if (model->train) /* the other commands get merged weights */
        recipe.lora = engine_lora(model->config);
    recipe.backend = &model->config->backend.plugin->backend;
    recipe.precision = (uint32_t)options_integer(model->config->run, "precision");
    if (kind == TH_PROGRAM_TRAIN && model->task->plan.mixes)
        recipe.target = model->task->plan.mixed_target;
    return recipe;
}

char *engine_input_shapes(const split *data)
{
    buffer text = {0};
    for (int i = 0; i < data->input_count; i++)
        buffer_join(&text, " and ", shape_text(&data->inputs[i]).text);
    return buffer_take(&text);
}

th_status engine_blame_model(const run_config *config, const split *data, th_status status,
                             th_error *error)
{
    char *shapes = engine_input_shapes(data);
    const bool is_named = options_find(config->task.options, "plugin")->given;
    th_error_set(error, "%s (the samples of [%s] are %s%s%s)", error->message,
                 data->config->section, shapes, is_named ? ", and the task is " : "",
                 is_named ? config->task.plugin->name : "");
    free(shapes);
    return component_blame(&config->model, status, error);
}

static th_status describe(engine *model, const model_recipe *recipe, uint32_t kind,
                          int64_t batch_size, model_program *made, th_error *error)
{
    th_status status =
        model_program_build(recipe, kind, batch_size, &model->variables, made, error);
    return status == TH_OK
               ? TH_OK
               : engine_blame_model(model->config, programs_data(model, kind), status, error);
}

static th_status add_program(engine *model, uint32_t kind, int64_t batch_size, th_error *error)
{
    const model_recipe recipe = programs_recipe(model, kind);
    program added = {.batch_size = batch_size};
    TH_TRY(describe(model, &recipe, kind, batch_size, &added.made, error));
    if (model->recomputes && kind == TH_PROGRAM_TRAIN)
        recompute_activations(added.made.graph);
    *list_add(&model->programs) = added;
    if (objective_agrees(engine_objective(model, kind), &added.made.objective))
        return TH_OK;
    th_error_set(error, "it describes other sums or metrics for another batch size, or a constant "
                        "count that is not in proportion to the samples");
    return component_blame(&model->config->task, TH_INVALID, error);
}

th_status programs_describe_batch(engine *model, uint32_t kind, int64_t count, th_error *error)
{
    const int64_t most = divide_up(count, model->devices), least = count / model->devices;
    const int64_t sizes[] = {MIN(most, model->microbatch), most % model->microbatch,
                             MIN(least, model->microbatch), least % model->microbatch};
    for (size_t i = 0; i < TH_COUNT(sizes); i++)
        if (sizes[i] && !programs_find(model, kind, sizes[i]))
            TH_TRY(add_program(model, kind, sizes[i], error));
    return TH_OK;
}

static th_status describe_epoch(engine *model, uint32_t kind, th_error *error)
{
    const split *data = programs_data(model, kind);
    TH_TRY(programs_describe_batch(model, kind, MAX(split_slice(data, 0).count, 1), error));
    return programs_describe_batch(model, kind,
                                   split_slice(data, data->pace.epoch_batches - 1).count, error);
}

/* The variables are known only once the model has been described. */
static th_status arrange_for_sums(engine *model, th_error *error)
{
    TH_TRY(add_program(model, TH_PROGRAM_TRAIN,
                       MIN(split_most_samples(model->train), model->microbatch), error));
    model_program_free(&model->programs.items[--model->programs.count].made);
    all_reduce_arrange(&model->reduce, &model->variables);
    return TH_OK;
}

/* Attention's decomposition would fold a mask of T x T for each layer. */
static bool stays_whole_in_hash(const th_program *so_far, const th_node *node, uint32_t precision)
{
    return node->operation == TH_OP_ATTEND ? attention_may_be_claimed(so_far, node)
                                           : claims_layers(so_far, node, precision);
}

/* At one batch size, whatever the ranks, the microbatch and the backend. */
static th_status hash_model(engine *model, bool is_alone, uint32_t *hash, th_error *error)
{
    model_recipe recipe = programs_recipe(model, TH_PROGRAM_TRAIN);
    recipe.backend = &(th_backend){.claims = stays_whole_in_hash};
    recipe.is_alone = is_alone;
    model_program made;
    TH_TRY(describe(model, &recipe, TH_PROGRAM_TRAIN, HASHED_SAMPLES, &made, error));
    *hash = graph_hash(made.graph);
    model_program_free(&made);
    return TH_OK;
}

/* The first of the option's globs that matches none of the model's variables, or NULL. */
static const char *idle_glob(const engine *model, const options *section, const char *key)
{
    text_list globs = options_texts(section, key);
    for (size_t g = 0; g < globs.count; g++) {
        const text_list one = {globs.items + g, 1, 1};
        bool matched = false;
        for (size_t i = 0; i < model->variables.list.count; i++)
            matched |= variables_match(&one, model->variables.list.items[i].name);
        if (!matched)
            return globs.items[g];
    }
    return NULL;
}

static th_status check_globs(const engine *model, th_error *error)
{
    const options *keys = model->config->model.options;
    const char *idle = idle_glob(model, model->config->optimizer.options, "no_decay");
    if (idle) /* one list often serves several models */
        message_warning("[optimizer] no_decay: \"%s\" matches no tensor", idle);
    if ((idle = idle_glob(model, keys, "freeze")))
        options_problem(keys, "freeze",
                        "\"%s\" matches no tensor; names are like %s, and `trainhost check` lists "
                        "the layers",
                        idle, model->variables.list.items[0].name);
    return settings_report(keys->owner, error);
}

static th_status describe_training(engine *model, th_error *error)
{
    if (team_count() > 1)
        TH_TRY(arrange_for_sums(model, error));
    TH_TRY(describe_epoch(model, TH_PROGRAM_TRAIN, error));
    TH_TRY(hash_model(model, true, &model->model_hash, error));
    TH_TRY(hash_model(model, false, &model->task_hash, error));
    TH_TRY(check_globs(model, error));
    return update_describe(model, error);
}

th_status programs_describe(engine *model, th_error *error)
{
    if (model->train)
        TH_TRY(describe_training(model, error));
    return model->eval ? describe_epoch(model, TH_PROGRAM_EVALUATE, error) : TH_OK;
}

th_status programs_compile(engine *model, th_error *error)
{
    for (size_t i = 0; i < model->programs.count; i++) {
        program *each = &model->programs.items[i];
        th_status status = each->plan
                               ? TH_OK
                               : model->table->compile(model->backend, &each->made.graph->program,
                                                       &each->plan, error);
        if (status != TH_OK)
            return component_blame(&model->config->backend, status, error);
    }
    return TH_OK;
}
