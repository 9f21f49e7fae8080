/* Building a case's program and its operands. */
#include "trial.h"

#include "base/random.h"
#include "graph/backward.h"
#include "graph/update_program.h"

static const th_initializer standard = {TH_INIT_NORMAL, 0, 1};

static th_shape shape_of(const int64_t *dims, uint32_t most)
{
    th_shape shape = {.type = TH_FLOAT32};
    for (; shape.rank < most && dims[shape.rank]; shape.rank++)
        shape.dims[shape.rank] = dims[shape.rank];
    return shape;
}

static bool claims_nothing(const th_program *program, const th_node *node, uint32_t precision)
{
    (void)program, (void)node, (void)precision;
    return false;
}

static graph *begin_graph(trial *made, uint32_t kind, const text_list *freeze)
{
    graph *built = graph_new(kind, &made->all);
    built->freeze = freeze;
    built->samples = made->described->dims[0];
    if (made->described->claims)
        built->claims = made->described->claims;
    if (made->described->is_decomposed)
        built->claims = claims_nothing;
    return built;
}

static th_status build_with_loss(trial *made, uint32_t kind, const text_list *freeze,
                                 th_error *error)
{
    const test_case *described = made->described;
    graph *built = begin_graph(made, kind, freeze);
    th_shape samples = shape_of(described->dims, 4);
    th_shape targets = shape_of((const int64_t[]){described->dims[0], described->target_length}, 2);
    samples.type = described->vocabulary ? TH_INT64 : TH_FLOAT32;
    targets.type = TH_INT64;
    const int32_t x = graph_add_tensor(built, samples, TH_PLACE_INPUT, INPUT_SAMPLES);
    th_value inputs[2];
    inputs[0] = described->layers((th_scope){&built->builder, 0}, graph_value(built, x), described);
    inputs[1] = graph_value(built, graph_add_tensor(built, targets, TH_PLACE_INPUT, INPUT_TARGETS));
    const th_attribute smoothing = {TH_ATTRIBUTE_LABEL_SMOOTHING,
                                    kind == TH_PROGRAM_TRAIN ? described->label_smoothing : 0};
    const th_value loss =
        built->builder.apply(&built->builder, TH_OP_CROSS_ENTROPY, inputs, 2, &smoothing, 1);
    const th_value correct = built->builder.output(loss, 1);
    if (kind == TH_PROGRAM_TRAIN)
        backward_derive(
            built, (int32_t)loss.id,
            graph_add_tensor(built, (th_shape){.type = TH_FLOAT32}, TH_PLACE_SCALAR, 0));
    graph_place(built, (int32_t)loss.id, TH_PLACE_OUTPUT, OUTPUT_LOSS_SUM);
    graph_place(built, (int32_t)correct.id, TH_PLACE_OUTPUT, OUTPUT_CORRECT);
    if (kind == TH_PROGRAM_EVALUATE && targets.rank == 1)
        graph_place(built, (int32_t)inputs[0].id, TH_PLACE_OUTPUT, OUTPUT_SCORES);
    return graph_finish(built, &made->built, error);
}

static th_status build_layers(trial *made, uint32_t kind, const text_list *freeze, th_error *error)
{
    const th_shape shape = shape_of(made->described->dims, 4);
    graph *built = begin_graph(made, kind, freeze);
    const th_scope root = {&built->builder, 0};
    const th_value x = root.graph->variable(root, "x", TH_ROLE_PARAMETER, &shape, &standard);
    th_value y = made->described->layers(root, x, made->described);
    if (graph_accepts(built, y)) {
        int32_t dy = graph_add_tensor(built, built->tensors.items[y.id].shape, TH_PLACE_INPUT,
                                      INPUT_TARGETS);
        if (kind == TH_PROGRAM_TRAIN)
            backward_derive(built, (int32_t)y.id, dy);
        graph_place(built, (int32_t)y.id, TH_PLACE_OUTPUT, 0);
        if (kind == TH_PROGRAM_TRAIN && made->described->is_backward_only)
            built->nodes.items[0] = built->nodes.items[--built->nodes.count];
    }
    return graph_finish(built, &made->built, error);
}

