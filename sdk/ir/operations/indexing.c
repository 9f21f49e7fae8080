/* Reductions, and picking or placing elements by index. */
#include "families.h"
#include "ir/nodes.h"

static th_status infer_reduction(const th_node *node, const th_shape *in, th_shape *out,
                                 th_error *error)
{
    (void)error;
    const th_shape axes = node_list(node, TH_ATTRIBUTE_AXES);
    *out = in[0];
    for (uint32_t i = 0; i < axes.rank; i++)
        out->dims[axes.dims[i]] = 1;
    return TH_OK;
}

/* The element of x that is term `term` of element `at` of y. */
static int64_t term_index(const th_shape *x, const th_shape *y, int64_t at, int64_t term)
{
    int64_t index = 0, stride = 1;
    for (uint32_t axis = x->rank; axis-- > 0; stride *= x->dims[axis]) {
        int64_t *counter = y->dims[axis] == 1 ? &term : &at;
        index += *counter % x->dims[axis] * stride;
        *counter /= x->dims[axis];
    }
    return index;
}

static void reduce(const plain_call *op)
{
    const th_shape *x = call_input(op, 0), *y = call_output(op);
    const bool sums = op->node->operation == TH_OP_REDUCE_SUM;
    const int64_t count = th_shape_count(y), terms = th_shape_count(x) / count;
    for (int64_t at = 0; at < count; at++) {
        double result = sums ? 0 : -INFINITY;
        for (int64_t term = 0; term < terms; term++) {
            const float next = op->in[0][term_index(x, y, at, term)];
            result = sums ? result + next : next > result || isnan(next) ? next : result;
        }
        op->out[at] = (float)result;
    }
}

static th_value sum_gradient(const application *op, th_value dy, int input)
{
    return th_expand_to(dy, op->shapes[input]);
}

static th_value max_gradient(const application *op, th_value dy, int input)
{
    const th_shape axes = node_list(op->node, TH_ATTRIBUTE_AXES);
    const th_value wins = th_equal(op->in[input], op->out);
    const th_value winners =
        th_unary_listed(TH_OP_REDUCE_SUM, wins, TH_ATTRIBUTE_AXES, axes.dims, axes.rank);
    return th_multiply(wins, th_divide(dy, winners));
}

static th_status infer_scalar(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    (void)node, (void)in, (void)error;
    *out = (th_shape){.type = TH_FLOAT32};
    return TH_OK;
}

static th_value sum_all(const application *op)
{
    static const int64_t axes[TH_MAX_RANK] = {0, 1, 2, 3, 4, 5};
    return th_reshape_to(
        th_unary_listed(TH_OP_REDUCE_SUM, op->in[0], TH_ATTRIBUTE_AXES, axes, op->shapes[0].rank),
        op->shape);
}

static th_value argmax(const application *op)
{
    const int64_t axis = setting(op, TH_ATTRIBUTE_AXIS), length = op->shapes[0].dims[axis];
    const th_value x = th_detach(op->in[0]), highest = th_max_over(x, axis);
    const th_value left = th_shift(negated(th_arange(op->graph, length)), (double)length);
    const th_value is_number = th_equal(x, x);
    const th_value wins = th_select(is_number, th_equal(x, highest), th_number(x, 1));
    const th_value most_left =
        th_max_over(th_multiply(wins, along_axis(left, axis, op->shapes[0].rank)), axis);
    return th_shift(negated(most_left), (double)length);
}

static th_status need_exact_indices(int64_t length, th_error *error)
{
    return length <= MAX_EXACT_INTEGER
               ? TH_OK
               : th_fail(error, TH_INVALID, "an axis that is indexed has at most 2^24 elements");
}

static th_status infer_iota(const th_node *node, const th_shape *in, th_shape *out, th_error *error)
{
    (void)in;
    *out = (th_shape){TH_FLOAT32, 1, {node_integer(node, TH_ATTRIBUTE_LENGTH)}};
    return need_exact_indices(out->dims[0], error);
}

static void iota(const plain_call *op)
{
    for (int64_t i = 0; i < call_output(op)->dims[0]; i++)
        op->out[i] = (float)i;
}

/* Whether these axes of the index are x's, or all 1. */
static bool fits_along(const th_shape *index, const th_shape *x, uint32_t first, uint32_t end)
{
    bool is_same = true;
    for (uint32_t i = first; i < end; i++)
        is_same &= index->dims[i] == x->dims[i];
    return is_same || shape_span(index, first, end) == 1;
}

