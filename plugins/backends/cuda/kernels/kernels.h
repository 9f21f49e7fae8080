/* The kernels as the host code sees them. An activation is a matrix [rows, channels], which for an
 * image means NHWC, and has fewer than 2^31 elements. Every sum has a fixed order. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

#include "ir/regions.h"
#include "status.h"

#include <stdbool.h>
#include <trainhost/backend.h>
#include <trainhost/optimizer.h>

#ifdef __cplusplus
extern "C" {
#endif

enum element_type {
    ELEMENT_FP32,
    ELEMENT_BF16,
    ELEMENT_TYPES
};

static inline int64_t element_bytes(int32_t type)
{
    return type == ELEMENT_BF16 ? 2 : 4;
}

/* An operand in the device's memory. Zeroed, it is absent. */
typedef struct view {
    void *data;    /* set before each launch */
    int32_t value; /* of the plan */
    int32_t type;  /* enum element_type */
} view;

/* What differs between runs besides the inputs. A model's kernels find it in the device's memory,
 * since their arguments are fixed once they are part of a CUDA graph. */
typedef struct run_values {
    uint64_t random_key, first_sample;
} run_values;

/* Where a step of a run is queued. */
typedef struct pass {
    const struct device *gpu;
    const struct compute_stream *on;
    cudaStream_t stream; /* that of `on` */
    bool starts_early;   /* a kernel may be launched while the one before it is still running */
    const th_run *run;
} pass;

/* Views that follow each other in a struct. */
typedef struct view_run {
    size_t offset, count;
} view_run;

#define VIEW_RUNS 3
#define VIEWS(type, first, last)                                                                   \
    {                                                                                              \
        offsetof(type, first), (offsetof(type, last) - offsetof(type, first)) / sizeof(view) + 1   \
    }

/* A kind of work for a stream. Its arguments are a struct, of which the plan knows the views. */
typedef struct method {
    const char *name;
    th_status (*launch)(const void *arguments, const pass *now, th_error *error);
    size_t bytes;
    view_run views[VIEW_RUNS];
} method;

/* For arguments that start with all their views. */
#define METHOD(name, type, last_view, launch)                                                      \
    const method name##_method = {                                                                 \
        #name, launch, sizeof(type), {{0, offsetof(type, last_view) / sizeof(view) + 1}}}

#define THREADS 256 /* of most blocks */
#define WARP 32
#define WIDE 8 /* the elements that a thread takes at once, where that divides the channels */

/* ---- pointwise.cu */

enum activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID
};

/* activation((x - centre) * scale + shift + addend * addend_scale) * gradient(gate), of which all
 * but x may be absent. x, addend and gate are matrices, and the others have a float for each
 * channel. With a `gate_shift`, the gradient is taken at (gate - gate_centre) * gate_scale +
 * gate_shift. */
typedef struct formula {
    view x, centre, scale, shift, addend, addend_scale, gate_centre, gate_scale, gate_shift, gate;
    uint32_t activation; /* enum activation */
    uint32_t gradient;   /* of this activation; with none, the gate is the factor */
    uint32_t rows, channels;
    uint32_t scale_period; /* if `scale` is a matrix, the elements that each row is for */
} formula;

static inline bool formula_has_only_relus(const formula *of)
{
    return of->activation <= ACTIVATION_RELU &&
           (!of->gate.value || of->gradient == ACTIVATION_RELU) && !of->scale_period;
}

typedef struct pointwise {
    view y;
    formula of;
} pointwise;
extern const method pointwise_method;

/* How a sum over the rows of each of `samples` matrices is shared out. */
typedef struct sharing {
    uint32_t samples, rows, channels, splits;
} sharing;

sharing sharing_of(uint32_t samples, uint32_t rows, uint32_t channels);

/* For each channel, the parts of the sums of u and of u * (other - other_centre). Without `other`
 * they are of d and d * d, where d is u, less a typical value if there is an `origin` to receive
 * that. */
