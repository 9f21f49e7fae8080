/* Cuts an update program into loops, and places its temporaries. */
#include "ir/placement.h"
#include "update.h"

#include <stdlib.h>

static bool can_join(const update *made, const th_node *node)
{
    int32_t index = made->loop_count - 1, range = update_node_range(node);
    if (node->operation == TH_OP_BATCHED_PRODUCT || made->loops[index].is_product)
        return made->loops[index].nodes.end == 0;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const update_tensor *input = &made->tensors[node->inputs[i]];
        if (input->is_sum && input->first_loop == index)
            return false;
    }
    int64_t count = made->loops[index].count;
    if (made->tensors[range].is_array)
        return count == 0 || count == th_shape_count(&made->program->tensors[range].shape);
    /* Moved before the loop, it would overwrite what the loop may still read. */
    return count == 0 || made->tensors[node->outputs[0]].place != TH_PLACE_STATE;
}

static void form_loops(update *made)
{
    const th_program *program = made->program;
    made->loop_count = 1;
    for (int32_t at = 0; at < made->node_count; at++) {
        const th_node *node = &made->nodes[at];
        if (!can_join(made, node))
            made->loops[made->loop_count++].nodes.begin = at;
        int32_t index = made->loop_count - 1, range = update_node_range(node);
        made->loops[index].nodes.end = at + 1;
        made->loops[index].is_product = node->operation == TH_OP_BATCHED_PRODUCT;
        if (made->tensors[range].is_array)
            made->loops[index].count = th_shape_count(&program->tensors[range].shape);
        for (uint32_t i = 0; i < node->input_count; i++) {
            made->tensors[node->inputs[i]].last_loop = index;
            made->tensors[node->inputs[i]].last_reader = at;
        }
        update_tensor *output = &made->tensors[node->outputs[0]];
        output->first_loop = output->last_loop = index;
        output->last_reader = at;
        output->is_sum = node->operation == TH_OP_SUM && made->tensors[range].is_array;
        made->loops[index].has_sums |= output->is_sum;
    }
}

/* Gives blocks from `next` on to the loop's results that are no tiles. Returns the next free one.
 */
static allocation *place_results(update *made, int32_t index, allocation *next)
{
    const update_loop *loop = &made->loops[index];
    for (int64_t at = loop->nodes.begin; at < loop->nodes.end; at++) {
        update_tensor *result = &made->tensors[made->nodes[at].outputs[0]];
        if (result->is_sum)
            *next++ = (allocation){2 * divide_up(loop->count, TASK_FLOATS), index, index,
                                   &result->sums_at, 0};
        if (result->place != TH_PLACE_TEMPORARY)
            continue;
        result->is_tile = result->is_array && result->last_loop == index && !loop->is_product;
        if (!result->is_tile)
            *next++ = (allocation){result->is_array ? loop->count : 1, index, result->last_loop,
                                   &result->at, 0};
    }
    return next;
}

static void place_tiles(update *made, allocation *blocks)
{
    int64_t count = 0;
    for (int32_t at = 0; at < made->node_count; at++) {
        update_tensor *result = &made->tensors[made->nodes[at].outputs[0]];
        if (result->is_tile)
            blocks[count++] = (allocation){TILE_FLOATS, at, result->last_reader, &result->at, 0};
    }
    made->tiles_floats = allocations_place(blocks, count, LINE_FLOATS);
}

th_status update_compile(update *made, const machine *on, const th_program *program,
                         th_error *error)
{
    made->program = program;
    TH_TRY(update_simplify(made, program, error));
    made->tensors = calloc(program->tensor_count + 1, sizeof *made->tensors);
    made->loops = calloc(program->node_count + 1, sizeof *made->loops);
    made->instructions = calloc(program->node_count + 1, sizeof *made->instructions);
    allocation *blocks =
        calloc(program->tensor_count + 2 * program->node_count + 1, sizeof *blocks);
    if (!made->tensors || !made->loops || !made->instructions || !blocks) {
        free(blocks);
        return out_of_memory(error);
    }
    for (int32_t i = 0; i < program->tensor_count; i++) {
        const th_tensor *tensor = &program->tensors[i];
        made->tensors[i] = (update_tensor){
            .place = tensor->place, .at = tensor->at, .is_array = tensor->shape.rank > 0};
    }
    form_loops(made);

    allocation *next = blocks;
    for (int32_t i = 0; i < made->loop_count; i++)
        next = place_results(made, i, next);
    for (int32_t i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].place == TH_PLACE_SCALAR)
            *next++ = (allocation){1, 0, made->loop_count, &made->tensors[i].at, 0};
    place_tiles(made, next);
    *next++ =
        (allocation){made->tiles_floats * on->threads, 0, made->loop_count, &made->tiles_at, 0};
    made->work_floats = allocations_place(blocks, next - blocks, LINE_FLOATS);
    free(blocks);
    return TH_OK;
}

void update_release(update *compiled)
{
    free(compiled->tensors);
    free(compiled->loops);
    free(compiled->nodes);
    free(compiled->instructions);
}
