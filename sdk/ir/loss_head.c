#include "ir/loss_head.h"

#include "table.h"

typedef struct reader {
    uint32_t operation;
    const th_node **found;
} reader;

/* Whether a node's result is a temporary that at most these two read, as their first input. */
static bool find_readers(const th_program *program, const th_node *writer, const reader wanted[2])
{
    const int32_t tensor = writer->outputs[0];
    for (const th_node *node = writer + 1; node < program->nodes + program->node_count; node++)
        for (uint32_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] != tensor)
                continue;
            const reader *match = &wanted[node->operation == wanted[1].operation];
            if (i > 0 || node->operation != match->operation || *match->found)
                return false;
            *match->found = node;
        }
    return program->tensors[tensor].place == TH_PLACE_TEMPORARY;
}

bool loss_head_find(const th_program *program, const th_node *node, loss_head *found)
{
    *found = (loss_head){.layer = node};
    const reader of_scores[] = {{TH_OP_CROSS_ENTROPY, &found->loss},
                                {TH_OP_CROSS_ENTROPY_BACKWARD, &found->loss_backward}};
    const reader of_gradient[] = {{TH_OP_LINEAR_BACKWARD_WEIGHTS, &found->weights_backward},
                                  {TH_OP_LINEAR_BACKWARD_DATA, &found->data_backward}};
    if (node->operation != TH_OP_LINEAR || !find_readers(program, node, of_scores) ||
        !found->loss || has_soft_targets(program, found->loss))
        return false;
    const extent x = extent_of_rows(node_input_shape(program, node, 0));
    found->rows = x.batch;
    found->features = x.channels;
    found->classes = node_input_shape(program, node, 1)->dims[0];
    const th_node *backward = found->loss_backward;
    return !backward || (backward->inputs[1] == found->loss->inputs[1] &&
                         program->tensors[backward->inputs[2]].place == TH_PLACE_SCALAR &&
                         find_readers(program, backward, of_gradient));
}
