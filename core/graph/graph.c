#include "graph/graph.h"

#include "base/checksum.h"
#include "graph/builder.h"
#include "ir/nodes.h"
#include "ir/table.h"

graph *graph_new(uint32_t kind, variables *all)
{
    graph *built = memory_new(sizeof *built);
    built->builder = builder_table;
    built->kind = kind;
    built->variables = all;
    built->samples = 1;
    built->claims = claims_layers;
    *list_add(&built->scopes) = text_copy("");
    return built;
}

void graph_free(graph *built)
{
    if (!built)
        return;
    free(built->tensors.items);
    free(built->tensor_variables.items);
    free(built->nodes.items);
    free(built->pairs.items);
    free(built->derived_for.items);
    free(built->described.items);
    text_list_free(&built->scopes);
    pool_free(&built->names);
    free(built);
}

th_program graph_as_program(const graph *built)
{
    return (th_program){.kind = built->kind,
                        .tensor_count = (int32_t)built->tensors.count,
                        .node_count = (int32_t)built->nodes.count,
                        .samples = built->kind == TH_PROGRAM_UPDATE ? 0 : (int32_t)built->samples,
                        .tensors = built->tensors.items,
                        .nodes = built->nodes.items};
}

/* A batch norm that takes the batch's statistics also changes its running ones. */
static void drop_unneeded_nodes(graph *built)
{
    bool *has_reader = memory_new(built->tensors.count * sizeof *has_reader);
    th_node *nodes = built->nodes.items;
    size_t first_kept = built->nodes.count;
    for (size_t index = built->nodes.count; index-- > 0;) {
        th_node node = nodes[index];
        bool is_needed = node.operation == TH_OP_BATCH_NORM &&
                         node_integer(&node, TH_ATTRIBUTE_BATCH_STATISTICS);
        for (const int32_t *id = node.outputs; id < node.outputs + node.output_count; id++)
            is_needed |= *id != TH_NO_TENSOR &&
                         (has_reader[*id] || built->tensors.items[*id].place != TH_PLACE_TEMPORARY);
        if (!is_needed)
            continue;
        for (uint32_t i = 0; i < node.input_count; i++)
            has_reader[node.inputs[i]] = true;
        if (node.operation == TH_OP_DETACH)
            node.operation = TH_OP_RESHAPE;
        nodes[--first_kept] = node;
    }
    built->nodes.count -= first_kept;
    if (first_kept)
        memmove(nodes, nodes + first_kept, built->nodes.count * sizeof *nodes);
    free(has_reader);
}

th_status graph_finish(graph *built, graph **finished, th_error *error)
{
    th_status status = built->status;
    if (status != TH_OK) {
        *error = built->error;
        graph_free(built);
        return status;
    }
    if (built->kind != TH_PROGRAM_UPDATE)
        drop_unneeded_nodes(built);
    built->program = graph_as_program(built);
    *finished = built;
    return TH_OK;
}

void graph_fail(graph *built, const char *format, ...)
{
    if (built->status != TH_OK)
        return;
    built->status = TH_INVALID;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(built->error.message, sizeof built->error.message, format, arguments);
    va_end(arguments);
}

bool graph_accepts(graph *built, th_value value)
{
    if (value.graph != &built->builder || value.id < 0 || value.id >= (int64_t)built->tensors.count)
        graph_fail(built, "it uses a counter, or a value that this description did not make");
    return built->status == TH_OK;
}

int32_t graph_add_tensor(graph *built, th_shape shape, int64_t place, int64_t at)
{
    *list_add(&built->tensors) = (th_tensor){.shape = shape, .place = place, .at = at};
    *list_add(&built->tensor_variables) = NO_VARIABLE;
    return (int32_t)built->tensors.count - 1;
}

void graph_add_node(graph *built, const th_node *node)
{
    *list_add(&built->nodes) = *node;
}

