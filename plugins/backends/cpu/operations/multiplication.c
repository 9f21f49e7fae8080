/* Projections and their gradients, as matrix products on the weights where they lie. */
#include "multiplication.h"

#include <string.h>

enum {
    LEFT,
    RIGHT,
    RESULT,
    BIAS,
    ADDEND
};

/* In multiplications. A smaller task is not worth a thread, and from the larger size on a thread
 * gets several, so that a slow one holds up no other. */
#define LEAST_TASK (1 << 16)
#define LARGE_TASK (1 << 28)
#define MOST_TASKS_PER_THREAD 8

/* In a thinner product, rounding the factors takes longer than it saves. */
#define LEAST_BF16_SIDE 40

typedef struct shared_multiplication {
    multiplication of;
    int64_t column_tasks;
    bool in_bf16;
} shared_multiplication;

static void multiply_in_bf16(const kernels *with, const dense_product *job)
{
    const int64_t panel = kernels_panel(with);
    for (int64_t row = 0; row < job->rows; row++) {
        float *to = job->c + row * job->c_stride;
        const float *addend = job->addend ? job->addend + row * job->c_stride : NULL;
        if (addend && job->bias)
            with->elementwise->add(to, addend, job->bias, job->columns, false);
        else if (job->bias || (addend && addend != to))
            memcpy(to, addend ? addend : job->bias, job->columns * sizeof *to);
    }
    with->product_bf16->multiply(&(product){
        job->rows, job->columns, job->depth, job->a.values, job->b.values, job->c,
        .a_row_stride = job->a.transposed ? 1 : job->a.stride,
        .a_depth_stride = job->a.transposed ? job->a.stride : 1, .b_row_stride = job->b.stride,
        .b_panel_stride = job->b.transposed ? panel * job->b.stride : panel,
        .c_row_stride = job->c_stride, .c_panel_stride = panel, .adds = job->addend || job->bias,
        .b_layout = job->b.transposed ? FACTOR_COLUMNS : FACTOR_ROWS});
}

static factor factor_of(const frame *at, int index, matrix given)
{
    return (factor){at->operands[index] + given.at, given.stride, given.transposed};
}

/* Piece `index` of `pieces`, in whole cache lines. */
static span lines_share(int64_t count, int64_t index, int64_t pieces)
{
    const span lines = span_share((span){0, divide_up(count, LINE_FLOATS)}, index, pieces);
    return (span){lines.begin * LINE_FLOATS, smaller(lines.end * LINE_FLOATS, count)};
}

static void run_multiplication(const frame *at)
{
    const shared_multiplication *shared = at->step->detail;
    const multiplication *m = &shared->of;
    const int64_t across = shared->column_tasks;
    const span rows = lines_share(m->rows, at->task / across, at->step->tasks / across);
    const span columns = lines_share(m->columns, at->task % across, across);
    const int64_t corner = m->result.at + rows.begin * m->result.stride + columns.begin;
    const float *addend =
        m->adds || frame_adds_to(at, RESULT) ? at->operands[RESULT] : at->operands[ADDEND];
    const dense_product job = {span_length(rows),
                               span_length(columns),
                               m->depth,
                               factor_from(factor_of(at, LEFT, m->left), rows.begin, 0),
                               factor_from(factor_of(at, RIGHT, m->right), 0, columns.begin),
                               at->operands[RESULT] + corner,
                               m->result.stride,
                               addend ? addend + corner : NULL,
                               m->bias ? at->operands[BIAS] + columns.begin : NULL};
    if (shared->in_bf16)
        multiply_in_bf16(at->kernels, &job);
    else
        at->kernels->dense->multiply(&job);
}

static int64_t tasks_for(const builder *b, int64_t products)
{
    const int64_t threads = b->machine->threads;
    const int64_t each = smaller(products / threads / LARGE_TASK, MOST_TASKS_PER_THREAD);
    return smaller(threads * larger(each, 1), divide_up(products, LEAST_TASK));
}

/* Cuts the result into a grid whose tasks copy least. That is all of their right factor, and a
 * transposed left one. Returns the number of tasks. */
static int64_t cut_up(const multiplication *m, int64_t tasks, int64_t *column_tasks)
{
    int64_t least = INT64_MAX;
    for (int64_t across = 1; across <= tasks; across++) {
        const int64_t down = tasks / across;
        const int64_t cost = m->rows / down + m->columns / across * (m->left.transposed ? 1 : 2);
        if (down * across == tasks && cost < least && down <= divide_up(m->rows, LINE_FLOATS) &&
            across <= divide_up(m->columns, LINE_FLOATS)) {
            least = cost;
            *column_tasks = across;
        }
    }
    return least < INT64_MAX ? tasks : cut_up(m, tasks - 1, column_tasks);
}

