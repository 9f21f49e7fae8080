#include "graph/apply.h"

#include "graph/fold.h"
#include "graph/lora.h"
#include "graph/operands.h"
#include "graph/views.h"

#define MAX_NODES 1000000
#define MOST_OUTPUTS 3 /* of a forward operation */

/* A node with weights is named after their scope, and any other part of a node after that node. */
static void name_node(graph *built, th_node *node)
{
    if (built->origin) {
        node->name = built->origin->name;
        return;
    }
    const variable *weight = node->input_count > 1 && built->kind != TH_PROGRAM_UPDATE
                                 ? graph_tensor_variable(built, node->inputs[1])
                                 : NULL;
    const char *dot = weight ? strrchr(weight->name, '.') : NULL;
    if (dot)
        node->name = built->layer =
            pool_keep(&built->names, text_slice(weight->name, (size_t)(dot - weight->name)));
}

static void set_attribute(th_node *node, int64_t key, double value)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].key == key)
            node->attributes[i].value = value;
}

/* Chooses the statistics. A frozen batch norm keeps its statistics, and so does not count its
 * batches either. */
static void complete_batch_norm(graph *built, const th_shape *in, th_node *node)
{
    variable *mean = graph_tensor_variable(built, node->inputs[3]);
    variable *variance = graph_tensor_variable(built, node->inputs[4]);
    const variable *weight = graph_tensor_variable(built, node->inputs[1]);
    const variable *bias = graph_tensor_variable(built, node->inputs[2]);
    bool frozen = (weight && weight->frozen && bias && bias->frozen) || mean->frozen ||
                  variance->frozen ||
                  (built->kind == TH_PROGRAM_TRAIN && node_integer(node, TH_ATTRIBUTE_FROZEN));
    mean->frozen = variance->frozen = frozen;
    mean->is_statistic = variance->is_statistic = !frozen;
    bool several_values = th_shape_count(&in[0]) > in[0].dims[1];
    set_attribute(node, TH_ATTRIBUTE_BATCH_STATISTICS,
                  built->kind == TH_PROGRAM_TRAIN && !frozen && several_values);

    const char *dot = strrchr(mean->name, '.');
    char *counter =
        text_format("%.*snum_batches_tracked", dot ? (int)(dot + 1 - mean->name) : 0, mean->name);
    int64_t index = variables_find(built->variables, counter);
    if (index >= 0)
        built->variables->list.items[index].frozen = frozen;
    free(counter);
}

static void assign(th_value target, th_value next)
{
    graph *built = (graph *)target.graph;
    if (graph_accepts(built, next))
        graph_add_node(built, &(th_node){.operation = TH_OP_COPY,
                                         .name = built->origin->name,
                                         .input_count = 1,
                                         .inputs = {(int32_t)next.id},
                                         .output_count = 1,
                                         .outputs = {(int32_t)target.id}});
}

application apply_describe(graph *built, const th_node *node)
{
    application op = {
        .graph = &built->builder, .node = node, .samples = built->samples, .assign = assign};
    for (uint32_t i = 0; i < node->input_count; i++) {
        op.in[i] = graph_value(built, node->inputs[i]);
        op.shapes[i] = built->tensors.items[node->inputs[i]].shape;
    }
    if (node->output_count) {
        op.out = graph_value(built, node->outputs[0]);
        op.shape = built->tensors.items[node->outputs[0]].shape;
    }
    return op;
}

static bool stays_whole(const graph *built, const operation *row, const application *op)
{
    if (!row->decompose || built->kind == TH_PROGRAM_UPDATE)
        return true;
    if (row->is_plain)
        return row->is_plain(op);
    const th_program so_far = graph_as_program(built);
    return operation_may_be_claimed(row) && !fold_has_constant_inputs(built, op->node) &&
           built->claims(&so_far, op->node, built->precision);
}

static void decompose(graph *built, const operation *row, application op, th_node *node)
{
    const th_node *outer = built->origin;
    th_value second = graph_value(built, TH_NO_TENSOR);
    op.second = &second;
    built->origin = node;
    node->outputs[0] = (int32_t)row->decompose(&op).id;
    node->outputs[1] = (int32_t)second.id;
    built->origin = outer;
}

static bool does_nothing(const operation *row, const application *op)
{
    if (row->code == TH_OP_DROPOUT || row->code == TH_OP_STOCHASTIC_DEPTH)
        return th_node_attribute(op->node, TH_ATTRIBUTE_PROBABILITY) == 0;
    if (row->code == TH_OP_PERMUTE)
        return views_keeps_order(op->node);
    return (row->flags & DROPS_IF_SAME) && shape_equal(&op->shapes[0], &op->shape);
}

