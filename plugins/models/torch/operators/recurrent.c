/* LSTM, GRU and plain recurrent layers. An LSTM that starts from zeros has a kernel; the rest is
 * unrolled. */
#include "operators.h"

typedef struct pass {
    call *op;
    th_value input_weight, hidden_weight, input_bias, hidden_bias;
    th_value projected;    /* the input's share of the gates, [N, T, gates x H] */
    th_value hidden, cell; /* [N, 1, H] */
} pass;

static th_value gate(th_value sums, int index, int64_t width)
{
    return th_narrow(sums, 2, index * width, width);
}

static th_value step(pass *at, int64_t time)
{
    const int64_t width = th_last_dim(at->hidden);
    const th_value given = th_narrow(at->projected, 1, time, 1);
    const th_value carried = linear_of(at->hidden, at->hidden_weight, at->hidden_bias),
                   sums = th_add(given, carried);
    if (is_named(at->op, "lstm")) {
        const th_value fresh =
            th_multiply(th_sigmoid(gate(sums, 0, width)), th_tanh(gate(sums, 2, width)));
        at->cell = th_add(th_multiply(th_sigmoid(gate(sums, 1, width)), at->cell), fresh);
        return th_multiply(th_sigmoid(gate(sums, 3, width)), th_tanh(at->cell));
    }
    if (!is_named(at->op, "gru"))
        return is_named(at->op, "rnn_tanh") ? th_tanh(sums) : th_relu(sums);
    const th_value recalled =
        th_multiply(th_sigmoid(gate(sums, 0, width)), gate(carried, 2, width));
    const th_value fresh = th_tanh(th_add(gate(given, 2, width), recalled));
    return th_add(fresh,
                  th_multiply(th_sigmoid(gate(sums, 1, width)), th_subtract(at->hidden, fresh)));
}

/* Joined by halves, so that each state is copied few times. */
static th_value unrolled(pass *at, int64_t first, int64_t count)
{
    if (count == 1)
        return at->hidden = step(at, first);
    const th_value earlier = unrolled(at, first, count / 2);
    return th_cat(earlier, unrolled(at, first + count / 2, count - count / 2), 1);
}

static th_value parameter(call *op, size_t index)
{
    tensor *found = list_tensor(op, "params", index);
    return found && found->value.graph ? tensor_read(found) : refuse(op, "it lacks a weight");
}

/* State `which` of the pass with this number, as [N, 1, H]. */
static th_value first_state(call *op, size_t which, int64_t index, bool *is_zeros)
{
    tensor *given = is_named(op, "lstm")
                        ? list_tensor(op, "hx", which)
                        : block_find(op->in, tensor_name(argument(op->node, "hx")));
    if (!given || !given->value.graph)
        return refuse(op, "it lacks its first state");
    *is_zeros &= given->is_zero;
    return th_transpose(th_narrow(tensor_read(given), 0, index, 1), 0, 1);
}

/* x: [N, T, I]. It leaves its last states in `at`. */
static th_value run_pass(pass *at, th_value x, int64_t index)
{
    call *op = at->op;
    const bool has_biases = flag(op, "has_biases", true);
    const size_t first = (size_t)index * (has_biases ? 4 : 2);
    bool is_zeros = true;
    at->input_weight = parameter(op, first);
    at->hidden_weight = parameter(op, first + 1);
    const th_value none = th_expand(th_number(x, 0), th_dim(at->input_weight, 0));
    at->input_bias = has_biases ? parameter(op, first + 2) : none;
    at->hidden_bias = has_biases ? parameter(op, first + 3) : none;
    at->hidden = first_state(op, 0, index, &is_zeros);
    at->cell = first_state(op, 1, index, &is_zeros);
    if (th_last_dim(at->hidden) != th_last_dim(at->cell))
        return refuse(op, "trainhost lacks proj_size");
    if (!is_named(op, "lstm") || !is_zeros || result_is_read(op, 2)) {
        at->projected = linear_of(x, at->input_weight, at->input_bias);
        return unrolled(at, 0, th_dim(x, 1));
    }
    const th_value inputs[] = {x, at->input_weight, at->hidden_weight, at->input_bias,
                               at->hidden_bias};
    const th_value y = op->graph->apply(op->graph, TH_OP_LSTM, inputs, 5, NULL, 0);
    at->hidden = th_narrow(y, 1, th_dim(y, 1) - 1, 1);
    return y;
}

static th_value appended(th_value so_far, th_value next, int64_t axis)
{
    return so_far.graph ? th_cat(so_far, next, axis) : next;
}

static th_value recurrent(call *op)
{
    const bool is_batch_first = flag(op, "batch_first", false);
    const int64_t directions = flag(op, "bidirectional", false) ? 2 : 1,
                  layers = integer(op, "num_layers", 1);
    if (argument(op->node, "batch_sizes") || op->from.rank != 3 || layers < 1)
        return refuse(op, "trainhost takes padded batches, and no packed sequences");
    th_value x = is_batch_first ? op->x : th_transpose(op->x, 0, 1), hiddens = {0}, cells = {0};
    for (int64_t layer = 0; layer < layers && !op->in->shared->has_failed; layer++) {
        th_value y = {0};
        x = layer ? th_dropout(x, is_training(op, "train") ? number(op, "dropout", 0) : 0) : x;
        for (int64_t is_reversed = 0; is_reversed < directions; is_reversed++) {
            pass at = {.op = op};
            const th_value states =
                run_pass(&at, is_reversed ? flipped(x, 1) : x, layer * directions + is_reversed);
            y = appended(y, is_reversed ? flipped(states, 1) : states, 2);
            hiddens = appended(hiddens, th_transpose(at.hidden, 0, 1), 0);
            cells = appended(cells, th_transpose(at.cell, 0, 1), 0);
        }
        x = y;
    }
    if (!hiddens.graph)
        return x;
    give(op, 1, hiddens);
    give(op, 2, cells);
    return is_batch_first ? x : th_transpose(x, 0, 1);
}

const operator_row recurrent_operators[] = {
    {"lstm gru rnn_tanh rnn_relu", .describe = recurrent},
    {0},
};
