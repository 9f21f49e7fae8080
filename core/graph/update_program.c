#include "graph/update_program.h"

#include "ir/shapes.h"

#define ALL_GROUPS SIZE_MAX

typedef struct assignment {
    int32_t target;
    int32_t next;
} assignment;

/* The description of one parameter's update. */
typedef struct updater {
    th_update update; /* first, so that a th_update * is an updater * */
    graph *built;
    int32_t first_tensor; /* the parameter's: all before it belong to others */
    LIST(assignment) assignments;
} updater;

static th_value read_scalar(const th_update *update, uint32_t index)
{
    graph *built = ((const updater *)update)->built;
    if (index >= TH_MAX_SCALARS)
        graph_fail(built, "it reads scalar %u, but there are %d", index, TH_MAX_SCALARS);
    const th_shape scalar = {TH_FLOAT32, 0, {0}};
    return graph_value(built, graph_add_tensor(built, scalar, TH_PLACE_SCALAR, index));
}

static th_value declare_state(const th_update *update, const char *name, double initial)
{
    graph *built = ((const updater *)update)->built;
    variables *all = built->variables;
    char *full = text_format("%s.%s", update->name, name);
    int64_t index = variables_find(all, full);
    if (index < 0) {
        const th_shape shape = built->tensors.items[update->parameter.id].shape;
        const th_initializer constant = {TH_INIT_CONSTANT, initial, 0};
        index = variables_add(all, full, ROLE_OPTIMIZER_STATE, &shape, &constant);
    }
    if (all->list.items[index].role != ROLE_OPTIMIZER_STATE || !text_is_utf8(full))
        graph_fail(built, "its state cannot be named %s", full);
    free(full);
    return graph_value(built, graph_variable_tensor(built, index));
}

static void assign(const th_update *update, th_value target, th_value next)
{
    updater *self = (updater *)update;
    graph *built = self->built;
    if (!graph_accepts(built, target) || !graph_accepts(built, next))
        return;
    const th_tensor *to = &built->tensors.items[target.id];
    const th_tensor *from = &built->tensors.items[next.id];
    if (to->place != TH_PLACE_STATE || target.id < self->first_tensor)
        graph_fail(built, "%s: it assigns to what is neither the parameter nor its state",
                   update->name);
    if (from->shape.rank != 0 && !shape_equal(&to->shape, &from->shape))
        graph_fail(built, "%s: it assigns a value of another shape", update->name);
    for (size_t i = 0; i < self->assignments.count; i++)
        if (self->assignments.items[i].target == target.id)
            graph_fail(built, "%s: it assigns twice to one target", update->name);
    *list_add(&self->assignments) = (assignment){(int32_t)target.id, (int32_t)next.id};
}

static th_value multiply(const th_update *update, th_value a, uint32_t transposes_a, th_value b,
                         uint32_t transposes_b)
{
    graph *built = ((const updater *)update)->built;
    if (!graph_accepts(built, a) || !graph_accepts(built, b))
        return graph_value(built, TH_NO_TENSOR);
    const th_shape left = built->tensors.items[a.id].shape,
                   right = built->tensors.items[b.id].shape;
    if (left.rank != 2 || right.rank != 2 ||
        left.dims[!transposes_a] != right.dims[transposes_b != 0])
        graph_fail(built, "%s: there is no product of %s%s and %s%s", update->name,
                   shape_text(&left).text, transposes_a ? " transposed" : "",
                   shape_text(&right).text, transposes_b ? " transposed" : "");
    const th_attribute transposes[] = {{TH_ATTRIBUTE_TRANSPOSE_A, transposes_a != 0},
                                       {TH_ATTRIBUTE_TRANSPOSE_B, transposes_b != 0}};
    built->origin = &(const th_node){.name = "matmul"}; /* only the host may add this operation */
    const th_value product = built->builder.apply(&built->builder, TH_OP_BATCHED_PRODUCT,
                                                  (th_value[]){a, b}, 2, transposes, 2);
    built->origin = NULL;
    return product;
}

/* Assignments come last and happen as if at once: what one takes from the state is saved first. */
static void add_assignments(updater *self)
{
    graph *built = self->built;
    for (size_t i = 0; i < self->assignments.count; i++) {
        assignment *each = &self->assignments.items[i];
        const th_tensor next = built->tensors.items[each->next];
        if (next.place == TH_PLACE_STATE) {
            int32_t saved = graph_add_tensor(built, next.shape, TH_PLACE_TEMPORARY, 0);
            graph_add_copy(built, each->next, saved);
            each->next = saved;
        }
    }
    for (size_t i = 0; i < self->assignments.count; i++)
        graph_add_copy(built, self->assignments.items[i].next, self->assignments.items[i].target);
}

