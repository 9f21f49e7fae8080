/* trainhost check: everything short of training. It leaves the store as it finds it. */
#include "base/message.h"
#include "base/nonce.h"
#include "base/terminal.h"
#include "commands.h"
#include "config/url.h"
#include "ir/table.h"
#include "plugin/defaults.h"
#include "train/budget.h"
#include "train/start.h"

#include <errno.h>

static int64_t node_parameters(const graph *built, const th_node *node)
{
    int64_t count = 0;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const variable *stored = graph_tensor_variable(built, node->inputs[i]);
        if (stored && stored->role == TH_ROLE_PARAMETER)
            count += th_shape_count(&stored->shape);
    }
    return count;
}

/* Not what is folded or does nothing. */
static bool is_layer(const graph *built, const th_node *node)
{
    return !graph_constant_values(built, node->outputs[0]) && node->outputs[0] != node->inputs[0] &&
           node->operation != TH_OP_CAST;
}

/* On a terminal the columns are only as wide as what they hold. */
static void print_layers(const model_program *made)
{
    const graph *built = made->graph;
    const th_node *first = built->described.items, *end = first + made->layer_count;
    const bool is_tight = terminal_columns(STDOUT_FILENO);
    int names = is_tight ? 6 : 26, operations = is_tight ? 10 : 20, shapes = is_tight ? 6 : 22;
    for (const th_node *node = first; node < end; node++) {
        if (!is_tight || node_parameters(built, node))
            names = MAX(names, (int)strlen(node->name));
        if (is_tight && is_layer(built, node)) {
            operations = MAX(operations, (int)strlen(operation_find(node->operation)->name));
            shapes =
                MAX(shapes,
                    (int)strlen(shape_text(&built->tensors.items[node->outputs[0]].shape).text));
        }
    }
    message_result("%-*s %-*s %-*s %12s", names, "layer", operations, "operation", shapes, "output",
                   "parameters");
    for (const th_node *node = first; node < end; node++) {
        int64_t parameters = node_parameters(built, node);
        if (is_layer(built, node))
            message_result("%-*s %-*s %-*s %12s", names, parameters ? node->name : "", operations,
                           operation_find(node->operation)->name, shapes,
                           shape_text(&built->tensors.items[node->outputs[0]].shape).text,
                           parameters ? text_number(parameters).text : "");
    }
}

static void print_task(const engine *model)
{
    const objective *described =
        engine_objective(model, model->eval ? TH_PROGRAM_EVALUATE : TH_PROGRAM_TRAIN);
    char *names = objective_list_scores(described);
    message_result("task      %s: %s", model->config->task.plugin->name, names);
    free(names);
}

static void print_model(const job *work)
{
    const engine *model = &work->engine;
    print_layers(&model->programs.items[0].made);
    message_result("\nmodel     %s: %s parameters, %s of them trained; %" PRId64 " classes",
                   work->config.model.plugin->name, text_number(engine_parameter_count(model)).text,
                   text_number(engine_trained_count(model)).text, work->classes);
    print_task(model);
    message_result("backend   %s (%s), threads: %d", work->config.backend.plugin->name,
                   model->table->variant(model->backend), work->config.threads);
    if (work->config.automatic.reason)
        message_result("          chosen by auto: %s", work->config.automatic.reason);
    const budget memory = budget_of(work);
    message_result("memory    %s needed at most, with %d checkpoint%s on the way to the store",
                   text_bytes(memory.most).text, memory.snapshots,
                   memory.snapshots == 1 ? "" : "s");
}

static th_status run_batch(engine *model, uint32_t kind, const batch *samples, double *loss,
                           th_error *error)
{
    const bool trains = kind == TH_PROGRAM_TRAIN;
    double *totals = memory_new((size_t)engine_objective(model, kind)->totals * sizeof *totals);
    th_status status = trains ? engine_train(model, 0, samples, false, totals, error)
                              : engine_evaluate(model, samples, totals, error);
    if (status == TH_OK && trains && samples->total)
        status = engine_complete(model, totals, &(double){0}, error);
    *loss = objective_measure(engine_objective(model, kind), METRIC_LOSS, totals);
    free(totals);
    return status;
}

