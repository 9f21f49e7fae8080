/* The promises of trainhost/model.h. */
#include "base/message.h"
#include "ir/shapes.h"
#include "plugin/defaults.h"
#include "rig.h"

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

static model_recipe recipe;
static variables declared;
static graph *training;
static rig on;

static th_status describe(const model_recipe *how, uint32_t kind, int64_t batch_size,
                          variables *all, graph **built)
{
    th_status status = model_program_build(how, kind, batch_size, all, built, &check_error);
    if (status != TH_OK)
        variables_free(all);
    return status;
}

static th_status try_sample(th_shape sample, th_shape target)
{
    recipe = (model_recipe){.model = &tested.plugin->model,
                            .options = &tested.options->reader,
                            .classes = CLASSES,
                            .sample = sample,
                            .target = target,
                            .vocabulary = sample.type == TH_INT64 ? CLASSES : 0};
    declared = (variables){0};
    return describe(&recipe, TH_PROGRAM_TRAIN, BATCH_SIZE, &declared, &training);
}

static void it_describes_a_graph_that_gives_scores(void)
{
    if (recipe.sample.rank) {
        require_ok(try_sample(recipe.sample, (th_shape)A_CLASS));
        return;
    }
    const char *first_cause = NULL;
    for (size_t i = 0; i < TH_COUNT(usual); i++) {
        if (try_sample(usual[i].sample, usual[i].target) == TH_OK)
            return;
        if (!first_cause)
            first_cause = kept(text_copy(check_error.message));
    }
    check_fail("it takes none of the usual samples; --input gives another shape. For %s: %s",
               shape_text(&usual->sample).text, first_cause);
}

static void require_same_variables(uint32_t kind, int64_t batch_size)
{
    variables again = {0};
    graph *built;
    require_ok(describe(&recipe, kind, batch_size, &again, &built));
    require(again.list.count == declared.list.count, "it declares %zu, and then %zu",
            declared.list.count, again.list.count);
    for (size_t i = 0; i < again.list.count; i++) {
        const variable *first = &declared.list.items[i], *later = &again.list.items[i];
        require(text_equal(first->name, later->name) && shape_equal(&first->shape, &later->shape),
                "it declares %s %s, and then %s %s", first->name, shape_text(&first->shape).text,
                later->name, shape_text(&later->shape).text);
    }
    graph_free(built);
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
    model_recipe other = recipe;
    other.classes = CLASSES + 3;
    other.vocabulary = recipe.vocabulary ? other.classes : 0;
    variables all = {0};
    graph *built;
    require_ok(describe(&other, TH_PROGRAM_EVALUATE, 2, &all, &built));
    graph_free(built);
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

/* Moves the parameters by `length` against the gradient, and notes which have one. */
static void descend(double length, bool *has_gradient)
{
    float *gradients = rig_read(&on, TH_PLACE_GRADIENT);
    float *state = rig_read(&on, TH_PLACE_STATE);
    double squares = 0;
    for (int64_t i = 0; i < declared.gradient_floats; i++)
        squares += (double)gradients[i] * gradients[i];
    float factor = squares > 0 ? (float)(length / sqrt(squares)) : 0;
    for (size_t v = 0; v < declared.list.count; v++) {
        const variable *each = &declared.list.items[v];
        int64_t count = each->gradient_at == NO_GRADIENT ? 0 : th_shape_count(&each->shape);
        for (int64_t i = 0; i < count; i++) {
            state[each->at + i] -= factor * gradients[each->gradient_at + i];
            has_gradient[v] |= gradients[each->gradient_at + i] != 0;
        }
    }
    rig_write(&on, TH_PLACE_STATE, state);
    free(state);
    free(gradients);
    require(isfinite(squares), "a gradient is not finite; check the initialisers");
}

/* The second step has other dropouts, and sees what a layer of zeros kept from the first. */
static void its_weights_learn_from_their_first_values(void)
{
    if (!rig_open(&on, rig_backend(DEFAULT_BACKEND), &declared, training))
        check_skip(check_error.message);
    bool *has_gradient = kept(memory_new(declared.list.count));
    float before = rig_run_model(&on, &recipe, BATCH_SIZE, 1, false);
    require(isfinite(before), "the first loss is %g; check the initialisers", before);
    descend(1e-3, has_gradient);
    rig_run_model(&on, &recipe, BATCH_SIZE, 2, false);
    descend(0, has_gradient);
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
    TH_TRY(read_input(&recipe.sample, error));
    if (!checks_run(first, TH_COUNT(first)) || !training)
        return TH_OK;
    message_info("testing with samples of %s", shape_text(&recipe.sample).text);
    checks_run(checks, TH_COUNT(checks));
    graph_free(training);
    variables_free(&declared);
    return TH_OK;
}