static th_value gradient_of(graph *built, const variable *parameter)
{
    return graph_value(built, graph_add_tensor(built, parameter->shape, TH_PLACE_GRADIENT,
                                               parameter->gradient_at));
}

static th_value sum_at(graph *built, int64_t at)
{
    const th_shape scalar = {TH_FLOAT32, 0, {0}};
    return graph_value(built, graph_add_tensor(built, scalar, TH_PLACE_GRADIENT,
                                               built->variables->gradient_floats + at));
}

/* What makes the gradients those of the mean loss; zeroed where they are so already. It is exactly
 * 1 for the expected count. */
static th_value mean_factor(graph *built, const objective *of)
{
    if (!of || objective_count_is_constant(of))
        return (th_value){0};
    const th_value count = sum_at(built, of->sums.items[SUM_COUNT].at);
    return th_select(count, th_divide(sum_at(built, of->expected_at), count),
                     th_constant(&built->builder, 0));
}

static th_value gradients_norm(graph *built, size_t clip_group, th_value to_mean)
{
    th_value squares = th_constant(&built->builder, 0);
    for (size_t i = 0; i < built->variables->list.count; i++) {
        const variable *parameter = &built->variables->list.items[i];
        if (parameter->gradient_at != NO_GRADIENT &&
            (clip_group == ALL_GROUPS || parameter->clip_group == clip_group)) {
            th_value gradient = gradient_of(built, parameter);
            squares = th_add(squares, th_sum(th_multiply(gradient, gradient)));
        }
    }
    const th_value norm = th_sqrt(squares);
    return to_mean.graph ? th_multiply(norm, to_mean) : norm;
}

/* What every gradient is multiplied by: `to_mean`, which may be zeroed, and clip_grad_norm_'s. */
static th_value clipping_factor(graph *built, const update_recipe *recipe, th_value to_mean)
{
    th_graph *builder = &built->builder;
    th_value norm = gradients_norm(built, recipe->clip_group, to_mean);
    norm = th_add(norm, th_constant(builder, 1e-6));
    th_value factor = th_divide(th_constant(builder, recipe->clip_norm), norm);
    factor = th_minimum(factor, th_constant(builder, 1));
    return to_mean.graph ? th_multiply(factor, to_mean) : factor;
}

static void describe_parameter(const update_recipe *recipe, graph *built, size_t index,
                               th_value factor)
{
    const variable parameter = built->variables->list.items[index];
    updater self = {.built = built, .first_tensor = graph_variable_tensor(built, (int64_t)index)};
    th_value gradient = gradient_of(built, &parameter);
    bool exempt = variables_match(recipe->no_decay, parameter.name);
    self.update = (th_update){
        .size = sizeof self.update,
        .options = recipe->options,
        .name = parameter.name,
        .parameter = graph_value(built, self.first_tensor),
        .gradient = factor.graph ? th_multiply(gradient, factor) : gradient,
        .weight_decay = exempt ? 0 : recipe->weight_decay,
        .scalar = read_scalar,
        .state = declare_state,
        .assign = assign,
        .product = multiply,
        .cycles_momentum = recipe->cycles_momentum,
    };
    recipe->optimizer->describe(&self.update);
    if (built->status == TH_OK)
        add_assignments(&self);
    free(self.assignments.items);
}

th_status update_program_build(const update_recipe *recipe, variables *all, graph **program,
                               th_error *error)
{
    graph *built = graph_new(TH_PROGRAM_UPDATE, all);
    th_value factor = mean_factor(built, recipe->objective);
    if (recipe->clip_norm > 0)
        factor = clipping_factor(built, recipe, factor);
    for (size_t i = 0; i < all->list.count && built->status == TH_OK; i++)
        if (all->list.items[i].gradient_at != NO_GRADIENT &&
            all->list.items[i].group == recipe->group)
            describe_parameter(recipe, built, i, factor);
    return graph_finish(built, program, error);
}

th_status norm_program_build(const objective *of, variables *all, graph **program, th_error *error)
{
    graph *built = graph_new(TH_PROGRAM_UPDATE, all);
    const th_value norm = gradients_norm(built, ALL_GROUPS, mean_factor(built, of));
    graph_add_copy(built, (int32_t)norm.id, (int32_t)sum_at(built, of->summed_floats).id);
    return graph_finish(built, program, error);
}
