#include "profile/work.h"

#include "graph/operations.h"

#include <inttypes.h>

static const char *own_name(uint32_t code)
{
    switch (code) {
    case TH_OP_CROSS_ENTROPY:
        return "cross_entropy";
    case TH_OP_CROSS_ENTROPY_BACKWARD:
        return "cross_entropy backward";
    case TH_OP_CONV2D_BACKWARD_DATA:
        return "conv2d backward data";
    case TH_OP_CONV2D_BACKWARD_WEIGHTS:
        return "conv2d backward weights";
    case TH_OP_LINEAR_BACKWARD_DATA:
        return "linear backward data";
    case TH_OP_LINEAR_BACKWARD_WEIGHTS:
        return "linear backward weights";
    default: {
        const operation *row = operation_find(code, FOR_MODELS);
        return row ? row->name : NULL;
    }
    }
}

static const char *forward_name(uint32_t backward)
{
    for (uint32_t code = 0; code < TH_OP_CROSS_ENTROPY_BACKWARD; code++) {
        const operation *row = operation_find(code, FOR_MODELS);
        if (row && row->backward[0].operation == backward)
            return row->name;
    }
    return NULL;
}

phrase work_name(const th_node *node)
{
    phrase name;
    const char *own = own_name(node->operation);
    const char *forward = own ? NULL : forward_name(node->operation);
    if (forward)
        snprintf(name.text, sizeof name.text, "%s backward", forward);
    else
        snprintf(name.text, sizeof name.text, "%s", own ? own : node->name);
    return name;
}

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

/* Each value of `y` sums over one of the rows of `weight`. */
static double product(const th_program *of, int32_t y, int32_t weight)
{
    if (weight == TH_NO_TENSOR)
        return 0;
    const th_shape *rows = &of->tensors[weight].shape;
    return 2 * (double)th_shape_count(&of->tensors[y].shape) * (double)th_shape_count(rows) /
           (double)rows->dims[0];
}

double work_flops(const th_program *of, const th_node *node)
{
    const int32_t *in = node->inputs;
    const int32_t *out = node->outputs;
    switch (node->operation) {
    case TH_OP_CONV2D:
    case TH_OP_LINEAR:
        return product(of, out[0], in[1]);
    case TH_OP_CONV2D_BACKWARD_DATA:
    case TH_OP_LINEAR_BACKWARD_DATA:
        return product(of, in[0], in[1]);
    case TH_OP_CONV2D_BACKWARD_WEIGHTS:
    case TH_OP_LINEAR_BACKWARD_WEIGHTS:
        return product(of, in[0], out[0]);
    case TH_OP_LSTM: /* four gates for each hidden value */
        return 4 * (product(of, out[0], in[1]) + product(of, out[0], in[2]));
    case TH_OP_LSTM_BACKWARD:
        return 4 * ((out[0] == TH_NO_TENSOR ? 0 : product(of, in[0], in[2])) +
                    product(of, in[0], in[3]) + product(of, in[0], out[1]) +
                    product(of, in[0], out[2]));
    default:
        return 0;
    }
}