static th_status infer_indexed(const th_node *node, const th_shape *in, th_shape *out,
                               th_error *error)
{
    const uint32_t at = (uint32_t)node_integer(node, TH_ATTRIBUTE_AXIS);
    const bool gathers = node->operation == TH_OP_GATHER;
    if (in[1].rank != in[0].rank || !fits_along(&in[1], &in[0], 0, at) ||
        !fits_along(&in[1], &in[0], at + 1, in[0].rank) ||
        (!gathers && in[1].dims[at] != in[0].dims[at]))
        return th_fail(error, TH_INVALID, "the index %s does not fit %s along axis %u",
                       shape_text(&in[1]).text, shape_text(&in[0]).text, at);
    *out = in[0];
    out->dims[at] = gathers ? in[1].dims[at] : node_integer(node, TH_ATTRIBUTE_LENGTH);
    return need_exact_indices(gathers ? in[0].dims[at] : out->dims[at], error);
}

static void gather(const plain_call *op)
{
    const indexing by = indexing_of(op->program, op->node);
    float *y = op->out;
    for (int64_t o = 0; o < by.outer; o++)
        for (int64_t p = 0; p < by.picks; p++)
            for (int64_t i = 0; i < by.inner; i++) {
                const int64_t at = indexing_pick(&by, op->in[1], o, p, i);
                *y++ = at < 0 ? NAN : op->in[0][(o * by.length + at) * by.inner + i];
            }
}

static void scatter_add(const plain_call *op)
{
    const indexing by = indexing_of(op->program, op->node);
    const float *x = op->in[0];
    for (int64_t i = 0; i < by.outer * by.length * by.inner; i++)
        op->out[i] = 0;
    for (int64_t o = 0; o < by.outer; o++)
        for (int64_t p = 0; p < by.picks; p++)
            for (int64_t i = 0; i < by.inner; i++, x++) {
                const int64_t at = indexing_pick(&by, op->in[1], o, p, i);
                if (at >= 0)
                    op->out[(o * by.length + at) * by.inner + i] += *x;
            }
}

static th_value gather_gradient(const application *op, th_value dy, int input)
{
    const int64_t at = setting(op, TH_ATTRIBUTE_AXIS);
    return input ? NO_GRADIENT_VALUE : th_scatter_add(dy, at, op->in[1], op->shapes[0].dims[at]);
}

/* What was left out gathers a NaN, and has no gradient. */
static th_value scatter_gradient(const application *op, th_value dy, int input)
{
    if (input)
        return NO_GRADIENT_VALUE;
    const th_value index = op->in[1],
                   length = th_number(dy, (double)setting(op, TH_ATTRIBUTE_LENGTH));
    const th_value is_below_end = th_greater(length, index);
    const th_value is_inside = th_multiply(at_most(th_number(dy, 0), index), is_below_end);
    return only_where(is_inside, th_gather(dy, setting(op, TH_ATTRIBUTE_AXIS), index));
}

static const attribute_rule rule_axes = {TH_ATTRIBUTE_AXES, "axis", AXIS_LIST, 0, 0, 0};

/* clang-format off */
const operation indexing_operations[] = {
    {TH_OP_REDUCE_SUM, "sum over", "n", .flags = DROPS_IF_SAME, .attributes = {&rule_axes},
     .infer = infer_reduction, .gradient = sum_gradient, .evaluate = reduce},
    {TH_OP_REDUCE_MAX, "max over", "n", .flags = DROPS_IF_SAME, .attributes = {&rule_axes},
     .infer = infer_reduction, .gradient = max_gradient, .evaluate = reduce},
    {TH_OP_IOTA, "arange", "", .attributes = {&rule_length}, .infer = infer_iota, .evaluate = iota},
    {TH_OP_GATHER, "gather", "nn", .attributes = {&rule_last_axis}, .infer = infer_indexed,
     .gradient = gather_gradient, .evaluate = gather},
    {TH_OP_SCATTER_ADD, "scatter_add", "nn", .attributes = {&rule_last_axis, &rule_length},
     .infer = infer_indexed, .gradient = scatter_gradient, .evaluate = scatter_add},

    /* In an update it is a primitive. */
    {TH_OP_SUM, "sum", "n", .flags = FOR_OPTIMIZERS, .infer = infer_scalar, .decompose = sum_all},
    {TH_OP_ARGMAX, "argmax", "n", .attributes = {&rule_last_axis}, .decompose = argmax},
    {0},
};
/* clang-format on */