typedef struct partial_sums {
    view parts; /* [samples, splits, 2, channels] */
    view origin, other, other_centre;
    view stored; /* receives u */
    formula u;
    sharing size;
} partial_sums;
extern const method partial_sums_method;

typedef struct whole_sums {
    view parts, first, first_again, both, second;
    sharing size;
    float factor;
} whole_sums;
extern const method whole_sums_method;

/* ---- batch_norm.cu */

/* Forward, `scale` becomes weight * inverse; without `parts` it takes the running statistics.
 * Backward, it reads `inverse`, and dx = (x - mean) * scale + shift + dy * dy_scale. */
typedef struct statistics {
    view parts, weight, inverse, scale;
    view origin, running_mean, running_variance, mean; /* forward */
    view dweight, dbias, shift, dy_scale;              /* backward */
    sharing size;
    float epsilon, momentum;
    bool is_backward;
} statistics;
extern const method statistics_method;

#define MOST_MERGED_SPLITS 64

/* A small batch norm's steps in one launch. Each block works out the statistics of its channels,
 * which stand in for those of the formula's operands. `sums` is absent unless it has one split.
 * Both formulas have only ReLUs. */
typedef struct batch_norm {
    partial_sums sums;
    statistics middle;
    pointwise result;
} batch_norm;
extern const method batch_norm_method;

/* ---- layer_norm.cu */

/* With `dy` it is the backward pass: y is then dx, and `normal` receives the normalised x. */
typedef struct layer_norm {
    view x, weight, bias, dy, y, normal;
    uint32_t rows, channels;
    float epsilon;
} layer_norm;
extern const method layer_norm_method;

/* ---- loss.cu */

/* The scores, and the gradient, which may be the same memory, hold the rows from `first_row` up to
 * `end_row`. The last of all rows brings the totals. */
typedef struct cross_entropy {
    view scores, bias, targets, gradient;
    view dy;     /* one float, by which the gradient is multiplied */
    view by_row; /* [2, rows]: the losses, and whether each is right */
    view loss, correct;
    uint32_t rows, classes, first_row, end_row;
    uint32_t stride; /* from one row of scores to the next */
    bool is_soft;
    float smoothing;
    int64_t ignored; /* the class whose rows count for nothing */
} cross_entropy;
extern const method cross_entropy_method;

/* ---- pooling.cu */

/* A window_axis in 32 bits. */
typedef struct kernel_axis {
    int32_t input, output, kernel, stride, padding; /* an adaptive pooling has no kernel */
} kernel_axis;

/* `winners` holds the tap of each output's highest value. Backward, x is dx and y is dy. */
typedef struct pooling {
    view x, y, winners;
    kernel_axis rows, columns;
    uint32_t batch, channels;
    bool is_max;
} pooling;
extern const method pooling_method, pooling_backward_method;

/* ---- patches.cu */

/* Each row of `matrix` is the window of one output pixel, as [kernel rows, kernel columns,
 * channels] and then zeros. Backward, each pixel of `image` becomes the sum of its places in the
 * rows. */
typedef struct patches {
    view image, matrix; /* of one type */
    kernel_axis rows, columns;
    uint32_t batch, channels, width;
} patches;
extern const method patches_method, patches_backward_method;

/* A weight in PyTorch's order, as the matrix from a whole image [input rows, input columns,
 * inputs], and then zeros, to a whole image [output rows, output columns, outputs]. Every window
 * must cover the image. Backward, each tap of `weight` becomes the sum of its places in the matrix.
 */
typedef struct spreading {
    view weight, matrix;
    kernel_axis rows, columns;
    uint32_t inputs, outputs, width;
} spreading;
extern const method spreading_method, spreading_backward_method;

/* ---- depthwise.cu */

#define DEPTHWISE_CHANNELS 4 /* divides the channels */

/* For square windows of 3, 5 or 7, with a stride of 1 or 2 along a line. It computes y, or backward
 * x, with a weight in fp32. With `parts` it makes `weight` [parts, channels, taps] instead, whose
 * sum is the weight's gradient. */
