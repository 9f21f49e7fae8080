#include "ir/nodes.h"

#include <inttypes.h>

enum {
    IN_MODEL = 1,
    IN_UPDATE = 2
};

static const int64_t no_keys[] = {0};
static const int64_t convolution_keys[] = {TH_ATTRIBUTE_STRIDE_H,  TH_ATTRIBUTE_STRIDE_W,
                                           TH_ATTRIBUTE_PADDING_H, TH_ATTRIBUTE_PADDING_W,
                                           TH_ATTRIBUTE_GROUPS,    0};
static const int64_t pool_keys[] = {
    TH_ATTRIBUTE_STRIDE_H, TH_ATTRIBUTE_STRIDE_W, TH_ATTRIBUTE_PADDING_H, TH_ATTRIBUTE_PADDING_W,
    TH_ATTRIBUTE_KERNEL_H, TH_ATTRIBUTE_KERNEL_W, TH_ATTRIBUTE_CEIL_MODE, 0};
static const int64_t layer_norm_keys[] = {TH_ATTRIBUTE_EPSILON, 0};
static const int64_t adaptive_pool_keys[] = {TH_ATTRIBUTE_OUTPUT_H, TH_ATTRIBUTE_OUTPUT_W, 0};
static const int64_t batch_norm_keys[] = {TH_ATTRIBUTE_EPSILON, TH_ATTRIBUTE_MOMENTUM,
                                          TH_ATTRIBUTE_BATCH_STATISTICS, 0};
static const int64_t loss_keys[] = {TH_ATTRIBUTE_LABEL_SMOOTHING, 0};
static const int64_t dropout_keys[] = {TH_ATTRIBUTE_PROBABILITY, TH_ATTRIBUTE_RANDOM_STREAM, 0};
static const int64_t constant_keys[] = {TH_ATTRIBUTE_VALUE, 0};

typedef struct signature {
    uint32_t operation, programs, fewest_inputs, most_inputs, outputs;
    const int64_t *keys; /* ends with 0 */
} signature;

static const signature signatures[] = {
    {TH_OP_CONV2D, IN_MODEL, 2, 3, 1, convolution_keys},
    {TH_OP_CONV2D_BACKWARD_DATA, IN_MODEL, 2, 2, 1, convolution_keys},
    {TH_OP_CONV2D_BACKWARD_WEIGHTS, IN_MODEL, 2, 2, 2, convolution_keys},
    {TH_OP_LINEAR, IN_MODEL, 2, 3, 1, no_keys},
    {TH_OP_LINEAR_BACKWARD_DATA, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_LINEAR_BACKWARD_WEIGHTS, IN_MODEL, 2, 2, 2, no_keys},
    {TH_OP_BATCH_NORM, IN_MODEL, 5, 5, 3, batch_norm_keys},
    {TH_OP_BATCH_NORM_BACKWARD, IN_MODEL, 5, 5, 3, batch_norm_keys},
    {TH_OP_RELU, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_RELU_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_MAX_POOL2D, IN_MODEL, 1, 1, 1, pool_keys},
    {TH_OP_MAX_POOL2D_BACKWARD, IN_MODEL, 2, 2, 1, pool_keys},
    {TH_OP_ADAPTIVE_AVG_POOL2D, IN_MODEL, 1, 1, 1, adaptive_pool_keys},
    {TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD, IN_MODEL, 1, 1, 1, adaptive_pool_keys},
    {TH_OP_FLATTEN, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_FLATTEN_BACKWARD, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_EMBEDDING, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_EMBEDDING_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_LSTM, IN_MODEL, 5, 5, 3, no_keys},
    {TH_OP_LSTM_BACKWARD, IN_MODEL, 7, 7, 5, no_keys},
    {TH_OP_LAST_STEP, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_LAST_STEP_BACKWARD, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_DROPOUT, IN_MODEL, 1, 1, 1, dropout_keys},
    {TH_OP_STOCHASTIC_DEPTH, IN_MODEL, 1, 1, 1, dropout_keys},
    {TH_OP_AVG_POOL2D, IN_MODEL, 1, 1, 1, pool_keys},
    {TH_OP_AVG_POOL2D_BACKWARD, IN_MODEL, 1, 1, 1, pool_keys},
    {TH_OP_CONCAT, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_CONCAT_BACKWARD, IN_MODEL, 1, 1, 2, no_keys},
    {TH_OP_LAYER_NORM, IN_MODEL, 3, 3, 1, layer_norm_keys},
    {TH_OP_LAYER_NORM_BACKWARD, IN_MODEL, 3, 3, 3, layer_norm_keys},
    {TH_OP_GELU, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_GELU_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_SILU, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_SILU_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_SIGMOID, IN_MODEL, 1, 1, 1, no_keys},
    {TH_OP_SIGMOID_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_MULTIPLY_BACKWARD, IN_MODEL, 2, 2, 1, no_keys},
    {TH_OP_CROSS_ENTROPY, IN_MODEL, 2, 2, 2, loss_keys},
    {TH_OP_CROSS_ENTROPY_BACKWARD, IN_MODEL, 3, 3, 1, loss_keys},
    {TH_OP_ADD, IN_MODEL | IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_COPY, IN_UPDATE, 1, 1, 1, no_keys},
    {TH_OP_CONSTANT, IN_UPDATE, 0, 0, 1, constant_keys},
    {TH_OP_SUBTRACT, IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_MULTIPLY, IN_MODEL | IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_DIVIDE, IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_MINIMUM, IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_MAXIMUM, IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_SQRT, IN_UPDATE, 1, 1, 1, no_keys},
    {TH_OP_ABS, IN_UPDATE, 1, 1, 1, no_keys},
    {TH_OP_GREATER, IN_UPDATE, 2, 2, 1, no_keys},
    {TH_OP_SELECT, IN_UPDATE, 3, 3, 1, no_keys},
    {TH_OP_SUM, IN_UPDATE, 1, 1, 1, no_keys},
};

