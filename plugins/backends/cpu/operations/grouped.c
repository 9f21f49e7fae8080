/* Convolutions with groups.
 *
 * The channels that a pass computes are cut into blocks of whole vectors. A block reads only the
 * band of channels in its own groups, so it is a small dense convolution, with zeros in its packed
 * weights between different groups: [block][tap][band][block's width]. A depthwise convolution has
 * kernels of its own, in which each lane reads its own channel, and the band is 1 deep. So have
 * groups that divide a vector: see kernels/narrow_groups.c.
 */
#include "convolution.h"

#include <string.h>

typedef struct banding {
    pass pass;
    window window;
    const depthwise_kernels *own; /* or NULL for bands */
    int64_t targets, sources;     /* the channels that are cut into blocks, and the other side's */
    int64_t width, depth;         /* of a block, and of the deepest band */
} banding;

static span band_of(const banding *of, int64_t block)
{
    span targets = span_piece(of->targets, block, of->width);
    int64_t group = of->targets / of->window.groups, each = of->sources / of->window.groups;
    return (span){targets.begin / group * each, divide_up(targets.end, group) * each};
}

static int64_t taps_of(const banding *of)
{
    return of->window.rows.kernel * of->window.columns.kernel;
}

static int64_t block_floats(const banding *of)
{
    return taps_of(of) * of->depth * of->width;
}

static banding banding_of(const builder *b, const window *w, pass which)
{
    const int64_t lanes = b->machine->kernels->lanes, kernel = w->columns.kernel;
    banding made = {which, *w, .width = lanes, .depth = 1};
    made.targets = which == PASS_BACKWARD_DATA ? w->input_channels : w->output_channels;
    made.sources = w->input_channels + w->output_channels - made.targets;
    const int64_t group = made.targets / w->groups;
    if (made.targets == made.sources && group == 1 && (kernel == 3 || kernel == 5 || kernel == 7) &&
        w->columns.stride <= 2)
        made.own = b->machine->kernels->depthwise;
    if (made.targets == made.sources && group > 1 && lanes % group == 0) {
        made.own = b->machine->kernels->narrow_groups;
        made.depth = group;
    }
    if (group > lanes)
        made.width = kernels_panel(b->machine->kernels);
    for (int64_t block = 0; !made.own && block * made.width < made.targets; block++)
        made.depth = larger(made.depth, span_length(band_of(&made, block)));
    return made;
}

/* Where the first tap of the weight's `filter`-th filter lies when packed. */
static int64_t filter_at(const banding *of, int64_t filter)
{
    const window *w = &of->window;
    int64_t each = w->input_channels / w->groups, output = filter / each;
    int64_t input = output / (w->output_channels / w->groups) * each + filter % each;
    int64_t target = of->pass == PASS_BACKWARD_DATA ? input : output, block = target / of->width;
    const int64_t other = input + output - target;
    const int64_t depth = of->own ? other ^ target : other - band_of(of, block).begin;
    return block * block_floats(of) + depth * of->width + (of->own ? other : target) % of->width;
}

enum {
    WEIGHT,
    PACKED
};

static void run_pack(const frame *at)
{
    const banding *of = at->step->detail;
    const int64_t taps = taps_of(of), stride = of->depth * of->width;
    memset(at->operands[PACKED], 0, frame_value(at, PACKED)->floats * sizeof(float));
    for (int64_t filter = 0; filter * taps < frame_value(at, WEIGHT)->floats; filter++) {
        float *packed = at->operands[PACKED] + filter_at(of, filter);
        for (int64_t tap = 0; tap < taps; tap++)
            packed[tap * stride] = at->operands[WEIGHT][filter * taps + tap];
    }
}

static void run_unpack(const frame *at)
{
    const banding *of = at->step->detail;
    const int64_t taps = taps_of(of), stride = of->depth * of->width;
    convolution_sum_parts(at, PACKED, (span){0, frame_value(at, PACKED)->floats});
    for (int64_t filter = 0; filter * taps < frame_value(at, WEIGHT)->floats; filter++) {
        const float *packed = at->operands[PACKED] + filter_at(of, filter);
        for (int64_t tap = 0; tap < taps; tap++)
            frame_put(at, WEIGHT, filter * taps + tap, packed[tap * stride]);
    }
}

/* Pixels in a row of y, the pixels of x under one of their taps, and that tap's weights. */
typedef struct stretch {
    float *x, *y, *weights;
    int64_t pixels, x_stride, y_stride;
} stretch;

