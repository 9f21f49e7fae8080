/* The vectorised kernels: plain functions of pointers and sizes, each run by one thread. The files
 * of this folder are compiled once per instruction set.
 *
 * "Pixels" are a tensor as [N, H, W, C], with C padded by zeros to whole vectors. Every `channels`
 * here counts that padding, unless its comment says otherwise.
 */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "ir/attention.h"
#include "ir/dropout.h"
#include "lowering.h"

typedef enum factor_layout {
    FACTOR_ROWS,
    /* Only for products in bf16: */
    FACTOR_COLUMNS, /* the transpose of a matrix whose rows lie `b_row_stride` apart */
    FACTOR_PAIRS,   /* a packing that `is_paired` */
} factor_layout;

/* c = a b, or c += a b. b and c are cut into panels of two vectors' width: a row-major matrix has
 * that width as its panel stride, and a packed one has it as its row stride. */
typedef struct product {
    int64_t rows, columns, depth; /* in fp32, columns are whole vectors */
    const float *a, *b;
    float *c;
    int64_t a_row_stride, a_depth_stride; /* one of them is 1 */
    int64_t b_row_stride, b_panel_stride;
    int64_t c_row_stride, c_panel_stride;
    bool adds;
    factor_layout b_layout;
    /* More products of the same shape, in fp32 only. Small ones would not repay a call each. */
    int64_t further_slices, a_slice_stride, b_slice_stride, c_slice_stride;
} product;

typedef struct product_kernels {
    void (*multiply)(const product *job);
} product_kernels;

/* A matrix whose rows lie `stride` apart, or the transpose of one. */
typedef struct factor {
    const float *values;
    int64_t stride;
    bool transposed;
} factor;

/* The part from that element on. */
static inline factor factor_from(factor of, int64_t row, int64_t column)
{
    of.values += of.transposed ? column * of.stride + row : row * of.stride + column;
    return of;
}

/* c = a b + bias + addend, of any sizes. */
typedef struct dense_product {
    int64_t rows, columns, depth;
    factor a, b;
    float *c;
    int64_t c_stride;
    const float *addend; /* NULL, c, or another matrix with its stride */
    const float *bias;   /* NULL, or [columns] */
} dense_product;

static inline dense_product dense_product_of(const batched_product *size, const float *a,
                                             const float *b, float *c)
{
    return (dense_product){
        size->rows,
        size->columns,
        size->depth,
        {a, size->transposes_a ? size->rows : size->depth, size->transposes_a},
        {b, size->transposes_b ? size->depth : size->columns, size->transposes_b},
        .c = c,
        .c_stride = size->columns};
}

typedef struct dense_kernels {
    void (*multiply)(const dense_product *job);
} dense_kernels;

typedef struct elementwise_kernels {
    /* `y` may be `a`. */
    void (*add)(float *y, const float *a, const float *b, int64_t count, bool relu);
    /* In place on pixels. `bias` may be NULL. */
    void (*bias_relu)(float *y, const float *bias, int64_t pixels, int64_t channels, bool relu);
    /* Adds the rows of a matrix, which lie `stride` apart, to `sums` [columns]. */
    void (*column_sums)(double *sums, const float *x, int64_t rows, int64_t columns,
                        int64_t stride);
} elementwise_kernels;

typedef enum activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU, /* from here on they count as smooth: their gradient needs x */
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_HARDSIGMOID,
    ACTIVATION_HARDSWISH,
} activation;

/* Where some channels lie in pixels that have `stride` of them. */
typedef struct channel_range {
    int64_t first, stride;
} channel_range;

/* `count` is without padding. The copy is followed by zeros, up to the end of a vector. */
typedef struct channel_copy {
    channel_range from, to;
    int64_t count;
} channel_copy;

typedef struct pointwise_kernels {
    void (*activate)(activation kind, float *y, const float *x, int64_t count);
    /* For a ReLU, its y serves as x. */
    void (*activate_backward)(activation kind, float *dx, const float *dy, const float *x,
                              int64_t count);
    void (*multiply)(float *y, const float *a, const float *b, int64_t count);
    void (*scale)(float *y, const float *x, float by, int64_t count);
    void (*scale_channels)(float *y, const float *x, const float *factors, int64_t pixels,
                           int64_t channels);
    void (*copy_channels)(float *to, const float *from, const channel_copy *copy, int64_t pixels);
    /* One token's heads, each of 2 * `half` values. `sense` is 1, or -1 to turn back. */
    void (*rotate)(float *y, const float *x, const float *cosines, const float *sines, float sense,
                   int64_t heads, int64_t half);
    /* The factors of a sample's elements from `first` on. */
    void (*draw)(float *factors, const dropout_draws *draws, int64_t first, int64_t count);
    /* On one sample, whose element first + c * pixels + pixel lies at pixel * channels + c. */
    void (*drop)(float *y, const float *x, const dropout_draws *draws, int64_t first,
                 int64_t pixels, int64_t channels);
} pointwise_kernels;

