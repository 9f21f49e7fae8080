/* An LSTM: products over all samples and times, around a recurrence. That is one kernel where it is
 * small, and else a product and a kernel for each time. The gates and the cells stay in fp32. */
#include "operations/operations.h"

#define MOST_RESIDENT_SAMPLES 512 /* more give the products enough to do */

/* All samples at one time, of a tensor [N, T, width]. */
static matrix at_time(view of, const lstm_cell *cell, int64_t time, int64_t width)
{
    return (matrix){of, time * width, cell->steps * width, false};
}

static th_status forward_launch(const void *arguments, const pass *now, th_error *error)
{
    const lstm_recurrence *op = arguments;
    lstm_cell cell = op->cell;
    const int64_t hidden = cell.hidden, width = GATE_COUNT * hidden;
    for (int64_t time = 0; time < cell.steps; time++) {
        const product from_before = {.a = at_time(cell.y, &cell, time - 1, hidden),
                                     .b = {op->weight, 0, hidden, true},
                                     .c = at_time(cell.gates, &cell, time, width),
                                     .rows = cell.batch,
                                     .columns = width,
                                     .depth = hidden,
                                     .adds = true};
        if (time > 0)
            TH_TRY(device_multiply(now, &from_before, error));
        cell.step = time;
        TH_TRY(lstm_cell_forward(&cell, now, error));
    }
    return TH_OK;
}

static th_status backward_launch(const void *arguments, const pass *now, th_error *error)
{
    const lstm_recurrence *op = arguments;
    lstm_cell cell = op->cell;
    const int64_t hidden = cell.hidden, width = GATE_COUNT * hidden;
    for (int64_t time = cell.steps - 1; time >= 0; time--) {
        cell.step = time;
        TH_TRY(lstm_cell_backward(&cell, now, error));
        const product to_before = {.a = at_time(cell.dsums, &cell, time, width),
                                   .b = {op->weight, 0, hidden, false},
                                   .c = {cell.dhidden, 0, hidden, false},
                                   .rows = cell.batch,
                                   .columns = hidden,
                                   .depth = width};
        if (time > 0)
            TH_TRY(device_multiply(now, &to_before, error));
    }
    return TH_OK;
}

static METHOD(recurrence, lstm_recurrence, cell.earlier, forward_launch);
static METHOD(recurrence_backward, lstm_recurrence, cell.earlier, backward_launch);

static bool is_resident(recurrence size)
{
    return size.hidden <= MOST_RESIDENT_HIDDEN && size.hidden % WIDE == 0 &&
           size.batch <= MOST_RESIDENT_SAMPLES;
}

static view read_transposed(builder *b, int32_t id)
{
    const int64_t *dims = tensor_shape(b, id)->dims;
    const conversions op = {
        .from = {read_any(b, id)},
        .to = {builder_scratch(b, dims[0] * dims[1], b->activation_type)},
        .sizes = {{.elements = dims[0] * dims[1], .rows = dims[0], .columns = dims[1]}},
        .count = 1};
    builder_prepare(b, id, &conversions_method, &op);
    return op.to[0];
}

void emit_lstm(builder *b)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    const recurrence size = recurrence_of(b->program, b->node);
    const lstm_recurrence op = {.weight = is_resident(size) ? read_transposed(b, in[2])
                                                            : read_operand(b, in[2]),
                                .cell = {.y = write_activation(b, out[0]),
                                         .gates = write_fp32(b, out[1]),
                                         .cells = write_fp32(b, out[2]),
                                         .input_bias = read_fp32(b, in[3]),
                                         .hidden_bias = read_fp32(b, in[4]),
                                         .batch = size.batch,
                                         .steps = size.steps,
                                         .hidden = size.hidden}};
    builder_emit(b, &dense_product_method,
                 &(dense_product){read_operand(b, in[0]), read_operand(b, in[1]), op.cell.gates,
                                  size.batch * size.steps, GATE_COUNT * size.hidden, size.features,
                                  false, true, 1});
    builder_emit(b, is_resident(size) ? &resident_lstm_method : &recurrence_method, &op);
}

/* From the gradients of the gates' sums. */
static void emit_gradients(builder *b, recurrence size, const lstm_cell *cell)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    const int64_t rows = size.batch * size.steps, width = GATE_COUNT * size.hidden;
    view x = out[1] == TH_NO_TENSOR ? (view){0} : read_operand(b, in[1]);
    b->is_aside = true;
    if (out[1] != TH_NO_TENSOR)
        builder_emit(b, &dense_product_method,
                     &(dense_product){cell->dsums, x, write_fp32(b, out[1]), width, size.features,
                                      rows, true, false, 1});
    if (out[2] != TH_NO_TENSOR)
        builder_emit(b, &dense_product_method,
                     &(dense_product){cell->dsums, cell->earlier, write_fp32(b, out[2]), width,
                                      size.hidden, rows, true, false, 1});
    if (out[3] != TH_NO_TENSOR || out[4] != TH_NO_TENSOR) {
        const partial_sums sums = sums_of_formula(b, tensor_formula(b, in[5], cell->dsums), 1);
        sums_finish(b, &sums,
                    (whole_sums){.first = write_fp32(b, out[3]),
                                 .first_again = write_fp32(b, out[4]),
                                 .factor = 1});
    }
    b->is_aside = false;
    if (out[0] != TH_NO_TENSOR)
        builder_emit(b, &dense_product_method,
                     &(dense_product){cell->dsums, read_operand(b, in[2]),
                                      write_activation(b, out[0]), rows, size.features, width,
                                      false, false, 1});
}

void emit_lstm_backward(builder *b)
{
    const int32_t *in = b->node->inputs;
    const recurrence size = recurrence_of(b->program, b->node);
    const int64_t units = size.batch * size.hidden;
    const lstm_recurrence op = {
        .weight = read_operand(b, in[3]),
        .cell = {.dy = read_any(b, in[0]),
                 .y = read_any(b, in[4]),
                 .gates = read_fp32(b, in[5]),
                 .cells = read_fp32(b, in[6]),
                 .dsums = builder_scratch(b, units * size.steps * GATE_COUNT, b->activation_type),
                 .dhidden = builder_scratch(b, units, ELEMENT_FP32),
                 .dcells = builder_scratch(b, units, ELEMENT_FP32),
                 .earlier = builder_scratch(b, units * size.steps, b->activation_type),
                 .batch = size.batch,
                 .steps = size.steps,
                 .hidden = size.hidden}};
    builder_emit(
        b, is_resident(size) ? &resident_lstm_backward_method : &recurrence_backward_method, &op);
    emit_gradients(b, size, &op.cell);
}
