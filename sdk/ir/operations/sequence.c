/* The layers of models that read sequences. */
#include "families.h"

static th_status infer_embedding(const th_node *node, const th_shape *in, th_shape *out,
                                 th_error *error)
{
    (void)node;
    if (in[0].rank == TH_MAX_RANK || in[1].rank != 2)
        return th_fail(error, TH_INVALID,
                       "needs ids and a weight [words, features], but gets %s and %s",
                       shape_text(&in[0]).text, shape_text(&in[1]).text);
    *out = in[0];
    out->type = TH_FLOAT32;
    out->dims[out->rank++] = in[1].dims[1];
    return TH_OK;
}

static th_value embedding(const application *op)
{
    return th_reshape_to(th_gather(op->in[1], 0, th_reshape(op->in[0], -1, 1)), op->shape);
}

static th_status infer_lstm(const th_node *node, const th_shape *in, th_shape *out, th_error *error)
{
    TH_TRY(need_rank(&in[0], 3, error));
    TH_TRY(infer_weighted(node, in, 2, 2, 3, out, error));
    int64_t gates = out->dims[2];
    if (in[2].rank != 2 || in[2].dims[0] != gates || 4 * in[2].dims[1] != gates)
        return th_fail(error, TH_INVALID, "the weights must be [4H, I] and [4H, H], not %s and %s",
                       shape_text(&in[1]).text, shape_text(&in[2]).text);
    out[1] = *out;
    out->dims[2] = gates / 4;
    out[2] = *out;
    return TH_OK;
}

typedef struct recurrent_state {
    th_value hidden, cell; /* [N, 1, H] */
} recurrent_state;

/* The hidden states of `count` steps from `first` on, joined by halves so that each is copied few
 * times. `projected` is the input's share of the gates. */
static th_value lstm_steps(const application *op, th_value projected, int64_t first, int64_t count,
                           recurrent_state *state)
{
    if (count > 1) {
        const th_value earlier = lstm_steps(op, projected, first, count / 2, state);
        return th_cat(earlier,
                      lstm_steps(op, projected, first + count / 2, count - count / 2, state), 1);
    }
    const int64_t width = op->shape.dims[2];
    th_value sums = th_narrow(projected, 1, first, 1), gates[4];
    sums = th_add(sums, th_binary(TH_OP_LINEAR, state->hidden, op->in[2]));
    for (int gate = 0; gate < 4; gate++)
        gates[gate] = th_unary(gate == 2 ? TH_OP_TANH : TH_OP_SIGMOID,
                               th_narrow(sums, 2, gate * width, width));
    const th_value fresh = th_multiply(gates[0], gates[2]);
    state->cell = th_add(th_multiply(gates[1], state->cell), fresh);
    return state->hidden = th_multiply(gates[3], th_tanh(state->cell));
}

static th_value lstm(const application *op)
{
    const th_value inputs[] = {op->in[0], op->in[1], th_add(op->in[3], op->in[4])};
    const th_value projected = op->graph->apply(op->graph, TH_OP_LINEAR, inputs, 3, NULL, 0);
    const th_value zeros =
        th_expand(th_number(projected, 0), op->shape.dims[0], 1, op->shape.dims[2]);
    return lstm_steps(op, projected, 0, op->shape.dims[1], &(recurrent_state){zeros, zeros});
}

/* There are four gates for each hidden value. */
static double lstm_flops(const th_program *of, const th_node *node)
{
    const int32_t y = node->outputs[0];
    return 4 * (weighted_flops(of, y, node->inputs[1]) + weighted_flops(of, y, node->inputs[2]));
}

static double lstm_backward_flops(const th_program *of, const th_node *node)
{
    const int32_t *in = node->inputs, *out = node->outputs;
    return 4 * ((out[0] == TH_NO_TENSOR ? 0 : weighted_flops(of, in[0], in[2])) +
                weighted_flops(of, in[0], in[3]) + weighted_flops(of, in[0], out[1]) +
                weighted_flops(of, in[0], out[2]));
}

static th_status infer_last_step(const th_node *node, const th_shape *in, th_shape *out,
                                 th_error *error)
{
    (void)node;
    *out = (th_shape){TH_FLOAT32, 2, {in[0].dims[0], in[0].dims[2]}};
    return need_rank(&in[0], 3, error);
}

static th_value last_step(const application *op)
{
    return th_reshape_to(th_narrow(op->in[0], 1, op->shapes[0].dims[1] - 1, 1), op->shape);
}

/* clang-format off */
const operation sequence_operations[] = {
    {TH_OP_EMBEDDING, "embedding", "ix", .infer = infer_embedding, .decompose = embedding,
     .backward = {{TH_OP_EMBEDDING_BACKWARD, {DY, IN0}, {IN1}}}},
    {TH_OP_EMBEDDING_BACKWARD, "embedding backward", .inputs = "xi"},
    {TH_OP_LSTM, "lstm", "xxxxx", .further_outputs = 2, .infer = infer_lstm, .decompose = lstm,
     .flops = lstm_flops,
     .backward = {{TH_OP_LSTM_BACKWARD, {DY, IN0, IN1, IN2, OUT0, OUT1, OUT2},
                   {IN0, IN1, IN2, IN3, IN4}}}},
    {TH_OP_LSTM_BACKWARD, "lstm backward", "xxxxxxx", .further_outputs = 4,
     .flops = lstm_backward_flops},
    {TH_OP_LAST_STEP, "last_step", "x", .infer = infer_last_step, .decompose = last_step,
     .backward = {{TH_OP_LAST_STEP_BACKWARD, {DY}, {IN0}}}},
    {TH_OP_LAST_STEP_BACKWARD, "last_step backward", .inputs = "x"},
    {0},
};
/* clang-format on */
