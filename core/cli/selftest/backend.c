/* Whether a backend computes on this machine what the reference does. The source's tests check each
 * operation at many shapes; this checks an installation. */
#include "plugin/defaults.h"
#include "rig.h"

#define BATCH_SIZE 3
#define CLASSES 7

static th_value describe_images(th_scope root, th_value x, const th_model_context *context)
{
    const th_conv conv = {.channels = 8, .kernel = 3, .padding = 1, .no_bias = 1};
    x = th_relu(th_batch_norm(root, "norm", th_conv2d(root, "first", x, conv)));
    x = th_max_pool2d(th_add(x, th_conv2d(root, "second", x, conv)), 2, 2, 0);
    x = th_flatten(th_adaptive_avg_pool2d(x, 2, 2));
    return th_linear(root, "scores", th_dropout(x, 0.25), context->classes);
}

static th_value describe_words(th_scope root, th_value x, const th_model_context *context)
{
    x = th_embedding(root, "words", x, context->vocabulary, 6);
    x = th_lstm(root, "lstm", x, (th_recurrent){.hidden = 5});
    return th_linear(root, "scores", x, context->classes);
}

typedef struct network {
    th_model model;
    th_shape sample, target;
    const char *task;
} network;

static const network networks[] = {
    {{.describe = describe_images}, {TH_FLOAT32, 3, {3, 8, 8}}, {TH_INT64, 0, {0}}, DEFAULT_TASK},
    {{.describe = describe_words}, {TH_INT64, 1, {4}}, {TH_INT64, 1, {4}}, SEQUENCE_TASK},
};

typedef struct pass {
    float loss;
    const float *state, *gradients;
    int64_t state_floats, gradient_floats;
} pass;

/* The last of `runs` runs, of which the later ones may accumulate. */
static pass run_network(const network *which, const plugin *backend, uint32_t kind, int runs,
                        bool accumulate)
{
    variables all = {0};
    const plugin *part;
    require_ok(
        registry_load(tested.space->plugins, TH_KIND_TASK, which->task, &part, &check_error));
    model_recipe recipe = rig_recipe(&which->model, which->sample, which->target, CLASSES);
    bound_task task;
    rig_bind_task(&recipe, &task, part);
    recipe.backend = &backend->backend;
    model_program made;
    rig on;
    require_ok(model_program_build(&recipe, kind, BATCH_SIZE, &all, &made, &check_error));
    require(rig_open(&on, backend, &all, made.graph), "%s", check_error.message);
    pass last = {.state_floats = all.state_floats, .gradient_floats = all.gradient_floats};
    for (int i = 0; i < runs; i++)
        last.loss = (float)rig_run_model(&on, &recipe, &made, 0, 1, accumulate && i > 0)[SUM_LOSS];
    last.state = kept(rig_read(&on, TH_PLACE_STATE));
    last.gradients = kept(rig_read(&on, TH_PLACE_GRADIENT));
    rig_close(&on);
    model_program_free(&made);
    variables_free(&all);
    return last;
}

static void compare(uint32_t kind, int runs, bool accumulate)
{
    for (const network *each = networks; each < networks + TH_COUNT(networks); each++) {
        pass expected = run_network(each, rig_backend(REFERENCE_BACKEND), kind, runs, accumulate);
        pass got = run_network(each, tested.plugin, kind, runs, accumulate);
        require_close("the loss", &got.loss, &expected.loss, 1);
        require_close("the state", got.state, expected.state, got.state_floats);
        require_close("the gradient", got.gradients, expected.gradients, got.gradient_floats);
    }
}

static void it_evaluates_as_the_reference_does(void)
{
    compare(TH_PROGRAM_EVALUATE, 1, false);
}

static void it_trains_as_the_reference_does(void)
{
    compare(TH_PROGRAM_TRAIN, 1, false);
}

static void it_accumulates_gradients(void)
{
    compare(TH_PROGRAM_TRAIN, 2, true);
}

static void a_second_run_gives_the_same_bits(void)
{
    for (const network *each = networks; each < networks + TH_COUNT(networks); each++) {
        pass first = run_network(each, tested.plugin, TH_PROGRAM_TRAIN, 1, false);
        pass second = run_network(each, tested.plugin, TH_PROGRAM_TRAIN, 2, false);
        require(first.loss == second.loss &&
                    memcmp((const char *)first.gradients, second.gradients,
                           (size_t)first.gradient_floats * sizeof(float)) == 0,
                "the loss or the gradients differ, so a resume would");
    }
}

static void it_runs_every_optimizer(void)
{
    text_list names = registry_names(tested.space->plugins, TH_KIND_OPTIMIZER);
    for (size_t i = 0; i < names.count; i++) {
        const plugin *optimizer;
        require_ok(registry_load(tested.space->plugins, TH_KIND_OPTIMIZER, names.items[i],
                                 &optimizer, &check_error));
        require(optimizer_compare(optimizer, options_for(optimizer), tested.plugin), "%s",
                check_error.message);
    }
    text_list_free(&names);
}

static void it_runs_on_this_machine(void)
{
    run_network(networks, tested.plugin, TH_PROGRAM_EVALUATE, 0, false);
}

th_status backend_suite(th_error *error)
{
    (void)error;
    static const check first[] = {CHECK(it_runs_on_this_machine)};
    static const check checks[] = {
        CHECK(it_evaluates_as_the_reference_does), CHECK(it_trains_as_the_reference_does),
        CHECK(it_accumulates_gradients), CHECK(a_second_run_gives_the_same_bits),
        CHECK(it_runs_every_optimizer)};
    if (checks_run(first, TH_COUNT(first)))
        checks_run(checks, TH_COUNT(checks));
    return TH_OK;
}