static th_status check_first_batch(job *work, split *data, uint32_t kind, th_error *error)
{
    loader *feed;
    const batch *samples;
    double loss = NAN;
    th_status status = loader_start(data, (loader_range){.end = 1}, &feed, error);
    if (status == TH_OK)
        status = loader_next(feed, &samples, error);
    if (status == TH_OK)
        status = run_batch(&work->engine, kind, samples, &loss, error);
    loader_stop(feed);
    TH_TRY(status);
    char *shapes = engine_input_shapes(data);
    message_result("%-9s %s samples of %s in %s batches; the first has the loss %.4f",
                   data->config->section, text_number(data->samples).text, shapes,
                   text_number(data->pace.epoch_batches).text, loss);
    free(shapes);
    if (data->rules.shuffle)
        message_result(
            "          shards: %s, about %s in the cache; shuffle_window: %s; lanes: %" PRId64,
            text_number(data->rules.shard_count).text, text_bytes(split_total_bytes(data)).text,
            text_number(data->rules.window).text, data->rules.lanes);
    return TH_OK;
}

/* Asks the nearest folder that exists, for a trial write would leave new folders behind. */
static th_status check_local_output(const char *folder, th_error *error)
{
    char *path = url_path(folder);
    while (access(path, F_OK) != 0 && errno == ENOENT && !text_equal(path, "./")) {
        char *parent = url_parent(path);
        free(path);
        path = parent;
    }
    char *inside = url_join(path, ".");
    th_status status =
        access(inside, W_OK) == 0
            ? TH_OK
            : th_fail(error, TH_DENIED, "%s: cannot write in %s: %s; change [run] output", folder,
                      path, strerror(errno));
    free(inside);
    free(path);
    return status;
}

static th_status check_output(const job *work, th_error *error)
{
    const char *folder = work->config.folder;
    char *store = url_store(folder);
    bool local = text_equal(store, LOCAL_STORE);
    free(store);
    if (local)
        return check_local_output(folder, error);
    char *name = text_format("check-%s", nonce_new().text);
    th_status status = layout_write_text(work->stores, folder, name, text_copy("check\n"),
                                         TH_WRITE_IF_ABSENT, NULL, error);
    if (status == TH_OK)
        status = layout_remove(work->stores, folder, name, error);
    free(name);
    return status;
}

static th_status check(job *work, survey *found, beginning *begun, th_error *error)
{
    TH_TRY(start_survey(work, false, found, error));
    print_model(work);
    TH_TRY(check_output(work, error));
    TH_TRY(engine_reserve(&work->engine, error));
    TH_TRY(found->finished ? engine_initialize(&work->engine, false, error)
                           : start_begin(work, found, false, begun, error));
    if (job_split(&work->eval))
        TH_TRY(check_first_batch(work, &work->eval, TH_PROGRAM_EVALUATE, error));
    TH_TRY(check_first_batch(work, &work->train, TH_PROGRAM_TRAIN, error));
    if (found->finished)
        message_result("output    %s: has already finished", work->config.folder);
    else
        message_result("output    %s: would go from step %s to %s", work->config.folder,
                       text_number(begun->position.step).text,
                       text_number(job_total_steps(work)).text);
    return TH_OK;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    (void)given;
    job work;
    survey found = {0};
    beginning begun = {0};
    th_status status = job_open(&work, space, error);
    if (status == TH_OK)
        status = check(&work, &found, &begun, error);
    position_free(&begun.position);
    survey_free(&found);
    job_close(&work);
    return status;
}

const command check_command = {
    .name = "check",
    .usage = "check -c run.ini",
    .summary = "try everything short of training; show the layers and the memory",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_RANKS),
    .needs_config = true,
    .run = run,
};