static th_status node_check(const th_node *node, uint32_t program, th_error *error)
{
    const signature *known = NULL;
    for (size_t i = 0; i < TH_COUNT(signatures); i++)
        if (signatures[i].operation == node->operation && (signatures[i].programs & program))
            known = &signatures[i];
    if (!known)
        return th_fail(error, TH_UNSUPPORTED, "%s: this backend has no operation %u for %s",
                       node->name, node->operation, program == IN_MODEL ? "models" : "optimizers");
    if (node->input_count < known->fewest_inputs || node->input_count > known->most_inputs ||
        node->output_count != known->outputs)
        return th_fail(error, TH_UNSUPPORTED,
                       "%s: this backend has no operation %u with %u inputs and %u outputs",
                       node->name, node->operation, node->input_count, node->output_count);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        const int64_t *key = known->keys;
        while (*key && *key != node->attributes[i].key)
            key++;
        if (!*key)
            return th_fail(error, TH_UNSUPPORTED,
                           "%s: this backend knows no attribute %" PRId64 " of operation %u",
                           node->name, node->attributes[i].key, node->operation);
    }
    return TH_OK;
}

th_status program_check(const th_program *program, th_error *error)
{
    for (int32_t i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].shape.type != TH_FLOAT32 &&
            program->tensors[i].place != TH_PLACE_INPUT)
            return th_fail(error, TH_UNSUPPORTED, "this backend takes integers only as inputs");
    for (int32_t i = 0; i < program->node_count; i++)
        TH_TRY(node_check(&program->nodes[i],
                          program->kind == TH_PROGRAM_UPDATE ? IN_UPDATE : IN_MODEL, error));
    return TH_OK;
}

bool has_soft_targets(const th_program *program, const th_node *node)
{
    return program->tensors[node->inputs[0]].shape.rank ==
           program->tensors[node->inputs[1]].shape.rank;
}

/* The first value of an input that is not in 0 .. count, or NULL. */
static const int64_t *first_outside(const th_tensor *input, const th_run *run, int64_t count)
{
    const int64_t *index = run->inputs[input->at], *end = index + th_shape_count(&input->shape);
    for (; index < end; index++)
        if (*index < 0 || *index >= count)
            return index;
    return NULL;
}

static th_status words_check(const th_node *node, const th_tensor *ids, int64_t words,
                             const th_run *run, th_error *error)
{
    const int64_t *stray = first_outside(ids, run, words);
    return stray ? th_fail(error, TH_INVALID,
                           "%s: a sample has the id %" PRId64 ", but the layer knows %" PRId64
                           " words; the data and the model must share a vocabulary",
                           node->name, *stray, words)
                 : TH_OK;
}

static th_status classes_check(const th_tensor *scores, const th_tensor *classes, const th_run *run,
                               th_error *error)
{
    int64_t count = extent_of_rows(&scores->shape).channels;
    const int64_t *stray = first_outside(classes, run, count);
    return stray ? th_fail(error, TH_INVALID,
                           "a sample has class %" PRId64 ", but the model scores %" PRId64
                           " classes; set [model] classes",
                           *stray, count)
                 : TH_OK;
}

th_status indices_check(const th_program *program, const th_run *run, th_error *error)
{
    const th_tensor *all = program->tensors;
    for (const th_node *node = program->nodes; node < program->nodes + program->node_count;
         node++) {
        const int32_t *in = node->inputs;
        bool is_loss = node->operation == TH_OP_CROSS_ENTROPY ||
                       node->operation == TH_OP_CROSS_ENTROPY_BACKWARD;
        if (is_loss && !has_soft_targets(program, node))
            TH_TRY(classes_check(&all[in[0]], &all[in[1]], run, error));
        if (node->operation == TH_OP_EMBEDDING)
            TH_TRY(words_check(node, &all[in[0]], all[in[1]].shape.dims[0], run, error));
        if (node->operation == TH_OP_EMBEDDING_BACKWARD)
            TH_TRY(words_check(node, &all[in[1]], all[node->outputs[0]].shape.dims[0], run, error));
    }
    return TH_OK;
}

