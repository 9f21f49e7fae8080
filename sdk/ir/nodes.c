#include "ir/nodes.h"

#include "table.h"

#include <inttypes.h>
#include <string.h>

/* The host folds the first two, and makes a reshape of the third. */
static bool is_for_backends(const operation *row)
{
    return row->code != TH_OP_CONSTANT && row->code != TH_OP_IOTA && row->code != TH_OP_DETACH &&
           (!row->decompose || operation_may_be_claimed(row));
}

static th_status node_check(const th_node *node, bool is_update, th_error *error)
{
    const operation *row = operation_find(node->operation);
    if (!row || (is_update ? !(row->flags & FOR_OPTIMIZERS) : !is_for_backends(row)))
        return th_fail(error, TH_UNSUPPORTED, "%s: this backend has no operation %u for %s",
                       node->name, node->operation, is_update ? "optimizers" : "models");
    const size_t most = strlen(row->inputs);
    if (node->input_count + row->optional_inputs < most || node->input_count > most ||
        node->output_count != 1 + row->further_outputs)
        return th_fail(error, TH_UNSUPPORTED,
                       "%s: this backend has no operation %u with %u inputs and %u outputs",
                       node->name, node->operation, node->input_count, node->output_count);
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (!operation_rule(row, node->attributes[i].key))
            return th_fail(error, TH_UNSUPPORTED,
                           "%s: this backend knows no attribute %" PRId64 " of operation %u",
                           node->name, node->attributes[i].key, node->operation);
    return TH_OK;
}

th_status program_check(const th_program *program, th_error *error)
{
    for (int32_t i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].shape.type != TH_FLOAT32 &&
            program->tensors[i].place != TH_PLACE_INPUT)
            return th_fail(error, TH_UNSUPPORTED, "this backend takes integers only as inputs");
    for (int32_t i = 0; i < program->node_count; i++)
        TH_TRY(node_check(&program->nodes[i], program->kind == TH_PROGRAM_UPDATE, error));
    return TH_OK;
}

bool claims_layers(const th_program *program, const th_node *node, uint32_t precision)
{
    (void)precision;
    const th_shape *x = node_input_shape(program, node, 0);
    switch (node->operation) {
    case TH_OP_ATTEND:
    case TH_OP_ROTATE:
    case TH_OP_SOFTMAX:
    case TH_OP_RMS_NORM:
    case TH_OP_GELU_TANH:
    case TH_OP_HARDSIGMOID:
    case TH_OP_HARDSWISH:
        return false;
    case TH_OP_EMBEDDING:
        return x->type == TH_INT64 && x->rank >= 1 && x->rank <= 2;
    case TH_OP_CROSS_ENTROPY:
        return node->input_count == 2 && node_input_shape(program, node, 1)->type == TH_INT64 &&
               (x->rank == 2 || x->rank == 3) &&
               node_integer(node, TH_ATTRIBUTE_AXIS) == x->rank - 1;
    case TH_OP_CONCAT:
        return (x->rank == 2 || x->rank == 4) && node_integer(node, TH_ATTRIBUTE_AXIS) == 1;
    default:
        return x->rank >= 2 && x->rank <= 4;
    }
}

bool has_soft_targets(const th_program *program, const th_node *node)
{
    return program->tensors[node->inputs[0]].shape.rank ==
           program->tensors[node->inputs[1]].shape.rank;
}

/* The first value of an input that is not in 0 .. count nor `allowed`, or NULL. */
static const int64_t *first_outside(const th_tensor *input, const th_run *run, int64_t count,
                                    int64_t allowed)
{
    const int64_t *index = run->inputs[input->at], *end = index + th_shape_count(&input->shape);
    for (; index < end; index++)
        if ((*index < 0 || *index >= count) && *index != allowed)
            return index;
    return NULL;
}

static th_status words_check(const th_node *node, const th_tensor *ids, int64_t words,
                             const th_run *run, th_error *error)
{
    const int64_t *stray = first_outside(ids, run, words, 0);
    return stray ? th_fail(error, TH_INVALID,
                           "%s: a sample has the id %" PRId64 ", but the layer knows %" PRId64
                           " words; the data and the model must share a vocabulary",
                           node->name, *stray, words)
                 : TH_OK;
}

static th_status classes_check(const th_node *node, const th_tensor *scores,
                               const th_tensor *classes, const th_run *run, th_error *error)
{
    int64_t count = extent_of_rows(&scores->shape).channels;
    const int64_t *stray =
        first_outside(classes, run, count, node_integer(node, TH_ATTRIBUTE_IGNORE_INDEX));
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
            TH_TRY(classes_check(node, &all[in[0]], &all[in[1]], run, error));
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

indexing indexing_of(const th_program *program, const th_node *node)
{
    const uint32_t at = (uint32_t)node_integer(node, TH_ATTRIBUTE_AXIS);
    const th_shape *index = node_input_shape(program, node, 1);
    const th_shape *whole = node->operation == TH_OP_GATHER ? node_input_shape(program, node, 0)
                                                            : node_output_shape(program, node);
    const int64_t inner = shape_span(index, at + 1, index->rank);
    return (indexing){.outer = shape_span(whole, 0, at),
                      .length = whole->dims[at],
                      .picks = index->dims[at],
                      .inner = shape_span(whole, at + 1, whole->rank),
                      .outer_stride = shape_span(index, 0, at) > 1 ? index->dims[at] * inner : 0,
                      .pick_stride = inner,
                      .inner_stride = inner > 1};
}

batched_product batched_product_of(const th_program *program, const th_node *node)
{
    const th_shape *y = node_output_shape(program, node);
    const uint32_t rows = y->rank - 2;
    const bool transposes_a = node_integer(node, TH_ATTRIBUTE_TRANSPOSE_A);
    return (batched_product){
        shape_span(y, 0, rows), y->dims[rows],
        y->dims[rows + 1],      node_input_shape(program, node, 0)->dims[rows + !transposes_a],
        transposes_a,           node_integer(node, TH_ATTRIBUTE_TRANSPOSE_B)};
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

static window_axis axis_of(const th_node *node, int64_t input, int64_t output, int64_t kernel_key,
                           int64_t stride_key, int64_t padding_key)
{
    int64_t stride = (int64_t)th_node_attribute(node, stride_key);
    return (window_axis){input, output, (int64_t)th_node_attribute(node, kernel_key),
                         stride ? stride : 1, (int64_t)th_node_attribute(node, padding_key)};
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
