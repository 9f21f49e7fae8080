/* The backend on PJRT, the C interface of XLA: for TPUs, and whatever else has such a library. */
#include "operations.h"
#include "plan.h"

#include <internal/clock.h>
#include <internal/tpus.h>
#include <string.h>

#define PLACE_ALIGNMENT 16 /* in floats */

typedef struct fetch {
    float values[TH_FETCH_FLOATS];
    PJRT_Event *downloads[TH_FETCH_FLOATS / PLACE_ALIGNMENT];
} fetch;

typedef struct backend {
    const th_host *host;
    devices on;
    stored all;
    uint32_t precision;
    plan *plans;
    fetch fetches[TH_FETCHES];
    uint64_t fetches_begun, fetches_ended;
    char variant[192];
} backend;

static th_status probe(th_error *error)
{
    return tpus_are_present() ? TH_OK : th_fail(error, TH_NOT_FOUND, "this machine has no TPU");
}

static th_status count_devices(const th_options *options, uint32_t *count, th_error *error)
{
    if ((*count = (uint32_t)th_option_integer(options, "devices")))
        return TH_OK;
    const library *from;
    TH_TRY(library_open(options, &from, error));
    *count = from->device_count < TH_MAX_DEVICES ? from->device_count : TH_MAX_DEVICES;
    return TH_OK;
}

static th_status create(const th_backend_context *context, void **result, th_error *error)
{
    devices on = {0};
    TH_TRY(library_open(context->options, &on.from, error));
    TH_TRY(count_devices(context->options, &on.count, error));
    /* The ranks of a machine take different devices, as long as there are enough. */
    on.each =
        on.from->devices + context->local_rank % (on.from->device_count / on.count) * on.count;
    backend *self = *result = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (backend){.host = context->host,
                      .on = on,
                      .all = {.on = &self->on,
                              .state.floats = context->state_floats,
                              .gradients.floats = context->gradient_floats},
                      .precision = context->precision};
    if (self->precision == TH_PRECISION_TF32) {
        self->host->say(TH_LEVEL_WARNING, "the pjrt backend has no tf32, and computes in fp32");
        self->precision = TH_PRECISION_FP32;
    }
    snprintf(self->variant, sizeof self->variant, "%s, %u device%s", on.from->version, on.count,
             on.count == 1 ? "" : "s");
    return TH_OK;
}

static void destroy(void *instance)
{
    backend *self = instance;
    for (fetch *each = self->fetches; each < self->fetches + TH_FETCHES; each++)
        devices_await(&self->on, each->downloads, TH_COUNT(each->downloads), NULL);
    devices_wait(&self->on, NULL);
    for (plan *each = self->plans, *next; each; each = next) {
        next = each->next;
        plan_free(each, &self->on);
        free(each);
    }
    stored_free(&self->all);
    free(self);
}

static const char *variant(void *instance)
{
    return ((const backend *)instance)->variant;
}

static uint32_t precision(void *instance)
{
    return ((const backend *)instance)->precision;
}

static th_status compile(void *instance, const th_program *program, void **result, th_error *error)
{
    backend *self = instance;
    plan *made = calloc(1, sizeof *made);
    if (!made)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    made->next = self->plans;
    self->plans = made;
    TH_TRY(plan_compile(made, program, &self->all,
                        self->precision == TH_PRECISION_BF16 && program->kind != TH_PROGRAM_UPDATE,
                        error));
    *result = made;
    return TH_OK;
}

static uint64_t memory_needed(void *instance)
{
    const backend *self = instance;
    uint64_t work = 0;
    for (const plan *each = self->plans; each; each = each->next)
        work = each->work_bytes > work ? each->work_bytes : work;
    const uint64_t floats = (uint64_t)(self->all.state.floats + self->all.gradients.floats);
    return self->on.from->is_cpu ? self->on.count * (floats * sizeof(float) + work) : 0;
}

static th_status reserve(void *instance, th_error *error)
{
    return stored_reserve(&((backend *)instance)->all, error);
}

static th_status read_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                             float *values, th_error *error)
{
    return stored_read(&((backend *)instance)->all, place, at, count, values, error);
}

static th_status write_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                              const float *values, th_error *error)
{
    return stored_write(&((backend *)instance)->all, place, at, count, values, error);
}

static th_status run(void *instance, void *compiled, const th_run *given, th_error *error)
{
    backend *self = instance;
    const double called = clock_now();
    TH_TRY(plan_run(compiled, &self->all, self->host, given, error));
    if (!given->interval)
        return TH_OK;
    TH_TRY(
        devices_wait(&self->on, error)); /* XLA has fused the nodes, so only the whole is timed */
    given->interval(given->listener, &(th_interval){.seconds = clock_now() - called});
    return TH_OK;
}

/* The host fetches whole tensors. */
static th_status fetch_begin(void *instance, int64_t at, int64_t count, th_error *error)
{
    backend *self = instance;
    TH_TRY(stored_flush(&self->all, error));
    fetch *begun = &self->fetches[self->fetches_begun++ % TH_FETCHES];
    memset(begun->values, 0, sizeof begun->values);
    for (const stored_tensor *each = self->all.gradients.tensors; each; each = each->next)
        if (each->at >= at && each->at + each->count <= at + count)
            TH_TRY(devices_download(&self->on, each->buffers[0], &each->shape,
                                    begun->values + (each->at - at),
                                    &begun->downloads[(each->at - at) / PLACE_ALIGNMENT], error));
    return TH_OK;
}

static th_status fetch_end(void *instance, float *values, int64_t count, th_error *error)
{
    backend *self = instance;
    fetch *oldest = &self->fetches[self->fetches_ended++ % TH_FETCHES];
    TH_TRY(devices_await(&self->on, oldest->downloads, TH_COUNT(oldest->downloads), error));
    memcpy(values, oldest->values, (size_t)count * sizeof *values);
    return TH_OK;
}

static const th_backend table = {.size = sizeof table,
                                 .probe = probe,
                                 .count_devices = count_devices,
                                 .create = create,
                                 .destroy = destroy,
                                 .variant = variant,
                                 .precision = precision,
                                 .claims = operations_claim,
                                 .compile = compile,
                                 .memory_needed = memory_needed,
                                 .reserve = reserve,
                                 .read = read_floats,
                                 .write = write_floats,
                                 .run = run,
                                 .fetch_begin = fetch_begin,
                                 .fetch_end = fetch_end};

_Static_assert(TH_MAX_DEVICES == 64, "the range of `devices`");

static const th_option *const options[] = {
    TH_OPTION("library", TH_OPTION_TEXT,
              "the PJRT library's file; by default TPU_LIBRARY_PATH, or libtpu where the machine "
              "has a TPU"),
    TH_OPTION("devices", TH_OPTION_INTEGER,
              "how many of the library's devices a process trains on; by default all. XLA's CPU "
              "plugin is asked to make this many",
              .range = "[1, 64]"),
    NULL,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_BACKEND, .name = "pjrt", .options = options, .table = &table,
                    .summary = "TPUs and other devices that XLA compiles for, through PJRT"))
