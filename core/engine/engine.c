#include "engine/engine.h"

#include "base/message.h"
#include "base/random.h"
#include "base/status.h"
#include "base/stop.h"
#include "engine/crosscheck.h"
#include "engine/device.h"
#include "graph/model_program.h"
#include "graph/update_program.h"
#include "plugin/services.h"

#define HASHED_SAMPLES 2

static const program *find_program(const engine *model, uint32_t kind, int64_t batch_size)
{
    for (size_t i = 0; i < model->programs.count; i++) {
        const program *each = &model->programs.items[i];
        if (each->graph->kind == kind && each->batch_size == batch_size)
            return each;
    }
    return NULL;
}

static th_status run_program(const engine *model, const program *chosen, const th_run *run,
                             th_error *error)
{
    all_reduce_watch(&model->reduce);
    stop_note_computing(!device_is_used(model));
    th_status status = profiler_run(model->profiler, model->table, model->backend, chosen->plan,
                                    &chosen->graph->program, run, error);
    stop_note_computing(false);
    return all_reduce_end_watch(&model->reduce, status, error);
}

static th_status blame(const component *part, th_status status, th_error *error)
{
    return th_fail(error, status, "%s: %s %s: %s", origin_text(part->options->origin).text,
                   module_kind_name(part->plugin->kind), part->plugin->name, error->message);
}

static const split *data_of(const engine *model, uint32_t kind)
{
    return kind == TH_PROGRAM_TRAIN ? model->train : model->eval;
}

static th_status describe_model(engine *model, uint32_t kind, int64_t batch_size, th_error *error)
{
    const component *part = &model->config->model;
    const split *data = data_of(model, kind);
    const text_list freeze = options_texts(part->options, "freeze");
    const model_recipe recipe = {.model = &part->plugin->model,
                                 .options = &part->options->reader,
                                 .classes = model->classes,
                                 .sample = data->inputs[0],
                                 .label_smoothing = options_real(part->options, "label_smoothing"),
                                 .freeze = &freeze,
                                 .target = data->target,
                                 .vocabulary =
                                     data->source.info.is_text ? data->source.info.classes : 0};
    graph *built;
    th_status status =
        model_program_build(&recipe, kind, batch_size, &model->variables, &built, error);
    if (status != TH_OK) {
        th_error_set(error, "%s (the samples of [%s] are %s)", error->message,
                     data->config->section, shape_text(&data->inputs[0]).text);
        return blame(part, status, error);
    }
    *list_add(&model->programs) = (program){built, batch_size, NULL};
    return TH_OK;
}

/* Adds the programs that the microbatches of a batch need. */
static th_status describe_batch(engine *model, uint32_t kind, int64_t count, th_error *error)
{
    const int64_t sizes[] = {MIN(count, model->microbatch), count % model->microbatch};
    for (size_t i = 0; i < TH_COUNT(sizes); i++) {
        if (!sizes[i] || find_program(model, kind, sizes[i]))
            continue;
        TH_TRY(describe_model(model, kind, sizes[i], error));
        if (kind == TH_PROGRAM_TRAIN && device_is_used(model))
            device_move_totals(model, model->programs.items[model->programs.count - 1].graph);
    }
    return TH_OK;
}

static th_status describe_epoch(engine *model, uint32_t kind, th_error *error)
{
    const split *data = data_of(model, kind);
    TH_TRY(describe_batch(model, kind, MAX(split_slice(data, 0).count, 1), error));
    return describe_batch(model, kind, split_slice(data, data->pace.epoch_batches - 1).count,
                          error);
}

/* The variables are known only once the model has been described. */
static th_status arrange_for_sums(engine *model, th_error *error)
{
    TH_TRY(describe_model(model, TH_PROGRAM_TRAIN,
                          MIN(split_most_samples(model->train), model->microbatch), error));
    graph_free(model->programs.items[--model->programs.count].graph);
    all_reduce_arrange(&model->reduce, &model->variables);
    return TH_OK;
}