typedef struct depthwise {
    view x, weight, y;
    kernel_axis rows, columns;
    uint32_t batch, channels, parts;
    bool is_backward;
} depthwise;
extern const method depthwise_method;

/* An even number. */
uint32_t depthwise_parts(const depthwise *op);

/* ---- winograd.cu */

/* The first three take an image's tiles to planes, and the others back. */
enum tile_transform {
    TILES_OF_INPUT,
    TILES_OF_WEIGHT,
    TILES_OF_GRADIENT,
    TILES_TO_OUTPUT,
    TILES_TO_WEIGHT_GRADIENT
};

/* For 3x3 convolutions in fp32. A weight counts as many images of 3x3 pixels with one channel. */
typedef struct tiling {
    view image;
    view planes;              /* [(side + 2)^2, splits, plane_tiles, channels] */
    uint32_t transform, side; /* of an output tile: 2 or 4 */
    uint32_t batch, height, width, channels;
    uint32_t tile_rows, tile_columns;
    uint32_t plane_tiles; /* those beyond the batch's are zeros */
    uint32_t splits;      /* to be added up; 1 on the way there */
    int32_t top, left;    /* where the first tile starts in the image */
    bool is_flipped;
} tiling;
extern const method tiling_method;

/* ---- movement.cu */

#define MOST_CONVERSIONS 24

/* Each `from` [..., rows, columns] becomes its `to` [..., columns, rows], in that one's type. */
typedef struct conversions {
    view from[MOST_CONVERSIONS], to[MOST_CONVERSIONS];
    struct {
        uint32_t elements, rows, columns;
        uint32_t end_block; /* set by the launch */
    } sizes[MOST_CONVERSIONS];
    uint32_t count;
    bool accumulates; /* where the run does */
} conversions;
extern const method conversions_method;

#define BYTE_VALUES 256

/* Images of bytes [N, pixels, channels] become `values` [channels, BYTE_VALUES] in floats [N,
 * channels, pixels]. */
typedef struct widening {
    view bytes, values, floats;
    uint32_t batch, pixels, channels;
} widening;
th_status widening_launch(const widening *op, const pass *now, th_error *error);

/* Copies `width` columns of each row, or of the rows that `ids` name. */
typedef struct columns_copy {
    view from, to, ids;
    uint32_t rows, width;
    uint32_t from_width, from_first, to_width, to_first;
} columns_copy;
extern const method columns_copy_method;

/* Of a row of ids. */
typedef struct word_link {
    int32_t next; /* the next row with the same id, or -1 */
    int32_t is_first;
} word_link;

/* Writes only the words that occur. */
typedef struct word_sums {
    view dy, ids, links, dweight;
    uint32_t rows, channels;
} word_sums;
extern const method word_sums_method;

typedef struct dropout {
    view run;                         /* run_values */
    view x, y;                        /* without an x, y receives the factors */
    uint32_t batch, pixels, channels; /* one pixel where a sample is in PyTorch's order */
    bool by_sample;
    float kept_factor;
    uint64_t threshold, stream;
} dropout;
extern const method dropout_method;

/* ---- lstm.cu */

/* One time step of all samples. Forward, `gates` arrives holding the two matrix products. */
typedef struct lstm_cell {
    view gates, cells, y, input_bias, hidden_bias;
    view dy, dsums;
    view dhidden, dcells; /* [N, H], from the step after */
    view earlier;         /* receives y, one step late */
    uint32_t batch, steps, hidden, step;
} lstm_cell;
th_status lstm_cell_forward(const lstm_cell *cell, const pass *now, th_error *error);
th_status lstm_cell_backward(const lstm_cell *cell, const pass *now, th_error *error);

typedef struct lstm_recurrence {
    view weight; /* the hidden one */
    lstm_cell cell;
} lstm_recurrence;

/* All time steps in one launch, with a block for each sample. WIDE divides the hidden size, and
 * forward the weight is transposed. */
