/* Operations that only move values. */
#include "operations/operations.h"

#include <string.h>

typedef struct clearing {
    view target;
    int64_t elements;
} clearing;

static th_status clearing_launch(const void *arguments, const pass *now, th_error *error)
{
    const clearing *op = arguments;
    CUDA_TRY(cudaMemsetAsync, op->target.data, 0, op->elements * element_bytes(op->target.type),
             now->stream);
    return TH_OK;
}

static METHOD(clearing, clearing, target, clearing_launch);

static view write_zeros(builder *b, int32_t id, int32_t type)
{
    const clearing op = {tensor_write(b, id, CHANNELS_LAST, type),
                         th_shape_count(tensor_shape(b, id))};
    builder_emit(b, &clearing_method, &op);
    return op.target;
}

void emit_reshape(builder *b)
{
    tensor_alias(b, b->node->outputs[0], b->node->inputs[0]);
}

/* A tensor that is the first or the last columns of a wider matrix. */
typedef struct slice {
    int32_t narrow;
    view wide;
    int64_t wide_width;
    bool is_last;
} slice;

static columns_copy copy_of(const builder *b, const slice *part)
{
    const formula size = tensor_formula(b, part->narrow, (view){0});
    return (columns_copy){.rows = size.rows,
                          .width = size.channels,
                          .from_width = size.channels,
                          .to_width = size.channels};
}

static void slice_insert(builder *b, slice part)
{
    columns_copy op = copy_of(b, &part);
    op.from = read_any(b, part.narrow);
    op.to = part.wide;
    op.to_width = part.wide_width;
    op.to_first = part.is_last ? part.wide_width - op.width : 0;
    builder_emit(b, &columns_copy_method, &op);
}

static void slice_extract(builder *b, slice part)
{
    columns_copy op = copy_of(b, &part);
    op.to = write_activation(b, part.narrow);
    op.from = part.wide;
    op.from_width = part.wide_width;
    op.from_first = part.is_last ? part.wide_width - op.width : 0;
    builder_emit(b, &columns_copy_method, &op);
}

/* A part in fp32 may hold integers, which must not be rounded. */
void emit_concat(builder *b)
{
    const int32_t *in = b->node->inputs, y = b->node->outputs[0];
    const int32_t type = b->tensors[in[0]].type;
    view whole =
        tensor_write(b, y, CHANNELS_LAST, type == b->tensors[in[1]].type ? type : ELEMENT_FP32);
    for (int part = 0; part < 2; part++)
        slice_insert(b, (slice){in[part], whole, tensor_shape(b, y)->dims[1], part});
}

void emit_concat_backward(builder *b)
{
    const int32_t dy = b->node->inputs[0], *out = b->node->outputs;
    for (int part = 0; part < 2; part++)
        if (out[part] != TH_NO_TENSOR)
            slice_extract(b,
                          (slice){out[part], read_any(b, dy), tensor_shape(b, dy)->dims[1], part});
}

void emit_last_step(builder *b)
{
    const int32_t x = b->node->inputs[0];
    const int64_t *dims = tensor_shape(b, x)->dims;
    slice_extract(b, (slice){b->node->outputs[0], read_any(b, x), dims[1] * dims[2], true});
}

void emit_last_step_backward(builder *b)
{
    const int32_t dx = b->node->outputs[0];
    const int64_t *dims = tensor_shape(b, dx)->dims;
    slice_insert(b, (slice){b->node->inputs[0], write_zeros(b, dx, b->activation_type),
                            dims[1] * dims[2], true});
}

void emit_embedding(builder *b)
{
    const int32_t *in = b->node->inputs, y = b->node->outputs[0];
    columns_copy op = copy_of(b, &(slice){.narrow = y});
    op.ids = read_any(b, in[0]);
    op.from = read_fp32(b, in[1]);
    op.to = write_activation(b, y);
    builder_emit(b, &columns_copy_method, &op);
}

/* The host chains the rows of each word as it uploads the ids, so that the sums need no atomics. */
void emit_embedding_backward(builder *b)
{
    const int32_t *in = b->node->inputs, dweight = b->node->outputs[0];
    const formula size = tensor_formula(b, in[0], read_any(b, in[0]));
    value links = {.area = AREA_INPUTS,
                   .bytes = size.rows * (int64_t)sizeof(word_link),
                   .input = b->program->tensors[in[1]].at,
                   .words = tensor_shape(b, dweight)->dims[0]};
    if ((links.contents = builder_allocate(b, links.words * sizeof(int32_t))))
        memset(links.contents, 0xFF, links.words * sizeof(int32_t));
    const word_sums op = {.dy = size.x,
                          .ids = read_any(b, in[1]),
                          .links = builder_value(b, links, ELEMENT_FP32),
                          .dweight = write_zeros(b, dweight, ELEMENT_FP32),
                          .rows = size.rows,
                          .channels = size.channels};
    builder_emit(b, &word_sums_method, &op);
}
