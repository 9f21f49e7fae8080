#include "graph/graph.h"

#include "base/checksum.h"

#include "graph/builder.h"

graph *graph_new(uint32_t kind, variables *all)
{
    graph *built = memory_new(sizeof *built);
    built->builder = builder_table;
    built->kind = kind;
    built->variables = all;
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
    text_list_free(&built->scopes);
    pool_free(&built->names);
    free(built);
}

th_status graph_finish(graph *built, graph **finished, th_error *error)
{
    th_status status = built->status;
    if (status != TH_OK) {
        *error = built->error;
        graph_free(built);
        return status;
    }
    built->program = (th_program){.kind = built->kind,
                                  .tensor_count = (int32_t)built->tensors.count,
                                  .node_count = (int32_t)built->nodes.count,
                                  .tensors = built->tensors.items,
                                  .nodes = built->nodes.items};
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

int32_t graph_variable_tensor(graph *built, int64_t index)
{
    for (size_t tensor = 0; tensor < built->tensor_variables.count; tensor++)
        if (built->tensor_variables.items[tensor] == index)
            return (int32_t)tensor;
    const variable *stored = &built->variables->list.items[index];
    int32_t tensor = graph_add_tensor(built, stored->shape, TH_PLACE_STATE, stored->at);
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