void emit_multiplication(builder *b, multiplication wanted)
{
    shared_multiplication *kept = plan_add_detail(b->plan, sizeof *kept);
    if (!kept || !wanted.result.value)
        return;
    const int64_t side = smaller(smaller(wanted.rows, wanted.columns), wanted.depth);
    *kept = (shared_multiplication){wanted,
                                    .in_bf16 = b->machine->uses_bf16 && side >= LEAST_BF16_SIDE};
    const int64_t most = tasks_for(b, wanted.rows * wanted.columns * wanted.depth);
    builder_emit(b, &(step){.run = run_multiplication,
                            .operands = {[LEFT] = {READ, wanted.left.value},
                                         [RIGHT] = {READ, wanted.right.value},
                                         [RESULT] = {WRITE, wanted.result.value},
                                         [BIAS] = {READ, wanted.bias}},
                            .tasks = cut_up(&wanted, most, &kept->column_tasks),
                            .detail = kept});
}

bool multiplication_writes(const builder *b, value_id result)
{
    const step *writer = step_writing(b, result);
    return writer->run == run_multiplication && !writer->operands[ADDEND].value;
}

bool multiplication_take_addend(builder *b, value_id result, value_id addend)
{
    step *writer = step_writing(b, result);
    if (!multiplication_writes(b, result) || step_writing(b, addend) >= writer)
        return false;
    const multiplication *m = &((const shared_multiplication *)writer->detail)->of;
    if (m->adds || m->rows * m->columns != b->plan->values[result].floats)
        return false; /* it is one of several */
    writer->operands[ADDEND] = (operand){READ, addend};
    return true;
}

void emit_projection(builder *b, projection size, value_id x, value_id weight, value_id bias,
                     value_id y)
{
    emit_multiplication(b, (multiplication){size.rows, size.outputs, size.inputs,
                                            .left = {x, .stride = size.inputs},
                                            .right = {weight, size.inputs, .transposed = true},
                                            .result = {y, .stride = size.outputs}, .bias = bias});
}

void emit_input_gradient(builder *b, projection size, value_id dy, value_id weight, int32_t dx)
{
    const value_id result = builder_output(b, dx, PLAIN);
    emit_multiplication(b, (multiplication){size.rows, size.inputs, size.outputs,
                                            .left = {dy, .stride = size.outputs},
                                            .right = {weight, .stride = size.inputs},
                                            .result = {result, .stride = size.inputs}});
}

void emit_weight_gradient(builder *b, projection size, value_id dy, value_id x, int32_t dweight)
{
    const value_id result = builder_output(b, dweight, PLAIN);
    emit_multiplication(b, (multiplication){size.outputs, size.inputs, size.rows,
                                            .left = {dy, size.outputs, .transposed = true},
                                            .right = {x, .stride = size.inputs},
                                            .result = {result, .stride = size.inputs}});
}

/* a matrix -> its sums, their twin. Tasks share the columns. */
static void run_column_sums(const frame *at)
{
    enum {
        BLOCK = 1024
    };
    const multiplication *m = at->step->detail;
    span columns = span_share((span){0, m->columns}, at->task, at->step->tasks);
    for (int64_t first = columns.begin; first < columns.end; first += BLOCK) {
        double sums[BLOCK] = {0};
        int64_t count = smaller(BLOCK, columns.end - first);
        at->kernels->elementwise->column_sums(sums, at->operands[0] + m->right.at + first, m->depth,
                                              count, m->right.stride);
        for (int i = 1; i <= 2; i++)
            for (int64_t c = 0; at->operands[i] && c < count; c++)
                if (m->adds)
                    at->operands[i][first + c] += (float)sums[c];
                else
                    frame_put(at, i, first + c, sums[c]);
    }
}

void emit_column_sums(builder *b, int64_t rows, int64_t columns, matrix of, value_id result,
                      value_id twin, bool adds)
{
    multiplication *kept = plan_add_detail(b->plan, sizeof *kept);
    if (!kept || (!result && !twin))
        return;
    *kept = (multiplication){1, columns, rows, .right = of, .adds = adds};
    builder_emit(b, &(step){.run = run_column_sums,
                            .operands = {{READ, of.value}, {WRITE, result}, {WRITE, twin}},
                            .tasks = smaller(tasks_for(b, rows * columns), columns),
                            .method = "bias",
                            .detail = kept});
}

/* dy -> sums */
static void run_row_sums(const frame *at)
{
    const int64_t columns = at->step->extent.channels;
    at->kernels->elementwise->column_sums(frame_sums(at, 1), at->operands[0],
                                          frame_floats(at, 0) / columns, columns, columns);
}

void emit_bias_gradients(builder *b, projection size, value_id dy, int32_t dbias, int32_t twin)
{
    const int64_t pieces = step_writing(b, dy)->samples;
    if (pieces && size.rows % pieces == 0 && dbias != TH_NO_TENSOR && twin == TH_NO_TENSOR) {
        const value_id sums = builder_sums(b, builder_padded(b, size.outputs));
        builder_emit(b, &(step){.run = run_row_sums,
                                .operands = {{READ_SLICE, dy}, {WRITE_PART, sums}},
                                .samples = pieces,
                                .method = "bias",
                                .extent.channels = size.outputs});
        emit_totals(b, sums, size.outputs, dbias, TH_NO_TENSOR);
        return;
    }
    const value_id first = builder_output(b, dbias, PLAIN);
    emit_column_sums(b, size.rows, size.outputs, (matrix){dy, .stride = size.outputs}, first,
                     builder_output(b, twin, PLAIN), false);
}
