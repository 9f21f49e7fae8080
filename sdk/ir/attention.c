#include "ir/attention.h"

#include "table.h"

#include <stdlib.h>

attention_sizes attention_sizes_of(const th_program *program, const th_node *node)
{
    const bool is_forward = node->operation == TH_OP_ATTEND;
    const int first = is_forward ? 0 : 1, mask = is_forward ? 3 : 6;
    const int64_t *query = node_input_shape(program, node, first)->dims;
    const int64_t *value = node_input_shape(program, node, first + 2)->dims;
    attention_sizes found = {.batch = query[0],
                             .heads = query[2],
                             .key_heads = value[2],
                             .queries = query[1],
                             .keys = value[1],
                             .key_width = query[3],
                             .value_width = value[3],
                             .is_causal = node_integer(node, TH_ATTRIBUTE_CAUSAL),
                             .scale = (float)th_node_attribute(node, TH_ATTRIBUTE_SCALE),
                             .mask = TH_NO_TENSOR};
    if ((int)node->input_count <= mask)
        return found;
    found.mask = node->inputs[mask];
    const th_shape *shape = &program->tensors[found.mask].shape;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            found.mask_strides[4 - shape->rank + axis] = shape_span(shape, axis + 1, shape->rank);
    return found;
}

/* Without memory to find out, it may. */
static bool may_depend_on_state(const th_program *program, int32_t tensor)
{
    bool *is_source = calloc(program->tensor_count, sizeof *is_source);
    bool depends = !is_source || program->tensors[tensor].place == TH_PLACE_STATE;
    if (is_source)
        is_source[tensor] = true;
    for (int32_t index = program->node_count; !depends && index-- > 0;) {
        const th_node *node = &program->nodes[index];
        for (uint32_t i = 0; is_source[node->outputs[0]] && i < node->input_count; i++) {
            is_source[node->inputs[i]] = true;
            depends |= program->tensors[node->inputs[i]].place == TH_PLACE_STATE;
        }
    }
    free(is_source);
    return depends;
}

bool attention_may_be_claimed(const th_program *program, const th_node *node)
{
    const attention_sizes size = attention_sizes_of(program, node);
    if (program->kind != TH_PROGRAM_TRAIN)
        return true;
    return (size.mask == TH_NO_TENSOR || !may_depend_on_state(program, size.mask)) &&
           (th_node_attribute(node, TH_ATTRIBUTE_PROBABILITY) == 0 || size.batch == 1 ||
            size.batch == program->samples);
}
