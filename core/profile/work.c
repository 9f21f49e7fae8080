#include "profile/work.h"

#include "ir/table.h"

#include <inttypes.h>

static void add_shape(buffer *text, const char *before, const th_program *of, int32_t tensor)
{
    const th_shape *shape = tensor == TH_NO_TENSOR ? NULL : &of->tensors[tensor].shape;
    for (uint32_t i = 0; shape && i < shape->rank; i++)
        buffer_print(text, "%s%" PRId64, i ? "x" : before, shape->dims[i]);
}

phrase work_shapes(const th_program *of, const th_node *node)
{
    buffer text = {0};
    for (uint32_t i = 0; i < MIN(node->input_count, 2); i++)
        add_shape(&text, i ? " " : "", of, node->inputs[i]);
    add_shape(&text, " -> ", of, node->outputs[0]);
    phrase shapes;
    snprintf(shapes.text, sizeof shapes.text, "%s", text.data ? text.data : "");
    free(text.data);
    return shapes;
}

double work_flops(const th_program *of, const th_node *node)
{
    const operation *row = operation_find(node->operation);
    return row->flops ? row->flops(of, node) : 0;
}
