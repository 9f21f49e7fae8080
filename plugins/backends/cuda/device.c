#include "device.h"

#include "dnn.h"

#define TENSOR_CORE_CAPABILITY 80 /* the first with TF32 and bf16 */
#define EARLY_START_VERSION 12030 /* the first whose graphs can hold pass.starts_early */

static th_status blas_status(cublasStatus_t result, const char *call, th_error *error)
{
    return result == CUBLAS_STATUS_SUCCESS
               ? TH_OK
               : th_fail(error, TH_FAILED, "%s: %s", call, cublasGetStatusString(result));
}

#define BLAS_TRY(function, ...) TH_TRY(blas_status(function(__VA_ARGS__), #function, error))

static int capability_of(const struct cudaDeviceProp *about)
{
    return 10 * about->major + about->minor;
}

static th_status find_device(uint32_t local_rank, int *number, struct cudaDeviceProp *about,
                             th_error *error)
{
    int count = 0;
    const cudaError_t started = cudaGetDeviceCount(&count);
    if (started == cudaErrorInsufficientDriver)
        return th_fail(error, TH_UNSUPPORTED,
                       "the NVIDIA driver is too old for CUDA %d, with which trainhost was built; "
                       "update it",
                       CUDART_VERSION / 1000);
    TH_TRY(cuda_status(started, "cudaGetDeviceCount", error));
    if (count < 1)
        return th_fail(error, TH_UNSUPPORTED, "the NVIDIA driver sees no GPU");
    *number = (int)local_rank % count; /* a scheduler may show each rank only its own */
    CUDA_TRY(cudaGetDeviceProperties, about, *number);
    if (capability_of(about) < OLDEST_CAPABILITY)
        return th_fail(error, TH_UNSUPPORTED,
                       "the %s has compute capability %d.%d, and this build needs %d.%d",
                       about->name, about->major, about->minor, OLDEST_CAPABILITY / 10,
                       OLDEST_CAPABILITY % 10);
    return TH_OK;
}

th_status device_probe(th_error *error)
{
    int number;
    struct cudaDeviceProp about;
    return find_device(0, &number, &about, error) == TH_OK ? TH_OK : TH_UNSUPPORTED;
}

