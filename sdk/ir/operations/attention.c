/* Scaled dot-product attention, and the rotary embedding. */
#include "ir/attention.h"
#include "families.h"

#include <float.h>

static th_status infer_attention(const th_node *node, const th_shape *in, th_shape *out,
                                 th_error *error)
{
    const int64_t *query = in[0].dims, *key = in[1].dims, *value = in[2].dims;
    if (in[0].rank != 4 || in[1].rank != 4 || in[2].rank != 4 || key[0] != query[0] ||
        query[1] % key[1] || key[3] != query[3] || value[0] != key[0] || value[1] != key[1] ||
        value[2] != key[2])
        return th_fail(error, TH_INVALID,
                       "needs [N, H, T, D], [N, G, S, D] and [N, G, S, E], where G divides H, but "
                       "gets %s, %s and %s",
                       shape_text(&in[0]).text, shape_text(&in[1]).text, shape_text(&in[2]).text);
    const th_shape scores = {TH_FLOAT32, 4, {query[0], query[1], query[2], key[2]}};
    if (node->input_count > 3 &&
        !(shape_broadcast(&scores, &in[3], out) && shape_equal(out, &scores)))
        return th_fail(error, TH_INVALID, "cannot broadcast the mask %s to the scores %s",
                       shape_text(&in[3]).text, shape_text(&scores).text);
    *out = in[0];
    out->dims[3] = value[3];
    return TH_OK;
}

static th_value swap_heads(th_value x)
{
    return th_permute(x, 0, 2, 1, 3);
}

/* These permutes undo those that split and join the heads, and the host drops both. */
static th_value attention(const application *op)
{
    const double given = th_node_attribute(op->node, TH_ATTRIBUTE_SCALE);
    const th_attribute attributes[] = {
        {TH_ATTRIBUTE_CAUSAL, th_node_attribute(op->node, TH_ATTRIBUTE_CAUSAL)},
        {TH_ATTRIBUTE_SCALE, given != 0 ? given : 1 / sqrt((double)op->shapes[0].dims[3])},
        {TH_ATTRIBUTE_PROBABILITY, th_node_attribute(op->node, TH_ATTRIBUTE_PROBABILITY)}};
    th_value inputs[4] = {[3] = op->in[3]};
    for (int i = 0; i < 3; i++)
        inputs[i] = swap_heads(op->in[i]);
    return swap_heads(op->graph->apply(op->graph, TH_OP_ATTEND, inputs, op->node->input_count,
                                       attributes, TH_COUNT(attributes)));
}

static th_status infer_attend(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    (void)node;
    (void)error;
    out[0] = in[0];
    out[0].dims[3] = in[2].dims[3];
    out[1] = (th_shape){TH_FLOAT32, 3, {in[0].dims[0], in[0].dims[2], in[0].dims[1]}};
    return TH_OK;
}

/* The queries of the heads that share a key stand one below the other. */
static th_value attend(const application *op)
{
    const int64_t *query = op->shapes[0].dims, *key = op->shapes[1].dims;
    const th_value queries = th_reshape(swap_heads(op->in[0]), key[0], key[2], -1, key[3]);
    th_value scores = times_transposed(queries, swap_heads(op->in[1]));
    const th_shape grouped = th_shape_of(scores);
    scores = th_reshape(scores, query[0], query[2], query[1], key[1]);
    scores = th_scale(scores, th_node_attribute(op->node, TH_ATTRIBUTE_SCALE));
    if (op->in[3].graph)
        scores = th_add(scores, op->in[3]);
    if (setting(op, TH_ATTRIBUTE_CAUSAL)) {
        const th_value asking = th_reshape(th_arange(op->graph, query[1]), -1, 1);
        const th_value is_later = th_greater(th_arange(op->graph, key[1]), asking);
        scores = th_select(is_later, th_number(scores, -INFINITY), scores);
    }
    th_value shares = th_dropout(softmax_along(scores, 3, op->in[3].graph != NULL),
                                 th_node_attribute(op->node, TH_ATTRIBUTE_PROBABILITY));
    shares = th_reshape_to(shares, grouped);
    const th_value y = th_matmul(shares, swap_heads(op->in[2]));
    return swap_heads(th_reshape(y, query[0], query[2], query[1], -1));
}

/* For each feature of a key and of a value, as if no score were masked. */
static double pair_flops(const attention_sizes *of)
{
    return 2 * (double)(of->batch * of->heads) * (double)(of->queries * of->keys);
}

