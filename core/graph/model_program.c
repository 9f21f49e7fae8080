#include "graph/model_program.h"

#include "graph/backward.h"
#include "ir/shapes.h"

#include <ctype.h>

#define USUAL_OUTPUT "logits"

typedef struct named_value {
    char name[PORT_NAME_BYTES];
    th_value value;
} named_value;

/* The plugins' view of a program under construction. */
typedef struct description {
    th_model_context context; /* first, so that a th_model_context * is a description * */
    th_objective for_task;
    const model_recipe *recipe;
    model_program *made;
    graph *built;
    th_value inputs[MOST_MODEL_INPUTS + 1]; /* and then any target */
    bool is_read[MOST_MODEL_INPUTS + 1];
    LIST(named_value) outputs;
} description;

static description *description_of(const th_objective *for_task)
{
    return (description *)((char *)for_task - offsetof(description, for_task));
}

static bool has_loss_in_model(const model_recipe *recipe)
{
    return recipe->task && (recipe->task->table->flags & TH_TASK_LOSS_IN_MODEL);
}

/* `what` names the sample in an error. */
static th_value add_input(graph *built, const char *what, const th_shape *sample, int64_t at)
{
    th_shape batch = {sample->type, sample->rank + 1, {built->samples}};
    for (uint32_t axis = 1; axis < MIN(batch.rank, TH_MAX_RANK); axis++)
        batch.dims[axis] = sample->dims[axis - 1];
    th_error error;
    if (shape_check(&batch, &error) != TH_OK)
        graph_fail(built, "its %s: %s", what, error.message);
    return graph_value(built, graph_add_tensor(built, batch, TH_PLACE_INPUT, at));
}

static void add_inputs(description *self)
{
    const model_recipe *recipe = self->recipe;
    const int count = self->made->input_count = recipe->input_count;
    for (int i = 0; i < count; i++) {
        self->inputs[i] = add_input(self->built, "input", &recipe->inputs[i].shape, i);
        self->made->inputs[i] = recipe->inputs[i];
        self->made->inputs[i].shape = self->built->tensors.items[self->inputs[i].id].shape;
    }
    if (recipe->target.type && (!recipe->is_alone || has_loss_in_model(recipe)))
        self->inputs[count] = add_input(self->built, "target", &recipe->target, count);
}

static th_value read_input(description *self, uint32_t index, uint32_t count)
{
    if (index >= count) {
        graph_fail(self->built,
                   "it reads %u inputs, but a sample has %u; [train] input lists their fields",
                   index + 1, count);
        index = 0;
    }
    self->is_read[index] = true;
    return self->inputs[index];
}

static th_value model_input(const th_model_context *context, uint32_t index)
{
    return read_input((description *)context, index, context->input_count);
}

static const named_value *find_output(const description *self, const char *name)
{
    for (size_t i = 0; i < self->outputs.count; i++)
        if (text_equal(self->outputs.items[i].name, name))
            return &self->outputs.items[i];
    return NULL;
}

static bool is_output_name(const char *name)
{
    size_t length = 0;
    while (name && (isalnum((unsigned char)name[length]) || name[length] == '_'))
        length++;
    return length > 0 && length < PORT_NAME_BYTES && !name[length];
}

static void model_output(const th_model_context *context, const char *name, th_value value)
{
    description *self = (description *)context;
    if (!is_output_name(name))
        graph_fail(self->built, "it names an output \"%s\"; use up to %d letters, digits and '_'",
                   name ? text_excerpt(name).text : "", PORT_NAME_BYTES - 1);
    else if (find_output(self, name))
        graph_fail(self->built, "it has two outputs named \"%s\"", name);
    if (!graph_accepts(self->built, value))
        return;
    named_value *added = list_add(&self->outputs);
    snprintf(added->name, sizeof added->name, "%s", name);
    added->value = value;
}

static variable *find_declared(graph *built, const char *name)
{
    const int64_t index = name ? variables_find(built->variables, name) : -1;
    if (index >= 0 && built->variables->list.items[index].role != ROLE_TIED)
        return &built->variables->list.items[index];
    graph_fail(built, "it has declared no variable \"%s\"", name ? text_excerpt(name).text : "");
    return NULL;
}

static void give_first_values(const th_model_context *context, const char *name, const void *values)
{
    variable *given = find_declared(((const description *)context)->built, name);
    if (!given || given->first_values == values)
        return;
    given->first_values = values;
    for (int64_t i = 0; given->role == TH_ROLE_BUFFER && i < th_shape_count(&given->shape); i++)
        given->may_be_infinite |= isinf(((const float *)values)[i]) != 0;
}

static void tie(const th_model_context *context, const char *name, const char *existing)
{
    graph *built = ((const description *)context)->built;
    variables *all = built->variables;
    const variable *first = find_declared(built, existing);
    if (!first || all->model_is_known)
        return;
    if (!name || !text_is_utf8(name) || variables_find(all, name) >= 0 ||
        first->role == TH_ROLE_COUNTER)
        graph_fail(built, "%s cannot get the further name \"%s\"", existing,
                   name ? text_excerpt(name).text : "");
    else
        variables_tie(all, name, first - all->list.items);
}