/* The rows of coefficients, each [channels], for y = (x - MEAN) * SCALE + SHIFT ... */
enum {
    NORM_MEAN,
    NORM_SCALE,
    NORM_SHIFT,
    NORM_ROWS
};
/* ... and for dx = dy * OF_DY + (x - mean) * OF_X + OFFSET. */
enum {
    GRADIENT_OF_DY,
    GRADIENT_OF_X,
    GRADIENT_OFFSET,
    GRADIENT_ROWS
};

/* Pixels that lie `stride` apart. */
typedef struct strided {
    const float *values;
    int64_t stride;
} strided;

typedef struct norm_input {
    strided x;
    const float *coefficients; /* NORM_ rows; backward only if there is an activation */
    activation activation;     /* after the batch norm */
    int64_t pixels, channels;
} norm_input;

/* What both halves of a batch norm's backward pass read. dy is the activation's. */
typedef struct norm_gradient {
    norm_input input;
    strided dy;
    const float *mean;
    /* NULL, or with a smooth activation: dy stands for dy * factors + offsets / pixels. */
    const float *factors, *offsets;
} norm_gradient;

/* Each `sums` is added to, in rows of [channels]. */
typedef struct channel_kernels {
    /* One row: x. */
    void (*sum)(double *sums, const float *x, int64_t pixels, int64_t channels);
    /* One row: a * b. */
    void (*product_sum)(double *sums, const float *a, const float *b, int64_t pixels,
                        int64_t channels);
    /* Two rows: x and its square. */
    void (*moments)(double *sums, strided x, int64_t pixels, int64_t channels);
    /* `residual`, unless its values are NULL, is added before the activation. */
    void (*normalize)(float *y, const norm_input *given, strided residual);
    /* Two rows: the gradient before the activation, and its product with x - mean. If the
     * activation is smooth, that gradient also goes to `passed`. */
    void (*gradient_sums)(double *sums, float *passed, const norm_gradient *given);
    /* With a ReLU or no activation. `addend` is like `residual`. */
    void (*normalize_backward)(float *dx, const norm_gradient *given, const float *gradient_terms,
                               strided addend);
} channel_kernels;

/* Rows that lie `stride` apart. `channels` is without padding, which the rows need not have; the
 * weight and the bias have it. */
typedef struct layer_rows {
    const float *x, *weight;
    int64_t rows, channels, stride;
    float epsilon;
    bool is_centred; /* else it is an RMS norm, which has no bias */
} layer_rows;

typedef struct layer_norm_kernels {
    void (*forward)(float *y, const layer_rows *given, const float *bias);
    /* Adds dweight and dbias to two padded rows of `sums`. That or `dx` may be NULL. */
    void (*backward)(float *dx, double *sums, const layer_rows *given, const float *dy);
} layer_norm_kernels;

/* One sample's pixels, or their gradients. A row has 3, 5 or 7 taps and a stride of 1 or 2. */
typedef struct depthwise {
    const window *window;
    int64_t channels;
    float *x, *y;
    float *weights;    /* [vector of channels][tap][lane] */
    const float *bias; /* or NULL */
} depthwise;

typedef struct depthwise_kernels {
    void (*forward)(const depthwise *job);
    void (*backward_data)(const depthwise *job);
    void (*backward_weights)(const depthwise *job); /* adds */
} depthwise_kernels;

/* On one sample's pixels. `winners` has y's shape, and holds numbers of pixels of x. */
typedef struct pooling_kernels {
    void (*max)(float *y, int32_t *winners, const float *x, const window *w, int64_t channels);
    void (*max_backward)(float *dx, const float *dy, const int32_t *winners, const window *w,
                         int64_t channels);
    void (*average)(float *y, const float *x, const window *w, int64_t channels);
    void (*average_backward)(float *dx, const float *dy, const window *w, int64_t channels);
} pooling_kernels;

enum {
    QUERY_TILE = 48 /* the queries of one head that are scored together */
};

