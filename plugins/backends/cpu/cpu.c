/* The backend for processors: its table and its memory. plan/ compiles a model's programs, and
 * update/ an optimizer's. */
#include "mapping.h"
#include "parallel.h"
#include "plan/plan.h"
#include "update/update.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    COPY_TASK_FLOATS = 1 << 20,
};

/* Of the two, the one for the program's kind is filled. */
typedef struct compiled {
    struct compiled *next;
    plan model;
    update optimizer;
} compiled;

typedef struct backend {
    machine machine;
    int64_t state_floats, gradient_floats, work_floats;
    mapping lasting; /* the state and the gradients */
    mapping work;    /* the packed weights and the work space */
    compiled *plans;
    sparse_gradients sparse;
    packed_weights packed;
    char variant[128];
} backend;

static const th_option *const options[] = {
    TH_OPTION("instruction_set", TH_OPTION_CHOICE, "of the kernels; also the most that oneDNN uses",
              .fallback = "auto", .choices = INSTRUCTION_SET_CHOICES),
    NULL,
};

static size_t lasting_bytes(const backend *self)
{
    return (self->state_floats + self->gradient_floats + LINE_FLOATS) * 4;
}

static size_t work_bytes(const backend *self)
{
    return (self->packed.floats + self->work_floats + LINE_FLOATS) * 4;
}

static uint64_t memory_needed(void *instance)
{
    return lasting_bytes(instance) + work_bytes(instance);
}

static void destroy(void *instance)
{
    backend *self = instance;
    while (self->plans) {
        compiled *next = self->plans->next;
        plan_release(&self->plans->model);
        update_release(&self->plans->optimizer);
        free(self->plans);
        self->plans = next;
    }
    workers_stop(self->machine.team);
    sparse_free(&self->sparse);
    packed_free(&self->packed);
    onednn_close(self->machine.library);
    mapping_close(&self->work);
    mapping_close(&self->lasting);
    free(self);
}

static bool grants_bf16(const th_backend_context *context, instruction_set set)
{
    if (context->precision == TH_PRECISION_TF32)
        context->host->say(TH_LEVEL_WARNING, "[run] precision = tf32 is for GPUs; using fp32");
    if (context->precision == TH_PRECISION_BF16 && !instruction_set_has_bf16(set))
        context->host->say(
            TH_LEVEL_WARNING,
            "[run] precision = bf16 needs AVX-512 with its bf16 instructions; using fp32");
    return context->precision == TH_PRECISION_BF16 && instruction_set_has_bf16(set);
}

static th_status create(const th_backend_context *context, void **result, th_error *error)
{
    instruction_set asked = th_option_integer(context->options, "instruction_set");
    instruction_set set = asked == INSTRUCTION_SET_AUTO ? instruction_set_best() : asked;
    if (!instruction_set_kernels(set))
        return th_fail(error, TH_UNSUPPORTED,
                       "[backend.cpu] instruction_set is %s, but the best on this processor is %s",
                       instruction_set_name(set), instruction_set_name(instruction_set_best()));
    backend *self = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory(error);
    self->machine = (machine){.host = context->host,
                              .kernels = instruction_set_kernels(set),
                              .threads = larger(context->threads, 1),
                              .sparse = &self->sparse,
                              .packed = &self->packed,
                              .uses_bf16 = grants_bf16(context, set)};
    self->state_floats = round_up(context->state_floats, LINE_FLOATS);
    self->gradient_floats = round_up(context->gradient_floats, LINE_FLOATS);
    th_status status = onednn_open(asked, self->machine.threads, &self->machine.library, error);
    if (status != TH_OK) {
        destroy(self);
        return status;
    }
    int length = snprintf(self->variant, sizeof self->variant, "%s, ", instruction_set_name(set));
    onednn_describe(self->variant + length, sizeof self->variant - length);
    *result = self;
    return TH_OK;
}

static const char *variant(void *instance)
{
    return ((backend *)instance)->variant;
}

