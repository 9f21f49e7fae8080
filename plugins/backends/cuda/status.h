/* The results of the CUDA runtime's calls. */
#ifndef CUDA_STATUS_H
#define CUDA_STATUS_H

#include <cuda_runtime_api.h>
#include <trainhost/base.h>

static inline th_status cuda_status(cudaError_t result, const char *call, th_error *error)
{
    if (result == cudaSuccess)
        return TH_OK;
    cudaGetLastError(); /* else a library would take it for its own */
    return th_fail(error, result == cudaErrorMemoryAllocation ? TH_NO_MEMORY : TH_FAILED, "%s: %s",
                   call, cudaGetErrorString(result));
}

/* Returns from the calling function, which has an `error`, when the call fails. */
#define CUDA_TRY(function, ...) TH_TRY(cuda_status(function(__VA_ARGS__), #function, error))

static inline void destroy_event(cudaEvent_t event)
{
    if (event)
        cudaEventDestroy(event);
}

#endif
