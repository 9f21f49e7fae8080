#include "state_copy.h"

#include "arena.h"

#include <stdlib.h>

typedef struct state_copy {
    int device_number;
    int64_t bytes;
    float *floats;
    cudaStream_t stream;
    cudaEvent_t taken;
} state_copy;

static th_status allocate(state_copy *self, th_error *error)
{
    size_t free_bytes, total_bytes;
    CUDA_TRY(cudaMemGetInfo, &free_bytes, &total_bytes);
    if (free_bytes < self->bytes + SPARE_BYTES)
        return th_fail(error, TH_NO_MEMORY, "the GPU has no room for a second state");
    CUDA_TRY(cudaMalloc, (void **)&self->floats, self->bytes);
    CUDA_TRY(cudaStreamCreateWithFlags, &self->stream, cudaStreamNonBlocking);
    CUDA_TRY(cudaEventCreateWithFlags, &self->taken, cudaEventDisableTiming);
    return TH_OK;
}

th_status state_copy_create(const device *gpu, int64_t bytes, void **copy, th_error *error)
{
    state_copy *self = calloc(1, sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (state_copy){.device_number = gpu->number, .bytes = bytes};
    th_status status = allocate(self, error);
    if (status == TH_OK)
        *copy = self;
    else
        state_copy_destroy(self);
    return status;
}

th_status state_copy_take(const device *gpu, const void *state, void *copy, th_error *error)
{
    const state_copy *self = copy;
    CUDA_TRY(cudaMemcpyAsync, self->floats, state, self->bytes, cudaMemcpyDeviceToDevice,
             main_stream(gpu));
    CUDA_TRY(cudaEventRecord, self->taken, main_stream(gpu));
    return TH_OK;
}

th_status state_copy_read(void *copy, int64_t at, int64_t count, float *values, th_error *error)
{
    const state_copy *self = copy;
    CUDA_TRY(cudaSetDevice, self->device_number); /* each thread has its own */
    CUDA_TRY(cudaEventSynchronize, self->taken);
    CUDA_TRY(cudaMemcpyAsync, values, self->floats + at, count * sizeof *values,
             cudaMemcpyDeviceToHost, self->stream);
    CUDA_TRY(cudaStreamSynchronize, self->stream);
    return TH_OK;
}

void state_copy_destroy(void *copy)
{
    state_copy *self = copy;
    destroy_event(self->taken);
    if (self->stream)
        cudaStreamDestroy(self->stream);
    if (self->floats)
        cudaFree(self->floats);
    free(self);
}
