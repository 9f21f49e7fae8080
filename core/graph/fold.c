#include "graph/fold.h"

#include "ir/table.h"

#define MOST_VALUES (INT64_C(1) << 24)
#define MOST_EXPANDED_VALUES (INT64_C(1) << 16) /* a backend reads a broadcast for nothing */

th_status fold_add_constant(graph *built, th_shape shape, int32_t *tensor, float **values,
                            th_error *error)
{
    TH_TRY(memory_large((uint64_t)th_shape_bytes(&shape), "a constant", (void **)values, error));
    *tensor = graph_add_tensor(built, shape, TH_PLACE_CONSTANT, 0);
    built->tensors.items[*tensor].values = pool_keep(&built->names, *values);
    return TH_OK;
}

bool fold_has_constant_inputs(const graph *built, const th_node *node)
{
    bool all = true;
    for (uint32_t i = 0; i < node->input_count; i++)
        all &= graph_constant_values(built, node->inputs[i]) != NULL;
    return all;
}

th_status fold_node(graph *built, th_node *node, th_shape result, th_error *error)
{
    if (!operation_has_definition(operation_find(node->operation)) ||
        !fold_has_constant_inputs(built, node) ||
        th_shape_count(&result) >
            (node->operation == TH_OP_EXPAND ? MOST_EXPANDED_VALUES : MOST_VALUES))
        return TH_OK;
    plain_call call = {.node = node};
    TH_TRY(
        fold_add_constant(built, result, &node->outputs[node->output_count++], &call.out, error));
    const th_program so_far = graph_as_program(built);
    call.program = &so_far;
    for (uint32_t i = 0; i < node->input_count; i++)
        call.in[i] = graph_constant_values(built, node->inputs[i]);
    operation_evaluate(&call);
    return TH_OK;
}
