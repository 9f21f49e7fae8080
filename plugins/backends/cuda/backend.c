/* The backend proper, which front.c opens. */
#include "claims.h"
#include "plan/plan.h"
#include "sibling.h"
#include "state_copy.h"

#include <stdlib.h>

typedef struct backend {
    device gpu;
    arena memory;
    plan *plans;
    uint32_t fetches_begun, fetches_ended;
} backend;

static void destroy(void *instance)
{
    backend *self = instance;
    device_finish(&self->gpu);
    while (self->plans) {
        plan *next = self->plans->next;
        plan_free(self->plans);
        self->plans = next;
    }
    arena_free(&self->memory);
    device_close(&self->gpu);
    free(self);
}

static th_status create(const th_backend_context *context, void **result, th_error *error)
{
    backend *self = calloc(1, sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    self->memory.bytes[AREA_STATE] = arena_rounded(context->state_floats * sizeof(float));
    self->memory.bytes[AREA_GRADIENTS] = arena_rounded(context->gradient_floats * sizeof(float));
    self->memory.bytes[AREA_BLAS] = STREAMS * BLAS_WORKSPACE_BYTES;
    th_status status = device_open(&self->gpu, context, error);
    if (status == TH_OK)
        *result = self;
    else
        destroy(self);
    return status;
}

static const char *variant(void *instance)
{
    return ((const backend *)instance)->gpu.variant;
}

static uint32_t precision(void *instance)
{
    return ((const backend *)instance)->gpu.precision;
}

static th_status fill_plan(plan *made, device *gpu, arena *memory, th_error *error)
{
    TH_TRY(plan_build(made, gpu, error));
    TH_TRY(plan_place(made, memory, error));
    return arena_check(memory, gpu->total_bytes, "in all", error);
}

/* A program that is refused leaves the backend as it was. */
static th_status compile(void *instance, const th_program *program, void **result, th_error *error)
{
    backend *self = instance;
    plan *made = calloc(1, sizeof *made);
    if (!made)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *made = (plan){.next = self->plans, .program = program};
    arena larger = self->memory;
    const th_status status = fill_plan(made, &self->gpu, &larger, error);
    if (status == TH_OK) {
        self->memory = larger;
        *result = self->plans = made;
    } else {
        plan_free(made);
    }
    return status;
}

static uint64_t memory_needed(void *instance)
{
    return arena_pinned_bytes(&((const backend *)instance)->memory);
}

/* In the stream's order, and complete when it returns. */
static th_status transfer(const backend *self, void *to, const void *from, int64_t bytes,
                          enum cudaMemcpyKind direction, th_error *error)
{
    if (bytes)
        CUDA_TRY(cudaMemcpyAsync, to, from, bytes, direction, main_stream(&self->gpu));
    CUDA_TRY(cudaStreamSynchronize, main_stream(&self->gpu));
    return TH_OK;
}

static th_status write_tables(const backend *self, const plan *of, th_error *error)
{
    for (const value *each = of->values.items; each < of->values.items + of->values.count; each++)
        if (each->area == AREA_TABLES)
            TH_TRY(transfer(self, self->memory.starts[AREA_TABLES] + each->offset,
                            each->constant ? each->constant : each->contents, each->bytes,
                            cudaMemcpyHostToDevice, error));
    return TH_OK;
}

static th_status reserve(void *instance, th_error *error)
{
    backend *self = instance;
    /* It is the last to end in each run, since it waits for the inputs and for the side stream. */
    CUDA_TRY(cudaStreamSynchronize, main_stream(&self->gpu));
    for (plan *each = self->plans; each; each = each->next)
        plan_drop_graphs(each);
    TH_TRY(arena_reserve(&self->memory, main_stream(&self->gpu), error));
    TH_TRY(device_take_workspaces(&self->gpu, self->memory.starts[AREA_BLAS], error));
    for (const plan *each = self->plans; each; each = each->next)
        TH_TRY(write_tables(self, each, error));
    return TH_OK;
}

static float *stored(const backend *self, uint32_t place, int64_t at)
{
    enum area area = place == TH_PLACE_STATE ? AREA_STATE : AREA_GRADIENTS;
    return (float *)self->memory.starts[area] + at;
}

static th_status read_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                             float *values, th_error *error)
{
    return transfer(instance, values, stored(instance, place, at), count * sizeof *values,
                    cudaMemcpyDeviceToHost, error);
}

