/* Sums on a stream of their own, beside the backward pass, where the backend allows that. Events
 * order the two streams, so the host never waits for a sum. */
#include "sibling.h"
#include "status.h"

#include <nccl.h>
#include <pthread.h>
#include <stdlib.h>
#include <trainhost/plugin.h>

typedef struct collective {
    const th_memory *memory; /* its stream changes when the backend is built anew */
    pthread_mutex_t lock;    /* keeps `cancel` out while a sum is being queued */
    ncclComm_t ranks;        /* NULL once it is cancelled */
    cudaStream_t stream;
    cudaEvent_t ready, summed;
} collective;

static const char *remedy_for(ncclResult_t result, const char *cause)
{
    if (result == ncclInvalidUsage)
        return "each rank needs a GPU of its own. ";
    if (strstr(cause, "invalid device ordinal"))
        return "the ranks of a machine must see each other's GPUs: under Slurm, ask for "
               "--gpus-per-node and not --gpus-per-task, or add --gpu-bind=none. ";
    if (strstr(cause, "peer access is not supported"))
        return "set NCCL_CUMEM_HOST_ENABLE=0, which GPUs such as the T4 and the L4 may need. ";
    return "";
}

static th_status nccl_status(ncclResult_t result, const char *call, th_error *error)
{
    if (result == ncclSuccess)
        return TH_OK;
    const char *cause = ncclGetLastError(NULL);
    return th_fail(error, result == ncclRemoteError ? TH_RETRY : TH_FAILED,
                   "%s: %s: %s; %sNCCL_DEBUG=WARN says more", call, ncclGetErrorString(result),
                   cause, remedy_for(result, cause));
}

#define NCCL_TRY(function, ...) TH_TRY(nccl_status(function(__VA_ARGS__), #function, error))

static th_status open_stream(collective *self, th_error *error)
{
    int lowest, highest;
    CUDA_TRY(cudaSetDevice, self->memory->device);
    CUDA_TRY(cudaDeviceGetStreamPriorityRange, &lowest, &highest);
    CUDA_TRY(cudaStreamCreateWithPriority, &self->stream, cudaStreamNonBlocking, highest);
    CUDA_TRY(cudaEventCreateWithFlags, &self->ready, cudaEventDisableTiming);
    CUDA_TRY(cudaEventCreateWithFlags, &self->summed, cudaEventDisableTiming);
    return TH_OK;
}

/* What each rank tells the others before they join, since joining waits for all without a limit. */
typedef struct greeting {
    ncclUniqueId id; /* rank 0's counts */
    th_status status;
} greeting;

static th_status join(collective *self, const th_collective_context *context, greeting *all,
                      th_error *error)
{
    const th_ranks *place = context->bootstrap_ranks;
    greeting mine = {.status = open_stream(self, error)};
    if (mine.status == TH_OK && place->rank == 0)
        mine.status = nccl_status(ncclGetUniqueId(&mine.id), "ncclGetUniqueId", error);
    TH_TRY(context->bootstrap->gather(context->bootstrap_instance, &mine, sizeof mine, all, error));
    TH_TRY(mine.status);
    for (uint32_t rank = 0; rank < place->count; rank++)
        if (all[rank].status != TH_OK)
            return th_fail(error, TH_FAILED, "rank %u could not prepare its GPU for NCCL", rank);
    ncclComm_t joined;
    NCCL_TRY(ncclCommInitRank, &joined, (int)place->count, all[0].id, (int)place->rank);
    self->ranks = joined;
    return TH_OK;
}

static void cancel(void *instance)
{
    collective *self = instance;
    if (pthread_mutex_trylock(&self->lock) != 0)
        return;
    if (self->ranks) {
        cudaSetDevice(self->memory->device); /* each thread has its own */
        ncclCommAbort(self->ranks);
    }
    self->ranks = NULL;
    pthread_mutex_unlock(&self->lock);
}

static void destroy(void *instance)
{
    collective *self = instance;
    cancel(self); /* ncclCommDestroy would wait for a rank that is lost */
    destroy_event(self->ready);
    destroy_event(self->summed);
    if (self->stream)
        cudaStreamDestroy(self->stream);
    free(self);
}

static th_status create(const th_collective_context *context, void **result, th_ranks *ranks,
                        th_error *error)
{
    collective *self = calloc(1, sizeof *self + context->bootstrap_ranks->count * sizeof(greeting));
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (collective){.memory = context->memory, .lock = PTHREAD_MUTEX_INITIALIZER};
    th_status status = join(self, context, (greeting *)(self + 1), error);
    if (status != TH_OK) {
        destroy(self);
        return status;
    }
    *ranks = *context->bootstrap_ranks;
    *result = self;
    return TH_OK;
}

static th_status check(void *instance, th_error *error)
{
    const collective *self = instance;
    if (!self->ranks)
        return th_fail(error, TH_RETRY, "the sums between the GPUs were cancelled");
    ncclResult_t state;
    NCCL_TRY(ncclCommGetAsyncError, self->ranks, &state);
    th_status status = nccl_status(state, "a sum between the GPUs", error);
    return state == ncclSystemError ? TH_RETRY : status; /* a link that worked has broken */
}

/* Only a plain sum can be made in an NVLink switch. NCCL picks its algorithm by the kind of
 * operation, on each rank alone, so in any other even a weight of 1 is multiplied in. */
static th_status all_reduce(const collective *self, th_bucket bucket, cudaStream_t stream,
                            th_error *error)
{
    ncclRedOp_t operation = ncclSum;
    if (!bucket.is_plain)
        NCCL_TRY(ncclRedOpCreatePreMulSum, &operation, &bucket.weight, ncclFloat32,
                 ncclScalarHostImmediate, self->ranks);
    th_status status = nccl_status(ncclAllReduce(bucket.values, bucket.values, bucket.count,
                                                 ncclFloat32, operation, self->ranks, stream),
                                   "ncclAllReduce", error);
    if (!bucket.is_plain)
        ncclRedOpDestroy(operation, self->ranks);
    return status;
}

static cudaStream_t stream_of_sums(const collective *self)
{
    return self->memory->has_one_stream ? self->memory->stream : self->stream;
}

static th_status sum_begin(void *instance, th_bucket bucket, th_error *error)
{
    collective *self = instance;
    cudaStream_t stream = stream_of_sums(self);
    CUDA_TRY(cudaEventRecord, self->ready, self->memory->stream);
    CUDA_TRY(cudaStreamWaitEvent, stream, self->ready, 0);
    if (bucket.weight == 0)
        CUDA_TRY(cudaMemsetAsync, bucket.values, 0, bucket.count * sizeof(float), stream);
    pthread_mutex_lock(&self->lock);
    th_status status = check(self, error);
    if (status == TH_OK)
        status = all_reduce(self, bucket, stream, error);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static th_status wait_for_sums(void *instance, th_error *error)
{
    const collective *self = instance;
    CUDA_TRY(cudaEventRecord, self->summed, stream_of_sums(self));
    CUDA_TRY(cudaStreamWaitEvent, self->memory->stream, self->summed, 0);
    return TH_OK;
}

SIBLING_EXPORT const th_collective nccl_collective = {.size = sizeof nccl_collective,
                                                      .create = create,
                                                      .destroy = destroy,
                                                      .sum_begin = sum_begin,
                                                      .wait = wait_for_sums,
                                                      .check = check,
                                                      .cancel = cancel};
