/* The kernels as the host code sees them. An activation is a matrix [rows, channels], which for an
 * image means NHWC, and has fewer than 2^31 elements. Every sum has a fixed order. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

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
    float scalars[TH_MAX_SCALARS];
} run_values;

/* Where a step of a run is queued. */
typedef struct pass {
    const struct device *gpu;
    const struct lane *on;
    cudaStream_t stream; /* the lane's */
    const th_run *run;
} pass;

/* A kind of work for the stream. Its arguments are a struct that starts with all its views. */
typedef struct method {
    const char *name;
    th_status (*launch)(const void *arguments, const pass *now, th_error *error);
    size_t bytes, views;
} method;

#define METHOD(name, type, last_view, launch)                                                      \
    const method name##_method = {#name, launch, sizeof(type),                                     \
                                  offsetof(type, last_view) / sizeof(view) + 1}

#define THREADS 256 /* of most blocks */
#define WARP 32
#define WIDE 8 /* the elements that a thread takes at once, where that divides the channels */

/* ---- pointwise.cu */

enum curve {
    CURVE_NONE,
    CURVE_RELU,
    CURVE_GELU,
    CURVE_SILU,
    CURVE_SIGMOID
};

/* activation((x - centre) * scale + shift + addend * addend_scale) * slope(gate), of which all but
 * x may be absent. x, addend and gate are matrices, and the others have a value for each channel.
 */
typedef struct formula {
    view x, centre, scale, shift, addend, addend_scale, gate;
    uint32_t activation; /* enum curve */
    uint32_t slope; /* the curve whose derivative is taken; with none, the gate is the factor */
    uint32_t rows, channels;
    uint32_t scale_period; /* the elements after which `scale` has a new row; 0 for never */
} formula;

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

/* For each channel, the parts of the sums of u and of u * (other - other_centre). With `origin`
 * they are of d and d * d instead, where d = u - origin, and the origin is u's first row. */
typedef struct partial_sums {
    view parts; /* [2, samples, channels, splits] */
    view origin, other, other_centre;
    view stored; /* receives u */
    formula u;
    sharing size;
} partial_sums;
extern const method partial_sums_method;

/* ---- normalization.cu */

typedef struct whole_sums {
    view parts, first, first_again, second;
    sharing size;
    float factor;
} whole_sums;
extern const method whole_sums_method;

/* Without `parts` it takes the running statistics. `scale` is weight * inverse. */
typedef struct statistics {
    view parts, origin, weight, running_mean, running_variance, mean, inverse, scale;
    sharing size;
    float epsilon, momentum;
} statistics;
extern const method statistics_method;

/* Of a batch norm: dx = (x - mean) * x_scale + shift + dy * dy_scale. */
typedef struct statistics_backward {
    view parts, weight, inverse, dweight, dbias, x_scale, shift, dy_scale;
    sharing size;
} statistics_backward;
extern const method statistics_backward_method;

/* With `dy` it is the backward pass: y is then dx, and `normal` receives the normalised x. */
typedef struct layer_norm {
    view x, weight, bias, dy, y, normal;
    uint32_t rows, channels;
    float epsilon;
} layer_norm;
extern const method layer_norm_method;

/* ---- loss.cu */

typedef struct cross_entropy {
    view scores, bias, targets, gradient;
    view run;    /* run_values */
    view by_row; /* [2, rows]: the losses, and whether each is right */
    view loss, correct;
    uint32_t rows, classes;
    bool is_soft;
    float smoothing;
    int32_t scale_at; /* among the run's scalars */

} cross_entropy;
extern const method cross_entropy_method;

/* ---- pooling.cu */

typedef struct pool_axis {
    int32_t input, output, kernel, stride, padding; /* an adaptive one has no kernel */
} pool_axis;

/* `winners` holds the tap of each output's highest value. Backward, x is dx and y is dy. */
typedef struct pooling {
    view x, y, winners;
    pool_axis rows, columns;
    uint32_t batch, channels;
    bool is_max;
} pooling;
extern const method pooling_method, pooling_backward_method;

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
    view run; /* run_values */
    view x, y;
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

/* ---- update.cu */

enum operand_kind {
    OPERAND_NONE,
    OPERAND_PREVIOUS, /* the result of the instruction before */
    OPERAND_REGISTER,
    OPERAND_CONSTANT, /* `at` holds its bits */
    OPERAND_SCALAR,   /* of the run */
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
