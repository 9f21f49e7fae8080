/* A GPU, with the streams on which it computes. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "kernels/kernels.h"

#include <cublas_v2.h>
#include <cudnn.h>

/* A stream, and the libraries' handles for it. */
typedef struct compute_stream {
    cudaStream_t stream;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
} compute_stream;

/* What the next layer does not wait for, such as a weight's gradient, fills the gaps that the main
 * stream leaves on the GPU. */
enum {
    MAIN_STREAM,
    SIDE_STREAM,
    STREAMS
};

typedef struct device {
    int number;
    int capability;     /* such as 86 */
    uint32_t precision; /* enum th_precision */
    bool is_deterministic, starts_early;
    bool has_one_stream; /* no kernel may run beside those of the main stream */
    uint64_t total_bytes;
    compute_stream streams[STREAMS];
    cudaEvent_t fork;
    struct dnn_graph *dnn_graphs; /* one for each shape so far */
    char variant[400];
} device;

static inline cudaStream_t main_stream(const device *gpu)
{
    return gpu->streams[MAIN_STREAM].stream;
}

/* TH_UNSUPPORTED unless the runtime starts, on a GPU that the kernels were built for. */
th_status device_probe(th_error *error);

/* `gpu` starts zeroed, and needs `device_close` whatever this returns. */
th_status device_open(device *gpu, const th_backend_context *context, th_error *error);
void device_close(device *gpu);

/* One for each stream, of the size that cuBLAS's manual advises for Hopper. With them it allocates
 * nothing while a graph is recorded. */
#define BLAS_WORKSPACE_BYTES ((int64_t)32 << 20)
th_status device_take_workspaces(const device *gpu, char *memory, th_error *error);

/* Waits for all that is queued. */
void device_finish(const device *gpu);

/* A row-major matrix whose rows start `stride` elements apart. */
typedef struct matrix {
    view of;
    int64_t first, stride;
    bool is_transposed;
} matrix;

/* c [rows, columns] becomes, or gains, a [rows, depth] times b [depth, columns]. */
typedef struct product {
    matrix a, b, c;
    int64_t rows, columns, depth;
    int64_t count; /* of such products, whose dense matrices follow each other; 0 means 1 */
    bool adds;
} product;

th_status device_multiply(const pass *now, const product *sizes, th_error *error);

#endif