static th_status write_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                              const float *values, th_error *error)
{
    return transfer(instance, stored(instance, place, at), values, count * sizeof *values,
                    cudaMemcpyHostToDevice, error);
}

static th_status run(void *instance, void *compiled, const th_run *given, th_error *error)
{
    backend *self = instance;
    return plan_run(compiled, &self->memory, &self->gpu, given, error);
}

static th_memory share(void *instance)
{
    const backend *self = instance;
    return (th_memory){.state = stored(self, TH_PLACE_STATE, 0),
                       .gradients = stored(self, TH_PLACE_GRADIENT, 0),
                       .collective = "nccl",
                       .stream = main_stream(&self->gpu),
                       .device = self->gpu.number,
                       .has_one_stream = self->gpu.has_one_stream};
}

static th_status pin(void *instance, void *memory, uint64_t bytes, th_error *error)
{
    return arena_pin(&((backend *)instance)->memory, memory, bytes, error);
}

static th_status inputs_wait(void *instance, th_error *error)
{
    CUDA_TRY(cudaStreamSynchronize, ((const backend *)instance)->memory.copy_stream);
    return TH_OK;
}

static th_status fetch_begin(void *instance, int64_t at, int64_t count, th_error *error)
{
    backend *self = instance;
    const fetch *next = &self->memory.fetches[self->fetches_begun++ % TH_FETCHES];
    CUDA_TRY(cudaMemcpyAsync, next->pinned, stored(self, TH_PLACE_GRADIENT, at),
             count * sizeof(float), cudaMemcpyDeviceToHost, main_stream(&self->gpu));
    CUDA_TRY(cudaEventRecord, next->arrived, main_stream(&self->gpu));
    return TH_OK;
}

static th_status fetch_end(void *instance, float *values, int64_t count, th_error *error)
{
    backend *self = instance;
    const fetch *oldest = &self->memory.fetches[self->fetches_ended++ % TH_FETCHES];
    CUDA_TRY(cudaEventSynchronize, oldest->arrived);
    memcpy(values, oldest->pinned, count * sizeof *values);
    return TH_OK;
}

static th_status copy_create(void *instance, void **copy, th_error *error)
{
    const backend *self = instance;
    return state_copy_create(&self->gpu, self->memory.bytes[AREA_STATE], copy, error);
}

static th_status copy_take(void *instance, void *copy, th_error *error)
{
    const backend *self = instance;
    return state_copy_take(&self->gpu, self->memory.starts[AREA_STATE], copy, error);
}

SIBLING_EXPORT const th_backend cuda_backend = {.size = sizeof cuda_backend,
                                                .probe = device_probe,
                                                .create = create,
                                                .destroy = destroy,
                                                .variant = variant,
                                                .prepare_claims = claims_prepare,
                                                .claims = claims_node,
                                                .compile = compile,
                                                .memory_needed = memory_needed,
                                                .reserve = reserve,
                                                .read = read_floats,
                                                .write = write_floats,
                                                .run = run,
                                                .share = share,
                                                .precision = precision,
                                                .pin = pin,
                                                .inputs_wait = inputs_wait,
                                                .fetch_begin = fetch_begin,
                                                .fetch_end = fetch_end,
                                                .copy_create = copy_create,
                                                .copy_take = copy_take,
                                                .copy_read = state_copy_read,
                                                .copy_destroy = state_copy_destroy};
