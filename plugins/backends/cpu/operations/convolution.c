/* Chooses how each convolution is computed. */
#include "convolution.h"

#include "multiplication.h"

#include <string.h>

enum {
    MOST_PATCH_CHANNELS = 4, /* an image's: as pixels they would be mostly padding */
    MOST_TAPS_PIXELS = 127,  /* up to that, padding and the weights outweigh a sample */
    FEWEST_BF16_WEIGHTS =
        1024, /* of a slice: with fewer, rounding the factors takes longer than it saves */
    FEWEST_STRIDED_CHANNELS = 64, /* for FORM_WINOGRAD_STRIDED to beat FORM_PIXELS */
    FEWEST_PACKED_VALUES = 4,     /* of a thread's x and y for each weight, to repay packing it */
    /* In multiplications: moving one value into or out of a slice; packing one weight. */
    MOVE_COST = 8,
    PACK_COST = 40,
};

step convolution_step(const convolution *c)
{
    const window *w = &c->window;
    return (step){
        .operands = {[IMAGE_X] = {c->pass == PASS_BACKWARD_DATA ? WRITE_SLICE : READ_SLICE, c->x},
                     [IMAGE_Y] = {c->pass == PASS_FORWARD ? WRITE_SLICE : READ_SLICE, c->y},
                     [IMAGE_BIAS] = {READ, c->bias}},
        .samples = w->batch,
        .extent = {w->batch, w->output_channels, w->rows.output, w->columns.output}};
}

void convolution_finish(const frame *at)
{
    if (at->operands[IMAGE_BIAS] || at->step->relu)
        at->kernels->elementwise->bias_relu(at->operands[IMAGE_Y], at->operands[IMAGE_BIAS],
                                            frame_pixels(at), frame_channels(at), at->step->relu);
}

void convolution_sum_parts(const frame *at, int index, span floats)
{
    const value *parted = frame_value(at, index);
    float *first = at->operands[index] + floats.begin;
    for (int64_t part = 1; part < parted->parts; part++)
        at->kernels->elementwise->add(first, first, first + part * parted->floats,
                                      span_length(floats), false);
}

bool convolution_suits_samples(const builder *b, const window *w, int64_t rows_per_sample)
{
    int64_t rows = w->batch * rows_per_sample / b->machine->threads;
    return 2 * rows * (w->input_channels + w->output_channels) >=
           w->input_channels * w->output_channels;
}

bool convolution_uses_bf16(const builder *b, const lowering *l)
{
    return b->machine->uses_bf16 && l->depth * l->output_channels >= FEWEST_BF16_WEIGHTS;
}

bool window_is_pointwise(const window *w)
{
    return w->rows.kernel * w->columns.kernel * w->rows.stride * w->columns.stride == 1 &&
           w->rows.padding + w->columns.padding == 0;
}

static lowering lowering_start(const builder *b, const window *w, form kind)
{
    int64_t channels = builder_padded(b, w->input_channels);
    return (lowering){.form = kind,
                      .window = *w,
                      .depth = w->input_channels,
                      .taps = w->rows.kernel * w->columns.kernel,
                      .input_floats = w->rows.input * w->columns.input * channels,
                      .input_channels = channels,
                      .output_channels = builder_padded(b, w->output_channels),
                      .units = 1};
}

static void slice_append(lowering *l, slice added)
{
    added.rows_before = lowering_rows(l);
    l->slices[l->slice_count++] = added;
}

static lowering as_taps(const builder *b, const window *w)
{
    lowering l = lowering_start(b, w, FORM_TAPS);
    for (int64_t i = 0; i < w->rows.kernel; i++)
        for (int64_t j = 0; j < w->columns.kernel; j++) {
            span rows = axis_reached(&w->rows, i), columns = axis_reached(&w->columns, j);
            int64_t count = span_length(rows) * span_length(columns);
            if (count > 0)
                slice_append(&l, (slice){count, 0, i, j, rows, columns});
        }
    return l;
}

static lowering as_pixels(const builder *b, const window *w)
{
    lowering l = as_taps(b, w);
    l.form = FORM_PIXELS;
    l.units = w->rows.output * w->columns.output;
    for (int64_t at = 0; at < l.slice_count; at++) {
        l.slices[at].rows = 1;
        l.slices[at].rows_before = at;
    }
    return l;
}

