#include "graph/operands.h"

#include <inttypes.h>

static th_status check_input(const graph *built, char wanted, int32_t id, uint32_t index,
                             th_error *error)
{
    const variable *stored = graph_tensor_variable(built, id);
    const th_tensor *given = &built->tensors.items[id];
    if (wanted == 'b' && (!stored || stored->role != TH_ROLE_BUFFER))
        return th_fail(error, TH_INVALID, "input %u must be a buffer", index + 1);
    if (wanted == 'i' && given->place == TH_PLACE_INPUT && given->shape.type != TH_INT64)
        return th_fail(error, TH_INVALID, "needs the ids of words, but gets floats");
    if (wanted == 'x' && given->shape.type != TH_FLOAT32)
        return th_fail(error, TH_INVALID, "needs floats, but the data set gives integers");
    return TH_OK;
}

th_status operands_take_inputs(graph *built, const operation *row, const th_value *inputs,
                               uint32_t count, th_node *node, th_error *error)
{
    const size_t most = strlen(row->inputs);
    if (count > most || count + row->optional_inputs < most)
        return th_fail(error, TH_INVALID, "takes %zu inputs, not %u", most, count);
    for (uint32_t i = 0; i < count; i++) {
        th_value input = inputs[i];
        if (graph_accepts(built, input) && row->inputs[i] == 'n' &&
            built->tensors.items[input.id].shape.type == TH_INT64)
            input = th_unary(TH_OP_CAST, input);
        if (!graph_accepts(built, input))
            return th_fail(error, TH_INVALID, "input %u is no value", i + 1);
        node->inputs[node->input_count++] = (int32_t)input.id;
        TH_TRY(check_input(built, row->inputs[i], node->inputs[i], i, error));
    }
    return TH_OK;
}

static bool is_list(const attribute_rule *rule)
{
    return rule->kind == WHOLE_LIST || rule->kind == AXIS_LIST;
}

/* An axis comes to count from the first. */
static th_status check_value(const graph *built, const th_node *node, const attribute_rule *rule,
                             double *value, th_error *error)
{
    const bool is_whole = *value == floor(*value);
    if (rule->kind != AXIS && rule->kind != AXIS_LIST)
        return *value >= rule->lowest && *value <= rule->highest && (is_whole || rule->kind == REAL)
                   ? TH_OK
                   : th_fail(error, TH_INVALID, "its %s cannot be %g", rule->name, *value);
    const th_shape *x = &built->tensors.items[node->inputs[0]].shape;
    if (!is_whole || *value < -(double)x->rank || *value >= x->rank)
        return th_fail(error, TH_INVALID, "%s has no axis %g", shape_text(x).text, *value);
    *value += *value < 0 ? x->rank : 0;
    return TH_OK;
}

static th_status add_attribute(const graph *built, const attribute_rule *rule, double value,
                               th_node *node, th_error *error)
{
    TH_TRY(check_value(built, node, rule, &value, error));
    const th_shape so_far = node_list(node, rule->key);
    if (so_far.rank == TH_MAX_RANK)
        return th_fail(error, TH_INVALID, "a tensor has at most %d dimensions", TH_MAX_RANK);
    for (uint32_t i = 0; rule->kind == AXIS_LIST && i < so_far.rank; i++)
        if (so_far.dims[i] == (int64_t)value)
            return th_fail(error, TH_INVALID, "it names axis %g twice", value);
    node->attributes[node->attribute_count++] = (th_attribute){rule->key, value};
    return TH_OK;
}

th_status operands_take_attributes(const graph *built, const operation *row,
                                   const th_attribute *given, uint32_t count, th_node *node,
                                   th_error *error)
{
    for (uint32_t i = 0; i < count; i++)
        if (!operation_rule(row, given[i].key) || (given[i].key >= FIRST_DERIVED && !built->origin))
            return th_fail(error, TH_INVALID,
                           "this host knows no attribute %" PRId64 " for it; upgrade trainhost",
                           given[i].key);
    for (const attribute_rule *const *rule = row->attributes; *rule; rule++) {
        double value = (*rule)->fallback;
        for (uint32_t i = 0; i < count; i++)
            if (given[i].key == (*rule)->key && is_list(*rule))
                TH_TRY(add_attribute(built, *rule, given[i].value, node, error));
            else if (given[i].key == (*rule)->key)
                value = given[i].value;
        if (!is_list(*rule))
            TH_TRY(add_attribute(built, *rule, value, node, error));
    }
    return TH_OK;
}
