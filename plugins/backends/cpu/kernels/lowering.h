/* A convolution lowered to matrix products.
 *
 * The input is gathered into one matrix per slice, each is multiplied by its slice of the packed
 * weights, and the results are scattered into the output:
 *
 *     y = scatter_output(gather_input(x) U)            U = pack(weight)
 *
 * All of that is linear, so the backward passes are its adjoints:
 *
 *     dx = scatter_input(gather_output(dy) U')
 *     dweight = unpack(gather_input(x)' gather_output(dy))
 *
 * A form says what the slices are, and what a unit is: the piece of an image that is gathered as
 * one.
 */
#ifndef CPU_LOWERING_H
#define CPU_LOWERING_H

#include "../sizes.h"

#include <stdbool.h>

typedef enum pass {
    PASS_FORWARD,
    PASS_BACKWARD_DATA,
    PASS_BACKWARD_WEIGHTS
} pass;

typedef enum form {
    FORM_TAPS,    /* a slice per tap, with no rows for padding; a unit is a sample */
    FORM_PIXELS,  /* a slice per tap, all summed in y itself; a unit is a pixel of the output */
    FORM_PATCHES, /* one slice of whole receptive fields; a unit is a row of the output */
    /* The rest are Winograd's. */
    FORM_WINOGRAD_2,       /* F(2x2, 3x3): 16 slices; a unit is a tile of the output */
    FORM_WINOGRAD_4,       /* F(4x4, 3x3): 36 slices; for the backward passes only */
    FORM_WINOGRAD_STRIDED, /* F(2x2, 3x3) with stride 2: 25 slices */
    FORM_WINOGRAD_TINY,    /* a padded image of 2x2: 9 slices */
    FORM_COUNT,
} form;

#define MAX_SLICES 49
#define PATCH_PIECE 8 /* the most floats that FORM_PATCHES copies at a time */

typedef struct slice {
    int64_t rows;        /* for each unit */
    int64_t rows_before; /* likewise, of the slices before this one */
    /* For FORM_TAPS and FORM_PIXELS: the tap, and the output positions at which it lies on the
     * input. */
    int64_t tap_row, tap_column;
    span output_rows, output_columns;
} slice;

typedef struct lowering {
    form form;
    window window;
    int64_t depth;                           /* the columns of a gathered input, without padding */
    int64_t taps;                            /* the weight is [output channels, depth, taps] */
    int64_t input_floats;                    /* of one sample */
    int64_t input_channels, output_channels; /* padded */
    int64_t units;                           /* of one sample */
    int64_t slice_count;
    slice slices[MAX_SLICES];
} lowering;

/* Of one unit, in all slices. */
static inline int64_t lowering_rows(const lowering *l)
{
    const slice *last = &l->slices[larger(l->slice_count - 1, 0)];
    return last->rows_before + last->rows;
}

static inline bool lowering_is_winograd(const lowering *l)
{
    return l->form >= FORM_WINOGRAD_2;
}

/* The matrices of all slices, with room for `capacity` units from unit `first` on. */
typedef struct matrices {
    float *values;
    int64_t row_stride, first, capacity;
    bool is_tensor; /* pixels that serve every slice as they are */
} matrices;

/* Slices start a cache line further apart than they must, so that they use different cache sets. */
static inline float *matrices_row(const lowering *l, const matrices *m, int64_t at, int64_t unit)
{
    const slice *part = &l->slices[at];
    if (m->is_tensor)
        return m->values + unit * part->rows * m->row_stride;
    int64_t row = part->rows_before * m->capacity + (unit - m->first) * part->rows;
    return m->values + row * m->row_stride + at * LINE_FLOATS;
}

/* From one slice to the next, where a unit has one row in each. */
static inline int64_t matrices_apart(const matrices *m)
{
    return m->capacity * m->row_stride + LINE_FLOATS;
}

/* Packed weights or their gradient: [slice][panel][depth][two vectors]. Forward, the columns are
 * the output channels; for the gradient of the input they are the input channels. */
typedef struct packing {
    int64_t depth, columns;              /* without padding */
    int64_t depth_stride, column_stride; /* in the weight as PyTorch has it */
    int64_t taps;
    int64_t slice_floats;
    bool is_paired; /* two depths share a row, as bf16 */
} packing;

static inline int64_t packing_rows(const packing *p)
{
    return p->is_paired ? divide_up(p->depth, 2) : p->depth;
}

/* A part of a packing: some of its depth, from an even one on, in one panel. */
typedef struct strip {
    span depth;
    int64_t panel;
} strip;

typedef struct packing_kernels {
    /* `l` may be NULL for a weight of one tap. A vector beyond the weight's end may be read. */
    void (*pack)(const lowering *l, const packing *p, strip part, float *packed,
                 const float *weight);
    void (*unpack)(const lowering *l, const packing *p, strip part, const float *packed,
                   float *dweight, bool adds);
} packing_kernels;

/* Tensors start at the sample that holds unit 0. A scatter replaces what a sample held, provided
 * that it gets the sample's units in order. A kernel is NULL where the form lacks its pass, and
 * forms whose output's pixels are their matrix already have none for the output. */
typedef struct form_kernels {
    void (*gather_input)(const lowering *l, const matrices *to, const float *x, span units);
    void (*gather_output)(const lowering *l, const matrices *to, const float *dy, span units);
    void (*scatter_output)(const lowering *l, const matrices *from, float *y, span units);
    void (*scatter_input)(const lowering *l, const matrices *from, float *dx, span units);

    /* Between a vector for each tap and one for each slice; NULL where each slice is a tap. */
    void (*filter_to_slices)(float *slices, const float *filter);
    void (*slices_to_filter)(float *filter, const float *slices, int64_t slice_stride);
} form_kernels;

#endif
