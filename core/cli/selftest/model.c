/* The promises of trainhost/model.h. */
#include "base/message.h"
#include "ir/shapes.h"
#include "plugin/defaults.h"
#include "rig.h"
#include "train/model_file.h"

#include <inttypes.h>

#define BATCH_SIZE 4
#define CLASSES 10

/* clang-format off */
#define A_CLASS {TH_INT64, 0, {0}}
#define WORDS {TH_INT64, 1, {35}}
/* clang-format on */

/* Without --input, the first of these that the model takes. */
static const struct {
    th_shape sample, target;
} usual[] = {
    {{TH_FLOAT32, 3, {3, 32, 32}}, A_CLASS},
    {{TH_FLOAT32, 3, {1, 28, 28}}, A_CLASS},
    {WORDS, WORDS},
    {WORDS, A_CLASS},
    {{TH_FLOAT32, 3, {3, 96, 96}}, A_CLASS},
    {{TH_FLOAT32, 3, {3, 224, 224}}, A_CLASS},
    {{TH_FLOAT32, 3, {3, 299, 299}}, A_CLASS},
};

static th_shape given_sample; /* of rank 0 without --input */
static loaded_model loaded;
static model_recipe recipe;
static variables declared;
static model_program training;
static model_program alone; /* for the names of its outputs */
static rig on;

/* [N, K], [N, T, K] or [N, K, H, W]; or [N, T] for a target of T ids. */
static bool are_scores(th_shape scores, th_shape target, int64_t classes)
{
    return scores.rank >= 2 &&
           (scores.dims[scores.rank == 3 ? 2 : 1] == classes ||
            (scores.rank == 2 && target.rank == 2 && scores.dims[1] == target.dims[1]));
}

/* A loss that any model can have: each element of each output, with a weight of its own. */
static void describe_loss(const th_objective *goal)
{
    const th_shape scores = th_shape_of(goal->output(goal, NULL));
    if (scores.dims[0] != goal->samples ||
        !are_scores(scores, th_shape_of(goal->target), goal->context->classes))
        goal->graph->refuse(
            goal->graph,
            kept(text_format("it must compute scores for %" PRId64 " samples and %" PRId64
                             " classes, but gives %s",
                             goal->samples, goal->context->classes, shape_text(&scores).text)));
    th_value loss = th_constant(goal->graph, 0);
    for (size_t i = 0; i < alone.outputs.count; i++) {
        const th_value row = th_reshape(goal->output(goal, alone.outputs.items[i].name), -1);
        loss = th_add(loss, th_sum(th_multiply(row, th_cos(th_arange(row.graph, th_dim(row, 0))))));
    }
    goal->loss(goal, loss, th_number(loss, (double)goal->samples));
}

static th_status describe(model_recipe how, uint32_t kind, int64_t batch_size, variables *all,
                          model_program *made)
{
    static const th_task table = {.size = sizeof table, .describe = describe_loss};
    static bound_task task = {.table = &table};
    task.context.classes = how.classes;
    how.task = &task;
    th_status status = model_program_build(&how, kind, batch_size, all, made, &check_error);
    if (status != TH_OK)
        variables_free(all);
    return status;
}

static th_status try_sample(th_shape sample, th_shape target)
{
    recipe = rig_recipe(&tested.plugin->model, sample, target,
                        loaded.info.classes ? loaded.info.classes : CLASSES);
    recipe.options = &tested.options->reader;
    recipe.loaded = loaded.model;
    recipe.backend = &rig_backend(DEFAULT_BACKEND)->backend;
    model_recipe without_loss = recipe;
    without_loss.is_alone = true;
    declared = (variables){0};
    model_program_free(&alone);
    TH_TRY(describe(without_loss, TH_PROGRAM_TRAIN, BATCH_SIZE, &declared, &alone));
    variables_free(&declared);
    declared = (variables){0};
    return describe(recipe, TH_PROGRAM_TRAIN, BATCH_SIZE, &declared, &training);
}

static void it_describes_a_graph_that_gives_scores(void)
{
    if (given_sample.rank) {
        require_ok(try_sample(given_sample, (th_shape)A_CLASS));
        return;
    }
    const char *causes = "";
    for (size_t i = 0; i < TH_COUNT(usual); i++) {
        if (try_sample(usual[i].sample, usual[i].target) == TH_OK)
            return;
        /* The first image and the first words: only one of them is the model's kind. */
        if (i == 0 || (usual[i].sample.type == TH_INT64 && usual[i - 1].sample.type != TH_INT64))
            causes = kept(text_format("%s. For %s: %s", causes, shape_text(&usual[i].sample).text,
                                      check_error.message));
    }
    check_fail("it takes none of the usual samples; --input gives another shape%s", causes);
}

