/* Sums, extremes and statistics over axes. */
#include "operators.h"

typedef struct axes {
    int64_t items[TH_MAX_RANK];
    uint32_t count;
    double terms; /* of each result */
} axes;

/* `dim`, or all. */
static axes axes_of(call *op)
{
    const uint32_t given = number_list(op, "dim").count;
    axes over = {.terms = 1};
    for (; over.count < (given ? given : op->from.rank) && over.count < op->from.rank;
         over.count++) {
        over.items[over.count] =
            axis_among(op, list_item(op, "dim", over.count, over.count), op->from.rank);
        over.terms *= (double)op->from.dims[over.items[over.count]];
    }
    return over;
}

static th_value reduced(uint32_t operation, th_value x, const axes *over)
{
    return th_unary_listed(operation, x, TH_ATTRIBUTE_AXES, over->items, over->count);
}

/* In the result's shape. */
static th_value result_of(call *op, uint32_t operation, th_value x)
{
    const axes over = axes_of(op);
    return th_reshape_to(reduced(operation, x, &over), op->shape);
}

/* Backends have a kernel for the mean of an image's pixels. */
static th_value mean(call *op)
{
    const axes over = axes_of(op);
    if (op->from.rank == 4 && over.count == 2 && over.items[0] + over.items[1] == 5)
        return th_reshape_to(th_adaptive_avg_pool2d(op->x, 1, 1), op->shape);
    return th_scale(result_of(op, TH_OP_REDUCE_SUM, op->x), 1 / over.terms);
}

static th_value extreme(call *op)
{
    const double sign = strstr(op->name, "min") ? -1 : 1;
    if (argument(op->node, "other"))
        return th_binary(sign < 0 ? TH_OP_MINIMUM : TH_OP_MAXIMUM, op->x, operand(op, "other"));
    const bool is_index = strncmp(op->name, "arg", 3) == 0;
    if (!is_index && result_count(op) == 1)
        return th_scale(result_of(op, TH_OP_REDUCE_MAX, th_scale(op->x, sign)), sign);
    const th_value x = argument(op->node, "dim") ? op->x : th_reshape(op->x, -1);
    const int64_t axis = axis_of(op, "dim", 0);
    const th_value index = th_argmax(th_scale(x, sign), axis);
    give(op, !is_index, th_reshape_to(index, op->shape));
    return is_index ? GIVEN : th_reshape_to(th_gather(x, axis, index), op->shape);
}

th_value root_of_squares(th_value sum)
{
    const th_value is_none = is_zero(sum);
    return th_select(is_none, th_number(sum, 0),
                     th_sqrt(th_select(is_none, th_number(sum, 1), sum)));
}

static th_value variance(call *op)
{
    const axes over = axes_of(op);
    const double correction = number(op, "correction", flag(op, "unbiased", true));
    const th_value middle = th_scale(reduced(TH_OP_REDUCE_SUM, op->x, &over), 1 / over.terms);
    const th_value squares = result_of(op, TH_OP_REDUCE_SUM, squared(th_subtract(op->x, middle)));
    const th_value spread = th_scale(squares, 1 / (over.terms - correction));
    give(op, 1, th_reshape_to(middle, op->shape));
    return op->name[0] == 's' ? root_of_squares(spread) : spread;
}

static th_value norm(call *op)
{
    const double order = number(op, is_named(op, "norm") ? "p" : "ord", 2);
    if (order == 2)
        return root_of_squares(result_of(op, TH_OP_REDUCE_SUM, squared(op->x)));
    if (order == 1 || order == INFINITY)
        return result_of(op, order == 1 ? TH_OP_REDUCE_SUM : TH_OP_REDUCE_MAX, th_abs(op->x));
    if (!(order > 0))
        return refuse(op, "trainhost has it only for positive orders");
    const th_value powers = th_pow(th_abs(op->x), th_number(op->x, order));
    return th_pow(result_of(op, TH_OP_REDUCE_SUM, powers), th_number(op->x, 1 / order));
}

static th_value log_sum_exp(call *op)
{
    const axes over = axes_of(op);
    const th_value highest = reduced(TH_OP_REDUCE_MAX, th_detach(op->x), &over);
    const th_value shift = th_select(th_equal(th_abs(highest), th_number(highest, INFINITY)),
                                     th_number(highest, 0), highest);
    const th_value sum = reduced(TH_OP_REDUCE_SUM, th_exp(th_subtract(op->x, shift)), &over);
    return th_reshape_to(th_add(th_log(sum), shift), op->shape);
}

/* Each pass doubles how far the sums reach. */
static th_value cumulative_sum(call *op)
{
    const int64_t axis = axis_of(op, "dim", 0), length = th_dim(op->x, (uint32_t)axis);
    th_value x = as_floats(op->x);
    for (int64_t reach = 1; reach < length; reach *= 2)
        x = th_add(x, th_pad(th_narrow(x, axis, 0, length - reach), axis, reach, 0, 0));
    return x;
}

static th_value differences(call *op)
{
    const int64_t axis = axis_of(op, "dim", -1);
    const th_value before = optional(op, "prepend"), after = optional(op, "append");
    th_value x = before.graph ? th_cat(before, op->x, axis) : op->x;
    x = after.graph ? th_cat(x, after, axis) : x;
    for (int64_t left = integer(op, "n", 1); left > 0 && th_dim(x, (uint32_t)axis) > 1; left--) {
        const int64_t length = th_dim(x, (uint32_t)axis) - 1;
        const th_value later = th_narrow(x, axis, 1, length);
        x = th_subtract(later, th_narrow(x, axis, 0, length));
    }
    return converted(x, DTYPE_INT64, op->dtype);
}

static th_value cosine_similarity(call *op)
{
    const int64_t axis = axis_of(op, "dim", 1);
    th_value sides[] = {op->x, operand(op, "x2")};
    for (int i = 0; i < 2; i++) {
        const th_value length =
            root_of_squares(th_sum_over(squared(sides[i]), axis - op->from.rank));
        sides[i] =
            th_divide(sides[i], th_maximum(length, th_number(length, number(op, "eps", 1e-8))));
    }
    return th_reshape_to(th_sum_over(th_multiply(sides[0], sides[1]), axis - op->from.rank),
                         op->shape);
}

/* clang-format off */
UNARY(sum, result_of(op, TH_OP_REDUCE_SUM, x))
UNARY(any, is_zero(is_zero(result_of(op, TH_OP_REDUCE_MAX, th_abs(x)))))
UNARY(all, is_zero(result_of(op, TH_OP_REDUCE_MAX, is_zero(x))))

const operator_row reduction_operators[] = {
    {"sum", .describe = sum},
    {"mean", .describe = mean},
    {"max min amax amin argmax argmin", .describe = extreme},
    {"var std var_mean std_mean", .describe = variance},
    {"norm linalg_vector_norm", .describe = norm},
    {"logsumexp", .describe = log_sum_exp},
    {"any", .describe = any},
    {"all", .describe = all},
    {"cumsum", .describe = cumulative_sum},
    {"diff", .describe = differences},
    {"cosine_similarity", .describe = cosine_similarity},
    {0},
};
/* clang-format on */