static void put_first(description *self, th_value returned)
{
    size_t index = 0;
    while (index < self->outputs.count && self->outputs.items[index].value.id != returned.id)
        index++;
    if (index == self->outputs.count)
        model_output(&self->context, USUAL_OUTPUT, returned);
    if (!graph_accepts(self->built, returned))
        return;
    const named_value first = self->outputs.items[index];
    memmove(self->outputs.items + 1, self->outputs.items, index * sizeof first);
    self->outputs.items[0] = first;
}

static void describe_model(description *self)
{
    const model_recipe *recipe = self->recipe;
    const bool takes_target = has_loss_in_model(recipe) && recipe->target.type;
    self->context = (th_model_context){.size = sizeof self->context,
                                       .options = recipe->options,
                                       .classes = recipe->classes,
                                       .vocabulary = recipe->vocabulary,
                                       .training = self->built->kind == TH_PROGRAM_TRAIN,
                                       .input_count = (uint32_t)recipe->input_count + takes_target,
                                       .input = model_input,
                                       .output = model_output,
                                       .model = recipe->loaded,
                                       .first_values = give_first_values,
                                       .tie = tie};
    const th_scope root = {&self->built->builder, 0};
    put_first(self, recipe->model->describe(root, model_input(&self->context, 0), &self->context));
    self->built->variables->model_is_known = true;
}

static bool is_read_before(const graph *built, size_t layer, int32_t tensor)
{
    for (const th_node *node = built->described.items; node < built->described.items + layer;
         node++)
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] == tensor)
                return true;
    return false;
}

/* The last layer with variables is the head if it is a convolution or a linear layer that gives
 * as many channels as there are scores. */
static void mark_head(const graph *built, const th_shape *scores)
{
    const int64_t width = scores->dims[scores->rank == 4 ? 1 : MAX(scores->rank, 1) - 1];
    for (size_t i = built->described.count; i-- > 0;) {
        const th_node *node = &built->described.items[i];
        const variable *weight =
            node->input_count > 1 ? graph_tensor_variable(built, node->inputs[1]) : NULL;
        if (!weight || weight->is_adapter)
            continue;
        const bool is_head = (node->operation == TH_OP_LINEAR || node->operation == TH_OP_CONV2D) &&
                             weight->shape.dims[0] == width;
        for (uint32_t input = 1; input < node->input_count && is_head; input++) {
            variable *part = graph_tensor_variable(built, node->inputs[input]);
            if (part) {
                part->in_head = true;
                part->is_shared = is_read_before(built, i, node->inputs[input]);
            }
        }
        return;
    }
}

static th_value task_output(const th_objective *for_task, const char *name)
{
    const description *self = description_of(for_task);
    if (!name)
        return self->outputs.items[0].value;
    const named_value *found = find_output(self, name);
    if (found)
        return found->value;
    buffer known = {0};
    for (size_t i = 0; i < self->outputs.count; i++)
        buffer_join(&known, ", ", self->outputs.items[i].name);
    graph_fail(self->built, "the task needs an output \"%s\", but the model has %s",
               text_excerpt(name).text, known.data);
    free(known.data);
    return self->inputs[0];
}

static th_value task_input(const th_objective *for_task, uint32_t index)
{
    description *self = description_of(for_task);
    return read_input(self, index, (uint32_t)self->recipe->input_count);
}

static void task_loss(const th_objective *for_task, th_value sum, th_value count)
{
    const description *self = description_of(for_task);
    objective_set_loss(&self->made->objective, self->built, sum, count);
}

static void task_sum(const th_objective *for_task, const char *name, th_value value)
{
    const description *self = description_of(for_task);
    objective_add_sum(&self->made->objective, self->built, name, value);
}

static void task_metric(const th_objective *for_task, const char *name, uint32_t better)
{
    const description *self = description_of(for_task);
    objective_add_metric(&self->made->objective, self->built, name, better);
}

static void describe_task(description *self)
{
    const model_recipe *recipe = self->recipe;
    graph *built = self->built;
    self->for_task = (th_objective){.size = sizeof self->for_task,
                                    .training = built->kind == TH_PROGRAM_TRAIN,
                                    .context = &recipe->task->context,
                                    .graph = &built->builder,
                                    .samples = built->samples,
                                    .target = self->inputs[recipe->input_count],
                                    .output = task_output,
                                    .input = task_input,
                                    .loss = task_loss,
                                    .sum = task_sum,
                                    .metric = task_metric};
    objective_begin(&self->made->objective, built, recipe->task);
    recipe->task->table->describe(&self->for_task);
    objective_end(&self->made->objective, built);
    for (int i = 0; i < recipe->input_count; i++)
        if (!self->is_read[i])
            graph_fail(built, "a sample has %d inputs, and nothing reads \"%s\"",
                       recipe->input_count, text_excerpt(recipe->inputs[i].name).text);
}

