/* Graphs of operations that are drawn at random, each on values that earlier ones have made. */
#include "graphs.h"

#include <trainhost/helpers/random.h>

#define STEPS 14
#define MOST_VALUES 3000 /* of one tensor */

typedef struct dealer {
    th_scope root;
    uint64_t key, draws;
    th_value made[STEPS + 1];
    int count, parameters;
} dealer;

static int64_t draw(dealer *from, int64_t choices)
{
    return (int64_t)(th_random(from->key, from->draws++) % (uint64_t)choices);
}

static int64_t count_of(th_value x)
{
    const th_shape shape = th_shape_of(x);
    return th_shape_count(&shape);
}

static int64_t any_axis(dealer *from, th_value x)
{
    return draw(from, th_shape_of(x).rank);
}

static th_value parameter(dealer *from, th_shape shape)
{
    const th_initializer first = th_init_normal(0.7);
    return from->root.graph->variable(th_child(from->root, "%d", from->parameters++), "weight",
                                      TH_ROLE_PARAMETER, &shape, &first);
}

/* Something to go with x: an earlier value, a reduction of x, a parameter or a constant. */
static th_value partner(dealer *from, th_value x)
{
    th_shape shape = th_shape_of(x);
    const int64_t way = draw(from, 5);
    for (int i = 0; way < 2 && i < from->count; i++)
        if (from->made[i].id != x.id && count_of(from->made[i]) == count_of(x))
            return th_reshape_to(from->made[i], shape);
    if (way == 2)
        return th_sin(th_mean_over(x, any_axis(from, x)));
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = draw(from, 2) ? shape.dims[axis] : 1;
    if (way == 3)
        return th_reshape_to(th_cos(th_arange(x.graph, th_shape_count(&shape))), shape);
    return parameter(from, shape);
}

static th_value above_zero(th_value x)
{
    return th_shift(th_multiply(x, x), 0.5);
}

static th_value unary(dealer *from, th_value x)
{
    static const uint32_t anywhere[] = {TH_OP_TANH, TH_OP_ERF,     TH_OP_SIN, TH_OP_COS,
                                        TH_OP_ABS,  TH_OP_SIGMOID, TH_OP_GELU};
    static const uint32_t positive[] = {TH_OP_SQRT, TH_OP_LOG, TH_OP_LOG1P};
    switch (draw(from, 5)) {
    case 0:
        return th_unary(positive[draw(from, TH_COUNT(positive))], above_zero(x));
    case 1:
        return th_exp(th_sin(x));
    case 2:
        return th_add_scaled(x, th_floor(th_shift(x, 0.37)), -0.5);
    default:
        return th_unary(anywhere[draw(from, TH_COUNT(anywhere))], x);
    }
}

static th_value binary(dealer *from, th_value x)
{
    static const uint32_t plain[] = {TH_OP_ADD, TH_OP_SUBTRACT, TH_OP_MULTIPLY, TH_OP_MINIMUM,
                                     TH_OP_MAXIMUM};
    const th_value other = partner(from, x);
    const bool swaps = draw(from, 2);
    const th_value a = swaps ? other : x, b = swaps ? x : other;
    switch (draw(from, 7)) {
    case 0:
        return th_divide(a, above_zero(b));
    case 1:
        return th_pow(above_zero(th_tanh(a)), th_sin(b));
    case 2:
        return th_select(th_greater(a, th_number(x, 0.11)), b, th_cos(a));
    default:
        return th_binary(plain[draw(from, TH_COUNT(plain))], a, b);
    }
}

/* Merges two axes, or cuts one in two. */
static th_value reshaped(dealer *from, th_value x)
{
    const th_shape was = th_shape_of(x);
    const int64_t at = any_axis(from, x), length = was.dims[at];
    const bool merges = at > 0 && (was.rank == TH_MAX_RANK || draw(from, 2));
    th_shape shape = {.type = TH_FLOAT32};
    for (int64_t axis = 0; axis < was.rank; axis++) {
        const int64_t factor = length % 2 == 0 ? 2 : length % 3 == 0 ? 3 : 1;
        if (axis != at || (!merges && was.rank == TH_MAX_RANK)) {
            shape.dims[shape.rank++] = was.dims[axis];
        } else if (merges) {
            shape.dims[shape.rank - 1] *= length;
        } else {
            shape.dims[shape.rank++] = factor;
            shape.dims[shape.rank++] = length / factor;
        }
    }
    return th_reshape_to(x, shape);
}

static th_value moved(dealer *from, th_value x)
{
    const int64_t axis = any_axis(from, x), other = any_axis(from, x), length = th_dim(x, axis);
    const int64_t start = draw(from, (length + 1) / 2), step = 1 + draw(from, 2);
    th_shape wider = th_shape_of(x);
    wider.dims[axis] = length > 1 ? length : 3;
    switch (draw(from, 7)) {
    case 0:
        return th_slice(x, axis, start, (length - start + step - 1) / step, step);
    case 1:
        return th_pad(x, axis, start, step - 1, 0.25);
    case 2:
        return th_expand_to(x, wider);
    case 3:
        return th_cat(th_narrow(x, axis, start, length - start), th_cos(x), axis);
    case 4:
        return reshaped(from, x);
    default:
        return th_transpose(x, axis, other);
    }
}

