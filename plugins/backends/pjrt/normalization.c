/* Batch norm and layer norm. Their decompositions would sum a large mean in fp32, and so lose the
 * digits that the result consists of. */
#include "operations.h"

/* The axes that share statistics, and those that share a weight. */
typedef struct norm {
    th_shape pooled, others;
    th_shape statistic, weight; /* as they are broadcast */
    float count;                /* of values for one statistic */
    float epsilon;
} norm;

static norm norm_of(const call *op, bool is_batch_norm)
{
    const th_shape x = op->in[0].type.shape;
    const uint32_t channels = !is_batch_norm && x.rank == 3 ? 2 : 1;
    norm made = {.statistic = x,
                 .weight = x,
                 .epsilon = (float)th_node_attribute(op->node, TH_ATTRIBUTE_EPSILON)};
    for (uint32_t axis = 0; axis < x.rank; axis++) {
        if (axis != channels) {
            list_append(&made.others, axis);
            made.weight.dims[axis] = 1;
        }
        if ((axis != channels) == is_batch_norm) {
            list_append(&made.pooled, axis);
            made.statistic.dims[axis] = 1;
        }
    }
    made.count = (float)((double)th_shape_count(&x) / (double)th_shape_count(&made.statistic));
    return made;
}

/* `small` takes the shape `as`, and is broadcast to x. */
static hlo with(const char *name, hlo x, hlo small, th_shape as)
{
    return hlo_binary(name, x, hlo_expand(hlo_reshape(small, as), x.type.shape));
}

static hlo mean_of(const norm *by, hlo x)
{
    return hlo_scaled(hlo_reduce(x, by->pooled, true), 1 / by->count);
}

static hlo inverse_root(const norm *by, hlo variance)
{
    return hlo_unary("rsqrt", hlo_binary("add", variance, hlo_filled(variance, by->epsilon)));
}

typedef struct moments {
    hlo mean, variance;
    hlo centred; /* x less the mean */
} moments;

/* XLA may fuse a product into some of its readers as a multiply-add, so that they see different
 * values. This gives them all the same one. */
static hlo pinned(hlo x)
{
    return hlo_apply("reduce_precision", OPERANDS(x), x.type,
                     "{exponent_bits = 8 : i32, mantissa_bits = 22 : i32}");
}

/* A first mean lacks digits where it is large. The mean of the distances from it restores them. */
static moments moments_of(const norm *by, hlo x)
{
    const hlo rough = pinned(mean_of(by, x)), distances = with("subtract", x, rough, by->statistic);
    const hlo rest = mean_of(by, distances);
    const hlo centred = with("subtract", distances, rest, by->statistic);
    return (moments){hlo_binary("add", rough, rest),
                     mean_of(by, hlo_binary("multiply", centred, centred)), centred};
}

static hlo standardized(const norm *by, hlo x, hlo mean, hlo inverse)
{
    return with("multiply", with("subtract", x, mean, by->statistic), inverse, by->statistic);
}

static hlo affine(const call *op, const norm *by, hlo x)
{
    return with("add", with("multiply", x, op->in[1], by->weight), op->in[2], by->weight);
}

/* What is left of a gradient once the mean and the variance have taken their parts. */
static hlo beyond_moments(const norm *by, hlo dy, hlo normal)
{
    const hlo along = mean_of(by, hlo_binary("multiply", dy, normal));
    return hlo_binary("subtract", with("subtract", dy, mean_of(by, dy), by->statistic),
                      with("multiply", normal, along, by->statistic));
}

static void set_affine_gradients(call *op, const norm *by, hlo normal)
{
    op->out[1] = hlo_reduce(hlo_binary("multiply", op->in[0], normal), by->others, true);
    op->out[2] = hlo_reduce(op->in[0], by->others, true);
}

static hlo moved(const call *op, hlo running, hlo next)
{
    const double momentum = th_node_attribute(op->node, TH_ATTRIBUTE_MOMENTUM);
    return hlo_binary("add", hlo_scaled(running, (float)(1 - momentum)),
                      hlo_scaled(next, (float)momentum));
}

void batch_norm(call *op)
{
    const norm by = norm_of(op, true);
    moments used = {.mean = op->in[3], .variance = op->in[4]};
    if (node_integer(op->node, TH_ATTRIBUTE_BATCH_STATISTICS)) {
        used = moments_of(&by, op->in[0]);
        op->assigned[3] = moved(op, op->in[3], used.mean);
        op->assigned[4] =
            moved(op, op->in[4], hlo_scaled(used.variance, by.count / (by.count - 1)));
    }
    op->out[1] = used.mean;
    op->out[2] = inverse_root(&by, used.variance);
    op->out[0] = affine(op, &by, standardized(&by, op->in[0], op->out[1], op->out[2]));
}

void batch_norm_backward(call *op)
{
    const norm by = norm_of(op, true);
    const hlo normal = standardized(&by, op->in[1], op->in[3], op->in[4]);
    const hlo dy = node_integer(op->node, TH_ATTRIBUTE_BATCH_STATISTICS)
                       ? beyond_moments(&by, op->in[0], normal)
                       : op->in[0];
    op->out[0] = with("multiply", dy, hlo_binary("multiply", op->in[2], op->in[4]), by.weight);
    set_affine_gradients(op, &by, normal);
}

void layer_norm(call *op)
{
    const norm by = norm_of(op, false);
    const moments of = moments_of(&by, op->in[0]);
    const hlo inverse = inverse_root(&by, of.variance);
    op->out[0] = affine(op, &by, with("multiply", of.centred, inverse, by.statistic));
}

/* XLA finds that the moments are those of the forward pass. */
void layer_norm_backward(call *op)
{
    const norm by = norm_of(op, false);
    const moments of = moments_of(&by, op->in[1]);
    const hlo inverse = inverse_root(&by, of.variance);
    const hlo normal = with("multiply", of.centred, inverse, by.statistic);
    const hlo dy = with("multiply", op->in[0], op->in[2], by.weight);
    op->out[0] = with("multiply", beyond_moments(&by, dy, normal), inverse, by.statistic);
    set_affine_gradients(op, &by, normal);
}
