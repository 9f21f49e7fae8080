/* Convolutions and linear layers, and the choice among the ways to compute them. That follows from
 * the sizes alone, by rules that were measured on an H200. */
#include "operations/layers.h"

#define MOST_TEMPORARY_ELEMENTS (INT64_C(1) << 29)
/* Patches of this size cost little more than a launch. */
#define MOST_CACHED_ELEMENTS (INT64_C(5) << 20)
#define FEWEST_TILED_CHANNELS 16

static void layer_by_cudnn(builder *b, const layer *job)
{
    /* cuDNN writes the type that it reads. */
    view weight = job->result == COMPUTES_WEIGHT ? write_activation(b, job->weight_id)
                                                 : read_operand(b, job->weight_id);
    dnn_call op = {.operands = {job->x, weight, job->y}};
    if (b->status == TH_OK)
        b->status = convolver_find(b->gpu, &job->sizes, job->result, &op.chosen, b->error);
    if (b->status != TH_OK)
        return;
    op.workspace = builder_scratch(b, dnn_workspace_floats(op.chosen), ELEMENT_FP32);
    builder_emit(b, &convolution_method, &op);
}

static void layer_by_channels(builder *b, const layer *job)
{
    const window *w = &job->sizes;
    depthwise op = {.x = job->x,
                    .y = job->y,
                    .rows = kernel_axis_of(&w->rows),
                    .columns = kernel_axis_of(&w->columns),
                    .batch = w->batch,
                    .channels = w->groups,
                    .is_backward = job->result == COMPUTES_X};
    if (job->result != COMPUTES_WEIGHT) {
        op.weight = read_fp32(b, job->weight_id);
        builder_emit(b, &depthwise_method, &op);
        return;
    }
    const int64_t elements = th_shape_count(tensor_shape(b, job->weight_id));
    op.parts = depthwise_parts(&op);
    op.weight = builder_scratch(b, op.parts * elements, ELEMENT_FP32);
    builder_emit(b, &depthwise_method, &op);
    sums_add_up(b, &(partial_sums){.parts = op.weight, .size = {1, 0, elements, op.parts / 2}},
                (whole_sums){.both = write_fp32(b, job->weight_id), .factor = 1});
}

static bool suits_channels(const window *w)
{
    const int64_t side = w->columns.kernel;
    return w->groups == w->input_channels && w->groups == w->output_channels &&
           w->groups % DEPTHWISE_CHANNELS == 0 && w->rows.kernel == side &&
           (side == 3 || side == 5 || side == 7) && w->columns.stride <= 2;
}

static bool takes_each_pixel(const window_axis *along)
{
    return along->kernel == 1 && along->padding == 0 && along->output == along->input;
}

static bool always_covers(const window_axis *along)
{
    return axis_source(along, along->output - 1, 0) <= 0 &&
           axis_source(along, 0, along->kernel) >= along->input;
}

static bool suits_winograd(const layer *job)
{
    const window *w = &job->sizes;
    return w->rows.kernel == 3 && w->columns.kernel == 3 && w->rows.stride == 1 &&
           w->columns.stride == 1 && w->input_channels >= FEWEST_TILED_CHANNELS &&
           w->output_channels >= FEWEST_TILED_CHANNELS &&
           winograd_elements(w, job->result) <= MOST_TEMPORARY_ELEMENTS;
}

/* On tensor cores cuDNN is at its best with many channels, a stride of 1 and a large output. */
static bool patches_beat_tensor_cores(const builder *b, const layer *job)
{
    const window *w = &job->sizes;
    const bool is_small = patches_elements(w) <= MOST_CACHED_ELEMENTS;
    if (w->input_channels < WIDE || w->rows.kernel * w->columns.kernel == 1)
        return true;
    if (job->result == COMPUTES_X)
        return is_small && w->rows.stride * w->columns.stride > 1;
    return job->result == COMPUTES_WEIGHT &&
           (w->input_channels <= 2 * WIDE || (is_small && b->gpu->precision == TH_PRECISION_TF32));
}

/* Without tensor cores, cuBLAS is several times faster than cuDNN's deterministic engines. */
static void (*way_for(const builder *b, const layer *job))(builder *, const layer *)
{
    const window *w = &job->sizes;
    const bool is_fp32 = b->gpu->precision == TH_PRECISION_FP32;
    if (w->groups > 1)
        return suits_channels(w) ? layer_by_channels : layer_by_cudnn;
    if (takes_each_pixel(&w->rows) && takes_each_pixel(&w->columns))
        return layer_by_pixels;
    if (always_covers(&w->rows) && always_covers(&w->columns) &&
        w->rows.output * w->columns.output <= 4)
        return layer_by_images;
    if (is_fp32 && suits_winograd(job))
        return layer_by_winograd;
    if (patches_elements(w) <= MOST_TEMPORARY_ELEMENTS &&
        (is_fp32 || patches_beat_tensor_cores(b, job)))
        return layer_by_patches;
    return layer_by_cudnn;
}

static void compute(builder *b, layer job)
{
    job.sizes = window_of(b->program, b->node);
    way_for(b, &job)(b, &job);
}

/* The bias joins whatever reads y. */
void emit_layer(builder *b)
{
    const int32_t *in = b->node->inputs, y = b->node->outputs[0];
    view bare = builder_scratch(b, th_shape_count(tensor_shape(b, y)), b->activation_type);
    compute(b, (layer){.result = COMPUTES_Y,
                       .x_id = in[0],
                       .weight_id = in[1],
                       .x = read_operand(b, in[0]),
                       .y = bare});
    if (b->node->input_count < 3) {
        tensor_define(b, y, CHANNELS_LAST, bare);
        return;
    }
    formula biased = tensor_formula(b, y, bare);
    biased.shift = read_fp32(b, in[2]);
    tensor_defer(b, y, b->activation_type, biased);
}

void emit_layer_backward_data(builder *b)
{
    const int32_t *in = b->node->inputs, dx = b->node->outputs[0];
    view dy = read_operand(b, in[0]);
    compute(b, (layer){.result = COMPUTES_X,
                       .x_id = dx,
                       .weight_id = in[1],
                       .x = write_activation(b, dx),
                       .y = dy});
}

void emit_layer_backward_weights(builder *b)
{
    const int32_t *in = b->node->inputs, *out = b->node->outputs;
    if (out[1] != TH_NO_TENSOR) {
        const partial_sums sums = sums_of_tensor(b, in[0], 1);
        b->is_aside = !sums.stored.value;
        builder_emit(b, &partial_sums_method, &sums);
        b->is_aside = true;
        sums_add_up(b, &sums, (whole_sums){.first = write_fp32(b, out[1]), .factor = 1});
        b->is_aside = false;
    }
    if (out[0] == TH_NO_TENSOR)
        return;
    view dy = read_operand(b, in[0]), x = read_operand(b, in[1]);
    b->is_aside = true;
    compute(
        b, (layer){.result = COMPUTES_WEIGHT, .x_id = in[1], .weight_id = out[0], .x = x, .y = dy});
    b->is_aside = false;
}