/* A backend's update has no strides. */
static th_status check_update(const application *op, th_error *error)
{
    const uint32_t code = op->node->operation;
    for (uint32_t i = 0;
         code != TH_OP_SUM && code != TH_OP_BATCHED_PRODUCT && i < op->node->input_count; i++)
        if (op->shapes[i].rank && !shape_equal(&op->shapes[i], &op->shape))
            return th_fail(error, TH_INVALID, "the shapes %s and %s differ",
                           shape_text(&op->shapes[i]).text, shape_text(&op->shape).text);
    return TH_OK;
}

/* Sets the node's outputs. */
static th_status add_node(graph *built, const operation *row, th_node *node, th_error *error)
{
    application op = apply_describe(built, node);
    th_shape out[MOST_OUTPUTS] = {{0}};
    name_node(built, node);
    if (row->infer) {
        TH_TRY(row->infer(node, op.shapes, out, error));
        TH_TRY(shape_check(out, error));
        op.shape = out[0];
    }
    if (row->code == TH_OP_BATCH_NORM)
        complete_batch_norm(built, op.shapes, node);
    if (views_merge(built, node))
        op.shapes[0] = built->tensors.items[node->inputs[0]].shape;
    if (built->kind != TH_PROGRAM_TRAIN && operation_rule(row, TH_ATTRIBUTE_RANDOM_STREAM))
        set_attribute(node, TH_ATTRIBUTE_PROBABILITY, 0);
    const bool is_skipped = does_nothing(row, &op);
    if (!is_skipped && !stays_whole(built, row, &op)) {
        decompose(built, row, op, node);
        return TH_OK;
    }
    if (operation_rule(row, TH_ATTRIBUTE_RANDOM_STREAM))
        set_attribute(node, TH_ATTRIBUTE_RANDOM_STREAM, (double)built->dropouts++);
    if (is_skipped)
        node->outputs[node->output_count++] = node->inputs[0];
    else
        TH_TRY(built->kind == TH_PROGRAM_UPDATE ? check_update(&op, error)
                                                : fold_node(built, node, out[0], error));
    if (node->output_count)
        return TH_OK;
    for (; node->output_count <= row->further_outputs; node->output_count++)
        node->outputs[node->output_count] =
            graph_add_tensor(built, out[node->output_count], TH_PLACE_TEMPORARY, 0);
    graph_add_node(built, node);
    return TH_OK;
}

static const operation *find_row(graph *built, uint32_t code)
{
    const bool is_own = built->origin || code == TH_OP_CAST;
    const operation *row = code < FIRST_DERIVED || is_own ? operation_find(code) : NULL;
    if (!row)
        graph_fail(built, "this host knows no operation %u; upgrade trainhost", code);
    else if (built->kind == TH_PROGRAM_UPDATE && !(row->flags & FOR_OPTIMIZERS))
        graph_fail(built, "%s is not for optimizers", row->name);
    else if (built->nodes.count >= MAX_NODES)
        graph_fail(built, "it has more than %d operations", MAX_NODES);
    return built->status == TH_OK ? row : NULL;
}

th_value apply_operation(th_graph *builder, uint32_t code, const th_value *inputs,
                         uint32_t input_count, const th_attribute *attributes,
                         uint32_t attribute_count)
{
    graph *built = (graph *)builder;
    const operation *row = find_row(built, code);
    if (!row)
        return graph_value(built, TH_NO_TENSOR);
    th_node node = {.operation = code, .name = row->name};
    th_error error;
    if (operands_take_inputs(built, row, inputs, input_count, &node, &error) == TH_OK &&
        operands_take_attributes(built, row, attributes, attribute_count, &node, &error) == TH_OK &&
        add_node(built, row, &node, &error) == TH_OK) {
        if (!built->origin && built->status == TH_OK && built->kind != TH_PROGRAM_UPDATE)
            *list_add(&built->described) = node;
        if (row->flags & HAS_PUBLIC_PAIR)
            *list_add(&built->pairs) = (pair_of_outputs){node.outputs[0], node.outputs[1]};
        return built->origin ? graph_value(built, node.outputs[0]) : lora_adapt(built, &node);
    }
    if (built->layer && node.name != built->layer)
        graph_fail(built, "%s after %s: %s", node.name, built->layer, error.message);
    else
        graph_fail(built, "%s: %s", node.name, error.message);
    return graph_value(built, TH_NO_TENSOR);
}
