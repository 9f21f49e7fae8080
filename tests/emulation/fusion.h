/* The stand-in for cuDNN's fused engines. It knows no pattern, and does each operation in turn. */
#ifndef EMULATED_FUSION_H
#define EMULATED_FUSION_H

#include "convolution.h"

#include <cudnn.h>
#include <map>
#include <vector>

/* Without memory it is a temporary, or the constant. */
struct fused_tensor : strided {
    bool is_constant;
    float constant;
};

struct fused_operation {
    cudnnBackendDescriptorType_t type;
    int64_t mode, axis;
    std::vector<int64_t> inputs; /* ids */
    int64_t output;
};

struct fusion {
    std::map<int64_t, fused_tensor> tensors; /* by id */
    std::vector<fused_operation> operations;
};

/* The elements from a tensor's first to its last. */
int64_t extent_of(const strided &tensor);

void check_shapes(const fusion &graph);
void run_fused(const fusion &graph);

#endif
