/* Gather and scatter-add. */
#include "operations/operations.h"

#define WANTED_THREADS (1 << 16)
#define FEWEST_SPLIT_PICKS 64

static indexed indexed_of(builder *b)
{
    const indexing by = indexing_of(b->program, b->node);
    indexed op = {.outer = by.outer,
                  .length = by.length,
                  .picks = by.picks,
                  .inner = by.inner,
                  .outer_stride = by.outer_stride,
                  .pick_stride = by.pick_stride,
                  .inner_stride = by.inner_stride,
                  .splits = 1,
                  .owners = 1};
    op.x = tensor_read(b, b->node->inputs[0], PLAIN, ANY_TYPE);
    op.index = tensor_read(b, b->node->inputs[1], PLAIN, ANY_TYPE);
    return op;
}

void emit_gather(builder *b)
{
    indexed op = indexed_of(b);
    op.y = tensor_write(b, b->node->outputs[0], PLAIN, op.x.type);
    builder_emit(b, &gather_method, &op);
}

static bool wants_threads(const indexed *op)
{
    return (int64_t)op->splits * op->outer * op->owners * op->inner < WANTED_THREADS;
}

/* Few lines give few threads. Splits add more, while their sums are smaller than x, as a
 * histogram's are. Owners add the rest, though each must look at all the picks of its split. */
void emit_scatter_add(builder *b)
{
    const int32_t y = b->node->outputs[0];
    indexed op = indexed_of(b);
    const uint32_t fewest_picks = op.length > FEWEST_SPLIT_PICKS ? op.length : FEWEST_SPLIT_PICKS;
    while (wants_threads(&op) && op.picks / op.splits / 2 >= fewest_picks)
        op.splits *= 2;
    while (wants_threads(&op) && 2 * op.owners <= op.length)
        op.owners *= 2;
    op.y = op.splits > 1
               ? builder_scratch(b, op.splits * th_shape_count(tensor_shape(b, y)), ELEMENT_FP32)
               : tensor_write(b, y, PLAIN, ELEMENT_FP32);
    builder_emit(b, &scatter_add_method, &op);
    if (op.splits > 1)
        splits_reduce(b, TH_OP_REDUCE_SUM, op.y, op.splits, y);
}
