/* Picking elements by index. */
#include "operators.h"

th_value along(th_value vector, int64_t axis, uint32_t rank)
{
    const int64_t dims[TH_MAX_RANK] = {-1, 1, 1, 1, 1, 1};
    return th_unary_listed(TH_OP_RESHAPE, vector, TH_ATTRIBUTE_DIMS, dims,
                           rank > axis ? rank - (uint32_t)axis : 0);
}

th_value picked(th_value x, int64_t axis, th_value positions)
{
    th_shape line = {TH_FLOAT32, th_shape_of(x).rank, {1, 1, 1, 1, 1, 1}};
    line.dims[axis] = -1;
    return th_gather(x, axis, th_reshape_to(positions, line));
}

static th_value index_select(call *op)
{
    return th_reshape_to(picked(op->x, axis_of(op, "dim", 0), operand(op, "index")), op->shape);
}

/* The index may be shorter than x along the other axes. */
static th_value gather(call *op)
{
    const int64_t axis = axis_of(op, "dim", 0);
    th_value x = op->x;
    for (int64_t other = 0; other < op->from.rank; other++)
        x = other == axis ? x : th_narrow(x, other, 0, op->shape.dims[other]);
    return th_gather(x, axis, operand(op, "index"));
}

/* x[:, i, j]: the indexed axes become one. Unless they are neighbours they go to the front. */
static th_value by_tensors(call *op)
{
    int64_t order[TH_MAX_RANK] = {0}, length = 1, count = 0;
    th_value flat = th_constant(op->graph, 0);
    for (int64_t axis = 0; axis < op->from.rank; axis++) {
        tensor *index = list_tensor(op, "indices", (size_t)axis);
        if (!index || !index->value.graph)
            continue;
        const th_value at = tensor_read(index);
        const double size = (double)op->from.dims[axis];
        flat =
            th_add(th_scale(flat, size), th_add_scaled(at, th_greater(th_number(at, 0), at), size));
        length *= op->from.dims[axis];
        order[count++] = axis;
    }
    th_value x = op->x;
    const bool are_neighbours = !count || order[count - 1] - order[0] == count - 1;
    for (int64_t axis = 0; !are_neighbours && axis < op->from.rank && count < TH_MAX_RANK; axis++)
        if (!list_tensor(op, "indices", (size_t)axis))
            order[count++] = axis;
    if (!are_neighbours)
        x = th_unary_listed(TH_OP_PERMUTE, x, TH_ATTRIBUTE_AXES, order, op->from.rank);
    x = th_reshape(x, are_neighbours ? count_between(&op->from, 0, order[0]) : 1, length, -1);
    return th_reshape_to(picked(x, 1, flat), op->shape);
}

/* x[mask] = number */
static th_value put_by_mask(call *op)
{
    const json_t *indices = argument(op->node, "indices");
    const json_t *first = json_array_get(
        member(indices, member(indices, "as_tensors") ? "as_tensors" : "as_optional_tensors"), 0);
    tensor *mask = list_tensor(op, "indices", 0);
    const th_value value = operand(op, "values");
    th_shape shape = th_shape_of(value);
    if (list_length(op, "indices") != 1 || !mask || !mask->value.graph ||
        recorded_dtype(op, tensor_name(first)) != DTYPE_BOOL || th_shape_count(&shape) != 1 ||
        flag(op, "accumulate", false))
        return refuse(op, "trainhost has it only for one mask and one number");
    for (shape = th_shape_of(tensor_read(mask)); shape.rank < op->from.rank; shape.rank++)
        shape.dims[shape.rank] = 1;
    return th_select(th_reshape_to(tensor_read(mask), shape), th_reshape(value, 1), op->x);
}

/* The row of the padding is not trained. */
static th_value embedding(call *op)
{
    const th_value ids = operand(op, "indices"), y = th_binary(TH_OP_EMBEDDING, ids, op->x);
    const int64_t padding = integer(op, "padding_idx", -1);
    if (flag(op, "scale_grad_by_freq", false))
        return refuse(op, "trainhost lacks scale_grad_by_freq");
    if (padding < 0)
        return y;
    th_shape rows = op->shape;
    rows.dims[axis_among(op, -1, rows.rank)] = 1;
    return th_select(th_equal(th_reshape_to(ids, rows), th_number(y, (double)padding)),
                     th_detach(y), y);
}

static th_value one_hot(call *op)
{
    const th_value classes =
        th_arange(op->graph, op->shape.dims[axis_among(op, -1, op->shape.rank)]);
    return th_reshape_to(th_equal(th_reshape(op->x, -1, 1), classes), op->shape);
}

/* The positions that each tap of a kernel reads: [kernel, places]. */
static th_value taps_along(call *op, uint32_t which, int64_t length)
{
    const int64_t kernel = list_item(op, "kernel_size", which, 1),
                  dilation = list_item(op, "dilation", which, 1);
    const int64_t stride = list_item(op, "stride", which, 1),
                  room = length - dilation * (kernel - 1) - 1;
    const th_value taps =
        th_reshape(th_scale(th_arange(op->graph, kernel), (double)dilation), -1, 1);
    return th_add_scaled(taps, th_arange(op->graph, stride > 0 ? room / stride + 1 : 0),
                         (double)stride);
}

static th_value image_to_columns(call *op)
{
    th_value x = op->x, taps[2];
    for (uint32_t which = 0; which < 2; which++) {
        const int64_t axis = axis_among(op, (int64_t)which - 2, op->from.rank),
                      padding = list_item(op, "padding", which, 0);
        taps[which] = taps_along(op, which, op->from.dims[axis] + 2 * padding);
        x = picked(th_pad(x, axis, padding, padding, 0), axis, taps[which]);
    }
    x = th_reshape(x, -1, th_dim(taps[0], 0), th_dim(taps[0], 1), th_dim(taps[1], 0),
                   th_dim(taps[1], 1));
    return th_reshape_to(th_transpose(x, 2, 3), op->shape);
}

static th_value columns_to_image(call *op)
{
    int64_t lengths[2];
    th_value taps[2];
    for (uint32_t which = 0; which < 2; which++) {
        lengths[which] =
            list_item(op, "output_size", which, 1) + 2 * list_item(op, "padding", which, 0);
        taps[which] = taps_along(op, which, lengths[which]);
    }
    const int64_t rows = th_dim(taps[0], 0) * th_dim(taps[0], 1),
                  columns = th_dim(taps[1], 0) * th_dim(taps[1], 1);
    th_value x = th_reshape(op->x, -1, th_dim(taps[0], 0), th_dim(taps[1], 0), th_dim(taps[0], 1),
                            th_dim(taps[1], 1));
    x = th_reshape(th_transpose(x, 2, 3), -1, rows, columns);
    for (uint32_t which = 0; which < 2; which++) {
        x = th_scatter_add(x, 1 + which, th_reshape(taps[which], 1, which ? 1 : -1, which ? -1 : 1),
                           lengths[which]);
        x = th_narrow(x, 1 + which, list_item(op, "padding", which, 0),
                      list_item(op, "output_size", which, 1));
    }
    return th_reshape_to(x, op->shape);
}

/* clang-format off */
const operator_row indexing_operators[] = {
    {"index_select", .describe = index_select},
    {"gather", .describe = gather},
    {"index _unsafe_index", .describe = by_tensors},
    {"index_put", .describe = put_by_mask},
    {"embedding", .describe = embedding},
    {"one_hot", .describe = one_hot},
    {"im2col", .describe = image_to_columns},
    {"col2im", .describe = columns_to_image},
    {0},
};
/* clang-format on */