static th_status build_optimizer(trial *made, void (*describe_update)(const th_update *update),
                                 graph **built, th_error *error)
{
    const update_recipe recipe = {.optimizer = &(th_optimizer){.describe = describe_update},
                                  .clip_norm = made->described->clip_norm};
    return update_program_build(&recipe, &made->all, built, error);
}

static th_status build_update(trial *made, th_error *error)
{
    /* 0 stands for rank 0. Equal neighbours share a loop, and the last takes several tasks. */
    static const int64_t counts[] = {7, 0, 1, 300, 300, 0, 70001};
    for (size_t i = 0; i < TH_COUNT(counts); i++) {
        th_shape shape = shape_of(&counts[i], 1);
        int64_t index = variables_add(&made->all, (char[]){'p', '0' + i, 0}, TH_ROLE_PARAMETER,
                                      &shape, &standard);
        variables_train(&made->all, &made->all.list.items[index]);
    }
    return build_optimizer(made, made->described->update, &made->built, error);
}

static bool is_corner(const th_shape *image, int64_t at)
{
    const int64_t height = image->dims[2], width = image->dims[3];
    return at % width % (width - 1) == 0 && at / width % height % (height - 1) == 0;
}

static void fill(float *floats, const char *name, const th_shape *shape, th_initializer initializer,
                 values kind, uint64_t seed)
{
    static const float specials[] = {NAN, INFINITY, -INFINITY};
    variable_initialize(
        &(variable){.name = (char *)name, .shape = *shape, .initializer = initializer}, seed,
        floats);
    for (int64_t i = 0; i < th_shape_count(shape); i++) {
        uint64_t draw = random_bits(seed + (unsigned char)name[0], i) % 40;
        if (kind == VALUES_LARGE_MEAN)
            floats[i] += 1000;
        else if (kind == VALUES_CORNERS)
            floats[i] += is_corner(shape, i) ? 100 : 0;
        else if (kind == VALUES_WIDE)
            floats[i] *= 6;
        else if ((kind == VALUES_NAN && draw == 0) ||
                 (kind == VALUES_SPECIAL && draw < TH_COUNT(specials)))
            floats[i] = specials[draw];
        else if (kind != VALUES_NORMAL)
            floats[i] = roundf(floats[i]);
    }
}

/* Nothing keeps a constant first value, behind which a mistake could hide. */
static void fill_variables(trial *made, uint64_t seed)
{
    values kind = made->described->values;
    made->state = memory_new((made->all.state_floats + 1) * sizeof(float));
    made->gradients = memory_new((made->all.gradient_floats + 1) * sizeof(float));
    for (size_t i = 0; i < made->all.list.count; i++) {
        const variable *each = &made->all.list.items[i];
        th_initializer first = each->initializer;
        if (each->role == TH_ROLE_COUNTER)
            continue;
        if (first.distribution == TH_INIT_CONSTANT)
            first = th_init(TH_INIT_UNIFORM, first.a - 0.5, first.a + 0.5);
        bool is_data = made->described->update || text_equal(each->name, "x");
        fill(made->state + each->at, each->name, &each->shape, first,
             is_data ? kind : VALUES_NORMAL, seed);
        if (each->gradient_at != NO_GRADIENT)
            fill(made->gradients + each->gradient_at, each->name, &each->shape, standard,
                 made->described->update ? kind : VALUES_NORMAL, ~seed);
    }
}

static void fill_input(trial *made, const th_tensor *input, uint64_t seed)
{
    void *memory = made->inputs[input->at] = memory_new(th_shape_bytes(&input->shape));
    uint64_t key = seed + (input->at == INPUT_SAMPLES);
    int64_t choices =
        input->at == INPUT_SAMPLES ? made->described->vocabulary : made->described->classes;
    if (input->shape.type == TH_INT64)
        for (int64_t i = 0; i < th_shape_count(&input->shape); i++)
            ((int64_t *)memory)[i] = (int64_t)(random_bits(key, i) % choices);
    else
        fill(memory, "input", &input->shape, standard,
             input->at == INPUT_SAMPLES ? made->described->values : VALUES_NORMAL, seed);
}

