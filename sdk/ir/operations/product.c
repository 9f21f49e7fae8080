/* Matrix products. */
#include "families.h"
#include "ir/nodes.h"

static th_value product_of(th_value a, bool transposes_a, th_value b, bool transposes_b)
{
    const th_attribute transposes[] = {{TH_ATTRIBUTE_TRANSPOSE_A, transposes_a},
                                       {TH_ATTRIBUTE_TRANSPOSE_B, transposes_b}};
    return a.graph->apply(a.graph, TH_OP_BATCHED_PRODUCT, (th_value[]){a, b}, 2, transposes, 2);
}

th_value times_transposed(th_value a, th_value b)
{
    return product_of(a, false, b, true);
}

static th_status infer_batched(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    (void)error;
    const uint32_t rows = in[0].rank - 2, columns = rows + 1;
    *out = in[0];
    out->dims[rows] = in[0].dims[rows + node_integer(node, TH_ATTRIBUTE_TRANSPOSE_A)];
    out->dims[columns] = in[1].dims[columns - node_integer(node, TH_ATTRIBUTE_TRANSPOSE_B)];
    return TH_OK;
}

static void batched(const plain_call *op)
{
    const batched_product size = batched_product_of(op->program, op->node);
    for (int64_t i = 0; i < size.count * size.rows * size.columns; i++) {
        const int64_t n = i / size.columns / size.rows, row = i / size.columns % size.rows;
        const int64_t column = i % size.columns;
        const float *a = op->in[0] + n * size.rows * size.depth;
        const float *b = op->in[1] + n * size.depth * size.columns;
        double sum = 0;
        for (int64_t k = 0; k < size.depth; k++)
            sum += (double)a[size.transposes_a ? k * size.rows + row : row * size.depth + k] *
                   b[size.transposes_b ? column * size.depth + k : k * size.columns + column];
        op->out[i] = (float)sum;
    }
}

static th_value batched_gradient(const application *op, th_value dy, int input)
{
    const bool of_a = setting(op, TH_ATTRIBUTE_TRANSPOSE_A),
               of_b = setting(op, TH_ATTRIBUTE_TRANSPOSE_B);
    const th_value a = op->in[0], b = op->in[1];
    if (input == 0)
        return of_a ? product_of(b, of_b, dy, true) : product_of(dy, false, b, !of_b);
    return of_b ? product_of(dy, true, a, of_a) : product_of(a, !of_a, dy, false);
}

static double batched_flops(const th_program *of, const th_node *node)
{
    return 2 * (double)th_shape_count(node_output_shape(of, node)) *
           (double)batched_product_of(of, node).depth;
}

static th_status infer_matmul(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    (void)node;
    th_shape a = in[0], b = in[1];
    if (a.rank >= 2 && b.rank >= 2 && a.dims[a.rank - 1] == b.dims[b.rank - 2]) {
        a.dims[a.rank - 1] = b.dims[b.rank - 2] = 1;
        if (shape_broadcast(&a, &b, out))
            return TH_OK;
    }
    return th_fail(error, TH_INVALID, "needs [..., M, K] and [..., K, N], but gets %s and %s",
                   shape_text(&in[0]).text, shape_text(&in[1]).text);
}

static th_value matmul(const application *op)
{
    const uint32_t rows = op->shape.rank - 2;
    const int64_t depth = th_last_dim(op->in[0]);
    if (op->shapes[1].rank == 2)
        return th_reshape_to(product_of(th_reshape(op->in[0], -1, depth), false, op->in[1], false),
                             op->shape);
    th_shape a = op->shape, b = op->shape;
    a.dims[rows + 1] = b.dims[rows] = depth;
    const th_value first = th_expand_to(op->in[0], a);
    return product_of(first, false, th_expand_to(op->in[1], b), false);
}

static th_status infer_linear(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    uint32_t axis;
    TH_TRY(find_features(&in[0], &axis, error));
    return infer_weighted(node, in, axis, 2, 2, out, error);
}

static th_value linear(const application *op)
{
    const bool is_image = op->shape.rank == 4;
    const th_value x = is_image ? th_permute(op->in[0], 0, 2, 3, 1) : op->in[0];
    th_shape shape = th_shape_of(x);
    shape.dims[shape.rank - 1] = op->shapes[1].dims[0];
    th_value y =
        th_reshape_to(times_transposed(th_reshape(x, -1, th_last_dim(x)), op->in[1]), shape);
    if (op->in[2].graph)
        y = th_add(y, op->in[2]);
    return is_image ? th_permute(y, 0, 3, 1, 2) : y;
}

double weighted_flops(const th_program *of, int32_t y, int32_t weight)
{
    if (weight == TH_NO_TENSOR)
        return 0;
    const th_shape *rows = &of->tensors[weight].shape;
    return 2 * (double)th_shape_count(&of->tensors[y].shape) *
           (double)shape_span(rows, 1, rows->rank);
}

double forward_flops(const th_program *of, const th_node *node)
{
    return weighted_flops(of, node->outputs[0], node->inputs[1]);
}

double backward_data_flops(const th_program *of, const th_node *node)
{
    return weighted_flops(of, node->inputs[0], node->inputs[1]);
}

double backward_weights_flops(const th_program *of, const th_node *node)
{
    return weighted_flops(of, node->inputs[0], node->outputs[0]);
}

/* clang-format off */
const operation product_operations[] = {
    {TH_OP_BATCHED_PRODUCT, "matmul", "xx", .flags = FOR_OPTIMIZERS,
     .attributes = {RULE(TRANSPOSE_A, "transpose", WHOLE, 0, 0, 1),
                    RULE(TRANSPOSE_B, "transpose", WHOLE, 0, 0, 1)},
     .infer = infer_batched, .gradient = batched_gradient, .evaluate = batched,
     .flops = batched_flops},

    {TH_OP_MATMUL, "matmul", "nn", .infer = infer_matmul, .decompose = matmul},
    {TH_OP_LINEAR, "linear", "xxx", .optional_inputs = 1, .infer = infer_linear,
     .decompose = linear, .flops = forward_flops,
     .backward = {{TH_OP_LINEAR_BACKWARD_WEIGHTS, {DY, IN0}, {IN1, IN2}},
                  {TH_OP_LINEAR_BACKWARD_DATA, {DY, IN1}, {IN0}}}},
    {TH_OP_LINEAR_BACKWARD_DATA, "linear backward data", "xx", .flops = backward_data_flops},
    {TH_OP_LINEAR_BACKWARD_WEIGHTS, "linear backward weights", "xx", .further_outputs = 1,
     .flops = backward_weights_flops},
    {0},
};
/* clang-format on */