/* Along each axis. */
static const struct {
    int64_t outputs, slices, stride;
} tiles[FORM_COUNT] = {[FORM_WINOGRAD_2] = {2, 4, 1},
                       [FORM_WINOGRAD_4] = {4, 6, 1},
                       [FORM_WINOGRAD_STRIDED] = {2, 5, 2},
                       [FORM_WINOGRAD_TINY] = {2, 3, 1}};

static lowering as_winograd(const builder *b, const window *w, form kind)
{
    const int64_t tile = tiles[kind].outputs;
    lowering l = lowering_start(b, w, kind);
    l.units = divide_up(w->rows.output, tile) * divide_up(w->columns.output, tile);
    while (l.slice_count < tiles[kind].slices * tiles[kind].slices)
        slice_append(&l, (slice){.rows = 1});
    return l;
}

static lowering as_patches(const builder *b, const window *w)
{
    lowering l = lowering_start(b, w, FORM_PATCHES);
    window_axis *axes[] = {&l.window.rows, &l.window.columns};
    for (int i = 0; i < 2; i++) {
        axes[i]->input += 2 * axes[i]->padding;
        axes[i]->padding = 0;
    }
    l.depth *= l.taps;
    l.taps = 1;
    l.input_floats = w->input_channels * l.window.rows.input * l.window.columns.input + LINE_FLOATS;
    l.input_channels = builder_padded(b, l.depth + PATCH_PIECE - 1);
    l.units = w->rows.output;
    slice_append(&l, (slice){.rows = w->columns.output});
    return l;
}

/* plain x -> x as FORM_PATCHES takes it */
static void run_pad(const frame *at)
{
    const window_axis rows = at->step->window.rows, columns = at->step->window.columns;
    const int64_t width = columns.input + 2 * columns.padding;
    const float *from = at->operands[0];
    float *to = memset(at->operands[1], 0, frame_floats(at, 1) * sizeof *to);
    for (int64_t n = 0; n < span_length(at->samples); n++, to += LINE_FLOATS)
        for (int64_t c = 0; c < at->step->window.input_channels; c++) {
            for (int64_t row = 0; row < rows.input; row++, from += columns.input)
                memcpy(to + (row + rows.padding) * width + columns.padding, from,
                       columns.input * sizeof *to);
            to += (rows.input + 2 * rows.padding) * width;
        }
}

static value_id emit_pad(builder *b, const window *w, const lowering *l, int32_t x)
{
    value_id plain = builder_input(b, x, PLAIN),
             padded = builder_temporary(b, w->batch * l->input_floats);
    builder_emit(b, &(step){.run = run_pad,
                            .operands = {{READ_SLICE, plain}, {WRITE_SLICE, padded}},
                            .samples = w->batch,
                            .is_cheap = true,
                            .window = *w});
    return padded;
}

/* In multiplications, for the whole batch. */
static double cost(const builder *b, const lowering *l)
{
    double weights = (double)l->input_channels * l->output_channels;
    double rows = (double)l->window.batch * l->units * lowering_rows(l);
    return rows * (weights / (convolution_uses_bf16(b, l) ? 2 : 1) +
                   MOVE_COST * (l->input_channels + l->output_channels)) +
           PACK_COST * weights * l->slice_count;
}

static bool axis_suits(const window_axis *along, form kind)
{
    return along->kernel == 3 && along->stride == tiles[kind].stride && along->input > 1 &&
           (kind != FORM_WINOGRAD_TINY || (along->input == 2 && along->padding == 1));
}

static bool suits_winograd(const builder *b, const window *w, pass which, form kind)
{
    /* F(4x4) rounds about twice as much as a direct convolution. In a gradient that is harmless,
     * but forward it would put more ReLUs on the wrong side of 0, and each changes the gradients
     * far more. */
    if (kind == FORM_WINOGRAD_4 && which == PASS_FORWARD)
        return false;
    if (kind == FORM_WINOGRAD_STRIDED &&
        (b->machine->uses_bf16 || w->input_channels < FEWEST_STRIDED_CHANNELS ||
         w->rows.output * w->columns.output <= MOST_TAPS_PIXELS))
        return false;
    return axis_suits(&w->rows, kind) && axis_suits(&w->columns, kind);
}

