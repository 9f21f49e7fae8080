/* Batched matrix products. One on its own is a layer's, and may be in bf16. */
#include "multiplication.h"

/* a, b -> y */
static void run_many(const frame *at)
{
    const batched_product *size = at->step->detail;
    for (int64_t n = 0; n < size->count / at->step->samples * span_length(at->samples); n++) {
        const dense_product job =
            dense_product_of(size, at->operands[0] + n * size->rows * size->depth,
                             at->operands[1] + n * size->depth * size->columns,
                             at->operands[2] + n * size->rows * size->columns);
        at->kernels->dense->multiply(&job);
    }
}

void lower_batched_product(builder *b, const th_node *node)
{
    batched_product *size = plan_add_detail(b->plan, sizeof *size);
    if (!size)
        return;
    *size = batched_product_of(b->plan->program, node);
    const value_id left = builder_input(b, node->inputs[0], PLAIN);
    const value_id right = builder_input(b, node->inputs[1], PLAIN);
    if (size->count > 1) {
        const value_id y = builder_fresh_output(b, node->outputs[0], PLAIN);
        builder_emit(
            b, &(step){.run = run_many,
                       .operands = {{READ_SLICE, left}, {READ_SLICE, right}, {WRITE_SLICE, y}},
                       .samples = builder_pieces(b, size->count),
                       .detail = size});
        return;
    }
    const dense_product job = dense_product_of(size, NULL, NULL, NULL);
    const value_id y = builder_output(b, node->outputs[0], PLAIN);
    emit_multiplication(b, (multiplication){job.rows,
                                            job.columns,
                                            job.depth,
                                            {left, job.a.stride, job.a.transposed, 0},
                                            {right, job.b.stride, job.b.transposed, 0},
                                            .result = {y, .stride = job.c_stride}});
}