static void multiply_blocks(const kernels *with, const banding *of, stretch s)
{
    const int64_t padded = kernels_padded(with, of->targets);
    for (int64_t block = 0; block * of->width < padded; block++, s.weights += block_floats(of)) {
        const span band = band_of(of, block), targets = span_piece(padded, block, of->width);
        product job = {.rows = s.pixels,
                       .columns = span_length(targets),
                       .depth = span_length(band),
                       .a = s.x + band.begin,
                       .b = s.weights,
                       .c = s.y + targets.begin,
                       .a_row_stride = s.x_stride,
                       .a_depth_stride = 1,
                       .b_row_stride = of->width,
                       .c_row_stride = s.y_stride,
                       .adds = true};
        if (of->pass == PASS_BACKWARD_DATA) {
            job.a = s.y + band.begin, job.a_row_stride = s.y_stride;
            job.c = s.x + targets.begin, job.c_row_stride = s.x_stride;
        } else if (of->pass == PASS_BACKWARD_WEIGHTS) {
            job.rows = span_length(band), job.depth = s.pixels;
            job.a_row_stride = 1, job.a_depth_stride = s.x_stride;
            job.b = s.y + targets.begin, job.b_row_stride = s.y_stride;
            job.c = s.weights, job.c_row_stride = of->width;
        }
        with->product->multiply(&job);
    }
}

/* Adds to whichever of the three the pass computes. */
static void multiply_bands(const kernels *with, const banding *of, const depthwise *sample)
{
    const window_axis *rows = &of->window.rows, *columns = &of->window.columns;
    const int64_t inputs = kernels_padded(with, of->window.input_channels);
    for (int64_t row = 0; row < rows->output; row++)
        for (int64_t j = 0; j < columns->kernel; j++) {
            const span taps = axis_taps(rows, row), reached = axis_reached(columns, j);
            for (int64_t i = taps.begin; i < taps.end && span_length(reached); i++) {
                int64_t origin = axis_source(rows, row, i) * columns->input +
                                 axis_source(columns, reached.begin, j);
                int64_t target = row * columns->output + reached.begin;
                stretch s = {sample->x + origin * inputs,
                             sample->y + target * sample->channels,
                             sample->weights + (i * columns->kernel + j) * of->depth * of->width,
                             span_length(reached),
                             columns->stride * inputs,
                             sample->channels};
                multiply_blocks(with, of, s);
            }
        }
}

static depthwise sample_of(const frame *at, int64_t n, int weights)
{
    const banding *of = at->step->detail;
    return (depthwise){&of->window,
                       frame_channels(at),
                       frame_sample(at, IMAGE_X, n),
                       frame_sample(at, IMAGE_Y, n),
                       at->operands[weights],
                       at->operands[IMAGE_BIAS]};
}

static void run_images(const frame *at)
{
    const banding *of = at->step->detail;
    const int result = of->pass == PASS_FORWARD ? IMAGE_Y : IMAGE_X;
    if (!of->own)
        memset(at->operands[result], 0, frame_floats(at, result) * sizeof(float));
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        depthwise sample = sample_of(at, n, IMAGE_WEIGHTS);
        if (of->own)
            (of->pass == PASS_FORWARD ? of->own->forward : of->own->backward_data)(&sample);
        else
            multiply_bands(at->kernels, of, &sample);
    }
    if (!of->own && at->operands[IMAGE_BIAS])
        at->kernels->elementwise->bias_relu(at->operands[IMAGE_Y], at->operands[IMAGE_BIAS],
                                            frame_pixels(at), frame_channels(at), false);
}

/* The samples at hand are summed apart from the task's earlier ones, which keeps the sums short. */
static void run_weights(const frame *at)
{
    const banding *of = at->step->detail;
    const int64_t floats = frame_value(at, IMAGE_WEIGHTS)->floats;
    const int sums = at->is_first ? IMAGE_WEIGHTS : IMAGE_SCRATCH;
    memset(at->operands[sums], 0, floats * sizeof(float));
    for (int64_t n = 0; n < span_length(at->samples); n++) {
        depthwise sample = sample_of(at, n, sums);
        if (of->own)
            of->own->backward_weights(&sample);
        else
            multiply_bands(at->kernels, of, &sample);
    }
    if (!at->is_first)
        at->kernels->elementwise->add(at->operands[IMAGE_WEIGHTS], at->operands[IMAGE_WEIGHTS],
                                      at->operands[sums], floats, false);
}

void convolution_emit_grouped(builder *b, const convolution *c)
{
    const bool unpacks = c->pass == PASS_BACKWARD_WEIGHTS;
    banding *of = plan_add_detail(b->plan, sizeof *of);
    if (!of)
        return;
    *of = banding_of(b, &c->window, c->pass);
    const int64_t floats = divide_up(of->targets, of->width) * block_floats(of);
    const value_id packed = builder_temporary(b, floats);

    step weights = {.run = unpacks ? run_unpack : run_pack, .method = "packing", .detail = of};
    weights.operands[WEIGHT] = (operand){unpacks ? WRITE : READ, c->weight};
    weights.operands[PACKED] = (operand){WRITE, packed};

    step samples = convolution_step(c);
    samples.run = unpacks ? run_weights : run_images;
    samples.method = !of->own ? "bands" : of->depth > 1 ? "narrow groups" : "depthwise";
    samples.detail = of;
    samples.operands[IMAGE_WEIGHTS] = (operand){unpacks ? WRITE_PART : READ, packed};
    if (unpacks)
        samples.operands[IMAGE_SCRATCH] = (operand){SCRATCH, builder_temporary(b, floats)};
    builder_emit(b, unpacks ? &samples : &weights);
    builder_emit(b, unpacks ? &weights : &samples);
}