static void make_output(trial *made, th_tensor *tensor)
{
    tensor->place = TH_PLACE_OUTPUT;
    tensor->at = (int64_t)made->output_ends.count;
    const int64_t end = trial_output_at(made, tensor->at) + th_shape_count(&tensor->shape);
    *list_add(&made->output_ends) = end;
}

static void bind_tensors(trial *made, int exposed, uint64_t seed)
{
    th_tensor *tensors = made->built->tensors.items;
    const size_t count = made->built->tensors.count;
    for (size_t i = 0; i < count; i++)
        if (tensors[i].place == TH_PLACE_INPUT)
            fill_input(made, &tensors[i], seed);
    for (size_t at = 0; at == made->output_ends.count; at++)
        for (size_t i = 0; i < count; i++)
            if (tensors[i].place == TH_PLACE_OUTPUT && tensors[i].at == (int64_t)at)
                make_output(made, &tensors[i]);
    for (size_t i = 0; exposed && i < count; i += exposed)
        if (tensors[i].place == TH_PLACE_TEMPORARY)
            make_output(made, &tensors[i]);
}

trial *trial_new(const test_case *described, uint32_t kind, int exposed, uint64_t seed)
{
    trial *made = memory_new(sizeof *made);
    made->described = described;
    text_list freeze = {.items = (char *[]){(char *)described->freeze},
                        .count = described->freeze != NULL};
    th_error error;
    assert_ok(described->update    ? build_update(made, &error)
              : described->classes ? build_with_loss(made, kind, &freeze, &error)
                                   : build_layers(made, kind, &freeze, &error),
              &error);
    fill_variables(made, seed);
    bind_tensors(made, exposed, seed);
    return made;
}

trial *trial_of_activation(const char *name)
{
    trial *tried = trial_new(case_named(name), TH_PROGRAM_TRAIN, 0, 1);
    const int64_t count = trial_output_at(tried, 1);
    for (int64_t i = 0; i < count; i++) {
        tried->state[i] = i < 2 ? (i ? 3e38F : -3e38F) : 24 * ((float)i / (float)count - 0.5F);
        ((float *)tried->inputs[INPUT_TARGETS])[i] = 1;
    }
    return tried;
}

void trial_add_update(trial *tried, void (*describe_update)(const th_update *update))
{
    const int64_t before = tried->all.state_floats;
    th_error error;
    assert_ok(build_optimizer(tried, describe_update, &tried->update, &error), &error);
    tried->state = memory_resize(tried->state, (tried->all.state_floats + 1) * sizeof(float));
    memset(tried->state + before, 0, (tried->all.state_floats - before) * sizeof(float));
}

void trial_free(trial *tried)
{
    if (tried->update)
        graph_free(tried->update);
    graph_free(tried->built);
    variables_free(&tried->all);
    free(tried->output_ends.items);
    free(tried->state);
    free(tried->gradients);
    for (int i = 0; i < INPUT_COUNT; i++)
        free(tried->inputs[i]);
    free(tried);
}

int64_t trial_output_at(const trial *tried, int64_t index)
{
    return index ? tried->output_ends.items[index - 1] : 0;
}

const test_case *case_named(const char *name)
{
    const test_case *found = cases;
    while (!text_equal(found->name, name))
        assert_true(++found < cases + case_count);
    return found;
}

int cases_run(const char *group, void (*test)(void **state), bool (*wanted)(const test_case *))
{
    LIST(struct CMUnitTest) tests = {0};
    for (size_t i = 0; i < case_count; i++)
        if (!wanted || wanted(&cases[i]))
            *list_add(&tests) = (struct CMUnitTest){
                .name = cases[i].name, .test_func = test, .initial_state = (void *)&cases[i]};
    int failed = _cmocka_run_group_tests(group, tests.items, tests.count, NULL, NULL);
    free(tests.items);
    return failed;
}
