/* The ways to compute a convolution or a linear layer. */
#ifndef CUDA_LAYERS_H
#define CUDA_LAYERS_H

#include "convolver.h"
#include "operations/operations.h"

/* One of x, the weight and y, or its gradient, is to be computed from the two others. */
typedef struct layer {
    window sizes;
    enum convolution_result result;
    int32_t x_id, weight_id; /* tensors; either may be the result */
    view x, y;               /* channels-last */
} layer;

/* y [rows, outputs] = x [rows, inputs] times the transposed weight [outputs, inputs]. */
typedef struct layer_product {
    view x, weight, y;
    int64_t rows, inputs, outputs;
    int64_t count; /* as in dense_product */
} layer_product;

void layer_multiply(builder *b, enum convolution_result result, layer_product of);

/* The elements of the largest temporary that each way needs. */
int64_t patches_elements(const window *sizes);
int64_t winograd_elements(const window *sizes, enum convolution_result result);

/* The pixels are the rows of a product. */
void layer_by_pixels(builder *b, const layer *job);

/* The samples are, where each window covers the whole image. */
void layer_by_images(builder *b, const layer *job);

/* The windows are, once they have been copied out. */
void layer_by_patches(builder *b, const layer *job);

/* For 3x3 windows with stride 1, in fp32. */
void layer_by_winograd(builder *b, const layer *job);

#endif