static th_status compile(void *instance, const th_program *program, void **result, th_error *error)
{
    backend *self = instance;
    TH_TRY(program_check(program, error));
    compiled *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory(error);
    made->next = self->plans;
    *result = self->plans = made;
    TH_TRY(program->kind == TH_PROGRAM_UPDATE
               ? update_compile(&made->optimizer, &self->machine, program, error)
               : plan_compile(&made->model, &self->machine, program, error));
    self->work_floats =
        larger(self->work_floats, made->model.work_floats + made->optimizer.work_floats);
    return TH_OK;
}

static th_status reserve(void *instance, th_error *error)
{
    backend *self = instance;
    const bool has_spare_core = self->machine.threads > 1 && !self->machine.team;
    mapping_close(&self->work);
    if ((!self->lasting.start &&
         !mapping_open(&self->lasting, lasting_bytes(self), has_spare_core)) ||
        !mapping_open(&self->work, work_bytes(self), has_spare_core))
        return th_fail(error, TH_NO_MEMORY,
                       "cannot allocate %" PRIu64 " bytes; lower [run] microbatch",
                       memory_needed(self));
    if (!self->machine.team && !(self->machine.team = workers_start(self->machine.threads)))
        return out_of_memory(error);
    self->machine.state = (float *)self->lasting.start;
    self->machine.gradients = self->machine.state + self->state_floats;
    self->packed.memory = (float *)self->work.start;
    packed_note_change(&self->packed, (span){0, INT64_MAX});
    self->machine.work = self->packed.memory + self->packed.floats;
    return TH_OK;
}

typedef struct copy {
    float *to;
    const float *from;
    int64_t count;
} copy;

static void copy_piece(void *context, int64_t task, int thread)
{
    (void)thread;
    const copy *job = context;
    span piece = span_piece(job->count, task, COPY_TASK_FLOATS);
    memcpy(job->to + piece.begin, job->from + piece.begin, span_length(piece) * sizeof(float));
}

static th_status copy_floats(const machine *on, copy job)
{
    parallel_for(on->team, divide_up(job.count, COPY_TASK_FLOATS), copy_piece, &job);
    return TH_OK;
}

static float *stored(const machine *on, uint32_t place)
{
    return place == TH_PLACE_STATE ? on->state : on->gradients;
}

static th_status read_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                             float *values, th_error *error)
{
    (void)error;
    const machine *on = &((backend *)instance)->machine;
    return copy_floats(on, (copy){values, stored(on, place) + at, count});
}

static th_status write_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                              const float *values, th_error *error)
{
    (void)error;
    const machine *on = &((backend *)instance)->machine;
    if (place == TH_PLACE_GRADIENT)
        sparse_use_all(on->sparse);
    else
        packed_note_change(on->packed, (span){at, at + count});
    return copy_floats(on, (copy){stored(on, place) + at, values, count});
}

static th_status run(void *instance, void *chosen, const th_run *given, th_error *error)
{
    const machine *on = &((backend *)instance)->machine;
    compiled *running = chosen;
    if (running->model.program)
        return plan_run(&running->model, on, given, error);
    double start = clock_now();
    update_run(&running->optimizer, on, given);
    th_interval spent = {.method = "update", .seconds = clock_now() - start};
    for (; given->interval && (int)spent.thread < on->threads; spent.thread++)
        given->interval(given->listener, &spent);
    return TH_OK;
}

static th_memory share(void *instance)
{
    const machine *on = &((backend *)instance)->machine;
    on->sparse->is_shared = on->packed->is_shared = true;
    packed_note_change(on->packed, (span){0, INT64_MAX});
    return (th_memory){.state = on->state, .gradients = on->gradients};
}

static uint32_t precision(void *instance)
{
    return ((backend *)instance)->machine.uses_bf16 ? TH_PRECISION_BF16 : TH_PRECISION_FP32;
}

static const th_backend table = {.size = sizeof table,
                                 .create = create,
                                 .destroy = destroy,
                                 .variant = variant,
                                 .claims = plan_claims,
                                 .compile = compile,
                                 .memory_needed = memory_needed,
                                 .reserve = reserve,
                                 .read = read_floats,
                                 .write = write_floats,
                                 .run = run,
                                 .share = share,
                                 .precision = precision};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_BACKEND, .name = "cpu", .options = options, .table = &table,
                    .summary = "oneDNN and fused, vectorised kernels on all cores"))
