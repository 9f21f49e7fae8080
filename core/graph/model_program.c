#include "graph/model_program.h"

#include "graph/backward.h"
#include "ir/shapes.h"

static const th_shape one_float = {TH_FLOAT32, 0, {0}};

/* `what` names the sample in an error. */
static th_shape batch_of(graph *built, const char *what, const th_shape *sample, int64_t batch_size)
{
    th_shape batch = {sample->type, sample->rank + 1, {batch_size}};
    for (uint32_t axis = 1; axis < MIN(batch.rank, TH_MAX_RANK); axis++)
        batch.dims[axis] = sample->dims[axis - 1];
    th_error error;
    if (shape_check(&batch, &error) != TH_OK)
        graph_fail(built, "its %s: %s", what, error.message);
    return batch;
}

/* Holds the scores to a shape that fits the targets, and sets `soft_targets` from it. */
static bool choose_loss(graph *built, const th_tensor *scores, th_shape targets, int64_t classes)
{
    if (targets.rank > 2) {
        graph_fail(built, "a target must be a class or a row of ids, but the targets are %s",
                   shape_text(&targets).text);
        return false;
    }
    targets.type = TH_FLOAT32;
    th_shape by_class = targets;
    by_class.dims[by_class.rank++] = classes;
    built->soft_targets = shape_equal(&scores->shape, &targets);
    if (scores->place != TH_PLACE_TEMPORARY ||
        !(built->soft_targets || shape_equal(&scores->shape, &by_class)))
        graph_fail(built, "it must compute scores of shape %s%s%s, but gives %s",
                   shape_text(&by_class).text, targets.rank > 1 ? " or " : "",
                   targets.rank > 1 ? shape_text(&targets).text : "",
                   shape_text(&scores->shape).text);
    return built->status == TH_OK;
}

/* The last layer with variables is the head if it is a convolution or a linear layer that gives
 * as many channels as there are scores. */
static void mark_head(const graph *built, const th_shape *scores)
{
    for (size_t i = built->nodes.count; i-- > 0;) {
        const th_node *node = &built->nodes.items[i];
        const variable *weight =
            node->input_count > 1 ? graph_tensor_variable(built, node->inputs[1]) : NULL;
        if (!weight)
            continue;
        if ((node->operation == TH_OP_LINEAR || node->operation == TH_OP_CONV2D) &&
            weight->shape.dims[0] == scores->dims[scores->rank - 1])
            for (uint32_t input = 1; input < node->input_count; input++)
                graph_tensor_variable(built, node->inputs[input])->in_head = true;
        return;
    }
}

static void add_loss(graph *built, int32_t scores, th_shape targets, double label_smoothing)
{
    const th_value inputs[] = {
        graph_value(built, scores),
        graph_value(built, graph_add_tensor(built, targets, TH_PLACE_INPUT, INPUT_TARGETS))};
    const th_attribute smoothing = {TH_ATTRIBUTE_LABEL_SMOOTHING, label_smoothing};
    const th_value loss =
        built->builder.apply(&built->builder, TH_OP_CROSS_ENTROPY, inputs, 2, &smoothing, 1);
    const th_value correct = built->builder.output(loss, 1);
    if (built->kind == TH_PROGRAM_TRAIN)
        backward_derive(built, (int32_t)loss.id,
                        graph_add_tensor(built, one_float, TH_PLACE_SCALAR, SCALAR_LOSS_WEIGHT));
    graph_place(built, (int32_t)loss.id, TH_PLACE_OUTPUT, OUTPUT_LOSS_SUM);
    graph_place(built, (int32_t)correct.id, TH_PLACE_OUTPUT, OUTPUT_CORRECT);
    built->gives_scores =
        built->kind == TH_PROGRAM_EVALUATE && targets.rank == 1 && !built->soft_targets;
    if (built->gives_scores)
        graph_place(built, scores, TH_PLACE_OUTPUT, OUTPUT_SCORES);
    if (built->kind == TH_PROGRAM_TRAIN && built->variables->gradient_floats == 0)
        graph_fail(built, "it has no parameter to train; is everything frozen?");
}

th_status model_program_build(const model_recipe *recipe, uint32_t kind, int64_t batch_size,
                              variables *all, graph **program, th_error *error)
{
    graph *built = graph_new(kind, all);
    built->freeze = recipe->freeze;
    built->samples = batch_size;
    if (recipe->claims)
        built->claims = recipe->claims;
    const th_model_context context = {.size = sizeof context,
                                      .options = recipe->options,
                                      .classes = recipe->classes,
                                      .vocabulary = recipe->vocabulary};
    th_shape samples = batch_of(built, "input", &recipe->sample, batch_size);
    th_shape targets = batch_of(built, "target", &recipe->target, batch_size);
    targets.type = TH_INT64;
    th_value input =
        graph_value(built, graph_add_tensor(built, samples, TH_PLACE_INPUT, INPUT_SAMPLES));
    th_value scores = recipe->model->describe((th_scope){&built->builder, 0}, input, &context);
    all->model_is_known = true;

    if (graph_accepts(built, scores) &&
        choose_loss(built, &built->tensors.items[scores.id], targets, recipe->classes)) {
        mark_head(built, &built->tensors.items[scores.id].shape);
        add_loss(built, (int32_t)scores.id, targets,
                 kind == TH_PROGRAM_TRAIN ? recipe->label_smoothing : 0);
    }
    return graph_finish(built, program, error);
}