static double attend_flops(const th_program *of, const th_node *node)
{
    const attention_sizes size = attention_sizes_of(of, node);
    return pair_flops(&size) * (double)(size.key_width + size.value_width);
}

static double attend_backward_flops(const th_program *of, const th_node *node)
{
    return 2 * attend_flops(of, node);
}

static th_status infer_rotary(const th_node *node, const th_shape *in, th_shape *out,
                              th_error *error)
{
    (void)node;
    *out = in[0];
    return out->rank >= 2 && out->dims[out->rank - 1] % 2 == 0
               ? TH_OK
               : th_fail(error, TH_INVALID, "needs [..., T, D] with an even D, but gets %s",
                         shape_text(out).text);
}

static th_value rotary(const application *op)
{
    const th_value x = op->in[0],
                   base = th_number(x, th_node_attribute(op->node, TH_ATTRIBUTE_BASE));
    const int64_t half = th_last_dim(x) / 2, steps = op->shape.dims[op->shape.rank - 2];
    const th_value halves = th_number(x, (double)half), one = th_number(x, 1);
    const th_value rates =
        th_divide(one, th_pow(base, th_divide(th_arange(op->graph, half), halves)));
    const th_value times =
        th_shift(th_arange(op->graph, steps), (double)setting(op, TH_ATTRIBUTE_START));
    const th_value angles = th_multiply(th_reshape(times, -1, 1), rates);
    const bool has_heads = op->shape.rank == 4;
    const th_value inputs[] = {has_heads ? swap_heads(x) : th_reshape(x, -1, steps, 1, 2 * half),
                               th_cos(angles), th_sin(angles)};
    const th_value y = op->graph->apply(op->graph, TH_OP_ROTATE, inputs, 3, NULL, 0);
    return has_heads ? swap_heads(y) : th_reshape_to(y, op->shape);
}

static th_value rotate(const application *op)
{
    const int64_t half = op->shapes[1].dims[1];
    const th_value x = op->in[0], cosine = th_reshape(op->in[1], -1, 1, half),
                   sine = th_reshape(op->in[2], -1, 1, half);
    const th_value first = th_narrow(x, -1, 0, half), second = th_narrow(x, -1, half, half);
    const th_value kept = th_multiply(x, th_cat(cosine, cosine, -1));
    const th_value swapped = th_cat(second, first, -1);
    return th_add(kept, th_multiply(swapped, th_cat(negated(sine), sine, -1)));
}

static const attribute_rule rule_causal = {TH_ATTRIBUTE_CAUSAL, "causal flag", WHOLE, 0, 0, 1};
static const attribute_rule rule_scale = {TH_ATTRIBUTE_SCALE, "scale", REAL, 0, -FLT_MAX, FLT_MAX};
static const attribute_rule rule_dropout = {TH_ATTRIBUTE_PROBABILITY, "dropout", REAL, 0, 0, 1};

/* clang-format off */
const operation attention_operations[] = {
    {TH_OP_ATTENTION, "attention", "xxxn", .optional_inputs = 1,
     .attributes = {&rule_causal, &rule_scale, &rule_dropout},
     .infer = infer_attention, .decompose = attention},
    {TH_OP_ATTEND, "attention", "xxxx", .optional_inputs = 1, .further_outputs = 1,
     .attributes = {&rule_causal, &rule_scale, &rule_dropout, &rule_stream},
     .infer = infer_attend, .decompose = attend, .flops = attend_flops,
     .backward = {{TH_OP_ATTEND_BACKWARD, {DY, IN0, IN1, IN2, OUT0, OUT1, IN3}, {IN0, IN1, IN2}}}},
    {TH_OP_ATTEND_BACKWARD, "attention backward", "xxxxxxx", .optional_inputs = 1,
     .further_outputs = 2, .attributes = {&rule_causal, &rule_scale, &rule_dropout, &rule_stream},
     .flops = attend_backward_flops},
    {TH_OP_ROTARY, "rotary", "x",
     .attributes = {RULE(BASE, "base", REAL, 10000, FLT_MIN, FLT_MAX), &rule_start},
     .infer = infer_rotary, .decompose = rotary},
    {TH_OP_ROTATE, "rotary", "xxx", .infer = infer_rotary, .decompose = rotate,
     .backward = {{TH_OP_ROTATE_BACKWARD, {DY, IN1, IN2}, {IN0}}}},
    {TH_OP_ROTATE_BACKWARD, "rotary backward", .inputs = "xxx"},
    {0},
};
/* clang-format on */
