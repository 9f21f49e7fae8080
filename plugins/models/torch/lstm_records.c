#include "lstm_records.h"

#include "operators/operators.h"

#define STATE_RANK 4

/* Their results have the axis where their inputs do. */
#define FOLLOWED                                                                                   \
    "linear cat dropout native_dropout relu tanh sigmoid gelu silu leaky_relu add sub mul "        \
    "softmax "                                                                                     \
    "log_softmax layer_norm clone contiguous to"

/* `mended` has the recorded rank of each tensor that had the axis. */
static void mend(const json_t *graph, const char *name, json_t *mended)
{
    const json_t *record = member(member(graph, "tensor_values"), name);
    json_t *sizes = json_object_get(record, "sizes");
    const size_t rank = json_array_size(sizes), axis = rank == STATE_RANK;
    if (integer_of(json_array_get(sizes, axis), "as_int") != 1)
        return;
    json_array_remove(sizes, axis);
    json_array_remove(json_object_get(record, "strides"), axis);
    json_object_set_new(mended, name, json_integer((json_int_t)rank));
}

static int64_t mended_rank(const json_t *node, const json_t *mended)
{
    int64_t rank = 0;
    EACH(input, member(node, "inputs"))
    {
        rank = rank ? rank : integer_of(mended, tensor_name(member(input, "arg")));
        EACH(item, member(member(input, "arg"), "as_tensors"))
        rank = rank ? rank : integer_of(mended, tensor_name(item));
    }
    return rank;
}

static bool is_followed(const call *op, int64_t rank)
{
    const int64_t axis = integer_of(argument(op->node, "dim"), "as_int");
    if (is_named(op, "select") || is_named(op, "squeeze"))
        return (axis == 0 && rank == STATE_RANK) ||
               (is_named(op, "squeeze") && (axis == -1 || !argument(op->node, "dim")));
    return name_is_listed(op->name, FOLLOWED);
}

static th_status mend_node(const json_t *graph, call *op, json_t *mended, th_error *error)
{
    const int64_t rank = mended_rank(op->node, mended);
    for (size_t i = 1; is_named(op, "lstm") && i <= 2; i++)
        if (json_array_size(member(member(member(graph, "tensor_values"), result_name(op, i)),
                                   "sizes")) == STATE_RANK)
            mend(graph, result_name(op, i), mended);
    if (!rank || name_is_listed(op->name, "lstm view reshape _assert_tensor_metadata"))
        return TH_OK;
    if (is_followed(op, rank)) {
        mend(graph, result_name(op, 0), mended);
        return TH_OK;
    }
    char path[256];
    node_module(op->node, path, sizeof path);
    return th_fail(error, TH_UNSUPPORTED,
                   "%s in %s reads an LSTM's last state, whose shape PyTorch has recorded wrongly; "
                   "first give the state its shape, as in h.reshape(-1, x.shape[0], hidden_size)",
                   op->name, path);
}

th_status lstm_records_mend(const json_t *graph, th_error *error)
{
    json_t *mended = json_object();
    th_status status = TH_OK;
    EACH(node, member(graph, "nodes"))
    {
        call op = {.node = node};
        call_name(&op);
        status = status == TH_OK ? mend_node(graph, &op, mended, error) : status;
    }
    json_decref(mended);
    return status;
}