/* At one batch size, whatever the ranks and the microbatch. */
static th_status hash_model(engine *model, th_error *error)
{
    TH_TRY(describe_model(model, TH_PROGRAM_TRAIN, HASHED_SAMPLES, error));
    graph *described = model->programs.items[--model->programs.count].graph;
    model->model_hash = graph_hash(described);
    graph_free(described);
    return TH_OK;
}

static th_status describe_update(engine *model, th_error *error)
{
    const component *part = &model->config->optimizer;
    const text_list no_decay = options_texts(part->options, "no_decay");
    const update_recipe recipe = {&part->plugin->optimizer, &part->options->reader,
                                  options_real(part->options, "clip_norm"), &no_decay,
                                  options_real(part->options, "weight_decay")};
    graph *built;
    th_status status = update_program_build(&recipe, &model->variables, &built, error);
    if (status != TH_OK)
        return blame(part, status, error);
    *list_add(&model->programs) = (program){built, 0, NULL};
    model->optimizer_hash = graph_hash(built);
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

static th_backend_context context_of(const engine *model)
{
    return (th_backend_context){.size = sizeof(th_backend_context),
                                .threads = (uint32_t)model->config->threads,
                                .host = &host_services,
                                .options = &model->config->backend.options->reader,
                                .state_floats = model->variables.state_floats,
                                .gradient_floats = device_summed_floats(model),
                                .local_rank = team_place()->local_rank,
                                .precision =
                                    (uint32_t)options_integer(model->config->run, "precision")};
}

static th_status compile(engine *model, th_error *error)
{
    const component *part = &model->config->backend;
    const th_backend_context context = context_of(model);
    th_status status = part->plugin->backend.create(&context, &model->backend, error);
    if (status == TH_OK)
        model->table = &part->plugin->backend;
    for (size_t i = 0; i < model->programs.count && status == TH_OK; i++) {
        program *each = &model->programs.items[i];
        status = model->table->compile(model->backend, &each->graph->program, &each->plan, error);
    }
    return status == TH_OK ? TH_OK : blame(part, status, error);
}

th_status engine_open(engine *model, const run_config *config, int64_t classes, const split *train,
                      const split *eval, th_error *error)
{
    int64_t microbatch = options_integer(config->run, "microbatch");
    *model = (engine){.config = config,
                      .classes = classes,
                      .train = train,
                      .eval = eval,
                      .microbatch = microbatch ? microbatch : INT64_MAX};
    if (config->automatic.wastes_gpu) /* training has refused that */
        message_warning("using the CPU, since the GPU cannot be used: %s",
                        config->automatic.reason);
    if (options_integer(config->run, "profile"))
        model->profiler = profiler_new();
    if (train && team_count() > 1)
        TH_TRY(arrange_for_sums(model, error));
    if (train) {
        TH_TRY(describe_epoch(model, TH_PROGRAM_TRAIN, error));
        TH_TRY(hash_model(model, error));
        TH_TRY(check_globs(model, error));
        TH_TRY(describe_update(model, error));
    }
    if (eval)
        TH_TRY(describe_epoch(model, TH_PROGRAM_EVALUATE, error));
    model->counters = memory_new((size_t)model->variables.counters * sizeof *model->counters);
    return compile(model, error);
}

void engine_close(engine *model)
{
    all_reduce_close(&model->reduce);
    if (model->table)
        model->table->destroy(model->backend);
    for (size_t i = 0; i < model->programs.count; i++)
        graph_free(model->programs.items[i].graph);
    free(model->programs.items);
    free(model->counters);
    free(model->scores);
    profiler_free(model->profiler);
    variables_free(&model->variables);
    *model = (engine){0};
}

static th_status check_backend(engine *model, th_error *error)
{
    if (!model->config->reference_backend.plugin || model->is_checked)
        return TH_OK;
    model->is_checked = true;
    TH_TRY(describe_model(model, model->programs.items[0].graph->kind, CROSSCHECK_SAMPLES, error));
    graph *small = model->programs.items[--model->programs.count].graph;
    const th_backend_context context = context_of(model);
    th_status status = crosscheck(model->config, &context, small, error);
    graph_free(small);
    return status == TH_OK ? TH_OK : blame(&model->config->backend, status, error);
}

th_status engine_reserve(engine *model, th_error *error)
{
    TH_TRY(check_backend(model, error));
    const graph *last = model->programs.items[model->programs.count - 1].graph;
    if (last->gives_scores && !model->scores)
        TH_TRY(memory_large((uint64_t)(split_most_samples(model->eval) * model->classes) *
                                sizeof(float),
                            "the scores", (void **)&model->scores, error));
    TH_TRY(model->table->reserve(model->backend, error));
    TH_TRY(engine_pin(model, model->pinned, model->pinned_bytes, error));
    return team_count() == 1 ? TH_OK
                             : all_reduce_open(&model->reduce, device_summed_floats(model),
                                               model->table->share(model->backend), error);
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
    if (stored->role != TH_ROLE_COUNTER)
        return model->table->write(model->backend, TH_PLACE_STATE, stored->at,
                                   th_shape_count(&stored->shape), values, error);
    memcpy(&model->counters[stored->at], values, sizeof(int64_t));
    return TH_OK;
}

th_status engine_initialize(engine *model, bool optimizer, th_error *error)
{
    uint64_t seed = (uint64_t)options_integer(model->config->run, "seed");
    void *values;
    th_status status =
        memory_large(variables_largest_bytes(&model->variables), "the weights", &values, error);
    for (size_t i = 0; i < model->variables.list.count && status == TH_OK; i++) {
        const variable *each = &model->variables.list.items[i];
        if (variable_is_optimizers(each) != optimizer)
            continue;
        if (each->role == TH_ROLE_COUNTER)
            memset(values, 0, sizeof(int64_t));
        else
            variable_initialize_on(model->config->threads, each, seed, values);
        status = engine_write(model, each, values, error);
    }
    free(values);
    return status;
}

static void count_pass(engine *model)
{
    for (size_t i = 0; i < model->variables.list.count; i++) {
        const variable *each = &model->variables.list.items[i];
        if (each->role == TH_ROLE_COUNTER && !each->frozen && model->counters[each->at] < INT64_MAX)
            model->counters[each->at]++;
    }
}

/* A batch that lost bad samples may have a size for which there is no program. A backend plans its
 * memory once, so the state then moves to a new one. */
static th_status make_programs_for(engine *model, uint32_t kind, int64_t count, th_error *error)
{
    size_t known = model->programs.count;
    TH_TRY(describe_batch(model, kind, count, error));
    if (model->programs.count == known)
        return TH_OK;
    TH_TRY(device_receive_all(model, error));
    int64_t floats = model->variables.state_floats;
    float *state;
    TH_TRY(memory_large((uint64_t)floats * sizeof *state, "the state", (void **)&state, error));
    th_status status = model->table->read(model->backend, TH_PLACE_STATE, 0, floats, state, error);
    if (status == TH_OK) {
        model->table->destroy(model->backend);
        model->table = NULL;
        model->reduce.memory.state = NULL;
        status = compile(model, error);
    }
    if (status == TH_OK)
        status = engine_reserve(model, error);
    if (status == TH_OK)
        status = model->table->write(model->backend, TH_PLACE_STATE, 0, floats, state, error);
    free(state);
    return status;
}

bool engine_has_soft_targets(const engine *model)
{
    return model->programs.items[0].graph->soft_targets;
}

/* Whether fewer than five classes come before the target, by score and then by number. */
static bool is_in_top5(const float *scores, int64_t classes, int64_t target)
{
    int64_t ahead = 0;
    for (int64_t k = 0; k < classes; k++)
        ahead += k < target ? !(scores[k] < scores[target])
                            : k > target && !(scores[k] <= scores[target]);
    return ahead < 5;
}

static void send_gradients(void *listener, int64_t from)
{
    all_reduce_send(listener, from);
}

static th_status run_microbatches(engine *model, uint32_t kind, int64_t step, const batch *samples,
                                  tally *total, th_error *error)
{
    TH_TRY(make_programs_for(model, kind, samples->count, error));
    const split *data = data_of(model, kind);
    int64_t targets = th_shape_count(&data->target);
    int64_t rows = engine_has_soft_targets(model) ? 1 : targets;
    const double scalars[] = {[SCALAR_LOSS_WEIGHT] = 1 / (double)MAX(samples->total * rows, 1)};
    uint64_t key = random_bits(random_bits(data->rules.seed, RANDOM_MODEL), (uint64_t)step);
    for (int64_t done = 0; done < samples->count;) {
        int64_t count = MIN(model->microbatch, samples->count - done);
        float loss = 0;
        float correct = 0;
        const void *inputs[INPUT_COUNT] = {
            [INPUT_SAMPLES] = samples->inputs[0] + done * th_shape_bytes(&data->inputs[0]),
            [INPUT_TARGETS] = (int64_t *)samples->targets + done * targets};
        float *scores = kind == TH_PROGRAM_EVALUATE && model->scores
                            ? model->scores + done * model->classes
                            : NULL;
        void *outputs[OUTPUT_COUNT] = {
            [OUTPUT_LOSS_SUM] = &loss, [OUTPUT_CORRECT] = &correct, [OUTPUT_SCORES] = scores};
        bool is_summed =
            kind == TH_PROGRAM_TRAIN && model->reduce.link && done + count == samples->count;
        const th_run run = {.size = sizeof run,
                            .accumulate = kind == TH_PROGRAM_TRAIN && done > 0,
                            .inputs = inputs,
                            .outputs = outputs,
                            .scalars = scalars,
                            .random_key = key,
                            .first_sample = samples->before + done,
                            .listener = &model->reduce,
                            .gradients_ready = is_summed ? send_gradients : NULL};
        TH_TRY(run_program(model, find_program(model, kind, count), &run, error));
        for (int64_t n = 0; scores && n < count; n++)
            total->in_top5 += is_in_top5(scores + n * model->classes, model->classes,
                                         ((const int64_t *)samples->targets)[done + n]);
        total->loss += loss;
        total->correct += (int64_t)correct;
        total->rows += count * rows;
        total->samples += count;
        done += count;
    }
    return TH_OK;
}

th_status engine_run(engine *model, uint32_t kind, int64_t step, const batch *samples, tally *total,
                     th_error *error)
{
    if (kind != TH_PROGRAM_TRAIN || samples->total == 0)
        return run_microbatches(model, kind, step, samples, total, error);
    for (int64_t done = 0; done < samples->most; done += MIN(model->microbatch, samples->most))
        count_pass(model);
    all_reduce_begin(&model->reduce, (double)samples->count / (double)samples->total);
    TH_TRY(all_reduce_finish(&model->reduce,
                             run_microbatches(model, kind, step, samples, total, error), error));
    return device_is_used(model) ? device_request_totals(model, error) : TH_OK;
}

th_status engine_update(engine *model, int64_t step, double rate, th_error *error)
{
    const component *part = &model->config->optimizer;
    const th_optimizer_step now = {
        .size = sizeof now, .options = &part->options->reader, .step = step, .rate = rate};
    double scalars[TH_MAX_SCALARS] = {0};
    part->plugin->optimizer.compute_scalars(&now, scalars);
    const th_run run = {.size = sizeof run, .scalars = scalars};
    return run_program(model, find_program(model, TH_PROGRAM_UPDATE, 0), &run, error);
}

int64_t engine_parameter_count(const engine *model)
{
    int64_t count = 0;
    for (size_t i = 0; i < model->variables.list.count; i++)
        if (model->variables.list.items[i].role == TH_ROLE_PARAMETER)
            count += th_shape_count(&model->variables.list.items[i].shape);
    return count;
}
