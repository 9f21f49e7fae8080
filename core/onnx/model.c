#include "onnx/model.h"

#include "onnx/translation.h"

#define ONLY_INPUT "input"

static const translation *find_translation(uint32_t code)
{
    const translation *const tables[] = {layer_translations, primitive_translations};
    for (size_t i = 0; i < TH_COUNT(tables); i++)
        for (const translation *row = tables[i]; row->operation; row++)
            if (row->operation == code)
                return row;
    return NULL;
}

/* Whether each dimension is the same in both, or in proportion to the batch. */
static bool follows_batch(const graph *one, const graph *other, int32_t id)
{
    const th_shape *a = &one->tensors.items[id].shape, *b = &other->tensors.items[id].shape;
    bool follows = a->rank == b->rank;
    for (uint32_t axis = 0; axis < a->rank && follows; axis++)
        follows = a->dims[axis] == b->dims[axis] ||
                  (a->dims[axis] % one->samples == 0 &&
                   a->dims[axis] / one->samples * other->samples == b->dims[axis]);
    return follows;
}

/* How many of a constant's values to store: it may repeat one row for each sample. */
static int64_t stored_values(const th_shape *one, const th_shape *other)
{
    return shape_span(one, one->rank && one->dims[0] != other->dims[0], one->rank);
}

static bool is_same_constant(const th_tensor *one, const th_tensor *other)
{
    const int64_t row = stored_values(&one->shape, &other->shape);
    bool is_same = other->values && stored_values(&other->shape, &one->shape) == row;
    for (const th_tensor *each = one; each && is_same; each = each == one ? other : NULL)
        for (int64_t at = 0; at < th_shape_count(&each->shape); at += row)
            is_same &= memcmp(one->values, each->values + at, (size_t)row * sizeof(float)) == 0;
    return is_same;
}

static bool is_same_node(const graph *one, const graph *other, size_t index)
{
    const th_node *a = &one->nodes.items[index], *b = &other->nodes.items[index];
    if (a->operation != b->operation || a->attribute_count != b->attribute_count ||
        memcmp(a->inputs, b->inputs, sizeof a->inputs) != 0 || a->outputs[0] != b->outputs[0])
        return false;
    const translation *row = find_translation(a->operation);
    bool is_same = row && (!row->needs_dims || follows_batch(one, other, a->outputs[0]));
    for (uint32_t i = 0; i < a->attribute_count; i++)
        is_same &= a->attributes[i].key == TH_ATTRIBUTE_DIMS ||
                   a->attributes[i].value == b->attributes[i].value;
    for (const int32_t *id = a->inputs; id < a->inputs + a->input_count && is_same; id++) {
        const th_tensor *input = &one->tensors.items[*id];
        is_same = !input->values || (follows_batch(one, other, *id) &&
                                     is_same_constant(input, &other->tensors.items[*id]));
    }
    return is_same;
}

bool onnx_serves_both(const graph *one, const graph *other)
{
    bool is_same =
        one->nodes.count == other->nodes.count && one->tensors.count == other->tensors.count;
    for (size_t i = 0; i < one->nodes.count && is_same; i++)
        is_same = is_same_node(one, other, i);
    return is_same;
}

typedef struct translator {
    const onnx_source *from;
    const graph *built;
    onnx_graph *out;
    const char **names; /* of the tensors so far */
    const char *first_input, *batch_size;
} translator;

static const th_shape *shape_in(const translator *self, const model_program *variant, int32_t id)
{
    return &(variant ? variant->graph : self->built)->tensors.items[id].shape;
}

static const char *dims_of(translator *self, int32_t id)
{
    const th_shape *own = shape_in(self, NULL, id),
                   *other = shape_in(self, self->from->other_batch, id);
    onnx_graph *out = self->out;
    if (shape_equal(own, other))
        return onnx_vector(out, own->dims, own->rank);
    int64_t fixed[TH_MAX_RANK] = {0}, per_sample[TH_MAX_RANK] = {0};
    for (uint32_t axis = 0; axis < own->rank; axis++)
        if (own->dims[axis] == other->dims[axis])
            fixed[axis] = own->dims[axis];
        else
            per_sample[axis] = own->dims[axis] / self->built->samples;
    if (!self->batch_size)
        self->batch_size = onnx_node_with(out, "Shape", "end", 1, self->first_input, NULL);
    const char *varying =
        ONNX_NODE(out, "Mul", NULL, self->batch_size, onnx_vector(out, per_sample, own->rank));
    return ONNX_NODE(out, "Add", NULL, varying, onnx_vector(out, fixed, own->rank));
}