void graph_add_copy(graph *built, int32_t from, int32_t to)
{
    graph_add_node(built, &(th_node){.operation = TH_OP_COPY,
                                     .name = "copy",
                                     .input_count = 1,
                                     .inputs = {from},
                                     .output_count = 1,
                                     .outputs = {to}});
}

static bool is_read(const graph *built, int32_t tensor)
{
    for (size_t index = built->nodes.count; index-- > 0;) {
        const th_node *node = &built->nodes.items[index];
        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] == tensor)
                return true;
    }
    return false;
}

static void copy_to(graph *built, int32_t tensor, int64_t place, int64_t at)
{
    th_shape shape = built->tensors.items[tensor].shape;
    const bool casts = shape.type == TH_INT64;
    shape.type = TH_FLOAT32;
    const int32_t copy = graph_add_tensor(built, shape, place, at);
    graph_add_node(built, &(th_node){.operation = casts ? TH_OP_CAST : TH_OP_COPY,
                                     .name = "copy",
                                     .input_count = 1,
                                     .inputs = {tensor},
                                     .output_count = 1,
                                     .outputs = {copy}});
}

void graph_place(graph *built, int32_t tensor, int64_t place, int64_t at)
{
    if (!graph_accepts(built, graph_value(built, tensor)))
        return;
    const th_tensor was = built->tensors.items[tensor];
    if (was.place == TH_PLACE_TEMPORARY &&
        (place != TH_PLACE_GRADIENT || !is_read(built, tensor))) {
        built->tensors.items[tensor] = (th_tensor){was.shape, place, at, NULL};
        return;
    }
    if (was.place == TH_PLACE_GRADIENT) { /* which no node may read */
        built->tensors.items[tensor].place = TH_PLACE_TEMPORARY;
        copy_to(built, tensor, was.place, was.at);
    }
    copy_to(built, tensor, place, at);
}

int32_t graph_variable_tensor(graph *built, int64_t index)
{
    for (size_t tensor = 0; tensor < built->tensor_variables.count; tensor++)
        if (built->tensor_variables.items[tensor] == index)
            return (int32_t)tensor;
    const variable *stored = &built->variables->list.items[index];
    int32_t tensor =
        graph_add_tensor(built, stored->shape, TH_PLACE_STATE, variable_place(stored, built->kind));
    built->tensor_variables.items[tensor] = index;
    return tensor;
}

variable *graph_tensor_variable(const graph *built, int32_t tensor)
{
    int64_t index = built->tensor_variables.items[tensor];
    return index == NO_VARIABLE ? NULL : &built->variables->list.items[index];
}

static uint32_t hash_operand(uint32_t hash, const graph *built, int32_t id)
{
    hash = checksum_crc32c(hash, &id, sizeof id);
    if (id == TH_NO_TENSOR)
        return hash;
    const th_tensor *tensor = &built->tensors.items[id];
    const variable *stored = graph_tensor_variable(built, id);
    hash = checksum_crc32c(hash, &tensor->shape, sizeof tensor->shape);
    if (tensor->place == TH_PLACE_SCALAR)
        hash = checksum_crc32c(hash, &tensor->at, sizeof tensor->at);
    if (tensor->values)
        hash = checksum_crc32c(hash, tensor->values, (uint64_t)th_shape_bytes(&tensor->shape));
    return stored ? checksum_crc32c(hash, stored->name, strlen(stored->name)) : hash;
}

uint32_t graph_hash(const graph *built)
{
    uint32_t hash = 0;
    for (const th_node *node = built->nodes.items; node < built->nodes.items + built->nodes.count;
         node++) {
        hash = checksum_crc32c(hash, &node->operation, sizeof node->operation);
        hash = checksum_crc32c(hash, node->attributes,
                               node->attribute_count * sizeof *node->attributes);
        for (uint32_t i = 0; i < node->input_count; i++)
            hash = hash_operand(hash, built, node->inputs[i]);
        for (uint32_t i = 0; i < node->output_count; i++)
            hash = hash_operand(hash, built, node->outputs[i]);
    }
    return hash;
}
