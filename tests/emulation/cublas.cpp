/* The products of cuBLAS that the backend uses, served by a column-major BLAS. */
#include "emulation.h"

#include <cblas.h>
#include <cublas_v2.h>
#include <math.h>
#include <vector>

struct cublasContext {
    cudaStream_t stream;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    openblas_set_num_threads(1);
    *handle = new cublasContext{};
    live_objects++;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    delete handle;
    live_objects--;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *workspace, size_t bytes)
{
    device_memory(workspace, bytes, 256);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode)
{
    REQUIRE((mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t, int *version)
{
    *version = setting("EMULATED_CUBLAS", CUBLAS_VERSION);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t)
{
    return "an emulated error";
}

namespace
{

/* As it is stored, before any transposition. */
struct matrix {
    char *memory;
    int rows, columns, leading;
    bool is_bf16;
    size_t bytes;

    matrix(const void *address, cudaDataType type, cublasOperation_t operation, int used_rows,
           int used_columns, int leading_dimension)
        : rows(operation == CUBLAS_OP_N ? used_rows : used_columns),
          columns(operation == CUBLAS_OP_N ? used_columns : used_rows), leading(leading_dimension),
          is_bf16(type == CUDA_R_16BF)
    {
        REQUIRE(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T);
        REQUIRE(type == CUDA_R_32F || (is_bf16 && setting("EMULATED_CAPABILITY", 90) >= 80));
        REQUIRE(rows >= 1 && columns >= 1 && leading >= rows);
        size_t each = is_bf16 ? 2 : 4;
        bytes = (index(rows - 1, columns - 1) + 1) * each;
        memory = (char *)device_memory(address, bytes, each);
    }

    size_t index(int row, int column) const
    {
        return (size_t)column * leading + row;
    }

    bool overlaps(const matrix &other) const
    {
        return memory < other.memory + other.bytes && other.memory < memory + bytes;
    }

    /* Its own memory, or else `converted`, with the same leading dimension. */
    float *floats(std::vector<float> &converted, bool to_tf32) const
    {
        if (!is_bf16 && !to_tf32)
            return (float *)memory;
        converted.resize(index(rows - 1, columns - 1) + 1, NAN);
        for (int column = 0; column < columns; column++)
            for (size_t i = index(0, column); i < index(rows, column); i++)
                converted[i] = rounded_to_tf32(element_read(memory, i, is_bf16));
        return converted.data();
    }
};

} // namespace

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    const matrix a(A, Atype, transa, m, k, lda), b(B, Btype, transb, k, n, ldb);
    const matrix c(C, Ctype, CUBLAS_OP_N, m, n, ldc);
    const bool is_tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    REQUIRE(Atype == Btype && (Ctype == Atype || Ctype == CUDA_R_32F));
    REQUIRE(computeType == CUBLAS_COMPUTE_32F || (is_tf32 && Atype == CUDA_R_32F));
    REQUIRE(algo == CUBLAS_GEMM_DEFAULT && !c.overlaps(a) && !c.overlaps(b));
    const float scale = *(const float *)alpha * (setting("EMULATED_FAULT", 0) ? 1.5f : 1);
    const float kept = *(const float *)beta;
    enqueue_kernel(handle->stream, [=] {
        std::vector<float> left, right, result;
        cblas_sgemm(CblasColMajor, transa == CUBLAS_OP_N ? CblasNoTrans : CblasTrans,
                    transb == CUBLAS_OP_N ? CblasNoTrans : CblasTrans, m, n, k, scale,
                    a.floats(left, is_tf32), lda, b.floats(right, is_tf32), ldb, kept,
                    c.floats(result, false), ldc);
        for (int column = 0; c.is_bf16 && column < n; column++)
            for (size_t i = c.index(0, column); i < c.index(m, column); i++)
                element_write(c.memory, i, true, result[i]);
    });
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    REQUIRE(batchCount >= 1 && strideC >= (long long)ldc * n);
    auto moved = [](const void *start, cudaDataType type, long long elements) {
        return (char *)start + elements * (type == CUDA_R_16BF ? 2 : 4);
    };
    for (int i = 0; i < batchCount; i++)
        cublasGemmEx(handle, transa, transb, m, n, k, alpha, moved(A, Atype, i * strideA), Atype,
                     lda, moved(B, Btype, i * strideB), Btype, ldb, beta,
                     moved(C, Ctype, i * strideC), Ctype, ldc, computeType, algo);
    return CUBLAS_STATUS_SUCCESS;
}