static void require_same_variables(uint32_t kind, int64_t batch_size)
{
    variables again = {0};
    model_program made;
    require_ok(describe(recipe, kind, batch_size, &again, &made));
    require(again.list.count == declared.list.count, "it declares %zu, and then %zu",
            declared.list.count, again.list.count);
    for (size_t i = 0; i < again.list.count; i++) {
        const variable *first = &declared.list.items[i], *later = &again.list.items[i];
        require(text_equal(first->name, later->name) && shape_equal(&first->shape, &later->shape),
                "it declares %s %s, and then %s %s", first->name, shape_text(&first->shape).text,
                later->name, shape_text(&later->shape).text);
    }
    model_program_free(&made);
    variables_free(&again);
}

static void it_declares_the_same_variables_each_time(void)
{
    require_same_variables(TH_PROGRAM_TRAIN, BATCH_SIZE);
    require_same_variables(TH_PROGRAM_TRAIN, 1);
    require_same_variables(TH_PROGRAM_EVALUATE, 7);
}

static void it_follows_the_number_of_classes(void)
{
    if (loaded.info.classes)
        check_skip("its file sets their number");
    model_recipe other = recipe;
    other.classes = CLASSES + 3;
    other.vocabulary = recipe.vocabulary ? other.classes : 0;
    variables all = {0};
    model_program made;
    require_ok(describe(other, TH_PROGRAM_EVALUATE, 2, &all, &made));
    model_program_free(&made);
    variables_free(&all);
}

static void every_parameter_reaches_the_scores(void)
{
    for (size_t i = 0; i < declared.list.count; i++) {
        const variable *each = &declared.list.items[i];
        require(each->role != TH_ROLE_PARAMETER || each->gradient_at != NO_GRADIENT,
                "%s does not; is a layer's result dropped?", each->name);
    }
}

/* The second step has other dropouts, and sees what a layer of zeros kept from the first. */
static void its_weights_learn_from_their_first_values(void)
{
    if (!rig_open(&on, rig_backend(DEFAULT_BACKEND), &declared, training.graph))
        check_skip(check_error.message);
    bool *has_gradient = kept(memory_new(declared.list.count));
    double before = rig_run_model(&on, &recipe, &training, 0, 1, false)[SUM_LOSS];
    require(isfinite(before), "the first loss is %g; check the initialisers", before);
    rig_descend(&on, 1e-3, has_gradient);
    rig_run_model(&on, &recipe, &training, 0, 2, false);
    rig_descend(&on, 0, has_gradient);
    for (size_t i = 0; i < declared.list.count; i++) {
        const variable *each = &declared.list.items[i];
        require(has_gradient[i] || each->gradient_at == NO_GRADIENT || each->shape.rank < 2,
                "the gradient of %s stays 0; check the initialisers", each->name);
    }
    rig_close(&on);
}

static th_status read_input(th_shape *sample, th_error *error)
{
    const th_option *const declaration[] = {TH_OPTION("input", TH_OPTION_INTEGER, "",
                                                      .range = "[1, inf)", .min_items = 1,
                                                      .max_items = TH_MAX_RANK - 1),
                                            NULL};
    settings *all = &tested.space->settings;
    options *flag =
        options_new(all, "the sample's shape,", (origin){"--input", 0}, declaration, NULL);
    options_give(flag, "input", tested.given->flags[FLAG_INPUT], flag->origin);
    *sample = (th_shape){.type = TH_FLOAT32, .rank = flag->items->count};
    for (uint32_t axis = 0; axis < sample->rank; axis++)
        sample->dims[axis] = flag->items->items[axis].integer;
    return settings_report(all, error);
}

th_status model_suite(th_error *error)
{
    static const check first[] = {CHECK(it_describes_a_graph_that_gives_scores)};
    static const check checks[] = {CHECK(it_declares_the_same_variables_each_time),
                                   CHECK(it_follows_the_number_of_classes),
                                   CHECK(every_parameter_reaches_the_scores),
                                   CHECK(its_weights_learn_from_their_first_values)};
    TH_TRY(read_input(&given_sample, error));
    if (tested.plugin->model.load)
        TH_TRY(model_file_read(&(component){tested.plugin, tested.options}, tested.space->stores,
                               &loaded, error));
    if (!checks_run(first, TH_COUNT(first)) || !training.graph)
        return TH_OK;
    message_info("testing with samples of %s", shape_text(&recipe.inputs[0].shape).text);
    checks_run(checks, TH_COUNT(checks));
    model_program_free(&training);
    model_program_free(&alone);
    variables_free(&declared);
    if (loaded.info.size)
        tested.plugin->model.unload(loaded.model);
    return TH_OK;
}