#define MOST_RESIDENT_HIDDEN 128
extern const method resident_lstm_method, resident_lstm_backward_method;

/* ---- region.cu */

#define REGION_THREADS 128
#define REGION_WIDTH 4 /* the positions that a thread takes at once */

/* A region_load. Its sums wrap around, so `offset` may stand for a negative one. */
typedef struct strided_load {
    uint32_t offset, strides[TH_MAX_RANK];
    uint32_t is_padded[TH_MAX_RANK]; /* 1 for one axis at most; an index would need local memory */
    uint32_t begin, end;             /* along that axis; 0 and 1 where there is none */
    float padding;
    bool is_integer;
    uint8_t result; /* a register */
} strided_load;

typedef struct register_instruction {
    uint32_t operation;
    uint8_t operands[3], result;
    float value;
} register_instruction;

/* Its positions are [results, terms], so the reduced axes come last. It stores fp32. */
typedef struct region_pass {
    view from[REGION_MOST_LOADS], to[REGION_MOST_STORES];
    uint32_t rank, dims[TH_MAX_RANK], results, terms;
    uint32_t load_count, instruction_count, store_count, registers;
    strided_load loads[REGION_MOST_LOADS];
    register_instruction instructions[REGION_MOST_INSTRUCTIONS];
    uint8_t stored[REGION_MOST_STORES]; /* registers */

    /* A team of threads reduces `split_terms` terms of a result, and `to` is [splits, results]. */
    uint32_t reduction, team, split_terms;
    bool has_adjacent_terms; /* in memory, so that neighbouring threads should share a result */
} region_pass;
extern const method region_pass_method;

/* ---- indexed.cu */

/* The sizes are those of an `indexing`. A scatter-add deals out its picks to splits, and its y is
 * [splits, outer, length, inner], in fp32. It deals out each line of y to `owners` threads, which
 * is a power of 2. */
typedef struct indexed {
    view x, index, y;
    uint32_t outer, length, picks, inner;
    uint32_t outer_stride, pick_stride, inner_stride;
    uint32_t splits, owners;
} indexed;
extern const method gather_method, scatter_add_method;

/* ---- update.cu */

/* Whether the kernels that this GPU runs were compiled to allow pass.starts_early. */
th_status kernels_can_start_early(bool *can, th_error *error);

enum operand_kind {
    OPERAND_NONE,
    OPERAND_PREVIOUS, /* the result of the instruction before */
    OPERAND_REGISTER,
    OPERAND_CONSTANT,       /* `at` holds its bits */
    OPERAND_SCALAR,         /* of the run */
    OPERAND_GRADIENT_VALUE, /* float `at` of the gradients, for all elements */
    /* For these `at` counts WIDE floats. */
    OPERAND_STATE,
    OPERAND_GRADIENT,
    OPERAND_SLOT,
    OPERAND_SLOT_VALUE, /* one float, for all elements */
};

#define RESULT 3 /* follows an instruction's three inputs */

typedef struct __attribute__((aligned(16))) instruction {
    uint32_t at[RESULT + 1];
    uint32_t kinds; /* a byte for each */
    uint32_t operation;
} instruction;

/* Instructions to run on each of some elements. If the last is TH_OP_SUM, each block leaves its
 * part at float `parts_at` of the slots, and their sum goes to that instruction's result. */
typedef struct update_task {
    uint32_t first_instruction, instructions, elements, first_block, blocks, parts_at;
} update_task;

#define UPDATE_ROUNDS 2 /* a thread takes WIDE elements so many times */
#define MOST_SHARED_BYTES (47 * 1024)

typedef struct update_phase {
    view state, gradients, slots, instructions, tasks;
    view block_tasks; /* uint32: each block's task */
    uint32_t first_block, blocks, first_task, task_count, threads, registers;
    bool has_sums;
    uint32_t scalar_count;
    float scalars[TH_MAX_SCALARS]; /* set by the launch */
} update_phase;
extern const method update_phase_method;

#ifdef __cplusplus
}
#endif

#endif
