/* Operators whose results are views of their input, or else copies of it. */
#include "operators.h"

static const char *self_name(const call *op)
{
    return tensor_name(member(json_array_get(member(op->node, "inputs"), 0), "arg"));
}

static th_value as_view(call *op, enum view_kind kind)
{
    return give_view(op, 0, op->self, (view){.kind = kind});
}

/* PyTorch copies only where the strides allow no view, and a copy is contiguous. */
static th_value reshape(call *op)
{
    const bool copies = !recorded_is_contiguous(op, self_name(op)) &&
                        recorded_is_contiguous(op, result_name(op, 0));
    return copies ? th_reshape_to(op->x, op->shape) : as_view(op, VIEW_RESHAPE);
}

static th_value contiguous(call *op)
{
    const bool is_same =
        recorded_is_contiguous(op, self_name(op)) == recorded_is_contiguous(op, result_name(op, 0));
    return is_same ? as_view(op, VIEW_RESHAPE) : op->x;
}

static th_value convert(call *op)
{
    const int64_t was = recorded_dtype(op, self_name(op));
    if (was == op->dtype && !flag(op, "copy", is_named(op, "_to_copy")))
        return as_view(op, VIEW_RESHAPE);
    return converted(op->x, was, op->dtype);
}

static th_value expand(call *op)
{
    return as_view(op, th_shape_count(&op->from) == th_shape_count(&op->shape) ? VIEW_RESHAPE
                                                                               : VIEW_EXPAND);
}

static th_value broadcast_all(call *op)
{
    for (size_t i = 0; i < result_count(op); i++)
        give_view(op, i, list_tensor(op, "tensors", i), (view){.kind = VIEW_EXPAND});
    return GIVEN;
}

static th_value permute(call *op)
{
    view how = {.kind = VIEW_PERMUTE};
    for (uint32_t axis = 0; axis < op->from.rank; axis++)
        how.order[axis] =
            axis_among(op, list_item(op, "dims", axis, op->from.rank - 1 - axis), op->from.rank);
    return give_view(op, 0, op->self, how);
}

static th_value transpose(call *op)
{
    const bool is_swap = is_named(op, "swapaxes");
    const int64_t one = axis_of(op, is_swap ? "axis0" : "dim0", -2),
                  other = axis_of(op, is_swap ? "axis1" : "dim1", -1);
    view how = {.kind = VIEW_PERMUTE, .order = {0, 1, 2, 3, 4, 5}};
    how.order[one] = other;
    how.order[other] = one;
    return give_view(op, 0, op->self, how);
}

static th_value move_axes(call *op)
{
    view how = {.kind = VIEW_PERMUTE, .order = {-1, -1, -1, -1, -1, -1}};
    bool is_moved[TH_MAX_RANK] = {0};
    for (uint32_t i = 0; i < number_list(op, "source").count; i++) {
        const int64_t source = axis_among(op, list_item(op, "source", i, 0), op->from.rank);
        how.order[axis_among(op, list_item(op, "destination", i, 0), op->from.rank)] = source;
        is_moved[source] = true;
    }
    for (int64_t place = 0, next = 0; place < op->from.rank; place++) {
        while (next < TH_MAX_RANK - 1 && is_moved[next])
            next++;
        how.order[place] = how.order[place] < 0 ? next++ : how.order[place];
    }
    return give_view(op, 0, op->self, how);
}

/* What a slice, a narrow or a select sees, given its length. */
static view slice_of(call *op, int64_t axis, int64_t length)
{
    int64_t start = integer(op, argument(op->node, "index") ? "index" : "start", 0);
    start += start < 0 ? op->from.dims[axis] : 0;
    return (view){.kind = VIEW_SLICE,
                  .axis = axis,
                  .start = start < 0 ? 0 : start,
                  .step = integer(op, "step", 1),
                  .length = length};
}

static th_value slice(call *op)
{
    const int64_t axis = axis_of(op, "dim", 0);
    return give_view(op, 0, op->self,
                     slice_of(op, axis, is_named(op, "select") ? 1 : op->shape.dims[axis]));
}

static th_value replace_slice(call *op)
{
    const int64_t axis = axis_of(op, "dim", 0);
    const th_value part = operand(op, "src");
    const view how =
        slice_of(op, axis, is_named(op, "select_scatter") ? 1 : th_dim(part, (uint32_t)axis));
    return view_replace_slice(op->x, &how, part);
}

/* The pieces follow one another, and the program records their lengths. */
static th_value split(call *op)
{
    view how = {.kind = VIEW_SLICE, .axis = axis_of(op, "dim", 0), .step = 1};
    for (size_t i = 0; i < result_count(op); i++, how.start += how.length) {
        how.length =
            is_named(op, "unbind") ? 1 : recorded_shape(op, result_name(op, i)).dims[how.axis];
        give_view(op, i, op->self, how);
    }
    if (how.start != op->from.dims[how.axis])
        refuse(op, "its pieces overlap");
    return GIVEN;
}

static th_value windows(call *op)
{
    const int64_t axis = axis_of(op, "dimension", 0), size = integer(op, "size", 1),
                  count = op->shape.dims[axis];
    const th_value starts = th_scale(th_arange(op->graph, count), (double)integer(op, "step", 1));
    const th_value all =
        picked(op->x, axis, th_add(th_reshape(starts, -1, 1), th_arange(op->graph, size)));
    const th_value apart =
        th_reshape(all, -1, size, count_between(&op->from, axis + 1, op->from.rank));
    give(op, 0, th_reshape_to(th_transpose(apart, 1, 2), op->shape));
    tensor *made = block_find(op->in, result_name(op, 0));
    if (made && op->self)
        *made = (tensor){.next = made->next,
                         .value = made->value,
                         .base = op->self,
                         .seen_as.kind = VIEW_WINDOWS,
                         .depth = op->self->depth + 1,
                         .version = op->self->version};
    return GIVEN;
}

static th_value same_memory(call *op)
{
    return as_view(op, is_named(op, "detach") ? VIEW_DETACH : VIEW_RESHAPE);
}

/* clang-format off */
UNARY(copy, x)

const operator_row view_operators[] = {
    {"view view_as _unsafe_view squeeze unsqueeze unflatten alias detach", .describe = same_memory},
    {"reshape reshape_as flatten", .describe = reshape},
    {"contiguous", .describe = contiguous},
    {"to _to_copy type_as", .describe = convert},
    {"clone lift_fresh_copy", .describe = copy},
    {"expand expand_as broadcast_to", .describe = expand},
    {"broadcast_tensors", .describe = broadcast_all, .flags = TAKES_NO_VALUE},
    {"permute t numpy_T", .describe = permute},
    {"transpose swapaxes swapdims mT", .describe = transpose},
    {"movedim moveaxis", .describe = move_axes},
    {"slice narrow select", .describe = slice},
    {"slice_scatter select_scatter", .describe = replace_slice},
    {"split split_with_sizes chunk tensor_split unbind unsafe_split unsafe_chunk", .describe = split},
    {"unfold", .describe = windows},
    {0},
};
/* clang-format on */
