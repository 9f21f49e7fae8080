/* Gathers and scatters, on [outer, length, inner] and [outer, picks, inner]. */
#include "operations.h"

#include <math.h>

/* The outer and the inner axis each either have an index of their own for every position, and are
 * then batching dimensions, or are taken whole. */
typedef struct roles {
    th_shape index;          /* its shape, without the axes that are taken whole */
    th_shape whole, batched; /* axes of the data */
    th_shape index_batched;
    th_shape slice;
} roles;

static void give_role(roles *all, int64_t axis, int64_t length, bool is_batched)
{
    list_append(is_batched ? &all->batched : &all->whole, axis);
    all->slice.dims[axis] = is_batched ? 1 : length;
    if (is_batched) {
        list_append(&all->index_batched, all->index.rank);
        list_append(&all->index, length);
    }
}

static roles roles_of(const indexing *by)
{
    roles all = {.slice = SHAPE(1, 1, 1)};
    give_role(&all, 0, by->outer, by->outer_stride);
    list_append(&all.index, by->picks);
    give_role(&all, 2, by->inner, by->inner_stride);
    return all;
}

/* XLA moves an index that lies outside to the nearest end. */
static hlo pick(hlo x, hlo index, const indexing *by)
{
    const roles role = roles_of(by);
    return hlo_apply(
        "gather",
        OPERANDS(hlo_reshape(x, SHAPE(by->outer, by->length, by->inner)),
                 hlo_reshape(hlo_convert(index, HLO_I32), role.index)),
        hlo_shaped(x, SHAPE(by->outer, by->picks, by->inner)),
        "{dimension_numbers = #stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [1], "
        "operand_batching_dims = [%s], start_indices_batching_dims = [%s], start_index_map = [1], "
        "index_vector_dim = %u>, slice_sizes = %s}",
        hlo_list(role.whole).text, hlo_list(role.batched).text, hlo_list(role.index_batched).text,
        role.index.rank, hlo_array(role.slice).text);
}

/* XLA leaves out an index that lies outside. */
static hlo place(hlo x, hlo index, const indexing *by)
{
    const roles role = roles_of(by);
    const hlo zeros = hlo_expand(hlo_scalar(x.body, 0), SHAPE(by->outer, by->length, by->inner));
    return hlo_apply(
        "scatter",
        OPERANDS(zeros, hlo_reshape(hlo_convert(index, HLO_I32), role.index),
                 hlo_reshape(x, SHAPE(by->outer, by->picks, by->inner))),
        zeros.type,
        COMBINING("add") "{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = "
                         "[%s], inserted_window_dims = [1], input_batching_dims = [%s], "
                         "scatter_indices_batching_dims = [%s], scatter_dims_to_operand_dims = "
                         "[1], index_vector_dim = %u>}",
        hlo_list(role.whole).text, hlo_list(role.batched).text, hlo_list(role.index_batched).text,
        role.index.rank);
}

static hlo is_inside(hlo index, int64_t length)
{
    const hlo has_begun = hlo_compare(index, "GE", hlo_filled(index, 0));
    return hlo_binary("and", has_begun, hlo_compare(index, "LT", hlo_filled(index, (float)length)));
}

hlo gather(const call *op)
{
    const indexing by = indexing_of(op->program, op->node);
    const hlo y = hlo_reshape(pick(op->in[0], op->in[1], &by), op->shape);
    return hlo_select(is_inside(op->in[1], by.length), y, hlo_filled(y, NAN));
}

hlo scatter_add(const call *op)
{
    const indexing by = indexing_of(op->program, op->node);
    const hlo index = op->in[1];
    const hlo inside = is_inside(index, by.length);
    return place(op->in[0], hlo_select(inside, index, hlo_filled(index, -1)), &by);
}

/* The host has checked the ids. */
static indexing rows_of(const th_shape *weight, hlo ids)
{
    return (indexing){.outer = 1,
                      .length = weight->dims[0],
                      .picks = th_shape_count(&ids.type.shape),
                      .inner = weight->dims[1]};
}

hlo embedding(const call *op)
{
    const indexing by = rows_of(&op->in[1].type.shape, op->in[0]);
    return pick(op->in[1], op->in[0], &by);
}

hlo embedding_backward(const call *op)
{
    const indexing by = rows_of(&op->shape, op->in[1]);
    return place(op->in[0], op->in[1], &by);
}
