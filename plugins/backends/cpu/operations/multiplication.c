/* Projections and their gradients, as matrix products on the weights where they lie: oneDNN's in
 * fp32, and ours in bf16. */
#include "operations.h"

#include <string.h>

enum {
    LEFT,
    RIGHT,
    RESULT,
    BIAS
};

/* A task smaller than this many multiplications is not worth a thread. */
#define TASK_PRODUCTS (1 << 16)

typedef struct multiplication {
    int64_t rows, columns, depth;
    bool left_transposed, right_transposed;
    bool in_bf16;
} multiplication;

static void multiply_in_bf16(const frame *at, product job, factor left, factor right)
{
    int64_t panel = kernels_panel(at->kernels);
    job.a = left.values;
    job.a_row_stride = left.transposed ? 1 : left.stride;
    job.a_depth_stride = left.transposed ? left.stride : 1;
    job.b = right.values;
    job.b_layout = right.transposed ? FACTOR_COLUMNS : FACTOR_ROWS;
    job.b_row_stride = right.stride;
    job.b_panel_stride = right.transposed ? panel * right.stride : panel;
    job.c_panel_stride = panel;
    at->kernels->product_bf16->multiply(&job);
}

/* Tasks share the result's longer side. */
static void run_multiplication(const frame *at)
{
    const multiplication *m = at->step->detail;
    span rows = {0, m->rows}, columns = {0, m->columns};
    span *shared = m->rows >= m->columns ? &rows : &columns;
    *shared = span_share(*shared, at->task, at->step->tasks);

    factor left = {at->operands[LEFT], m->left_transposed ? m->rows : m->depth, m->left_transposed};
    factor right = {at->operands[RIGHT], m->right_transposed ? m->depth : m->columns,
                    m->right_transposed};
    left.values += rows.begin * (left.transposed ? 1 : left.stride);
    right.values += columns.begin * (right.transposed ? right.stride : 1);
    float *result = at->operands[RESULT] + rows.begin * m->columns + columns.begin;
    const float *bias = at->operands[BIAS];
    for (int64_t row = 0; bias && row < span_length(rows); row++)
        memcpy(result + row * m->columns, bias + columns.begin,
               span_length(columns) * sizeof *bias);
    const product job = {
        span_length(rows), span_length(columns),       m->depth,
        .c = result,       .c_row_stride = m->columns, .adds = bias || frame_adds_to(at, RESULT)};
    if (m->in_bf16)
        multiply_in_bf16(at, job, left, right);
    else if (!onednn_multiply(job.rows, job.columns, job.depth, left, right, result, m->columns,
                              job.adds))
        *at->failed = true;
}

static int64_t tasks_for(const builder *b, int64_t products, int64_t pieces)
{
    return smaller(smaller(b->machine->threads, divide_up(products, TASK_PRODUCTS)), pieces);
}

static void emit_multiplication(builder *b, multiplication sizes, value_id left, value_id right,
                                value_id bias, value_id result)
{
    multiplication *kept = plan_add_detail(b->plan, sizeof *kept);
    if (!kept || !result)
        return;
    *kept = sizes;
    kept->in_bf16 = b->machine->uses_bf16;
    builder_emit(b, &(step){.run = run_multiplication,
                            .operands = {[LEFT] = {READ, left},
                                         [RIGHT] = {READ, right},
                                         [RESULT] = {WRITE, result},
                                         [BIAS] = {READ, bias}},
                            .tasks = tasks_for(b, sizes.rows * sizes.columns * sizes.depth,
                                               larger(sizes.rows, sizes.columns)),
                            .detail = kept});
}

void emit_projection(builder *b, projection size, value_id x, value_id weight, value_id bias,
                     value_id y)
{
    emit_multiplication(
        b, (multiplication){size.rows, size.outputs, size.inputs, .right_transposed = true}, x,
        weight, bias, y);
}

void emit_input_gradient(builder *b, projection size, value_id dy, value_id weight, int32_t dx)
{
    emit_multiplication(
        b, (multiplication){size.rows, size.inputs, size.outputs, .left_transposed = false}, dy,
        weight, 0, builder_output(b, dx, PLAIN));
}

void emit_weight_gradient(builder *b, projection size, value_id dy, value_id x, int32_t dweight)
{
    emit_multiplication(
        b, (multiplication){size.outputs, size.inputs, size.rows, .left_transposed = true}, dy, x,
        0, builder_output(b, dweight, PLAIN));
}

/* dy -> dbias, its twin. Tasks share the columns. */
static void run_bias_gradients(const frame *at)
{
    enum {
        BLOCK = 1024
    };
    const extent size = at->step->extent;
    span columns = span_share((span){0, size.channels}, at->task, at->step->tasks);
    for (int64_t first = columns.begin; first < columns.end; first += BLOCK) {
        double sums[BLOCK] = {0};
        int64_t count = smaller(BLOCK, columns.end - first);
        at->kernels->elementwise->column_sums(sums, at->operands[0] + first, size.batch, count,
                                              size.channels);
        for (int64_t c = 0; c < count; c++) {
            frame_put(at, 1, first + c, sums[c]);
            frame_put(at, 2, first + c, sums[c]);
        }
    }
}

void emit_bias_gradients(builder *b, projection size, value_id dy, int32_t dbias, int32_t twin)
{
    value_id first = builder_output(b, dbias, PLAIN), second = builder_output(b, twin, PLAIN);
    if (first || second)
        builder_emit(b, &(step){.run = run_bias_gradients,
                                .operands = {{READ, dy}, {WRITE, first}, {WRITE, second}},
                                .tasks = tasks_for(b, size.rows * size.outputs, size.outputs),
                                .extent = {size.rows, size.outputs, 1, 1}});
}