/* Returns false where no form fits, which leaves oneDNN's direct convolution. */
static bool choose_lowering(const builder *b, const window *w, pass which, lowering *best)
{
    if (w->input_channels <= MOST_PATCH_CHANNELS && which != PASS_BACKWARD_DATA) {
        *best = as_patches(b, w);
        return true;
    }
    if (w->rows.kernel * w->columns.kernel > MAX_SLICES)
        return false;
    *best = as_taps(b, w);
    if (best->slice_count == 0) /* every window lies in the padding */
        return false;
    for (form kind = FORM_WINOGRAD_2; kind < FORM_COUNT; kind++) {
        if (!suits_winograd(b, w, which, kind))
            continue;
        lowering other = as_winograd(b, w, kind);
        if (cost(b, &other) < cost(b, best))
            *best = other;
    }
    int64_t pixels = w->rows.output * w->columns.output;
    if (best->form != FORM_TAPS || !convolution_suits_samples(b, w, pixels))
        return true;

    if (pixels > MOST_TAPS_PIXELS || best->slice_count == 1)
        *best = as_pixels(b, w);
    return true;
}

/* Whether the pixels are a matrix that is best multiplied by the weight where that lies. */
static bool suits_plain_product(const builder *b, const window *w)
{
    const int64_t inputs = w->input_channels, outputs = w->output_channels;
    const int64_t rows = w->batch * w->rows.output * w->columns.output / b->machine->threads;
    return window_is_pointwise(w) && w->groups == 1 && builder_padded(b, inputs) == inputs &&
           builder_padded(b, outputs) == outputs &&
           rows * (inputs + outputs) < FEWEST_PACKED_VALUES * inputs * outputs;
}

static void emit_plain_product(builder *b, const convolution *c)
{
    const window *w = &c->window;
    const int64_t inputs = w->input_channels, outputs = w->output_channels;
    const int64_t rows = w->batch * w->rows.output * w->columns.output;
    const matrix x = {c->x, .stride = inputs}, y = {c->y, .stride = outputs};
    const matrix weight = {c->weight, .stride = inputs};
    const multiplication passes[] = {
        [PASS_FORWARD] =
            {rows, outputs, inputs, x, {c->weight, inputs, .transposed = true}, y, .bias = c->bias},
        [PASS_BACKWARD_DATA] = {rows, inputs, outputs, y, weight, .result = x},
        [PASS_BACKWARD_WEIGHTS] =
            {outputs, inputs, rows, {c->y, outputs, .transposed = true}, x, .result = weight},
    };
    emit_multiplication(b, passes[c->pass]);
}

/* x and y are the tensors that have the shapes of the forward pass's. Returns the step that a ReLU
 * may join, or 0. */
static step_id emit_pass(builder *b, const th_node *node, pass which, int32_t x, int32_t weight,
                         int32_t y)
{
    convolution c = {.pass = which, .window = window_of(b->plan->program, node)};
    lowering l;
    const bool is_plain = suits_plain_product(b, &c.window);
    bool is_lowered = !is_plain && c.window.groups == 1 && choose_lowering(b, &c.window, which, &l);
    if (is_lowered && l.form == FORM_PATCHES)
        c.x = emit_pad(b, &c.window, &l, x);
    else
        c.x = (which == PASS_BACKWARD_DATA ? builder_output : builder_input)(b, x, PIXELS);
    c.weight = (which == PASS_BACKWARD_WEIGHTS ? builder_output : builder_input)(b, weight, PLAIN);
    c.y = (which == PASS_FORWARD ? builder_output : builder_input)(b, y, PIXELS);
    if (node->input_count > 2)
        c.bias = builder_input(b, node->inputs[2], PIXELS);
    if (c.window.groups > 1) {
        convolution_emit_grouped(b, &c);
        return 0;
    }
    if (is_plain) {
        emit_plain_product(b, &c);
        return 0;
    }
    return is_lowered ? convolution_emit_lowered(b, &c, &l) : convolution_emit_direct(b, &c);
}

void lower_convolution(builder *b, const th_node *node)
{
    b->tensors[node->outputs[0]].step =
        emit_pass(b, node, PASS_FORWARD, node->inputs[0], node->inputs[1], node->outputs[0]);
}

void lower_convolution_backward_data(builder *b, const th_node *node)
{
    emit_pass(b, node, PASS_BACKWARD_DATA, node->outputs[0], node->inputs[1], node->inputs[0]);
}

void lower_convolution_backward_weights(builder *b, const th_node *node)
{
    emit_channel_sums(b, node->inputs[0], node->outputs[1]);
    if (node->outputs[0] != TH_NO_TENSOR)
        emit_pass(b, node, PASS_BACKWARD_WEIGHTS, node->inputs[1], node->outputs[0],
                  node->inputs[0]);
}
