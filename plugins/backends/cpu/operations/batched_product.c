/* Batched matrix products, in fp32. */
#include "operations.h"

/* A product on its own is cut into tasks of at least so many rows. */
#define TASK_ROWS 32

enum {
    A,
    B,
    Y
};

/* Some rows of the n-th product at hand. */
static void multiply(const frame *at, int64_t n, span rows)
{
    const batched_product *size = at->step->detail;
    const factor a = {at->operands[A] + n * size->rows * size->depth +
                          rows.begin * (size->transposes_a ? 1 : size->depth),
                      size->transposes_a ? size->rows : size->depth, size->transposes_a};
    const factor b = {at->operands[B] + n * size->depth * size->columns,
                      size->transposes_b ? size->depth : size->columns, size->transposes_b};
    float *y = at->operands[Y] + (n * size->rows + rows.begin) * size->columns;
    if (!onednn_multiply(span_length(rows), size->columns, size->depth, a, b, y, size->columns,
                         false))
        *at->failed = true;
}

static void run_many(const frame *at)
{
    const batched_product *size = at->step->detail;
    for (int64_t n = 0; n < size->count / at->step->samples * span_length(at->samples); n++)
        multiply(at, n, (span){0, size->rows});
}

static void run_one(const frame *at)
{
    const batched_product *size = at->step->detail;
    multiply(at, 0, span_share((span){0, size->rows}, at->task, at->step->tasks));
}

void lower_batched_product(builder *b, const th_node *node)
{
    batched_product *size = plan_add_detail(b->plan, sizeof *size);
    if (!size)
        return;
    *size = batched_product_of(b->plan->program, node);
    const bool is_one = size->count == 1;
    step made = {.run = is_one ? run_one : run_many, .detail = size};
    if (is_one)
        made.tasks = smaller(b->machine->threads, divide_up(size->rows, TASK_ROWS));
    else
        made.samples = builder_pieces(b, size->count);
    for (int i = A; i <= B; i++)
        made.operands[i] =
            (operand){is_one ? READ : READ_SLICE, builder_input(b, node->inputs[i], PLAIN)};
    made.operands[Y] =
        (operand){is_one ? WRITE : WRITE_SLICE, builder_fresh_output(b, node->outputs[0], PLAIN)};
    builder_emit(b, &made);
}