extent extent_of(const th_shape *shape)
{
    extent result = {1, 1, 1, 1};
    int64_t *dims[] = {&result.batch, &result.channels, &result.height, &result.width};
    for (uint32_t i = 0; i < shape->rank; i++)
        *dims[i < 3 ? i : 3] *= shape->dims[i];
    return result;
}

extent extent_of_rows(const th_shape *shape)
{
    int64_t columns = shape->dims[shape->rank - 1];
    return (extent){th_shape_count(shape) / columns, columns, 1, 1};
}

extent extent_of_features(const th_shape *shape)
{
    return shape->rank == 4 ? extent_of(shape) : extent_of_rows(shape);
}

recurrence recurrence_of(const th_program *program, const th_node *node)
{
    bool is_forward = node->operation == TH_OP_LSTM;
    const int64_t *x = program->tensors[node->inputs[is_forward ? 0 : 1]].shape.dims;
    const int64_t *y = program->tensors[is_forward ? node->outputs[0] : node->inputs[0]].shape.dims;
    return (recurrence){x[0], x[1], x[2], y[2]};
}

/* The tensors that have the shapes of the forward operation's x, y and weight. */
typedef struct roles {
    int32_t x, y, weight;
} roles;

static roles roles_of(const th_node *node)
{
    switch (node->operation) {
    case TH_OP_CONV2D:
    case TH_OP_LINEAR:
        return (roles){node->inputs[0], node->outputs[0], node->inputs[1]};
    case TH_OP_CONV2D_BACKWARD_DATA:
    case TH_OP_LINEAR_BACKWARD_DATA:
        return (roles){node->outputs[0], node->inputs[0], node->inputs[1]};
    case TH_OP_CONV2D_BACKWARD_WEIGHTS:
    case TH_OP_LINEAR_BACKWARD_WEIGHTS:
        return (roles){node->inputs[1], node->inputs[0], node->outputs[0]};
    case TH_OP_MAX_POOL2D_BACKWARD:
    case TH_OP_AVG_POOL2D_BACKWARD:
    case TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD:
        return (roles){node->outputs[0], node->inputs[0], TH_NO_TENSOR};
    default:
        return (roles){node->inputs[0], node->outputs[0], TH_NO_TENSOR};
    }
}

static axis axis_of(const th_node *node, int64_t input, int64_t output, int64_t kernel_key,
                    int64_t stride_key, int64_t padding_key)
{
    int64_t stride = (int64_t)th_node_attribute(node, stride_key);
    return (axis){input, output, (int64_t)th_node_attribute(node, kernel_key), stride ? stride : 1,
                  (int64_t)th_node_attribute(node, padding_key)};
}

window window_of(const th_program *program, const th_node *node)
{
    roles role = roles_of(node);
    extent x = extent_of_features(&program->tensors[role.x].shape);
    extent y = extent_of_features(&program->tensors[role.y].shape);
    int64_t groups = (int64_t)th_node_attribute(node, TH_ATTRIBUTE_GROUPS);
    window result = {x.batch,
                     x.channels,
                     y.channels,
                     axis_of(node, x.height, y.height, TH_ATTRIBUTE_KERNEL_H, TH_ATTRIBUTE_STRIDE_H,
                             TH_ATTRIBUTE_PADDING_H),
                     axis_of(node, x.width, y.width, TH_ATTRIBUTE_KERNEL_W, TH_ATTRIBUTE_STRIDE_W,
                             TH_ATTRIBUTE_PADDING_W),
                     groups ? groups : 1};
    if (role.weight != TH_NO_TENSOR) {
        extent weight = extent_of(&program->tensors[role.weight].shape);
        result.rows.kernel = weight.height;
        result.columns.kernel = weight.width;
    }
    return result;
}

int64_t gradients_final_from(const th_program *program, int32_t nodes_done)
{
    int64_t from = 0;
    for (int32_t i = nodes_done; i < program->node_count; i++)
        for (uint32_t j = 0; j < program->nodes[i].output_count; j++) {
            int32_t id = program->nodes[i].outputs[j];
            if (id == TH_NO_TENSOR || program->tensors[id].place != TH_PLACE_GRADIENT)
                continue;
            int64_t end = program->tensors[id].at + th_shape_count(&program->tensors[id].shape);
            from = end > from ? end : from;
        }
    return from;
}