static void add_backward_pass(const description *self)
{
    graph *built = self->built;
    objective *described = &self->made->objective;
    const th_shape *target = &self->recipe->target;
    const int32_t seed =
        graph_add_tensor(built, (th_shape){TH_FLOAT32, 0, {0}}, TH_PLACE_SCALAR, 0);
    backward_derive(built, described->sums.items[SUM_LOSS].tensor, seed);
    if (built->variables->gradient_floats == 0)
        graph_fail(built, "it has no parameter to train; is everything frozen?");
    if (built->status == TH_OK)
        objective_place_for_training(described, built,
                                     target->type == TH_INT64 ? th_shape_count(target) : 1);
}

static bool leaves_out_loss(const model_recipe *recipe, uint32_t kind)
{
    return recipe->is_alone && kind == TH_PROGRAM_EVALUATE && has_loss_in_model(recipe);
}

static void list_outputs(const description *self)
{
    for (size_t i = leaves_out_loss(self->recipe, self->built->kind); i < self->outputs.count;
         i++) {
        const named_value *each = &self->outputs.items[i];
        model_port *port = list_add(&self->made->outputs);
        memcpy(port->name, each->name, sizeof port->name);
        port->shape = self->built->tensors.items[each->value.id].shape;
        port->shape.type = TH_FLOAT32;
    }
    if (self->made->outputs.count == 0)
        graph_fail(self->built,
                   "it gives only its loss, so there is nothing to predict; it needs a "
                   "further output");
}

/* Returns how many. */
static int64_t place_outputs(const description *self)
{
    const size_t count = self->made->outputs.count;
    const named_value *first = self->outputs.items + self->outputs.count - count;
    for (size_t i = 0; i < count; i++)
        graph_place(self->built, (int32_t)first[i].value.id, TH_PLACE_OUTPUT, (int64_t)i);
    return (int64_t)count;
}

static void describe_all(description *self)
{
    const model_recipe *recipe = self->recipe;
    graph *built = self->built;
    add_inputs(self);
    describe_model(self);
    if (built->status != TH_OK)
        return;
    list_outputs(self);
    self->made->layer_count = built->described.count;
    mark_head(built, &built->tensors.items[self->outputs.items[0].value.id].shape);
    if (!recipe->is_alone)
        describe_task(self);
    if (built->status != TH_OK)
        return;
    if (recipe->is_alone)
        place_outputs(self);
    else if (built->kind == TH_PROGRAM_TRAIN)
        add_backward_pass(self);
    else
        objective_place_for_evaluation(&self->made->objective, built,
                                       recipe->gives_outputs ? place_outputs(self) : 0);
}

/* The loss has gone with the other dead nodes, and so must the target. */
static th_status remove_target(graph *built, int64_t at, th_error *error)
{
    for (const th_node *node = built->nodes.items; node < built->nodes.items + built->nodes.count;
         node++)
        for (uint32_t i = 0; i < node->input_count; i++) {
            const int32_t id = node->inputs[i];
            if (id != TH_NO_TENSOR && built->tensors.items[id].place == TH_PLACE_INPUT &&
                built->tensors.items[id].at == at)
                return th_fail(error, TH_INVALID,
                               "its outputs depend on the target, so it cannot predict");
        }
    for (th_tensor *each = built->tensors.items; each < built->tensors.items + built->tensors.count;
         each++)
        if (each->place == TH_PLACE_INPUT && each->at == at)
            *each = (th_tensor){.shape = {TH_FLOAT32, 0, {0}}};
    return TH_OK;
}

static th_status build(const model_recipe *recipe, uint32_t kind, int64_t batch_size,
                       variables *all, model_program *made, th_error *error)
{
    *made = (model_program){0};
    graph *built = graph_new(kind, all);
    built->freeze = &recipe->freeze;
    built->samples = batch_size;
    built->precision = recipe->precision;
    if (recipe->backend)
        built->claims = recipe->backend->claims;
    description self = {.recipe = recipe, .made = made, .built = built};
    describe_all(&self);
    free(self.outputs.items);
    built->freeze = NULL;
    th_status status = graph_finish(built, &made->graph, error);
    if (status == TH_OK && leaves_out_loss(recipe, kind))
        status = remove_target(made->graph, recipe->input_count, error);
    if (status != TH_OK)
        model_program_free(made);
    return status;
}

/* Which weights are just those of linear layers shows only once the whole model is described. */
static th_status attach_adapters(model_recipe recipe, uint32_t kind, int64_t batch_size,
                                 variables *all, th_error *error)
{
    recipe.is_alone = true;
    model_program plain;
    TH_TRY(build(&recipe, kind, batch_size, all, &plain, error));
    const th_status status = lora_attach(plain.graph, &recipe.lora, error);
    model_program_free(&plain);
    return status;
}

th_status model_program_build(const model_recipe *recipe, uint32_t kind, int64_t batch_size,
                              variables *all, model_program *made, th_error *error)
{
    *made = (model_program){0};
    if (recipe->lora.layers.count && !all->model_is_known)
        TH_TRY(attach_adapters(*recipe, kind, batch_size, all, error));
    return build(recipe, kind, batch_size, all, made, error);
}

void model_program_free(model_program *made)
{
    graph_free(made->graph);
    free(made->outputs.items);
    objective_free(&made->objective);
    *made = (model_program){0};
}
