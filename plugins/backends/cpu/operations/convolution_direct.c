/* Convolutions by oneDNN, a sample at a time. */
#include "convolution.h"

#include <string.h>

enum {
    IMAGE_SAMPLE_GRADIENT = IMAGE_SCRATCH + 1
};

/* The operands of the steps that reorder. PADDED is the weight with the channels of pixels. */
enum {
    WEIGHT,
    PACKED,
    PADDED,
    REORDER_SCRATCH
};

/* The floats of one output channel's filters over so many input channels. */
static int64_t filter_floats(const window *w, int64_t channels)
{
    return channels * w->rows.kernel * w->columns.kernel;
}

static void reorder(const frame *at)
{
    if (!onednn_convolution_reorder(at->step->detail, at->thread, at->operands[PADDED],
                                    at->operands[PACKED], at->operands[REORDER_SCRATCH]))
        *at->failed = true;
}

static void run_pack(const frame *at)
{
    const window *w = &at->step->window;
    int64_t floats = filter_floats(w, w->input_channels);
    int64_t padded = filter_floats(w, kernels_padded(at->kernels, w->input_channels));
    memset(at->operands[PADDED], 0, frame_value(at, PADDED)->floats * sizeof(float));
    for (int64_t o = 0; o < w->output_channels; o++)
        memcpy(at->operands[PADDED] + o * padded, at->operands[WEIGHT] + o * floats,
               floats * sizeof(float));
    reorder(at);
}

static void run_unpack(const frame *at)
{
    const window *w = &at->step->window;
    int64_t floats = filter_floats(w, w->input_channels);
    int64_t padded = filter_floats(w, kernels_padded(at->kernels, w->input_channels));
    convolution_sum_parts(at, PACKED, (span){0, frame_value(at, PACKED)->floats});
    reorder(at);
    if (!frame_adds_to(at, WEIGHT))
        memset(at->operands[WEIGHT], 0, frame_value(at, WEIGHT)->floats * sizeof(float));
    for (int64_t o = 0; o < w->output_channels; o++) {
        float *filters = at->operands[WEIGHT] + o * floats;
        at->kernels->elementwise->add(filters, filters, at->operands[PADDED] + o * padded, floats,
                                      false);
    }
}

/* oneDNN overwrites a weight gradient, so all samples but a task's first go through a buffer. */
static void run_samples(const frame *at)
{
    float *weights = at->operands[IMAGE_WEIGHTS], *buffer = at->operands[IMAGE_SAMPLE_GRADIENT];
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        bool is_buffered = buffer && (n > 0 || !at->is_first);
        if (!onednn_convolution_run(at->step->detail, at->thread, frame_sample(at, IMAGE_X, n),
                                    is_buffered ? buffer : weights, frame_sample(at, IMAGE_Y, n),
                                    at->operands[IMAGE_SCRATCH]))
            *at->failed = true;
        if (is_buffered)
            at->kernels->elementwise->add(weights, weights, buffer,
                                          onednn_convolution_packed_floats(at->step->detail),
                                          false);
    }
    convolution_finish(at);
}

step_id convolution_emit_direct(builder *b, const convolution *c)
{
    window padded = c->window;
    padded.input_channels = builder_padded(b, padded.input_channels);
    padded.output_channels = builder_padded(b, padded.output_channels);
    onednn_convolution *primitive;
    th_status status =
        onednn_convolution_create(b->machine->library, &padded, c->pass, &primitive, b->error);
    if (status != TH_OK) {
        b->status = status;
        return 0;
    }
    bool unpacks = c->pass == PASS_BACKWARD_WEIGHTS;
    int64_t packed_floats = onednn_convolution_packed_floats(primitive);
    int64_t scratch_floats = onednn_convolution_scratch_floats(primitive);
    value_id packed = builder_temporary(b, packed_floats);

    step weights = {
        .run = unpacks ? run_unpack : run_pack, .window = c->window, .detail = primitive};
    weights.operands[WEIGHT] = (operand){unpacks ? WRITE : READ, c->weight};
    weights.operands[PACKED] = (operand){WRITE, packed};
    weights.operands[PADDED] =
        (operand){WRITE, builder_temporary(b, padded.output_channels *
                                                  filter_floats(&padded, padded.input_channels))};
    weights.operands[REORDER_SCRATCH] = (operand){WRITE, builder_temporary(b, scratch_floats)};

    step samples = convolution_step(c);
    samples.run = run_samples;
    samples.detail = primitive;
    samples.operands[IMAGE_WEIGHTS] = (operand){unpacks ? WRITE_PART : READ, packed};
    samples.operands[IMAGE_SCRATCH] = (operand){SCRATCH, builder_temporary(b, scratch_floats)};
    if (unpacks)
        samples.operands[IMAGE_SAMPLE_GRADIENT] =
            (operand){SCRATCH, builder_temporary(b, packed_floats)};

    builder_emit(b, unpacks ? &samples : &weights);
    return builder_emit(b, unpacks ? &weights : &samples);
}
