/* Convolutions in NHWC, through cuDNN. */
#ifndef CUDA_CONVOLVER_H
#define CUDA_CONVOLVER_H

#include "dnn.h"
#include "ir/nodes.h"

/* Which of x, the weight and y is computed from the two others. They are the call's operands, in
 * this order. */
enum convolution_result {
    COMPUTES_X,
    COMPUTES_WEIGHT,
    COMPUTES_Y,
    CONVOLUTION_OPERANDS
};

th_status convolver_find(device *gpu, const window *sizes, enum convolution_result result,
                         const dnn_graph **found, th_error *error);

extern const method convolution_method; /* of a dnn_call */

#endif
