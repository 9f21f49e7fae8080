/* The backend that defines the operations: one thread, one node at a time, nothing fused. */
#include "definitions.h"
#include "ir/table.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct plan {
    struct plan *next;
    const th_program *program;
    int64_t offsets[]; /* by tensor: its floats in the work space, if it has any */
} plan;

typedef struct backend {
    const th_host *host;
    int64_t scratch_doubles, state_floats, gradient_floats, work_floats;
    float *state, *gradients; /* one allocation */
    double *scratch;          /* and another */
    float *work;
    plan *plans;
} backend;

static th_status create(const th_backend_context *context, void **result, th_error *error)
{
    backend *self = calloc(1, sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    if (context->precision != TH_PRECISION_FP32)
        context->host->say(TH_LEVEL_WARNING, "the reference backend computes in fp32 only");
    self->host = context->host;
    self->state_floats = context->state_floats;
    self->gradient_floats = context->gradient_floats;
    *result = self;
    return TH_OK;
}

static void destroy(void *instance)
{
    backend *self = instance;
    while (self->plans) {
        plan *next = self->plans->next;
        free(self->plans);
        self->plans = next;
    }
    free(self->state);
    free(self->scratch);
    free(self);
}

static const char *variant(void *instance)
{
    (void)instance;
    return "plain loops";
}

/* A training pass computes each gradient in the work space, to add it or to store it after. */
static bool is_staged(const th_program *program, const th_tensor *tensor)
{
    return tensor->place == TH_PLACE_GRADIENT && program->kind == TH_PROGRAM_TRAIN;
}

static bool is_in_work_space(const th_program *program, const th_tensor *tensor)
{
    return tensor->place == TH_PLACE_TEMPORARY || tensor->place == TH_PLACE_SCALAR ||
           is_staged(program, tensor);
}

static th_status compile(void *instance, const th_program *program, void **result, th_error *error)
{
    backend *self = instance;
    TH_TRY(program_check(program, error));
    plan *made = calloc(1, sizeof *made + program->tensor_count * sizeof made->offsets[0]);
    if (!made)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    int64_t floats = 0;
    for (int32_t i = 0; i < program->tensor_count; i++) {
        made->offsets[i] = floats;
        if (is_in_work_space(program, &program->tensors[i]))
            floats += th_shape_count(&program->tensors[i].shape);
    }
    if (floats > self->work_floats)
        self->work_floats = floats;
    for (int32_t i = 0; i < program->node_count; i++) {
        int64_t doubles = lstm_scratch_doubles(program, &program->nodes[i]) +
                          layer_norm_scratch_doubles(program, &program->nodes[i]);
        if (doubles > self->scratch_doubles)
            self->scratch_doubles = doubles;
    }
    made->program = program;
    made->next = self->plans;
    *result = self->plans = made;
    return TH_OK;
}

static uint64_t memory_needed(void *instance)
{
    const backend *self = instance;
    return self->scratch_doubles * sizeof(double) +
           (self->state_floats + self->gradient_floats + self->work_floats) * sizeof(float);
}

static th_status reserve(void *instance, th_error *error)
{
    backend *self = instance;
    if (!self->state)
        self->state = calloc(self->state_floats + self->gradient_floats + 1, sizeof(float));
    free(self->scratch);
    self->scratch = calloc(self->scratch_doubles + self->work_floats / 2 + 1, sizeof(double));
    if (!self->state || !self->scratch)
        return th_fail(error, TH_NO_MEMORY,
                       "cannot allocate %" PRIu64 " bytes; lower [run] microbatch",
                       memory_needed(self));
    self->gradients = self->state + self->state_floats;
    self->work = (float *)(self->scratch + self->scratch_doubles);
    return TH_OK;
}

static float *stored(const backend *self, int64_t place, int64_t at)
{
    return (place == TH_PLACE_STATE ? self->state : self->gradients) + at;
}

static th_status read_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                             float *values, th_error *error)
{
    (void)error;
    memcpy(values, stored(instance, place, at), count * sizeof *values);
    return TH_OK;
}

static th_status write_floats(void *instance, uint32_t place, int64_t at, int64_t count,
                              const float *values, th_error *error)
{
    (void)error;
    memcpy(stored(instance, place, at), values, count * sizeof *values);
    return TH_OK;
}

static float *operand(const backend *self, const plan *running, const th_run *given, int32_t id)
{
    if (id == TH_NO_TENSOR)
        return NULL;
    const th_tensor *tensor = &running->program->tensors[id];
    if (tensor->place == TH_PLACE_SCALAR)
        self->work[running->offsets[id]] = (float)given->scalars[tensor->at];
    if (is_in_work_space(running->program, tensor))
        return self->work + running->offsets[id];
    if (tensor->place == TH_PLACE_INPUT)
        return (float *)given->inputs[tensor->at];
    if (tensor->place == TH_PLACE_CONSTANT)
        return (float *)tensor->values;
    if (tensor->place == TH_PLACE_OUTPUT)
        return given->outputs[tensor->at];
    return stored(self, tensor->place, tensor->at);
}

