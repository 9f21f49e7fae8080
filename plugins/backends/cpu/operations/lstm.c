/* One layer of an LSTM. Whatever does not depend on the step before is one projection of the whole
 * batch. For the rest a thread takes its own samples through all steps, and so meets no other. */
#include "operations.h"

#include <string.h>

/* Samples that share a pass over the hidden weight. */
#define GRAIN 16

enum {
    PACKED,  /* the hidden weight, as the step's product takes it */
    CARRIED, /* that product's result, one padded row a sample */
    Y,
    GATES,
    CELLS,
    OWN_OPERANDS,
    PROJECTED = OWN_OPERANDS, /* forward: the input's share of the gates' sums */
    HIDDEN_BIAS,
    DY = OWN_OPERANDS, /* backward */
    DCELLS,            /* one row a sample */
    DSUMS,
    Y_BEFORE, /* y one step late, starting with zeros */
};

/* The hidden weight as a right factor [depth, columns], and how to find that in [4H, H]. */
static packing packing_of(const builder *b, const th_node *node, int64_t hidden)
{
    packing p = {GATE_COUNT * hidden, hidden, hidden, 1, .taps = 1};
    if (node->operation == TH_OP_LSTM)
        p = (packing){hidden, GATE_COUNT * hidden, 1, hidden, .taps = 1};
    p.is_paired = b->machine->uses_bf16;
    return p;
}

/* weight -> packed. Tasks share the panels. */
static void run_pack(const frame *at)
{
    const packing *p = at->step->detail;
    span all = {0, divide_up(p->columns, kernels_panel(at->kernels))};
    span panels = span_share(all, at->task, at->step->tasks);
    for (strip part = {{0, p->depth}, panels.begin}; part.panel < panels.end; part.panel++)
        at->kernels->packing->pack(NULL, p, part, at->operands[1], at->operands[0]);
}

/* A step over all times, with PACKED and CARRIED set. */
static step recurrent_step(builder *b, const th_node *node, int32_t weight,
                           void (*run)(const frame *at))
{
    recurrence size = recurrence_of(b->plan->program, node);
    const packing p = packing_of(b, node, size.hidden);
    packing *kept = plan_add_detail(b->plan, sizeof p);
    if (kept)
        *kept = p;
    int64_t panel = kernels_panel(b->machine->kernels);
    value_id plain = builder_input(b, weight, PLAIN);
    value_id packed = builder_temporary(b, packing_rows(&p) * round_up(p.columns, panel));
    builder_emit(b, &(step){.run = run_pack,
                            .operands = {{READ, plain}, {WRITE, packed}},
                            .tasks = smaller(b->machine->threads, divide_up(p.columns, panel)),
                            .method = "packing",
                            .detail = kept});
    value_id carried = builder_temporary(b, size.batch * builder_padded(b, p.columns));
    return (step){.run = run,
                  .operands = {[PACKED] = {READ, packed}, [CARRIED] = {WRITE_SLICE, carried}},
                  .samples = size.batch,
                  .grain = GRAIN,
                  .method = "recurrence",
                  .recurrence = size,
                  .detail = kept};
}

/* Time t of the n-th sample at hand, in an operand that is [N, T, ...]. */
static float *at_time(const frame *at, int index, int64_t n, int64_t t)
{
    int64_t row = step_sample_floats(at->step, frame_value(at, index)) / at->step->recurrence.steps;
    return frame_sample(at, index, n) + t * row;
}

/* Sets CARRIED to time t of operand `index`, times PACKED. Outside the sequence that is 0. */
static void carry(const frame *at, int index, int64_t t)
{
    const recurrence size = at->step->recurrence;
    if (t < 0 || t >= size.steps) {
        memset(at->operands[CARRIED], 0, frame_floats(at, CARRIED) * sizeof(float));
        return;
    }
    const packing p = *(const packing *)at->step->detail;
    const product_kernels *kind = p.is_paired ? at->kernels->product_bf16 : at->kernels->product;
    int64_t columns = kernels_padded(at->kernels, p.columns), panel = kernels_panel(at->kernels);
    kind->multiply(&(product){.rows = span_length(at->samples),
                              .columns = columns,
                              .depth = p.depth,
                              .a = at_time(at, index, 0, t),
                              .b = at->operands[PACKED],
                              .c = at->operands[CARRIED],
                              .a_row_stride = size.steps * p.depth,
                              .a_depth_stride = 1,
                              .b_row_stride = panel,
                              .b_panel_stride = packing_rows(&p) * panel,
                              .b_layout = p.is_paired ? FACTOR_PAIRS : FACTOR_ROWS,
                              .c_row_stride = columns,
                              .c_panel_stride = panel});
}

