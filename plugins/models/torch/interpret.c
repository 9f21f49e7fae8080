#include "interpret.h"

#include "operators/operators.h"

#include <stdlib.h>

const json_t *node_inner_graph(const json_t *node)
{
    const char *target = text_of(node, "target");
    if (strcmp(target, NO_GRADIENT_BLOCK) != 0 && strcmp(target, AUTOCAST_BLOCK) != 0)
        return NULL;
    EACH(input, member(node, "inputs"))
    if (member(member(input, "arg"), "as_graph"))
        return member(member(member(input, "arg"), "as_graph"), "graph");
    return NULL;
}

bool node_is_passed_over(const call *op)
{
    static const char *const prefixes[] = {"_operator.",  "math.", "torch.sym_",
                                           "torch._sym_", "sym_",  "_assert_"};
    for (size_t i = 0; i < TH_COUNT(prefixes); i++)
        if (strncmp(op->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void count_reads(json_t *reads, const json_t *given)
{
    const char *name = tensor_name(given);
    if (*name)
        json_object_set_new(reads, name, json_integer(integer_of(reads, name) + 1));
    EACH(item, member(given, member(given, "as_tensors") ? "as_tensors" : "as_optional_tensors"))
    count_reads(reads, item);
}

block block_open(interpreter *shared, const json_t *graph)
{
    const block opened = {
        .shared = shared, .graph = graph, .numbers = json_object(), .reads = json_object()};
    EACH(node, member(graph, "nodes"))
    EACH(input, member(node, "inputs"))
    count_reads(opened.reads, member(input, "arg"));
    EACH(output, member(graph, "outputs"))
    count_reads(opened.reads, output);
    return opened;
}

void block_close(block *in)
{
    json_decref(in->numbers);
    json_decref(in->reads);
    free(in->named);
}

/* The arguments after the inner graph are its inputs. Autocast changes nothing: [run] precision
 * decides that. */
static void run_inner_graph(call *op, const json_t *graph)
{
    const json_t *given = member(op->node, "inputs"), *inputs = member(graph, "inputs");
    const bool stops_gradients =
        is_named(op, NO_GRADIENT_BLOCK) &&
        json_is_false(member(member(json_array_get(given, 0), "arg"), "as_bool"));
    block inner = block_open(op->in->shared, graph);
    EACH(input, inputs)
    {
        const json_t *outer =
            json_array_get(given, json_array_size(given) - json_array_size(inputs) + input_index);
        tensor *found = block_find(op->in, tensor_name(member(outer, "arg")));
        if (found)
            block_bind(&inner, tensor_name(input), found);
    }
    block_run(&inner);
    EACH(output, member(graph, "outputs"))
    {
        tensor *found = block_find(&inner, tensor_name(output));
        if (found && found->value.graph && *result_name(op, output_index))
            give_view(op, output_index, found,
                      (view){.kind = stops_gradients ? VIEW_DETACH : VIEW_RESHAPE});
        else if (found)
            block_bind(op->in, result_name(op, output_index), found);
    }
    block_close(&inner);
}

/* Returns whether there is anything to compute. */
static bool prepare(call *op, const operator_row *row)
{
    const json_t *first = json_array_get(member(op->node, "inputs"), 0);
    op->shape = recorded_shape(op, result_name(op, 0));
    op->dtype = recorded_dtype(op, result_name(op, 0));
    op->self = block_find(op->in, tensor_name(member(first, "arg")));
    if (op->self && op->self->is_counter && is_named(op, "add")) { /* the host counts */
        block_bind(op->in, result_name(op, 0), op->self);
        return false;
    }
    if (th_shape_count(&op->shape) == 0 && result_count(op) == 1) {
        block_bind(op->in, result_name(op, 0), tensor_new(op->in->shared, (th_value){0}));
        return false;
    }
    op->x = row->flags & TAKES_NO_VALUE ? th_constant(op->graph, 0)
                                        : operand(op, text_of(first, "name"));
    op->from = th_shape_of(op->x);
    return !op->in->shared->has_failed;
}

void block_run(block *in)
{
    EACH(node, member(in->graph, "nodes"))
    {
        call op = {.in = in, .graph = in->shared->graph, .node = node};
        call_name(&op);
        const operator_row *row = operator_find(op.name);
        if (in->shared->has_failed)
            return;
        if (node_inner_graph(node))
            run_inner_graph(&op, node_inner_graph(node));
        else if (row && prepare(&op, row))
            operator_run(&op, row);
    }
}