/* One sample's key head, with some tiles of the queries of the heads that share it. The tiles are
 * counted head by head, and it takes every `parts`-th from `part` on. */
typedef struct attention_job {
    const attention_sizes *size;
    int64_t key_head, part, parts;
    const float *query, *key, *value, *mask; /* the sample's; the mask may be NULL */
    const dropout_draws *draws;              /* or NULL */
    float *y;                                /* backward, its gradient */
    float *dquery, *dkey, *dvalue;           /* each may be NULL; the last two are of this part */
    float *scratch;
} attention_job;

typedef struct attention_kernels {
    int64_t (*scratch_floats)(const attention_sizes *size, bool is_backward);
    void (*forward)(const attention_job *job);
    void (*backward)(const attention_job *job);
} attention_kernels;

/* On dense rows of `count` values. */
typedef struct softmax_kernels {
    void (*forward)(float *y, const float *x, int64_t rows, int64_t count);
    void (*backward)(float *dx, const float *dy, const float *y, int64_t rows, int64_t count);
} softmax_kernels;

/* Elements that lie evenly along two axes, of which either stride may be 0. */
typedef struct rectangle {
    const float *values;
    int64_t rows, columns, row_stride, column_stride;
} rectangle;

typedef struct movement_kernels {
    /* Into rows that lie `stride` apart. */
    void (*copy)(float *to, int64_t stride, const rectangle *from);
} movement_kernels;

typedef struct loss_row {
    const float *scores;
    int64_t count;
    const int64_t *target; /* a class; if soft, `count` weights */
    bool is_soft;
    double smoothing;
} loss_row;

typedef struct loss_kernels {
    /* Returns the loss. The prediction is the first highest score, or the first NaN. Unless it is
     * NULL, `gradient` gets the loss's, times `scale`; it may be the scores. */
    double (*cross_entropy)(const loss_row *row, bool *is_correct, float *gradient, float scale);
} loss_kernels;

/* One sample at one time. Nothing is padded. */
typedef struct lstm_moment {
    int64_t hidden;
    float *gates, *cells;      /* [4H] and [H]: written forward, read backward */
    const float *cells_before; /* NULL at the first time */
    /* What comes through the hidden weight: forward a share of the gates' sums [4H], backward a
     * share of y's gradient [H]. */
    const float *carried;
} lstm_moment;

typedef struct lstm_kernels {
    /* `projected` and `bias` are the other shares of the gates' sums. */
    void (*forward)(const lstm_moment *now, float *y, const float *projected, const float *bias);
    /* `dcells` comes from the time after, and is left for the time before. */
    void (*backward)(const lstm_moment *now, float *dsums, float *dcells, const float *dy);
} lstm_kernels;

/* An operand of element-wise arithmetic: an array, or one value that goes with every element. */
typedef struct source {
    const float *values;
    bool is_array;
} source;

/* Beside an update program's own: a, b, c -> a + b c, and a - b c. */
enum {
    OP_ADD_PRODUCT = 2000,
    OP_SUBTRACT_PRODUCT
};

typedef struct arithmetic_kernels {
    /* An element-wise primitive. Sources that it lacks must be readable. */
    void (*apply)(uint32_t operation, float *result, const source sources[3], int64_t count);
    /* Of a few hundred values at most: each lane sums in fp32. */
    double (*sum)(const float *values, int64_t count);
    float (*highest)(const float *values, int64_t count); /* NaN if any is */
} arithmetic_kernels;

typedef struct kernels {
    int64_t lanes; /* floats in a vector */
    const product_kernels *product;
    const product_kernels *product_bf16; /* its `multiply` is NULL in most builds */
    const dense_kernels *dense;
    const packing_kernels *packing;
    const elementwise_kernels *elementwise;
    const channel_kernels *channel;
    const pointwise_kernels *pointwise;
    const layer_norm_kernels *layer_norm;
    const depthwise_kernels *depthwise;
    const depthwise_kernels
        *narrow_groups; /* any window; each tap has a vector for each of a group */
    const pooling_kernels *pooling;
    const attention_kernels *attention;
    const softmax_kernels *softmax;
    const movement_kernels *movement;
    const loss_kernels *loss;
    const lstm_kernels *lstm;
    const arithmetic_kernels *arithmetic;
    const form_kernels *forms[FORM_COUNT];
} kernels;

/* The floats in a row of a panel. */
static inline int64_t kernels_panel(const kernels *of)
{
    return 2 * of->lanes;
}

extern const kernels kernels_baseline, kernels_avx2, kernels_avx512;

#endif