static lstm_moment moment_of(const frame *at, int64_t n, int64_t t)
{
    return (lstm_moment){.hidden = at->step->recurrence.hidden,
                         .gates = at_time(at, GATES, n, t),
                         .cells = at_time(at, CELLS, n, t),
                         .cells_before = t ? at_time(at, CELLS, n, t - 1) : NULL,
                         .carried = frame_sample(at, CARRIED, n)};
}

static void run_forward(const frame *at)
{
    for (int64_t t = 0; t < at->step->recurrence.steps; t++) {
        carry(at, Y, t - 1);
        for (int64_t n = 0; n < span_length(at->samples); n++) {
            const lstm_moment now = moment_of(at, n, t);
            at->kernels->lstm->forward(&now, at_time(at, Y, n, t), at_time(at, PROJECTED, n, t),
                                       at->operands[HIDDEN_BIAS]);
        }
    }
}

/* From `inputs` features to the gates, at all times. */
static projection to_gates(recurrence size, int64_t inputs)
{
    return (projection){size.batch * size.steps, inputs, GATE_COUNT * size.hidden};
}

void lower_lstm(builder *b, const th_node *node)
{
    step made = recurrent_step(b, node, node->inputs[2], run_forward);
    projection input = to_gates(made.recurrence, made.recurrence.features);
    value_id x = builder_input(b, node->inputs[0], PLAIN);
    value_id weight = builder_input(b, node->inputs[1], PLAIN);
    value_id projected = builder_temporary(b, input.rows * input.outputs);
    emit_projection(b, input, x, weight, builder_input(b, node->inputs[3], PLAIN), projected);
    made.operands[PROJECTED] = (operand){READ_SLICE, projected};
    made.operands[HIDDEN_BIAS] = (operand){READ, builder_input(b, node->inputs[4], PLAIN)};
    for (int i = Y; i <= CELLS; i++)
        made.operands[i] =
            (operand){WRITE_SLICE, builder_fresh_output(b, node->outputs[i - Y], PLAIN)};
    builder_emit(b, &made);
}

static void run_backward(const frame *at)
{
    const recurrence size = at->step->recurrence;
    memset(at->operands[DCELLS], 0, frame_floats(at, DCELLS) * sizeof(float));
    for (int64_t t = size.steps - 1; t >= 0; t--) {
        carry(at, DSUMS, t + 1);
        for (int64_t n = 0; n < span_length(at->samples); n++) {
            const lstm_moment now = moment_of(at, n, t);
            at->kernels->lstm->backward(&now, at_time(at, DSUMS, n, t), frame_sample(at, DCELLS, n),
                                        at_time(at, DY, n, t));
        }
    }
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        memset(at_time(at, Y_BEFORE, n, 0), 0, size.hidden * sizeof(float));
        memcpy(at_time(at, Y_BEFORE, n, 1), at_time(at, Y, n, 0),
               (size.steps - 1) * size.hidden * sizeof(float));
    }
}

void lower_lstm_backward(builder *b, const th_node *node)
{
    step made = recurrent_step(b, node, node->inputs[3], run_backward);
    const recurrence size = made.recurrence;
    const projection input = to_gates(size, size.features), hidden = to_gates(size, size.hidden);
    value_id dsums = builder_temporary(b, hidden.rows * hidden.outputs);
    value_id y_before = builder_temporary(b, hidden.rows * hidden.inputs);
    for (int i = Y; i <= CELLS; i++)
        made.operands[i] = (operand){READ_SLICE, builder_input(b, node->inputs[4 + i - Y], PLAIN)};
    made.operands[DY] = (operand){READ_SLICE, builder_input(b, node->inputs[0], PLAIN)};
    made.operands[DCELLS] = (operand){WRITE_SLICE, builder_temporary(b, size.batch * size.hidden)};
    made.operands[DSUMS] = (operand){WRITE_SLICE, dsums};
    made.operands[Y_BEFORE] = (operand){WRITE_SLICE, y_before};
    builder_emit(b, &made);

    const int32_t *out = node->outputs;
    emit_input_gradient(b, input, dsums, builder_input(b, node->inputs[2], PLAIN), out[0]);
    emit_weight_gradient(b, input, dsums, builder_input(b, node->inputs[1], PLAIN), out[1]);
    emit_weight_gradient(b, hidden, dsums, y_before, out[2]);
    emit_bias_gradients(b, input, dsums, out[3], out[4]);
}
