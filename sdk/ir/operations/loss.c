/* Cross-entropy. */
#include "families.h"

static th_status infer_cross_entropy(const th_node *node, const th_shape *in, th_shape *out,
                                     th_error *error)
{
    const int64_t axis = node_integer(node, TH_ATTRIBUTE_AXIS);
    th_shape classes = {.type = TH_FLOAT32}, targets = in[1];
    for (int64_t i = 0; i < in[0].rank; i++)
        if (i != axis)
            classes.dims[classes.rank++] = in[0].dims[i];
    targets.type = TH_FLOAT32;
    if (!shape_equal(&targets, &classes) && !shape_equal(&targets, &in[0]))
        return th_fail(error, TH_INVALID, "the scores %s need targets %s or %s, not %s",
                       shape_text(&in[0]).text, shape_text(&classes).text, shape_text(&in[0]).text,
                       shape_text(&targets).text);
    out[0] = out[1] = (th_shape){.type = TH_FLOAT32};
    return need_vectors(node, in, 2, in[0].dims[axis], error);
}

/* Each row's loss, from each class's. */
static th_value of_soft_targets(const application *op, th_value losses, int64_t axis)
{
    const double smoothing = th_node_attribute(op->node, TH_ATTRIBUTE_LABEL_SMOOTHING);
    const th_value shares =
        th_shift(th_scale(op->in[1], 1 - smoothing), smoothing / (double)op->shapes[0].dims[axis]);
    const th_value heaviest = th_argmax(op->in[1], axis);
    *op->second = th_sum(th_equal(th_argmax(op->in[0], axis), heaviest));
    return th_multiply(losses, shares);
}

static th_value of_classes(const application *op, th_value losses, int64_t axis)
{
    const double smoothing = th_node_attribute(op->node, TH_ATTRIBUTE_LABEL_SMOOTHING);
    th_shape rows = op->shapes[0];
    rows.dims[axis] = 1;
    const th_value classes = th_reshape_to(op->in[1], rows), zero = th_number(losses, 0);
    const th_value is_ignored =
        th_equal(classes, th_number(losses, (double)setting(op, TH_ATTRIBUTE_IGNORE_INDEX)));
    const th_value is_right = th_equal(th_argmax(op->in[0], axis), classes);
    *op->second = th_sum(th_select(is_ignored, zero, is_right));
    const th_value own =
        th_scale(th_gather(losses, axis, th_select(is_ignored, zero, classes)), 1 - smoothing);
    return th_select(is_ignored, zero, th_add_scaled(own, th_mean_over(losses, axis), smoothing));
}

static th_value cross_entropy(const application *op)
{
    const int64_t axis = setting(op, TH_ATTRIBUTE_AXIS);
    th_value losses = negated(th_log_softmax(op->in[0], axis));
    if (op->in[2].graph)
        losses = th_multiply(losses, along_axis(op->in[2], axis, op->shapes[0].rank));
    return th_sum(op->shapes[1].rank == op->shapes[0].rank ? of_soft_targets(op, losses, axis)
                                                           : of_classes(op, losses, axis));
}

static const attribute_rule rule_smoothing = {
    TH_ATTRIBUTE_LABEL_SMOOTHING, "label smoothing", REAL, 0, 0, 1};
static const attribute_rule rule_ignored = {
    TH_ATTRIBUTE_IGNORE_INDEX, "ignored index", WHOLE, -100, -MAX_EXACT_INTEGER, MAX_EXACT_INTEGER};

/* clang-format off */
const operation loss_operations[] = {
    {TH_OP_CROSS_ENTROPY, "cross_entropy", "xtn", .optional_inputs = 1, .further_outputs = 1,
     .flags = HAS_PUBLIC_PAIR, .attributes = {&rule_last_axis, &rule_smoothing, &rule_ignored},
     .infer = infer_cross_entropy, .decompose = cross_entropy,
     .backward = {{TH_OP_CROSS_ENTROPY_BACKWARD, {IN0, IN1, DY}, {IN0}}}},
    {TH_OP_CROSS_ENTROPY_BACKWARD, "cross_entropy backward", "xtx",
     .attributes = {&rule_smoothing, &rule_ignored}},
    {0},
};
/* clang-format on */
