/* Turns a program's nodes into steps. It keeps its first error, after which nothing is added.
 *
 * A tensor may exist in several forms, and an operation asks for the one that it needs. A tensor
 * that is a formula of others is computed only when it is asked for, so that the formula may still
 * grow.
 */
#ifndef CUDA_BUILDER_H
#define CUDA_BUILDER_H

#include "ir/loss_head.h"
#include "plan/plan.h"

enum layout {
    CHANNELS_LAST,
    PLAIN, /* PyTorch's order; only for a tensor of rank 4 can that differ */
    LAYOUTS
};

#define ANY_TYPE (-1) /* our own kernels read either */

/* A tensor as a convolution last made a matrix of it, for a node with that window. */
typedef struct lowering {
    view matrix;
    window sizes;
} lowering;

typedef struct tensor_forms {
    enum layout layout; /* of the original */
    int32_t type;
    view views[LAYOUTS][ELEMENT_TYPES];
    formula pending; /* has an x until the original is computed */
    int32_t readers;
    bool is_written; /* by a node, and for a buffer by one so far */
    view winners;    /* of the last max pooling of this tensor */
    const th_node *winners_of;
    lowering patches, spread; /* as an x, and as a weight */
} tensor_forms;

typedef struct builder {
    device *gpu;
    plan *made;
    const th_program *program;
    const th_node *node;
    int32_t activation_type; /* also that of the products' operands */
    bool is_aside;           /* what is emitted goes to the side stream */
    view run_values;
    tensor_forms *tensors;
    LIST_OF(loss_head) heads; /* those so far that are computed in pieces */
    conversions packing;      /* of the state; they start before all else */

    int64_t packed_floats;
    conversions gradients; /* into their places; they wait until there are enough */
    th_status status;
    th_error *error;
} builder;

/* A new zeroed last item, or NULL after a failure. */
#define builder_append(b, list)                                                                    \
    builder_grow(b, (void **)&(list)->items, &(list)->count, &(list)->capacity,                    \
                 sizeof *(list)->items)
void *builder_grow(builder *b, void **items, int32_t *count, int32_t *capacity, size_t item_bytes);

/* Zeroed memory for free(), or NULL after a failure. */
void *builder_allocate(builder *b, size_t bytes);

/* The plan takes over the value's contents. */
view builder_value(builder *b, value described, int32_t type);
view builder_scratch(builder *b, int64_t elements, int32_t type);

view builder_run_values(builder *b);

void builder_emit(builder *b, const method *how, const void *arguments);

/* Emits a step that reads only the original of tensor `id`. For the state, it goes to the front of
 * the side stream. */
void builder_prepare(builder *b, int32_t id, const method *how, const void *arguments);

/* Sends the floats from float `first` of a value to the host, as a tensor that is an output. */
void builder_download(builder *b, view from, int64_t first, const th_tensor *output);

/* These take a tensor's id. For TH_NO_TENSOR the views are absent. */
const th_shape *tensor_shape(const builder *b, int32_t id);
view tensor_read(builder *b, int32_t id, enum layout layout, int32_t type);
view tensor_write(builder *b, int32_t id, enum layout layout, int32_t type);

/* The tensor is this value, which is already written. */
void tensor_define(builder *b, int32_t id, enum layout layout, view as);

/* The tensor has the elements of `source`, in PyTorch's order. */
void tensor_alias(builder *b, int32_t id, int32_t source);

/* Whether it can be read by now. */
bool tensor_is_known(const builder *b, int32_t id);

/* The tensor is this formula, channels-last. */
void tensor_defer(builder *b, int32_t id, int32_t type, formula of);

/* A formula that is just x, which has the tensor's shape. */
formula tensor_formula(const builder *b, int32_t id, view x);

/* Channels-last, for a kernel of our own. */
static inline view read_any(builder *b, int32_t id)
{
    return tensor_read(b, id, CHANNELS_LAST, ANY_TYPE);
}

static inline view read_fp32(builder *b, int32_t id)
{
    return tensor_read(b, id, CHANNELS_LAST, ELEMENT_FP32);
}

/* Channels-last, for a library. */
static inline view read_operand(builder *b, int32_t id)
{
    return tensor_read(b, id, CHANNELS_LAST, b->activation_type);
}

static inline view write_activation(builder *b, int32_t id)
{
    return tensor_write(b, id, CHANNELS_LAST, b->activation_type);
}

static inline view write_fp32(builder *b, int32_t id)
{
    return tensor_write(b, id, CHANNELS_LAST, ELEMENT_FP32);
}

/* After each node: starts its outputs on their way to the host or into the gradients. */
void builder_settle(builder *b);

/* After the last. Only then do buffers get their new values. */
void builder_finish(builder *b);

#endif