static th_status open_stream(compute_stream *opened, int priority, th_error *error)
{
    CUDA_TRY(cudaStreamCreateWithPriority, &opened->stream, cudaStreamNonBlocking, priority);
    BLAS_TRY(cublasCreate, &opened->blas);
    BLAS_TRY(cublasSetStream, opened->blas, opened->stream);
    BLAS_TRY(cublasSetMathMode, opened->blas,
             CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    DNN_TRY(cudnnCreate, &opened->dnn);
    DNN_TRY(cudnnSetStream, opened->dnn, opened->stream);
    return TH_OK;
}

/* A smaller number is more urgent, and the most urgent is left to a collective. */
static th_status open_streams(device *gpu, th_error *error)
{
    int least, most;
    CUDA_TRY(cudaEventCreateWithFlags, &gpu->fork, cudaEventDisableTiming);
    CUDA_TRY(cudaDeviceGetStreamPriorityRange, &least, &most);
    TH_TRY(open_stream(&gpu->streams[MAIN_STREAM], (least + most) / 2, error));
    return open_stream(&gpu->streams[SIDE_STREAM], least, error);
}

/* On these GPUs, kernels of cuBLAS 12.8 to 13.1 free their tensor memory more than once, which can
 * silently spoil the results of a kernel on another stream. */
static bool blas_must_run_alone(int version, int capability)
{
    return version >= 120800 && version < 130200 && capability >= 100 && capability < 120;
}

/* A GPU without code of its own in the build needs the driver to compile the kernels. */
static th_status load_kernels(device *gpu, const struct cudaDeviceProp *about, int runtime,
                              th_error *error)
{
    int driver;
    CUDA_TRY(cudaDriverGetVersion, &driver);
    if (kernels_can_start_early(&gpu->starts_early, error) != TH_OK)
        return th_fail(error, TH_UNSUPPORTED,
                       "the kernels, built with CUDA %d.%d, do not load on the %s with its driver "
                       "for CUDA %d.%d (%s); update the driver, build with "
                       "-DCMAKE_CUDA_ARCHITECTURES=%d, or set [run] backend = cpu",
                       runtime / 1000, runtime % 1000 / 10, about->name, driver / 1000,
                       driver % 1000 / 10, error->message, capability_of(about));
    gpu->starts_early &= runtime >= EARLY_START_VERSION && driver >= EARLY_START_VERSION;
    return TH_OK;
}

/* Once a process, since the check at start opens the GPU too. */
static void announce_limits(const device *gpu, const th_backend_context *context)
{
    static bool has_warned, has_informed;
    if (gpu->precision != context->precision && !has_warned)
        context->host->say(TH_LEVEL_WARNING, "this GPU has neither bf16 nor TF32: using fp32");
    has_warned |= gpu->precision != context->precision;
    if (gpu->has_one_stream && !has_informed)
        context->host->say(
            TH_LEVEL_INFO,
            "this cuBLAS is unsafe beside other kernels on this GPU, so all work goes "
            "on one stream; cuBLAS 13.2 or later needs no such care");
    has_informed |= gpu->has_one_stream;
}

th_status device_open(device *gpu, const th_backend_context *context, th_error *error)
{
    struct cudaDeviceProp about;
    TH_TRY(find_device(context->local_rank, &gpu->number, &about, error));
    gpu->total_bytes = about.totalGlobalMem;
    gpu->is_deterministic = th_option_integer(context->options, "deterministic");
    gpu->capability = capability_of(&about);
    gpu->precision =
        gpu->capability < TENSOR_CORE_CAPABILITY ? TH_PRECISION_FP32 : context->precision;
    int runtime, blas;
    CUDA_TRY(cudaSetDevice, gpu->number);
    CUDA_TRY(cudaRuntimeGetVersion, &runtime);
    TH_TRY(load_kernels(gpu, &about, runtime, error));
    TH_TRY(open_streams(gpu, error));
    BLAS_TRY(cublasGetVersion, gpu->streams[MAIN_STREAM].blas, &blas);
    gpu->has_one_stream = blas_must_run_alone(blas, gpu->capability);
    announce_limits(gpu, context);
    snprintf(gpu->variant, sizeof gpu->variant, "%s, CUDA %d.%d, cuBLAS %d, cuDNN %zu%s%s",
             about.name, runtime / 1000, runtime % 1000 / 10, blas, cudnnGetVersion(),
             gpu->is_deterministic ? "" : ", not deterministic",
             th_option_integer(context->options, "fused_attention") ? "" : ", no fused attention");
    return TH_OK;
}

void device_close(device *gpu)
{
    dnn_graphs_free(gpu->dnn_graphs);
    for (const compute_stream *each = gpu->streams; each < gpu->streams + STREAMS; each++) {
        if (each->dnn)
            cudnnDestroy(each->dnn);
        if (each->blas)
            cublasDestroy(each->blas);
        if (each->stream)
            cudaStreamDestroy(each->stream);
    }
    destroy_event(gpu->fork);
}

th_status device_take_workspaces(const device *gpu, char *memory, th_error *error)
{
    for (int i = 0; i < STREAMS; i++)
        BLAS_TRY(cublasSetWorkspace, gpu->streams[i].blas, memory + i * BLAS_WORKSPACE_BYTES,
                 BLAS_WORKSPACE_BYTES);
    return TH_OK;
}

void device_finish(const device *gpu)
{
    for (const compute_stream *each = gpu->streams; each < gpu->streams + STREAMS; each++)
        if (each->stream)
            cudaStreamSynchronize(each->stream);
}

static void *start_of(const matrix *given)
{
    return (char *)given->of.data + given->first * element_bytes(given->of.type);
}

static cudaDataType type_of(const matrix *given)
{
    return given->of.type == ELEMENT_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

static cublasOperation_t operation_of(const matrix *given)
{
    return given->is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS is column-major, and so sees each matrix transposed: it computes c' = b' a'. */
th_status device_multiply(const pass *now, const product *sizes, th_error *error)
{
    const matrix *a = &sizes->a, *b = &sizes->b, *c = &sizes->c;
    const float alpha = 1, beta = sizes->adds;
    const int m = (int)sizes->columns, n = (int)sizes->rows, k = (int)sizes->depth;
    const cublasComputeType_t arithmetic = now->gpu->precision == TH_PRECISION_TF32
                                               ? CUBLAS_COMPUTE_32F_FAST_TF32
                                               : CUBLAS_COMPUTE_32F;
    if (sizes->count > 1)
        BLAS_TRY(cublasGemmStridedBatchedEx, now->on->blas, operation_of(b), operation_of(a), m, n,
                 k, &alpha, start_of(b), type_of(b), (int)b->stride, (int64_t)m * k, start_of(a),
                 type_of(a), (int)a->stride, (int64_t)n * k, &beta, start_of(c), type_of(c),
                 (int)c->stride, (int64_t)m * n, (int)sizes->count, arithmetic,
                 CUBLAS_GEMM_DEFAULT);
    else
        BLAS_TRY(cublasGemmEx, now->on->blas, operation_of(b), operation_of(a), m, n, k, &alpha,
                 start_of(b), type_of(b), (int)b->stride, start_of(a), type_of(a), (int)a->stride,
                 &beta, start_of(c), type_of(c), (int)c->stride, arithmetic, CUBLAS_GEMM_DEFAULT);
    return TH_OK;
}
