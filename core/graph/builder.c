#include "graph/builder.h"

#include "graph/apply.h"
#include "graph/fold.h"

#include <inttypes.h>

#define MAX_NAME_BYTES 255

/* The scope's prefix and `name`, which the graph owns; NULL after an error. */
static const char *full_name(graph *built, th_scope scope, const char *name)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    if (scope.id < 0 || scope.id >= (int64_t)built->scopes.count)
        graph_fail(built, "it uses a scope that this description did not make");
    else if (!name || !*name || name[strspn(name, letters)] ||
             strlen(built->scopes.items[scope.id]) + strlen(name) > MAX_NAME_BYTES)
        graph_fail(built, "\"%s\" is no name: use at most %d letters, digits and _.-",
                   name ? text_excerpt(name).text : "", MAX_NAME_BYTES);
    else if (built->status == TH_OK)
        return pool_keep(&built->names, text_format("%s%s", built->scopes.items[scope.id], name));
    return NULL;
}

static th_scope open_scope(th_scope parent, const char *name)
{
    graph *built = (graph *)parent.graph;
    const char *full = full_name(built, parent, name);
    if (!full)
        return parent;
    *list_add(&built->scopes) = text_format("%s.", full);
    return (th_scope){parent.graph, (int64_t)built->scopes.count - 1};
}

static th_status check_variable(uint32_t role, const th_shape *shape,
                                const th_initializer *initializer, th_error *error)
{
    if (role < TH_ROLE_PARAMETER || role > TH_ROLE_COUNTER)
        return th_fail(error, TH_INVALID, "this host knows no role %u", role);
    if (initializer->distribution < TH_INIT_DEFAULT || initializer->distribution > TH_INIT_NORMAL)
        return th_fail(error, TH_INVALID, "this host knows no distribution %" PRId64,
                       initializer->distribution);
    if (role == TH_ROLE_COUNTER ? shape->type != TH_INT64 || shape->rank != 0
                                : shape->type != TH_FLOAT32)
        return th_fail(error, TH_INVALID, "a counter is one int64, and all else is fp32");
    return shape_check(shape, error);
}

static th_value declare_variable(th_scope scope, const char *name, uint32_t role,
                                 const th_shape *shape, const th_initializer *initializer)
{
    graph *built = (graph *)scope.graph;
    variables *all = built->variables;
    const th_value none = graph_value(built, TH_NO_TENSOR);
    const char *full = full_name(built, scope, name);
    th_error error;
    if (!full)
        return none;
    if (check_variable(role, shape, initializer, &error) != TH_OK) {
        graph_fail(built, "%s: %s", full, error.message);
        return none;
    }
    int64_t index = variables_find(all, full);
    if (index < 0 && !all->model_is_known) {
        index = variables_add(all, full, role, shape, initializer);
        all->list.items[index].frozen = variables_match(built->freeze, full);
    }
    if (index < 0)
        graph_fail(built, "%s exists only for some batches; declare the same variables each time",
                   full);
    else if (all->list.items[index].role != role ||
             !shape_equal(&all->list.items[index].shape, shape))
        graph_fail(built, "%s is declared as %s, and again as %s or in another role", full,
                   shape_text(&all->list.items[index].shape).text, shape_text(shape).text);
    if (built->status != TH_OK || role == TH_ROLE_COUNTER)
        return none;
    return graph_value(built, graph_variable_tensor(built, index));
}

static th_value add_constant(th_graph *builder, const th_shape *shape, const float *values)
{
    graph *built = (graph *)builder;
    th_error error;
    int32_t tensor = TH_NO_TENSOR;
    float *copy;
    if (shape->type != TH_FLOAT32)
        graph_fail(built, "a constant must be fp32");
    else if (shape_check(shape, &error) != TH_OK ||
             fold_add_constant(built, *shape, &tensor, &copy, &error) != TH_OK)
        graph_fail(built, "a constant: %s", error.message);
    else
        memcpy(copy, values, (size_t)th_shape_bytes(shape));
    return graph_value(built, tensor);
}

static th_value find_output(th_value first, uint32_t index)
{
    graph *built = (graph *)first.graph;
    if (index == 0 || !graph_accepts(built, first))
        return first;
    for (size_t i = built->pairs.count; index == 1 && i-- > 0;)
        if (built->pairs.items[i].first == first.id)
            return graph_value(built, built->pairs.items[i].second);
    graph_fail(built, "it reads output %u of an operation that has none such", index);
    return graph_value(built, TH_NO_TENSOR);
}

static th_shape read_shape(th_value value)
{
    graph *built = (graph *)value.graph;
    if (!graph_accepts(built, value))
        return (th_shape){TH_FLOAT32, TH_MAX_RANK, {1, 1, 1, 1, 1, 1}};
    return built->tensors.items[value.id].shape;
}

static void refuse(th_graph *builder, const char *message)
{
    graph_fail((graph *)builder, "%s", message);
}

const th_graph builder_table = {
    .size = sizeof builder_table,
    .scope = open_scope,
    .variable = declare_variable,
    .apply = apply_operation,
    .shape = read_shape,
    .refuse = refuse,
    .constant = add_constant,
    .output = find_output,
};
