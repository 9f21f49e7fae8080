#include "aliases.h"

/* Integers stay integers where nothing changes. */
static th_value reshaped(th_value x, const th_shape *shape)
{
    const th_shape was = th_shape_of(x);
    bool is_same = was.rank == shape->rank;
    for (uint32_t axis = 0; axis < was.rank; axis++)
        is_same &= was.dims[axis] == shape->dims[axis];
    return is_same ? x : th_reshape_to(x, *shape);
}

th_value view_apply(th_value x, const view *how)
{
    switch (how->kind) {
    case VIEW_DETACH:
        return th_shape_of(x).type == TH_INT64 ? x : th_detach(x);
    case VIEW_PERMUTE:
        return th_unary_listed(TH_OP_PERMUTE, x, TH_ATTRIBUTE_AXES, how->order, how->shape.rank);
    case VIEW_SLICE:
        if (how->length < th_dim(x, (uint32_t)how->axis))
            x = th_slice(x, how->axis, how->start, how->length, how->step);
        return reshaped(x, &how->shape);
    case VIEW_EXPAND:
        return th_expand_to(x, how->shape);
    case VIEW_WINDOWS:
        x.graph->refuse(x.graph,
                        "it reads windows of a tensor that has since been changed in place");
        return x;
    default:
        return reshaped(x, &how->shape);
    }
}

th_value view_replace_slice(th_value whole, const view *how, th_value part)
{
    th_shape shape = th_shape_of(whole), line = {TH_FLOAT32, shape.rank, {1, 1, 1, 1, 1, 1}};
    const int64_t length = shape.dims[how->axis];
    line.dims[how->axis] = shape.dims[how->axis] = how->length;
    part = th_reshape_to(part, shape);
    if (how->length == length)
        return part;
    const th_value steps = th_scale(th_arange(whole.graph, how->length), (double)how->step);
    const th_value places = th_reshape_to(th_shift(steps, (double)how->start), line);
    const th_value is_inside = th_scatter_add(th_shift(places, 1), how->axis, places, length);
    part = how->step == 1
               ? th_pad(part, how->axis, how->start, length - how->start - how->length, 0)
               : th_scatter_add(part, how->axis, places, length);
    return th_select(is_inside, part, whole);
}

static tensor *root_of(tensor *any)
{
    while (any->base)
        any = any->base;
    return any;
}

th_value tensor_read(tensor *read)
{
    const int64_t version = root_of(read)->version;
    if (read->base && read->version != version) {
        read->value = view_apply(tensor_read(read->base), &read->seen_as);
        read->version = version;
    }
    return read->value;
}

/* The base's next value. */
static th_value undo_view(tensor *written, th_value next)
{
    const view *how = &written->seen_as;
    const th_value base = tensor_read(written->base);
    int64_t back[TH_MAX_RANK] = {0};
    if (how->kind == VIEW_SLICE)
        return view_replace_slice(base, how, next);
    if (how->kind != VIEW_PERMUTE)
        return th_reshape_to(next, th_shape_of(base));
    for (uint32_t axis = 0; axis < how->shape.rank; axis++)
        back[how->order[axis]] = axis;
    return th_unary_listed(TH_OP_PERMUTE, next, TH_ATTRIBUTE_AXES, back, how->shape.rank);
}

const char *tensor_write(tensor *written, th_value next)
{
    if (written->stored_name)
        return "it changes a parameter or a buffer, which only a batch norm may";
    if (written->base &&
        (written->seen_as.kind == VIEW_EXPAND || written->seen_as.kind == VIEW_WINDOWS))
        return "it writes to a view whose elements overlap";
    const char *obstacle =
        written->base ? tensor_write(written->base, undo_view(written, next)) : NULL;
    written->version = written->base ? written->base->version : written->version + 1;
    written->value = next;
    written->is_zero = false;
    written->keep = 0;
    return obstacle;
}