static void (*definition(uint32_t code))(const call *)
{
    switch (code) {
    case TH_OP_CONV2D:
    case TH_OP_LINEAR:
        return convolution;
    case TH_OP_CONV2D_BACKWARD_DATA:
    case TH_OP_LINEAR_BACKWARD_DATA:
        return convolution_backward_data;
    case TH_OP_CONV2D_BACKWARD_WEIGHTS:
    case TH_OP_LINEAR_BACKWARD_WEIGHTS:
        return convolution_backward_weights;
    case TH_OP_BATCH_NORM:
        return batch_norm;
    case TH_OP_BATCH_NORM_BACKWARD:
        return batch_norm_backward;
    case TH_OP_MAX_POOL2D:
        return max_pool;
    case TH_OP_MAX_POOL2D_BACKWARD:
        return max_pool_backward;
    case TH_OP_AVG_POOL2D:
    case TH_OP_ADAPTIVE_AVG_POOL2D:
        return average_pool;
    case TH_OP_AVG_POOL2D_BACKWARD:
    case TH_OP_ADAPTIVE_AVG_POOL2D_BACKWARD:
        return average_pool_backward;
    case TH_OP_EMBEDDING:
        return embedding;
    case TH_OP_EMBEDDING_BACKWARD:
        return embedding_backward;
    case TH_OP_LSTM:
        return lstm;
    case TH_OP_LSTM_BACKWARD:
        return lstm_backward;
    case TH_OP_LAST_STEP:
        return last_step;
    case TH_OP_LAST_STEP_BACKWARD:
        return last_step_backward;
    case TH_OP_DROPOUT:
        return dropout;
    case TH_OP_STOCHASTIC_DEPTH:
        return stochastic_depth;
    case TH_OP_CONCAT:
        return concat;
    case TH_OP_CONCAT_BACKWARD:
        return concat_backward;
    case TH_OP_LAYER_NORM:
        return layer_norm;
    case TH_OP_LAYER_NORM_BACKWARD:
        return layer_norm_backward;
    case TH_OP_MULTIPLY_BACKWARD:
        return multiply_backward;
    case TH_OP_CROSS_ENTROPY:
        return cross_entropy;
    case TH_OP_CROSS_ENTROPY_BACKWARD:
        return cross_entropy_backward;
    case TH_OP_SUM:
        return sum_all;
    default:
        return operation_has_definition(operation_find(code)) ? primitive : elementwise;
    }
}

static void store_gradients(const backend *self, const call *op, uint32_t accumulate)
{
    for (uint32_t i = 0; i < op->node->output_count; i++) {
        if (!op->outputs[i])
            continue;
        const th_tensor *tensor = &op->program->tensors[op->node->outputs[i]];
        int64_t count = is_staged(op->program, tensor) ? th_shape_count(&tensor->shape) : 0;
        for (int64_t j = 0; j < count; j++) {
            float *gradient = &self->gradients[tensor->at + j];
            *gradient = op->outputs[i][j] + (accumulate ? *gradient : 0);
        }
    }
}

static th_status run(void *instance, void *compiled, const th_run *given, th_error *error)
{
    const backend *self = instance;
    const plan *running = compiled;
    double called = clock_now();
    TH_TRY(indices_check(running->program, given, error));
    for (int32_t index = 0; index < running->program->node_count; index++) {
        const th_node *node = &running->program->nodes[index];
        call op = {.host = self->host,
                   .run = given,
                   .program = running->program,
                   .node = node,
                   .scratch = self->scratch};
        for (uint32_t i = 0; i < node->input_count; i++)
            op.inputs[i] = operand(self, running, given, node->inputs[i]);
        for (uint32_t i = 0; i < node->output_count; i++)
            op.outputs[i] = operand(self, running, given, node->outputs[i]);
        double start = clock_now();
        definition(node->operation)(&op);
        store_gradients(self, &op, given->accumulate);
        if (given->interval)
            given->interval(given->listener, &(th_interval){.node = node,
                                                            .start = start - called,
                                                            .seconds = clock_now() - start});
        if (given->gradients_ready)
            given->gradients_ready(given->listener,
                                   gradients_final_from(running->program, index + 1));
    }
    return TH_OK;
}

static th_memory share(void *instance)
{
    const backend *self = instance;
    return (th_memory){.state = self->state, .gradients = self->gradients};
}

static const th_backend table = {.size = sizeof table,
                                 .create = create,
                                 .destroy = destroy,
                                 .variant = variant,
                                 .claims = claims_layers,
                                 .compile = compile,
                                 .memory_needed = memory_needed,
                                 .reserve = reserve,
                                 .read = read_floats,
                                 .write = write_floats,
                                 .run = run,
                                 .share = share};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_BACKEND, .name = "reference", .table = &table,
                    .summary = "plain loops that define each operation; slow"))
