/* cuDNN's graph interface: describing operations, choosing an engine for them, and running it. */
#ifndef CUDA_DNN_H
#define CUDA_DNN_H

#include "device.h"

th_status dnn_status(cudnnStatus_t result, const char *call, th_error *error);

#define DNN_TRY(function, ...) TH_TRY(dnn_status(function(__VA_ARGS__), #function, error))

#define DNN_MOST_OPERANDS 10

typedef struct dnn_graph dnn_graph;

/* What a graph is to compute, and which engines will do. */
typedef struct dnn_request {
    void (*describe)(dnn_graph *graph, const void *sizes);
    const void *sizes; /* compared byte by byte */
    size_t sizes_bytes;
    int64_t most_workspace_bytes;
    bool prefers_tensor_cores;
} dnn_request;

/* Takes the first engine of cuDNN's heuristics that suits the device's precision, so the choice
 * does not depend on timing; TH_UNSUPPORTED if none does. The device owns the result. */
th_status dnn_graph_find(device *gpu, const dnn_request *wanted, const dnn_graph **found,
                         th_error *error);
void dnn_graphs_free(dnn_graph *first);

/* Enough for the engine's work space, and never 0. */
int64_t dnn_workspace_floats(const dnn_graph *chosen);

typedef struct dnn_call {
    view operands[DNN_MOST_OPERANDS], workspace;
    const dnn_graph *chosen;
} dnn_call;
th_status dnn_call_launch(const void *arguments, const pass *now, th_error *error);

/* ---- For `describe`. The graph owns the descriptors, and keeps its first error. */

typedef cudnnBackendDescriptor_t descriptor;

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

#define LINK(name, target)                                                                         \
    {                                                                                              \
        name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &(target)                                          \
    }

descriptor dnn_describe(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                        const attribute *attributes, size_t count);
void dnn_add_operation(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                       const attribute *attributes, size_t count);

typedef struct dnn_tensor {
    cudnnDataType_t type;
    int64_t dims[4], strides[4];
    descriptor described; /* by one of the three below */
} dnn_tensor;

/* It lies at the call's operand `index`. */
dnn_tensor dnn_operand(dnn_graph *graph, int index, dnn_tensor form);

/* The engine keeps it wherever it likes. */
dnn_tensor dnn_temporary(dnn_graph *graph, dnn_tensor form);

dnn_tensor dnn_constant(dnn_graph *graph, float value);

#endif
