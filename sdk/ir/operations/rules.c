/* The rules that several families share. */
#include "families.h"

#include <inttypes.h>

const attribute_rule rule_stride_h = {TH_ATTRIBUTE_STRIDE_H, "stride", WHOLE, 1, 1, MAX_EXTENT};
const attribute_rule rule_stride_w = {TH_ATTRIBUTE_STRIDE_W, "stride", WHOLE, 1, 1, MAX_EXTENT};
const attribute_rule rule_padding_h = {TH_ATTRIBUTE_PADDING_H, "padding", WHOLE, 0, 0, MAX_EXTENT};
const attribute_rule rule_padding_w = {TH_ATTRIBUTE_PADDING_W, "padding", WHOLE, 0, 0, MAX_EXTENT};
const attribute_rule rule_output_h = {TH_ATTRIBUTE_OUTPUT_H, "output size", WHOLE, 1, 1,
                                      MAX_DIMENSION};
const attribute_rule rule_output_w = {TH_ATTRIBUTE_OUTPUT_W, "output size", WHOLE, 1, 1,
                                      MAX_DIMENSION};
const attribute_rule rule_groups = {TH_ATTRIBUTE_GROUPS, "groups", WHOLE, 1, 1, MAX_DIMENSION};
const attribute_rule rule_probability = {TH_ATTRIBUTE_PROBABILITY, "probability", REAL, 0.5, 0, 1};
const attribute_rule rule_value = {TH_ATTRIBUTE_VALUE, "value", REAL, 0, -INFINITY, INFINITY};
const attribute_rule rule_last_axis = {TH_ATTRIBUTE_AXIS, "axis", AXIS, -1, 0, 0};
const attribute_rule rule_dims = {TH_ATTRIBUTE_DIMS, "dimension", WHOLE_LIST, 0, -1, MAX_DIMENSION};
const attribute_rule rule_start = {TH_ATTRIBUTE_START, "start", WHOLE, 0, 0, MAX_DIMENSION};
const attribute_rule rule_length = {TH_ATTRIBUTE_LENGTH, "length", WHOLE, 1, 1, MAX_DIMENSION};

th_status need_rank(const th_shape *x, uint32_t rank, th_error *error)
{
    static const char *const kinds[] = {[2] = "rows [N, features]",
                                        [3] = "sequences [N, T, features]",
                                        [4] = "images [N, C, H, W]"};
    if (x->rank == rank)
        return TH_OK;
    return th_fail(error, TH_INVALID, "needs %s, but gets %s", kinds[rank], shape_text(x).text);
}

th_status need_vectors(const th_node *node, const th_shape *in, uint32_t first, int64_t length,
                       th_error *error)
{
    for (uint32_t i = first; i < node->input_count; i++)
        if (in[i].rank != 1 || in[i].dims[0] != length)
            return th_fail(error, TH_INVALID, "input %u must be [%" PRId64 "], but is %s", i + 1,
                           length, shape_text(&in[i]).text);
    return TH_OK;
}

th_status find_features(const th_shape *x, uint32_t *axis, th_error *error)
{
    *axis = x->rank == 3 ? 2 : 1;
    return x->rank == 3 || x->rank == 4 ? TH_OK : need_rank(x, 2, error);
}

th_status infer_weighted(const th_node *node, const th_shape *in, uint32_t axis, uint32_t rank,
                         uint32_t biases, th_shape *out, th_error *error)
{
    const int64_t given = node_integer(node, TH_ATTRIBUTE_GROUPS), groups = given ? given : 1;
    if (in[1].rank != rank || in[1].dims[1] * groups != in[0].dims[axis])
        return th_fail(error, TH_INVALID, "the weight %s does not fit the input %s",
                       shape_text(&in[1]).text, shape_text(&in[0]).text);
    *out = in[0];
    out->dims[axis] = in[1].dims[0];
    return need_vectors(node, in, biases, out->dims[axis], error);
}

th_status slide_window(const th_node *node, const int64_t *window, th_shape *image, th_error *error)
{
    const th_shape x = *image;
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = node_integer(node, TH_ATTRIBUTE_STRIDE_H + axis);
        int64_t padding = node_integer(node, TH_ATTRIBUTE_PADDING_H + axis);
        int64_t slack = th_node_attribute(node, TH_ATTRIBUTE_CEIL_MODE) != 0 ? stride - 1 : 0;
        int64_t room = x.dims[2 + axis] + 2 * padding;
        if (room + slack < window[axis])
            return th_fail(error, TH_INVALID,
                           "its input of %" PRId64 "x%" PRId64 " is smaller than its %" PRId64
                           "x%" PRId64 " window; use larger images, as with `resize`",
                           x.dims[2], x.dims[3], window[0], window[1]);
        int64_t steps = (room - window[axis] + slack) / stride;
        /* A window that only the ceiling adds must start inside the input. */
        image->dims[2 + axis] = steps + (!slack || steps * stride < x.dims[2 + axis] + padding);
    }
    return TH_OK;
}

th_status infer_elementwise(const th_node *node, const th_shape *in, th_shape *out, th_error *error)
{
    *out = (th_shape){.type = TH_FLOAT32};
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!shape_broadcast(out, &in[i], out))
            return th_fail(error, TH_INVALID,
                           "the shapes %s and %s differ, and cannot be broadcast",
                           shape_text(out).text, shape_text(&in[i]).text);
    return TH_OK;
}
