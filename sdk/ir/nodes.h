/* Reading a program's nodes, as every backend does. */
#ifndef IR_NODES_H
#define IR_NODES_H

#include <stdbool.h>
#include <trainhost/plugin.h>

/* TH_UNSUPPORTED for an operation, an attribute or a number of operands that is not known here, or
 * that has no place in this kind of program. */
th_status program_check(const th_program *program, th_error *error);

/* A th_backend's `claims` for the layers that all our backends have kernels for: those with a
 * `backward` in the table, and MULTIPLY_BACKWARD, but not attention, rotation, softmax, the RMS
 * norm, the tanh form of GELU or the hard activations. An activation must have rank 2 to 4, a
 * concat join the channels of rows or images, and an embedding's ids and a cross-entropy's targets
 * be an input of int64; the latter has rows or sequences, the classes last, and no class weights.
 */
bool claims_layers(const th_program *program, const th_node *node, uint32_t precision);

/* TH_INVALID unless the run's ids and classes lie inside what they index. */
th_status indices_check(const th_program *program, const th_run *run, th_error *error);

/* Whether the targets of a cross-entropy, forward or backward, are weights instead of classes. */
bool has_soft_targets(const th_program *program, const th_node *node);

/* The `from` of th_run.gradients_ready once the first `nodes_done` nodes have run. */
int64_t gradients_final_from(const th_program *program, int32_t nodes_done);

/* [N, C, H, W], where dimensions that a tensor lacks are 1. */
typedef struct extent {
    int64_t batch, channels, height, width;
} extent;

extent extent_of(const th_shape *shape);

/* [..., C] as [rows, C, 1, 1]. */
extent extent_of_rows(const th_shape *shape);

/* Of a linear layer's or a layer norm's operand: images as they are, anything else as rows. */
extent extent_of_features(const th_shape *shape);

/* Of an LSTM, forward or backward. */
typedef struct recurrence {
    int64_t batch, steps, features, hidden;
} recurrence;

recurrence recurrence_of(const th_program *program, const th_node *node);

enum gate {
    GATE_INPUT,
    GATE_FORGET,
    GATE_CANDIDATE,
    GATE_OUTPUT,
    GATE_COUNT
};

/* A gather from [outer, length, inner] to [outer, picks, inner], or a scatter the other way. The
 * index of [o, p, i] is at o * outer_stride + p * pick_stride + i * inner_stride. */
typedef struct indexing {
    int64_t outer, length, picks, inner;
    int64_t outer_stride, pick_stride, inner_stride;
} indexing;

indexing indexing_of(const th_program *program, const th_node *node);

/* The index of [o, p, i], or -1 where it lies outside. */
static inline int64_t indexing_pick(const indexing *by, const float *index, int64_t o, int64_t p,
                                    int64_t i)
{
    const float at = index[o * by->outer_stride + p * by->pick_stride + i * by->inner_stride];
    return at >= 0 && at < (float)by->length ? (int64_t)at : -1;
}

/* Of TH_OP_BATCHED_PRODUCT: `count` products of [rows, depth] and [depth, columns]. */
typedef struct batched_product {
    int64_t count, rows, columns, depth;
    bool transposes_a, transposes_b;
} batched_product;

batched_product batched_product_of(const th_program *program, const th_node *node);

/* How a convolution or a pooling moves along one axis. */
typedef struct window_axis {
    int64_t input, output, kernel, stride, padding;
} window_axis;

/* A convolution, a linear layer (as a convolution of one pixel) or a pooling. `input` and `output`
 * always refer to the forward operation. An adaptive pooling has no kernel, stride or padding. */
typedef struct window {
    int64_t batch, input_channels, output_channels;
    window_axis rows, columns;
    int64_t groups;
} window;

/* Of such a node, forward or backward. */
window window_of(const th_program *program, const th_node *node);

/* From `begin` up to, but without, `end`. */
typedef struct span {
    int64_t begin, end;
} span;

/* The input position under tap `tap` of output position `at`; it may lie in the padding. */
static inline int64_t axis_source(const window_axis *along, int64_t at, int64_t tap)
{
    return at * along->stride - along->padding + tap;
}

/* The taps of output position `at` that do not fall on padding. */
static inline span axis_taps(const window_axis *along, int64_t at)
{
    int64_t first = axis_source(along, at, 0);
    int64_t end = along->input - first < along->kernel ? along->input - first : along->kernel;
    int64_t begin = first < 0 ? -first : 0;
    return (span){begin, end > begin ? end : begin};
}

/* The output positions at which the tap lies on the input. */
static inline span axis_reached(const window_axis *along, int64_t tap)
{
    span reached = {0, along->output};
    while (reached.begin < reached.end && axis_source(along, reached.begin, tap) < 0)
        reached.begin++;
    while (reached.begin < reached.end && axis_source(along, reached.end - 1, tap) >= along->input)
        reached.end--;
    return reached;
}

/* The input positions that an adaptive pooling averages into output position `at`. */
static inline span axis_bin(const window_axis *along, int64_t at)
{
    return (span){at * along->input / along->output,
                  ((at + 1) * along->input + along->output - 1) / along->output};
}

/* The input positions under a pooling's window, or in its bin, at output position `at`. */
static inline span axis_covered(const window_axis *along, int64_t at)
{
    if (!along->kernel)
        return axis_bin(along, at);
    span taps = axis_taps(along, at);
    return (span){axis_source(along, at, taps.begin), axis_source(along, at, taps.end)};
}

#endif
