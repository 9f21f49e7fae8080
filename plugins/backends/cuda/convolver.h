/* Convolutions in NHWC, through cuDNN's graph interface. */
#ifndef CUDA_CONVOLVER_H
#define CUDA_CONVOLVER_H

#include "device.h"
#include "ir/nodes.h"

th_status dnn_status(cudnnStatus_t result, const char *call, th_error *error);

#define DNN_TRY(function, ...) TH_TRY(dnn_status(function(__VA_ARGS__), #function, error))

/* Which of x, the weight and y is computed from the two others. */
enum convolution_result {
    COMPUTES_X,
    COMPUTES_WEIGHT,
    COMPUTES_Y,
    CONVOLUTION_OPERANDS
};

typedef struct convolver convolver;

/* Takes the first engine of cuDNN's heuristics that suits the device's precision, so the choice
 * does not depend on timing. The device owns the result. */
th_status convolver_find(device *gpu, const window *sizes, enum convolution_result result,
                         const convolver **found, th_error *error);
void convolvers_free(convolver *first);

int64_t convolver_workspace_bytes(const convolver *chosen);

typedef struct convolution {
    view operands[CONVOLUTION_OPERANDS], workspace;
    const convolver *chosen;
} convolution;
extern const method convolution_method;

#endif
