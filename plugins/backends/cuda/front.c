/* The plugin: it looks for a GPU, and only then opens the backend proper. */
#include "ir/nodes.h"
#include "sibling.h"

#include <trainhost/plugin.h>

#ifndef DRIVER_LIBRARY
#define DRIVER_LIBRARY "libcuda.so.1"
#endif

#define DRIVER_SEES_NO_DEVICE 100 /* CUDA_ERROR_NO_DEVICE */

static const th_backend *proper;

static th_status start_driver(th_error *error)
{
    void *driver = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    int (*start)(unsigned int flags) = NULL;
    if (driver)
        *(void **)&start = dlsym(driver, "cuInit");
    if (!start)
        return th_fail(error, TH_NOT_FOUND, "there is no NVIDIA driver (" DRIVER_LIBRARY ")");
    int result = start(0);
    if (result == DRIVER_SEES_NO_DEVICE)
        return th_fail(error, TH_NOT_FOUND, "the NVIDIA driver sees no GPU");
    if (result)
        return th_fail(error, TH_NOT_FOUND,
                       "the NVIDIA driver does not start (error %d; see nvidia-smi)", result);
    return TH_OK;
}

static th_status probe(th_error *error)
{
    if (!proper) {
        TH_TRY(start_driver(error));
        TH_TRY(sibling_load("backend.so", "cuda_backend", (const void **)&proper, error));
    }
    return proper->probe(error);
}

static th_status create(const th_backend_context *context, void **backend, th_error *error)
{
    if (probe(error) != TH_OK)
        return th_fail(error, TH_UNSUPPORTED, "%s; [run] backend = cpu trains without a GPU",
                       error->message);

    return proper->create(context, backend, error);
}

/* Without a GPU, `create` fails and says why. */
static void prepare_claims(const th_backend_context *context)
{
    th_error ignored;
    if (probe(&ignored) == TH_OK)
        proper->prepare_claims(context);
}

static bool claims(const th_program *program, const th_node *node, uint32_t precision)
{
    return (proper ? proper->claims : claims_layers)(program, node, precision);
}

#define FORWARD(type, slot, parameters, ...)                                                       \
    static type forward_##slot parameters                                                          \
    {                                                                                              \
        return proper->slot(__VA_ARGS__);                                                          \
    }

/* clang-format off */
FORWARD(const char *, variant, (void *self), self)
FORWARD(th_status, compile, (void *self, const th_program *program, void **plan, th_error *error),
        self, program, plan, error)
FORWARD(uint64_t, memory_needed, (void *self), self)
FORWARD(th_status, reserve, (void *self, th_error *error), self, error)
FORWARD(th_status, read,
        (void *self, uint32_t place, int64_t at, int64_t count, float *values, th_error *error),
        self, place, at, count, values, error)
FORWARD(th_status, write,
        (void *self, uint32_t place, int64_t at, int64_t count, const float *values, th_error *error),
        self, place, at, count, values, error)
FORWARD(th_status, run, (void *self, void *plan, const th_run *run, th_error *error),
        self, plan, run, error)
FORWARD(th_memory, share, (void *self), self)
FORWARD(uint32_t, precision, (void *self), self)
FORWARD(th_status, pin, (void *self, void *memory, uint64_t bytes, th_error *error),
        self, memory, bytes, error)
FORWARD(th_status, inputs_wait, (void *self, th_error *error), self, error)
FORWARD(th_status, fetch_begin, (void *self, int64_t at, int64_t count, th_error *error),
        self, at, count, error)
FORWARD(th_status, fetch_end, (void *self, float *values, int64_t count, th_error *error),
        self, values, count, error)
FORWARD(th_status, copy_create, (void *self, void **copy, th_error *error), self, copy, error)
FORWARD(th_status, copy_take, (void *self, void *copy, th_error *error), self, copy, error)
FORWARD(th_status, copy_read,
        (void *copy, int64_t at, int64_t count, float *values, th_error *error),
        copy, at, count, values, error)
/* clang-format on */

static void forward_destroy(void *self)
{
    proper->destroy(self);
}

static void forward_copy_destroy(void *copy)
{
    proper->copy_destroy(copy);
}

static const th_backend table = {.size = sizeof table,
                                 .flags = TH_BACKEND_TAKES_BYTES,
                                 .probe = probe,
                                 .create = create,
                                 .destroy = forward_destroy,
                                 .variant = forward_variant,
                                 .prepare_claims = prepare_claims,
                                 .claims = claims,
                                 .compile = forward_compile,
                                 .memory_needed = forward_memory_needed,
                                 .reserve = forward_reserve,
                                 .read = forward_read,
                                 .write = forward_write,
                                 .run = forward_run,
                                 .share = forward_share,
                                 .precision = forward_precision,
                                 .pin = forward_pin,
                                 .inputs_wait = forward_inputs_wait,
                                 .fetch_begin = forward_fetch_begin,
                                 .fetch_end = forward_fetch_end,
                                 .copy_create = forward_copy_create,
                                 .copy_take = forward_copy_take,
                                 .copy_read = forward_copy_read,
                                 .copy_destroy = forward_copy_destroy};

static const th_option *const options[] = {
    TH_OPTION("deterministic", TH_OPTION_BOOL,
              "use only those of cuDNN's engines that give the same bits each time, which an exact "
              "resume needs",
              .fallback = "true"),
    TH_OPTION("fused_attention", TH_OPTION_BOOL,
              "in bf16, use cuDNN's fused attention where it applies", .fallback = "true"),
    NULL,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_BACKEND, .name = "cuda", .options = options, .table = &table,
                    .summary = "NVIDIA GPUs, with cuBLAS and cuDNN"))