static th_value reduced(dealer *from, th_value x)
{
    const int64_t axis = any_axis(from, x), other = any_axis(from, x), way = draw(from, 5);
    const th_value y = way == 0        ? th_max_over(x, axis)
                       : way == 1      ? th_softmax(x, axis)
                       : axis == other ? th_mean_over(x, axis)
                       : way == 2      ? th_max_over(x, axis, other)
                                       : th_mean_over(x, axis, other);
    return count_of(y) < 8 || draw(from, 2) ? th_add(th_sin(x), y) : y;
}

static th_value indexed(dealer *from, th_value x)
{
    const int64_t axis = any_axis(from, x), length = th_dim(x, axis);
    const bool gathers = draw(from, 2), by_outer = draw(from, 2), by_inner = draw(from, 2);
    th_shape shape = th_shape_of(x);
    for (int64_t i = 0; i < shape.rank; i++)
        if (i != axis && !(i < axis ? by_outer : by_inner))
            shape.dims[i] = 1;
    shape.dims[axis] += gathers;
    float picks[2 * MOST_VALUES];
    for (int64_t i = 0; i < th_shape_count(&shape); i++)
        picks[i] = (float)(gathers ? draw(from, length) : draw(from, length + 3) - 1);
    const th_value index = x.graph->constant(x.graph, &shape, picks);
    return gathers ? th_gather(x, axis, index) : th_scatter_add(x, axis, index, length + 1);
}

static th_value multiplied(dealer *from, th_value x)
{
    th_shape shape = th_shape_of(x);
    if (shape.rank < 2)
        return x;
    const int64_t depth = th_last_dim(x), way = draw(from, 3);
    const th_value scaled = th_scale(x, 1 / sqrt((double)depth));
    if (way == 0 && count_of(x) / depth * th_dim(x, shape.rank - 2) <= MOST_VALUES)
        return th_matmul(scaled, th_transpose(th_sin(x), -1, -2));
    if (way == 1)
        shape = (th_shape){.type = TH_FLOAT32, .rank = 2};
    shape.dims[0] = 1;
    shape.dims[shape.rank - 2] = depth;
    shape.dims[shape.rank - 1] = 1 + draw(from, 5);
    return th_matmul(scaled, parameter(from, shape));
}

/* With weights that are computed. */
static th_value layer(dealer *from, th_value x)
{
    const uint32_t rank = th_shape_of(x).rank;
    const int64_t features = th_features(x), outputs = 2 + draw(from, 3), way = draw(from, 4);
    if (way == 0 || rank < 2 || rank > 4)
        return th_dropout(x, 0.25);
    const bool convolves = rank == 4 && way > 1, is_transposed = convolves && way == 2;
    const th_shape shape = {TH_FLOAT32,
                            convolves ? 4 : 2,
                            {is_transposed ? features : outputs, is_transposed ? outputs : features,
                             convolves ? 3 : 0, convolves}};
    const th_value inputs[] = {x, th_scale(parameter(from, shape), 1 / sqrt((double)features))};
    const th_attribute padding = {TH_ATTRIBUTE_PADDING_H, 1};
    return x.graph->apply(x.graph,
                          is_transposed ? TH_OP_CONV_TRANSPOSE2D
                          : convolves   ? TH_OP_CONV2D
                                        : TH_OP_LINEAR,
                          inputs, 2, &padding, convolves);
}

th_value random_graph(th_scope root, th_value x, const test_case *given)
{
    static th_value (*const ways[])(dealer *, th_value) = {unary,   unary,   binary,     binary,
                                                           binary,  moved,   moved,      moved,
                                                           reduced, indexed, multiplied, layer};
    dealer from = {.root = root, .key = given->tangle, .made = {x}, .count = 1};
    for (; from.count <= STEPS; from.count++) {
        const th_value operand =
            from.made[draw(&from, 4) ? from.count - 1 : draw(&from, from.count)];
        const th_value next = ways[draw(&from, TH_COUNT(ways))](&from, operand);
        from.made[from.count] = count_of(next) <= MOST_VALUES ? next : operand;
    }
    const th_value last = th_reshape(from.made[STEPS], -1);
    return th_cat(last, th_reshape(from.made[draw(&from, STEPS)], -1), 0);
}

test_case random_case(uint64_t seed)
{
    static const int64_t sizes[][4] = {
        {4, 3, 2, 5}, {6, 4, 9}, {3, 2, 4, 3}, {2, 35}, {6, 2, 3, 19}};
    test_case made = {
        .name = "random graph", .layers = random_graph, .tangle = seed, .may_cancel = true};
    for (int axis = 0; axis < 4; axis++)
        made.dims[axis] = sizes[seed % TH_COUNT(sizes)][axis];
    return made;
}