static const char *name_of(translator *self, int32_t id)
{
    const th_tensor *tensor = &self->built->tensors.items[id];
    if (self->names[id])
        return self->names[id];
    if (!tensor->values)
        return self->names[id] = onnx_variable(self->out, graph_tensor_variable(self->built, id));
    if (shape_equal(&tensor->shape, shape_in(self, self->from->other_batch, id)))
        return self->names[id] = onnx_constant(self->out, &tensor->shape, tensor->values);
    th_shape row = tensor->shape;
    row.dims[0] = 1;
    const char *first = onnx_constant(self->out, &row, tensor->values);
    return self->names[id] = ONNX_NODE(self->out, "Expand", NULL, first, dims_of(self, id));
}

static th_status translate_node(translator *self, const th_node *node, th_error *error)
{
    const translation *row = find_translation(node->operation);
    if (!row)
        return th_fail(error, TH_UNSUPPORTED, "%s: cannot be written as ONNX", node->name);
    operands op = {.node = node,
                   .x = *shape_in(self, NULL, node->inputs[0]),
                   .y = *shape_in(self, NULL, node->outputs[0]),
                   .weight = shape_in(self, NULL, node->inputs[1])};
    self->out->layer = node->name;
    for (uint32_t i = 0; i < node->input_count; i++)
        op.in[i] = name_of(self, node->inputs[i]);
    if (row->needs_dims)
        op.dims = dims_of(self, node->outputs[0]);
    self->names[node->outputs[0]] =
        row->type ? onnx_node(self->out, row->type, NULL, op.in) : row->translate(self->out, &op);
    return TH_OK;
}

static int32_t tensor_at(const graph *built, int64_t place, size_t at)
{
    int32_t id = 0;
    while (built->tensors.items[id].place != place || built->tensors.items[id].at != (int64_t)at)
        id++;
    return id;
}

static onnx_port port_of(const translator *self, int32_t id, const char *name)
{
    onnx_port port = {.name = name, .shape = *shape_in(self, NULL, id)};
    const int64_t length = self->from->model->inputs[0].shape.dims[1];
    for (uint32_t axis = 0; axis < port.shape.rank; axis++) {
        const int64_t own = port.shape.dims[axis];
        const bool by_batch = own != shape_in(self, self->from->other_batch, id)->dims[axis];
        const bool by_length = own != shape_in(self, self->from->other_length, id)->dims[axis];
        if (by_batch || by_length)
            port.free_dims[axis] =
                !by_length && own == self->built->samples ? "batch"
                : !by_batch && own == length
                    ? "length"
                    : pool_keep(&self->out->names, text_format("%s_%u", name, axis));
    }
    return port;
}

/* Several inputs are named by their fields. */
static const char *add_port_name(onnx_graph *out, const char *wanted)
{
    for (size_t i = 0; i < out->ports.count; i++)
        if (text_equal(out->ports.items[i], wanted))
            return add_port_name(out, pool_keep(&out->names, text_format("%s_", wanted)));
    return *list_add(&out->ports) = text_copy(wanted);
}

/* Where the first output has a score for each class. */
static void add_probabilities(translator *self)
{
    const int32_t id = tensor_at(self->built, TH_PLACE_OUTPUT, 0);
    const uint32_t kind = self->from->target_kind;
    if (shape_in(self, NULL, id)->rank != 2 ||
        (kind != TH_TARGET_CLASSES && kind != TH_TARGET_LABELS))
        return;
    const onnx_port port = port_of(self, id, add_port_name(self->out, "probabilities"));
    const char *type = kind == TH_TARGET_CLASSES ? "Softmax" : "Sigmoid";
    onnx_output(self->out, &port, ONNX_NODE(self->out, type, NULL, self->names[id]));
}

th_status onnx_translate(const onnx_source *from, onnx_graph *out, th_error *error)
{
    const model_program *model = from->model;
    const graph *built = model->graph;
    translator self = {.from = from, .built = built, .out = out};
    self.names = pool_keep(&out->names, memory_new(built->tensors.count * sizeof *self.names));
    for (size_t i = 0; i < model->outputs.count; i++)
        add_port_name(out, model->outputs.items[i].name);
    for (int i = 0; i < model->input_count; i++) {
        const int32_t id = tensor_at(built, TH_PLACE_INPUT, (size_t)i);
        self.names[id] =
            add_port_name(out, model->input_count > 1 ? model->inputs[i].name : ONLY_INPUT);
        const onnx_port port = port_of(&self, id, self.names[id]);
        if (from->transforms)
            self.names[id] = onnx_preprocess(out, from->transforms, &port);
        else
            onnx_input(out, &port);
        self.first_input = i ? self.first_input : port.name;
    }
    for (size_t i = 0; i < built->nodes.count; i++)
        TH_TRY(translate_node(&self, &built->nodes.items[i], error));
    for (size_t i = 0; i < model->outputs.count; i++) {
        const int32_t id = tensor_at(built, TH_PLACE_OUTPUT, i);
        const onnx_port port = port_of(&self, id, model->outputs.items[i].name);
        onnx_output(out, &port, self.names[id]);
    }
    if (from->transforms)
        add_probabilities(&self);
    return TH_OK;
}
