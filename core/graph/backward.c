#include "graph/backward.h"

#include "graph/apply.h"

/* For each tensor of the forward pass. */
typedef struct flow {
    bool is_needed;   /* a trained parameter lies at or before it */
    int32_t gradient; /* the sum so far, or TH_NO_TENSOR */
} flow;

static flow *find_needs(const graph *built)
{
    flow *flows = memory_new(built->tensors.count * sizeof *flows);
    for (int32_t tensor = 0; tensor < (int32_t)built->tensors.count; tensor++) {
        const variable *stored = graph_tensor_variable(built, tensor);
        flows[tensor].is_needed = stored && stored->role == TH_ROLE_PARAMETER && !stored->frozen;
        flows[tensor].gradient = TH_NO_TENSOR;
    }
    for (size_t i = 0; i < built->nodes.count; i++) {
        const th_node *node = &built->nodes.items[i];
        const operation *row = operation_find(node->operation);
        for (uint32_t input = 0;
             (row->gradient || row->backward[0].operation) && input < node->input_count; input++)
            flows[node->outputs[0]].is_needed |= flows[node->inputs[input]].is_needed;
    }
    return flows;
}

static void contribute(graph *built, flow *to, int32_t part)
{
    to->gradient =
        to->gradient == TH_NO_TENSOR
            ? part
            : (int32_t)th_add(graph_value(built, to->gradient), graph_value(built, part)).id;
}

static int32_t resolve(const th_node *forward, const flow *flows, uint8_t operand)
{
    if (operand == DY)
        return flows[forward->outputs[0]].gradient;
    if (operand >= OUT0)
        return forward->outputs[operand - OUT0];
    uint32_t input = operand - IN0;
    return input < forward->input_count ? forward->inputs[input] : TH_NO_TENSOR;
}

static void add_step(graph *built, const th_node *forward, const backward_step *step, flow *flows)
{
    th_node node = {.operation = step->operation, .name = forward->name};
    for (uint32_t i = 0; i < forward->attribute_count; i++)
        if (operation_rule(operation_find(step->operation), forward->attributes[i].key))
            node.attributes[node.attribute_count++] = forward->attributes[i];
    for (const uint8_t *operand = step->inputs; *operand; operand++)
        if (resolve(forward, flows, *operand) != TH_NO_TENSOR) /* an optional one, which is last */
            node.inputs[node.input_count++] = resolve(forward, flows, *operand);
    for (const uint8_t *operand = step->gradients; *operand; operand++) {
        const int32_t tensor = resolve(forward, flows, *operand);
        node.outputs[node.output_count++] =
            tensor != TH_NO_TENSOR && flows[tensor].is_needed
                ? graph_add_tensor(built, built->tensors.items[tensor].shape, TH_PLACE_TEMPORARY, 0)
                : TH_NO_TENSOR;
    }
    graph_add_node(built, &node); /* which is dropped in the end, if it has no output */
    for (uint32_t i = 0; i < node.output_count; i++)
        if (node.outputs[i] != TH_NO_TENSOR)
            contribute(built, &flows[resolve(forward, flows, step->gradients[i])], node.outputs[i]);
}

/* Sums a gradient over what its tensor was broadcast over. */
static th_value sum_to(th_value gradient, const th_shape *shape)
{
    const th_shape whole = th_shape_of(gradient);
    const uint32_t leading = whole.rank - shape->rank;
    int64_t axes[TH_MAX_RANK];
    uint32_t count = 0;
    for (uint32_t axis = 0; axis < whole.rank; axis++)
        if (axis < leading || shape->dims[axis - leading] == 1)
            axes[count++] = axis;
    return th_reshape_to(
        th_unary_listed(TH_OP_REDUCE_SUM, gradient, TH_ATTRIBUTE_AXES, axes, count), *shape);
}

/* The last input's comes first: that is the weight, and the result then frees its input sooner. */
static void add_gradients(graph *built, const operation *row, const th_node *forward, flow *flows)
{
    const application op = apply_describe(built, forward);
    const th_value dy = graph_value(built, flows[forward->outputs[0]].gradient);
    th_value parts[TH_MAX_OPERANDS] = {{0}};
    for (int i = (int)forward->input_count; i-- > 0;) {
        if (flows[forward->inputs[i]].is_needed)
            parts[i] = row->gradient(&op, dy, i);
        if (parts[i].graph)
            parts[i] = sum_to(parts[i], &op.shapes[i]);
    }
    for (uint32_t i = 0; i < forward->input_count; i++)
        if (parts[i].graph)
            contribute(built, &flows[forward->inputs[i]], (int32_t)parts[i].id);
}

/* Of the tensors that were added since the last call. */
static void note_derived(graph *built, int32_t result)
{
    while (built->derived_for.count < built->tensors.count)
        *list_add(&built->derived_for) = result;
}

void backward_derive(graph *built, int32_t output, int32_t output_gradient)
{
    const int32_t forward_tensors = (int32_t)built->tensors.count;
    flow *flows = find_needs(built);
    note_derived(built, TH_NO_TENSOR);
    if (built->status == TH_OK && flows[output].is_needed)
        flows[output].gradient = output_gradient;
    for (size_t i = built->nodes.count; built->status == TH_OK && i-- > 0;) {
        const th_node forward = built->nodes.items[i];
        const operation *row = operation_find(forward.operation);
        if (flows[forward.outputs[0]].gradient == TH_NO_TENSOR)
            continue;
        built->origin = &forward;
        if (row->gradient)
            add_gradients(built, row, &forward, flows);
        for (size_t step = 0; step < TH_COUNT(row->backward) && row->backward[step].operation;
             step++)
            add_step(built, &forward, &row->backward[step], flows);
        built->origin = NULL;
        note_derived(built, forward.outputs[0]);
    }
    for (int32_t tensor = 0; tensor < forward_tensors; tensor++) {
        variable *parameter = graph_tensor_variable(built, tensor);
        if (!parameter || flows[tensor].gradient == TH_NO_TENSOR)
            continue;
        variables_train(built->variables, parameter);
        graph_place(built, flows[tensor].gradient, TH_PLACE_GRADIENT, parameter->gradient_at);
    }
    free(flows);
}
